"""The overlay's general family: each kind of kernel on the simulator, and the maths of its boxes."""

import numpy as np
import pytest
from fuzzing.npu_graphs import host_kernels
from harness import graph_module, parse, run, spec
from hypothesis import given
from hypothesis import strategies as st

import tegula
from tegula.backends.npu.schedules.sweep import SweepMapping
from tegula.dialects.ccuo.operators.dynamic_quantization import DynamicQuantize
from tegula.dialects.ccuo.operators.shape import Concat, Slice
from tegula.dialects.program.npu_overlay import OVERLAY, Overlay
from tegula.dialects.task.ops import kernels
from tegula.dialects.tile.interpreter import interpret
from tegula.dialects.tile.loops import ForOp
from tegula.lowering.tile_to_aie.overlay import OverlayPrograms, PhasePlan
from tegula.passes.loop.schedule import Kernel
from tegula.support.devices.npu import npu_named
from tegula.support.ir.records import set_record
from tegula.support.ir.rewriting import ops_in
from tegula.support.maths.strided_boxes import StridedAxis, covering_box, exact_box

NPU2 = npu_named("npu2")


def row_of(x):
    return x.graph.constant(np.random.default_rng(1).standard_normal(x.shape[-1], np.float32))


def layernorm(x):
    return x.op("layernorm", row_of(x), row_of(x), axis=len(x.shape) - 1)


def rmsnorm(x):
    return x.op("rmsnorm", row_of(x), axis=len(x.shape) - 1)


def in_both_types(x):
    return x, x.cast("bf16")


def halves(x):
    rows, half = x.shape[0], x.shape[1] // 2
    return [x.apply(Slice((rows, half), (0, start), (1, 1))) for start in (0, half)]


def padded_pixels(x):
    return (
        (x * 2)
        .transpose((0, 2, 3, 1))
        .cast("bf16")
        .op("pad", before=(0, 3, 3, 0), after=(0, 2, 2, 1))
    )


# A kernel that only moves data is not forced onto the array, so each also computes.
QUICK = {
    "a sum and a norm in two types": (lambda a, b: in_both_types(layernorm(a + b)), "37x48xf32", "37x48xf32"),
    "broadcasts": (lambda a, b: (a * b + row_of(a)).op("gelu"), "3x7x50xf32", "7x1xf32"),
    "one row": (lambda a: rmsnorm(a).cast("bf16"), "1x1x576xf32"),
    "a transposition with padding": (padded_pixels, "1x3x12x10xf32"),
    "rows longer than L1": (lambda a: a.op("softmax", axis=1), "2x17001xf32"),
}  # fmt: skip
FURTHER = {
    "a masked softmax": (lambda a, m: (a * 0.5 + m).op("softmax", axis=2), "3x9x50xf32", "1x1x50xf32"),
    "a softmax down columns": (lambda a: a.op("softmax", axis=0), "50x70xf32"),
    "a chain of norms": (lambda a: rmsnorm(layernorm(a).op("silu")).op("softmax", axis=1), "9x100xf32"),
    "a long layernorm": (layernorm, "3x9001xf32"),
    "a sum of all": (lambda a: abs(a).reduce("add", [0, 1]), "50x700xf32"),
    "global pooling": (lambda a: (a.reduce("add", [1, 2]) / 49).cast("bf16"), "1x7x7x520xf32"),
    "rope": (lambda a, c, s: a.op("rope", c, s), "1x3x20x64xf32", "1x20x24xf32", "1x20x24xf32"),
    "interleaved rope": (lambda a, c: a.op("rope", c, c, interleaved=True), "2x3x5x16xf32", "1x5x8xf32"),
    "quantised rows": (lambda a: a.graph.apply_all(DynamicQuantize((1,)), [a]), "19x72xf32"),
    "a quantised tensor": (lambda a: a.graph.apply_all(DynamicQuantize((0, 1)), [a]), "20x576xf32"),
    "a gate": (lambda a: halves(a)[0].op("silu") * halves(a)[1], "20x128xf32"),
    "a transposition of bf16": (lambda a: a.transpose((1, 0)) * 2, "150x202xbf16"),
    "merged heads": (lambda a, b: a.transpose((1, 0, 2)).reshape((20, 96)) + b, "6x20x16xf32", "20x96xf32"),
    "an odd number of bytes": (lambda a: a + a, "7x9x5xbf16"),
    "a slice within words": (lambda a: a.apply(Slice((50, 30), (0, 5), (1, 1))) * 2, "50x63xbf16"),
    "a reversal": (lambda a: a.apply(Slice((10, 30), (19, 29), (-2, -1))) * 2, "20x30xf32"),
    "padding": (lambda a: a.op("relu").op("pad", before=(0, 1, 1, 0), after=(0, 1, 1, 0), value=2.0), "1x6x7x16xf32"),
    "stacked rows": (lambda a, b: in_both_types(a.graph.apply(Concat(0), a, b) * 2), "50x64xf32", "21x64xf32"),
    "joined rows": (lambda a, b: a.graph.apply(Concat(1), a, b) * 2, "50x64xf32", "50x3xf32"),
    "joined vectors": (lambda a, b: a.graph.apply(Concat(0), a, b) * 2, "5000xf32", "20001xf32"),
}  # fmt: skip
CASES = QUICK | FURTHER
SMALL_OBJECTS = Overlay(96, 352, 160, result_depth=1)


