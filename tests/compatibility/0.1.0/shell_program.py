"""A user's script over the commands of 0.1.0."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

GRAPH = """func.func @main(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %e = ccuo.exp %x : tensor<4x8xf32>
  %y = ccuo.add %e, %x : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}"""


def shell(line, status=0):
    command, *arguments = line.split()
    done = subprocess.run(
        [Path(sys.executable).with_name(command), *arguments], capture_output=True, text=True
    )
    assert done.returncode == status, done.stderr
    return done.stdout


Path("graph.mlir").write_text(GRAPH)
np.save("x.npy", x := np.linspace(-1, 1, 32, dtype=np.float32).reshape(4, 8))
np.save("y.npy", np.exp(x) + x)

assert "ccuo.fusion" in shell("tegula-opt graph.mlir -p decompose,fuse")
shell("tegula compile graph.mlir -o graph.tgm")
assert json.loads(shell("tegula inspect graph.tgm --json"))
shell("tegula run graph.tgm --input x=x.npy --expect out0=y.npy --output out.npz --check")
np.testing.assert_allclose(np.load("out.npz")["out0"], np.exp(x) + x, atol=1e-6)
shell("tegula run graph.mlir --input x=x.npy --expect out0=x.npy", status=1)
shell("tegula run graph.mlir --no-such-option", status=2)

gemm = "tegula gemm 128 128 128 --target npu1 --types i8,i32 --tile 32,32,32"
facts = json.loads(shell(f"{gemm} --timing-only --json"))
for key in (
    "simulated_tops",
    "simulated_seconds",
    "cycles",
    "schedule",
    "l1_bytes",
    "l2_bytes",
    "dram_bytes",
    "bound",
):
    assert facts[key]
Path("gemm.mlir").write_text(shell(f"{gemm} --emit aie"))
assert json.loads(shell("tegula sim gemm.mlir --json"))["cycles"] == facts["cycles"]
assert "softmax" in shell("tegula ops --json")
