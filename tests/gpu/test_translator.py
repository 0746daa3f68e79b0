"""OpenCL C on a real driver computes what the interpreter does, and Oclgrind has no complaint."""

import gpu_programs as programs
import numpy as np
import pytest
from gpu_harness import (
    assert_matches_interpreter,
    assert_same,
    interpreted,
    oclgrind_reports,
    on_gpu,
)
from harness import parse

import tegula
from tegula import kernel

pytestmark = [pytest.mark.full, pytest.mark.filterwarnings("ignore::RuntimeWarning")]

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("name", programs.EXACT)
def test_each_op_on_edge_values(name):
    text, arrays = programs.EXACT[name]()
    assert_same(on_gpu(text, *arrays), interpreted(text, *arrays))


@pytest.mark.parametrize(("type", "rtol", "atol"), [("f32", 1e-6, 1e-37), ("f64", 4e-15, 1e-307)])
def test_each_function_on_edge_values(type, rtol, atol):
    text, arrays = programs.function_table(type)
    assert_matches_interpreter(text, *arrays, rtol=rtol, atol=atol)


def on_threads(traced):
    tiled = traced.tile({"i": (32, 4)})
    return tiled.bind("i.0", "workgroup").bind("i.1", "thread").vectorize("i.2")


def test_a_kernel_with_a_size_updates_its_argument_and_keeps_the_rest():
    def scale(x, y):
        y[: x.shape[0]] += 2 * x

    lowered = on_threads(kernel.trace(scale, "[n]xf32", "[n + 3]xf32")).lower(target="gpu")
    for n in 0, 1, 130, 1001:
        x, y = np.arange(n, dtype=np.float32), np.ones(n + 3, np.float32)
        lowered(x, y)
        assert y.tolist() == [*(2 * x + 1), 1, 1, 1]


def test_an_index_out_of_range_is_an_error_and_the_next_call_works():
    take = kernel.trace(lambda x, at: x[at], "50xf32", "300xi64").compile(target="gpu")
    x, at = np.arange(50, dtype=np.float32), np.arange(300) % 50
    for wrong in 50, -51, 2**40:
        with pytest.raises(
            tegula.TegulaError, match=rf"translator\.py.*index {wrong} is out of range .* of 50"
        ):
            take(x, np.where(np.arange(300) == 170, wrong, at))
    assert np.array_equal(take(x, at), x[at])


def test_labels_that_c_has_taken():
    def barrier(float4, min, linux, local, cl_khr_fp64, size_t, M_PI, status_memory, t1):
        for int, fma in kernel.grid(int=4, fma=2):
            sum = float4[int] + min[int] + linux[int] + local[int] + cl_khr_fp64[int] + size_t[int]
            t1[int] += (sum + M_PI[int]) * status_memory[np.minimum(fma, int)]

    arrays = RNG.integers(0, 9, (9, 4)).astype(np.float32)
    assert_matches_interpreter(kernel.trace(barrier, *arrays), *arrays)


VIEWS = """!m = memref<256xf32>
func.func private @copy(%a: !m, %b: !m) {
  tile.for %i to 64 bind thread { tile.for %j to 4 vector 4 {
    %x = tile.load %a[%i * 4 + %j] : !m
    tile.store %x, %b[%i * 4 + %j] : !m
  } }
  return
}
func.func @main(%x: memref<3x200xf32>) -> (!m, !m) {
  %aligned = task.view %x at 16 : memref<3x200xf32> -> !m
  %odd = task.view %x at 4 : memref<3x200xf32> -> !m
  %y = task.alloc : !m
  %z = task.alloc : !m
  task.launch @copy reads(%aligned : !m) writes(%y : !m)
  task.launch @copy reads(%odd : !m) writes(%z : !m)
  return %y, %z : !m, !m
}"""


def test_a_kernel_is_shared_by_views_at_any_offset():
    assert_matches_interpreter(parse(VIEWS), RNG.standard_normal((3, 200), np.float32))


def test_oclgrind_finds_a_missing_barrier_or_store_and_nothing_else():
    x = RNG.standard_normal((3, 200), np.float32)
    sums = kernel.trace(lambda x: x.sum(1), x)
    sums = sums.auto_schedule(target="gpu", device="generic", reassociate=True)
    text = str(sums.lower(target="gpu", device="generic"))
    cases = [(text.replace("gpu.barrier", "", 1), [x]), (text, [x]), (parse(VIEWS), [x])]
    unwritten = """%own = memref.alloca() : memref<f32>
        %x = memref.load %own[] : memref<f32>
        memref.store %x, %a[%c0, %c0] : memref<3x200xf32>"""
    cases.insert(1, (programs.launch("%a: memref<3x200xf32>", unwritten), [x]))
    racing, undefined, *others = oclgrind_reports([*cases, programs.copies(), programs.lanes()])
    assert "Uninitialized value" in undefined
    assert "data race at local memory" in racing
    assert others == [""] * 4
