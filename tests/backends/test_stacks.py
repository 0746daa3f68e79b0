"""If a kernel or LLVM runs on a small stack, these processes end in a segmentation fault."""

import subprocess
import sys

import pytest

# The kernel keeps 480 KB on the stack and writes all of it, so it cannot step over a guard page.
SCRIPT = """import sys, threading, numpy as np, tegula
from tegula import kernel
from tegula.backends.cpu.native import NativeKernels

N, TYPE = 120_000, "memref<8x120000xf32>"
PROGRAM = f'''func.func @main(%x: {TYPE}) -> {TYPE} {{
  %y = task.alloc : {TYPE}
  task.launch @reverse reads(%x : {TYPE}) writes(%y : {TYPE})
  return %y : {TYPE}
}}
'''

def reverse(x, y):
    for row in kernel.loop("row", 8):
        kept = kernel.buffer("kept", N, "f32")
        for i in kernel.loop("i", N):
            kept[i] = x[row, i]
        for j in kernel.loop("j", N):
            y[row, j] = kept[N - 1 - j]

def main():
    x = np.arange(8 * N, dtype=np.float32).reshape(8, N)
    traced, results = kernel.trace(reverse, x, x).vectorize("j", 16).bind("row"), np.zeros((3, 8, N), "f4")
    traced.compile(threads=1)(x, results[0])
    traced.compile(threads=3)(x, results[1])
    NativeKernels([traced.function]).call(0, [x.ctypes.data, results[2].ctypes.data])  # As a simulated core does.
    open("m.mlir", "w").write(PROGRAM + str(traced))
    tegula.compile("m.mlir").save("m.tgm")
    (loaded,) = tegula.load("m.tgm", threads=3).run({"x": x}).values()
    print([np.array_equal(y, x[:, ::-1]) for y in (*results, loaded)], threading.stack_size())

threading.stack_size(32768)
main() if sys.argv[1] == "main" else threading.Thread(target=main).start()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs ulimit")
@pytest.mark.parametrize("thread", ["other", pytest.param("main", marks=pytest.mark.full)])
def test_a_thread_with_a_small_stack_compiles_and_runs_kernels(thread, tmp_path, monkeypatch):
    monkeypatch.setenv("TEGULA_KERNEL_CACHE_MB", "0")
    command = "sh", "-c", 'ulimit -s 256 && exec "$@"', "sh", sys.executable, "-c", SCRIPT, thread
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120, check=False)
    assert (ended.returncode, ended.stderr) == (0, b"")
    assert ended.stdout == b"[True, True, True, True] 32768\n"
