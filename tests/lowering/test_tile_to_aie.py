"""One lowering derives designs for different kernels and schedules."""

import numpy as np
import pytest
from harness import assert_round_trips, graph_module, run, spec
from xdsl.dialects.builtin import ModuleOp

import tegula
from tegula.dialects.aie.array import DeviceOp
from tegula.dialects.aie.fifo import FifoOp, LinkOp
from tegula.dialects.aie.sequence import SequenceOp
from tegula.dialects.ccuo.graph import matmul
from tegula.dialects.ccuo.operators.linear import Matmul
from tegula.dialects.program.npu_tiling import Tiling
from tegula.dialects.tile.dsl import Scalar, grid, loop, trace
from tegula.driver.checking.sampling import random_array
from tegula.passes.loop.schedule import Kernel
from tegula.support.corrections.printer import to_text
from tegula.support.ir.rewriting import ops_in
from tegula.tools.gemm.design import gemm_module

RNG = np.random.default_rng(0)


def add(a, b, c):
    for i in loop("i", c.shape[0]):
        c[i] = a[i] + b[i]


def vector_add(length=4096):
    return Kernel(trace("add", add, [(name, spec(f"{length}xi32")) for name in "abc"]))


def design_of(kernel, target="npu2"):
    module = ModuleOp([kernel.function.clone()])
    tegula.apply(module, f"set-target{{target={target}}},tile-to-aie")
    assert_round_trips(module)
    return module


def staged(kernel, at, level, buffers="abc"):
    for buffer in buffers:
        kernel = kernel.stage(buffer, at=at, level=level, copies=2)
    return kernel


def assert_adds(design):
    a, b = RNG.integers(-(2**30), 2**30, (2, 4096), np.int32)
    assert np.array_equal(tegula.simulate(design, {"arg0": a, "arg1": b}).outputs["arg2"], a + b)


def test_a_vector_add_straight_from_dram():
    kernel = vector_add().tile({"i": (4, 256)}).bind("i.1", "columns").vectorize("i.2", 16)
    design = design_of(staged(kernel, "i.1", "l1"))
    assert not ops_in(design, LinkOp)
    assert_adds(design)


def test_a_vector_add_that_is_split_and_joined_in_l2():
    kernel = vector_add().tile({"i": (4, 2, 128)}).bind("i.1", "columns").bind("i.2", "rows")
    design = design_of(staged(staged(kernel, "i.2", "l1"), "i.1", "l2"), "npu1")
    assert {tuple(link.offsets) for link in ops_in(design, LinkOp)} == {(0, 128)}
    assert_adds(design)


def test_dma_transposes_and_cores_know_their_indices():
    def body(a, c):
        for i, j in grid("ij", c.shape):
            c[i, j] = a[j, i] + Scalar.of_index(i).to(a.spec.element)

    kernel = Kernel(trace("t", body, [("a", spec("16x24xi32")), ("c", spec("24x16xi32"))]))
    kernel = staged(kernel.tile({"i": (2, 4)}).bind("i.1", "rows"), "i.1", "l1", "ac")
    a = RNG.integers(0, 99, (16, 24), np.int32)
    result = tegula.simulate(design_of(kernel), {"arg0": a}).outputs["arg1"]
    assert np.array_equal(result, a.T + np.arange(24)[:, None])


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        (lambda k: k.bind("i.1", "columns"), r"the load from %a\[.*\] is in DRAM, but a core reaches only L1"),
        (lambda k: staged(k.bind("i.1", "rows"), "i.1", "l1"), "'i.1' needs 8 rows, but npu2 has 4"),
        (lambda k: staged(vector_add(4000).tile({"i": (8, 64)}).bind("i.1", "columns"), "i.1", "l1"), "has a tail"),
    ],
)  # fmt: skip
def test_a_kernel_that_cannot_be_mapped_is_refused(schedule, message):
    with pytest.raises(tegula.TegulaError, match=message):
        design_of(schedule(vector_add().tile({"i": (8, 64)})))


def test_a_copy_that_runs_into_the_next_row_is_refused():
    def body(a, c):
        for i, j in grid("ij", (2, 8)):
            c[i, j] = a[i, j + 4]

    kernel = Kernel(trace("k", body, [("a", spec("3x8xi32")), ("c", spec("2x8xi32"))]))
    with pytest.raises(tegula.TegulaError, match=r"%a\[i, j \+ 4\] may be out of range"):
        design_of(staged(kernel, "i", "l1", "ac"))


def check_gemm(m, k, n, element, tiling, target):
    specs = spec(f"{m}x{k}x{element}"), spec(f"{k}x{n}x{element}")
    module = gemm_module(*specs, tiling)
    operands = [random_array(each, RNG) for each in specs]
    assert (
        Matmul().violation(operands, run(tegula.compile(module, target=target), *operands)) is None
    )
    return module


@pytest.mark.parametrize("swapped", [False, True])
def test_the_binds_decide_what_is_broadcast_where(swapped):
    module = check_gemm(256, 64, 256, "i8", Tiling(16, 16, 16, 32, swapped=swapped), "npu2")
    tegula.apply(module, "set-target{target=npu2},npu-pad,ccuo-to-tile,npu-schedule,tile-to-aie")
    of_a = [fifo for fifo in ops_in(module, FifoOp) if fifo.sym_name.data.startswith("arg0.l1")]
    shared = "column" if swapped else "row"
    assert len(of_a) == (8 if swapped else 4)
    assert all(len({getattr(e.position, shared) for e in fifo.endpoints[1:]}) == 1 for fifo in of_a)


def test_more_rounds_than_bds_reuse_them():
    check_gemm(32 * 11, 16, 64, "i8", Tiling(8, 8, 8, 8), "npu1")


def test_sizes_appear_only_in_the_runtime_sequence():
    def configuration(m, k, n):
        module = gemm_module(spec(f"{m}x{k}xi8"), spec(f"{k}x{n}xi8"), Tiling())
        tegula.apply(module, "npu1")
        (device,) = ops_in(module, DeviceOp)
        device.block.erase_op(*ops_in(device, SequenceOp))
        return to_text(device)

    assert configuration(256, 256, 256) == configuration(1024, 2048, 768)


def test_a_models_matmuls_share_one_configuration():
    weights = [RNG.standard_normal(shape, np.float32) for shape in [(40, 300), (300, 7), (2, 7, 3)]]

    def layers(x):
        first, second, batched = map(x.graph.constant, weights)
        return matmul(matmul(matmul(x, first), second), batched)

    x = RNG.standard_normal((5, 40), np.float32)
    module = graph_module(layers, x)
    (expected,) = run(tegula.compile(module, target="reference", precision="bf16"), x)
    profile = tegula.compile(module, target="npu1", force_npu=True).profile({"arg0": x})
    np.testing.assert_allclose(
        profile.outputs["out0"], expected, atol=0.01 * np.abs(expected).max()
    )
    simulated = [timing for timing in profile.timings if timing.simulated]
    assert sum("matmul" in timing.launch.operators for timing in simulated) == 3
    assert [n for n, timing in enumerate(simulated) if timing.configure_seconds] == [0]