def assert_runs_on_the_array(case, overlay):
    write, *types = CASES[case]
    rng = np.random.default_rng(0)
    inputs = [(rng.standard_normal(x.shape) * 3).astype(x.element.dtype) for x in map(spec, types)]
    module = graph_module(write, *inputs)
    expected = run(tegula.compile(module, target="reference"), *inputs)
    if overlay:
        set_record(module, OVERLAY, overlay)
    model = tegula.compile(module, target="npu1", precision="keep", force_npu=True)
    named = {port.name: x for port, x in zip(model.inputs, inputs, strict=True)}
    profile = model.profile(named, strict=True)
    assert (host_kernels(profile), profile.dispatches) == ([], 1)
    for actual, wanted in zip(profile.outputs.values(), expected, strict=True):
        rounding = 2**-7 if wanted.itemsize == 2 else 1e-5
        actual, wanted = actual.astype("f8"), wanted.astype("f8")
        np.testing.assert_allclose(actual, wanted, rounding, 1e-6 * np.abs(wanted).max())


@pytest.mark.parametrize(
    "case", [*QUICK, *(pytest.param(x, marks=pytest.mark.full) for x in FURTHER)]
)
def test_a_kernel_runs_on_the_array(case):
    assert_runs_on_the_array(case, None)


@pytest.mark.full
@pytest.mark.parametrize("case", list(QUICK)[:4])
def test_objects_may_have_sizes_that_suit_no_block(case):
    assert_runs_on_the_array(case, SMALL_OBJECTS)


def mapping_of(write, *types):
    module = graph_module(write, *types)
    tegula.apply(module, tegula.pipeline("fuse,ccuo-to-tile"))
    (function,) = kernels(module)
    return SweepMapping(Kernel(function), NPU2)


def test_a_prime_number_of_rows_uses_all_cores():
    mapping = mapping_of(lambda a: a.op("softmax", axis=1), "197x2048xf32")
    loops = ops_in(mapping.scheduled(Overlay()).function, ForOp)
    cores = {loop.binding: loop.trips for loop in loops if loop.binding}
    assert cores["rows"] == 4 and cores["columns"] >= 7


def test_more_rows_need_no_further_code():
    def functions(rows):
        scheduled = mapping_of(layernorm, f"{rows}x384xf32").scheduled(Overlay())
        programs = OverlayPrograms([PhasePlan(scheduled.function, NPU2)], NPU2)
        return set(programs.library.functions)

    assert functions(1024) == functions(2000)


def test_new_rows_go_into_a_cache_at_any_length():
    cache = 'memref<3x?x16xf32, "past + spare + 2">'
    (function,) = kernels(
        parse(f"""
    func.func private @append(%new: memref<3x2x16xf32>, %cache: {cache}) {{
      tile.for %h to 3 {{ tile.for %t to 2 {{ tile.for %d to 16 {{
        %x = tile.load %new[%h, %t, %d] : memref<3x2x16xf32>
        tile.store %x, %cache[%h, %t + "past", %d] : {cache}
      }} }} }}
      return
    }}""")
    )
    scheduled = SweepMapping(Kernel(function), NPU2).scheduled(Overlay()).function
    new = np.arange(96, dtype="f4").reshape(3, 2, 16)
    for past, spare in (0, 0), (5, 3):
        actual, expected = np.full((2, 3, past + spare + 2, 16), -1, "f4")
        expected[:, past : past + 2] = new
        interpret(scheduled, [new, actual], {"past": past, "spare": spare})
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("write", "types", "reason"),
    [
        (lambda a: a + a, ["8xi64"], "no vectors of i64"),
        (lambda a, n: a.op("gather", n, axis=0), ["8x8xf32", "4xi32"], "data decide what it reads"),
    ],
)
def test_a_refusal_gives_its_reason(write, types, reason):
    with pytest.raises(tegula.TegulaError, match=reason):
        mapping_of(write, *types)


def offsets_of(axes):
    grid = np.indices([axis.extent for axis in axes])
    return np.unique(sum(index * axis.stride for index, axis in zip(grid, axes, strict=True)))


strided_axes = st.lists(st.builds(StridedAxis, st.integers(0, 300), st.integers(1, 5)), min_size=1, max_size=3)  # fmt: skip


@given(strided_axes, st.sampled_from([1, 2, 4]), st.integers(0, 3))
def test_a_covering_box_is_of_whole_words_and_holds_all(axes, word, lead):
    (run, *outer), _ = covering_box(axes, word, lead := lead % word)
    assert run.stride == 1 and not any(n % word for n in (run.extent, *(x.stride for x in outer)))
    assert np.isin(offsets_of(axes) + lead, offsets_of([run, *outer])).all()


def test_an_exact_box_has_no_further_element():
    assert exact_box(np.array([3, 5, 7, 13, 15, 17])) == [StridedAxis(2, 3), StridedAxis(10, 2)]
    assert exact_box(np.array([0, 1, 4, 6])) is exact_box(np.array([0, 1, 4])) is None
