"""Each mutant is a slip that someone editing one of our passes might make."""

import functools
from typing import NamedTuple

import pytest

import tegula
from tegula.support.corrections.printer import to_text

from .cases import CASES
from .editing import mutate

pytestmark = pytest.mark.full


class Mutant(NamedTuple):
    """`culprit` is the pass that it breaks, on the `case`. Then come the module and the edit."""

    culprit: str
    case: str
    module: str
    old: str
    new: str


RECOGNIZE, ATTENTION, SIMPLIFY = (
    f"passes.graph.{x}" for x in ("recognize", "attention", "simplify")
)
LAYOUTS, NARROWING = "passes.graph.channels_last", "passes.graph.narrowing"
ROUNDING, GROUPS = "passes.graph.weight_rounding", "passes.graph.group_rounding"
NORMS, VIEWS = "dialects.ccuo.operators.norms", "lowering.ccuo_to_tile.views"
TILING, PADDING, STAGE = (f"passes.loop.{x}" for x in ("tiling", "tail_padding", "stage"))
TO_VECTOR = "lowering.tile_to_vector"
RUNTIME, PROGRAMS = "lowering.tile_to_aie.runtime_sequence", "lowering.tile_to_aie.core_programs"

# fmt: off
BLAMED = {
    "a layer norm loses its epsilon": Mutant("recognize", "spelled_layernorm", RECOGNIZE, "Layernorm(axis, epsilon.number)", "Layernorm(axis, 0.0)"),
    "an RMS norm gets the default epsilon": Mutant("recognize", "spelled_rmsnorm", RECOGNIZE, "Rmsnorm(axis, epsilon.number)", "Rmsnorm(axis)"),
    "GELU becomes its approximation": Mutant("recognize", "spelled_activations", RECOGNIZE, "x.apply(Gelu())", "x.apply(GeluTanh())"),
    "SiLU's factor is rounded": Mutant("recognize", "spelled_activations", RECOGNIZE, "Silu(alpha.number if", "Silu(round(alpha.number, 2) if"),
    "attention forgets the keys' scale": Mutant("recognize", "spelled_attention", ATTENTION, "q_scale * k_scale", "q_scale"),
    "attention does not scale its mask": Mutant("recognize", "spelled_attention", ATTENTION, "self.mask.combine(x.contract, number)", "self.mask"),
    "epsilon is added outside the root": Mutant("decompose", "norms", NORMS, "centred * centred) + self.epsilon).apply(Sqrt())", "centred * centred)).apply(Sqrt()) + self.epsilon"),
    "a norm of zero is divided by": Mutant("decompose", "norms", NORMS, 'norm.compare("eq", 0).where(math.inf, norm)', "norm"),
    "a cast to f16 and back is dropped": Mutant("simplify", "algebra", SIMPLIFY, "wide.bits >= max(32, narrow.bits)", "wide.bits >= 16"),
    "a pad that shifts is dropped": Mutant("simplify", "algebra", SIMPLIFY, "not any(pad.before + pad.after)", "x.shape == match.root.shape"),
    "a slice of a concat is one off": Mutant("simplify", "algebra", SIMPLIFY, "first - starts[number])", "max(first - starts[number] - 1, 0))"),
    "casts merge across signs": Mutant("simplify", "algebra", SIMPLIFY, "least <= low and high <= most", "wide.bits >= narrow.bits"),
    "a tiny term counts as zero": Mutant("simplify", "algebra", SIMPLIFY, "term.number == 0 and (is_negative or not x.element.is_float)", "0 < abs(term.number) < 1e-8"),
    "adding +0 is dropped": Mutant("simplify", "algebra", SIMPLIFY, "(is_negative or not x.element.is_float)", "True"),
    "a transposition passes for a reshape": Mutant("simplify", "thirds", "passes.graph.views", "if order == long and views >", "if sorted(order) == long and views >"),
    "siblings all take the first columns": Mutant("merge-siblings", "siblings", "passes.graph.siblings", "start += end.shape[-1]", "pass"),
    "siblings' weights are joined backwards": Mutant("merge-siblings", "siblings", "passes.graph.siblings", "np.concatenate(list(whole), -1)", "np.concatenate(list(whole)[::-1], -1)"),
    "max pooling pads with zeros": Mutant("assign-layouts", "image", LAYOUTS, "contract.window(x.shape), identity(combiner, x.element)", "contract.window(x.shape), 0"),
    "a border goes on the other side": Mutant("assign-layouts", "image", LAYOUTS, "Pad(before, after, value=float(fill))", "Pad(after, before, value=float(fill))"),
    "a dilation is ignored": Mutant("assign-layouts", "image", LAYOUTS, "axis, sweep.dilation)", "axis, 1)"),
    "bf16 weights lose four more bits": Mutant("lower-precision", "bf16_layer", NARROWING, "graph.constant(weight).broadcast(plain.shape)", "graph.constant((weight.view('u2') & 0xFFF0).view(weight.dtype)).broadcast(plain.shape)"),
    "int8 codes wrap at 128": Mutant("lower-precision", "int8_layer", ROUNDING, "keepdims=True), INT8_STEPS)", "keepdims=True), 128)"),
    "int8 codes are rounded down": Mutant("lower-precision", "int8_layer", ROUNDING, "np.rint(weight / scales)", "np.floor(weight / scales)"),
    "int8 scales are 3% too large": Mutant("lower-precision", "int8_layer", ROUNDING, "astype(np.int8), scales", "astype(np.int8), scales * np.float32(1.03)"),
    "int4 codes are rounded down": Mutant("lower-precision", "int4_layer", GROUPS, "_nearest(groups / scale, zero, bits)", "_nearest(groups / scale - 0.5, zero, bits)"),
    "int4 scales are for 16 steps": Mutant("lower-precision", "int4_layer", GROUPS, "= scale[:, 0].T,", "= scale[:, 0].T * np.float32(15 / 16),"),
    "int4 nibbles are swapped": Mutant("lower-precision", "int4_layer", "dialects.ccuo.operators.blockwise_int8", "words[:, ::2] | words[:, 1::2]", "words[:, 1::2] | words[:, ::2]"),

    "a view's offset is in elements": Mutant("ccuo-to-tile", "views", VIEWS, "start * source.element.size", "start"),
    "a maximum starts at zero": Mutant("ccuo-to-tile", "peaks", "dialects.tile.dsl", "self._buffer[()] = identity(combiner, element)", 'self._buffer[()] = 1 if combiner == "mul" else 0'),
    "a strided slice passes for a view": Mutant("ccuo-to-tile", "views", VIEWS, "is_within and not shift.terms", "is_within"),
    "columns are concatenated as rows": Mutant("ccuo-to-tile", "views", VIEWS, "shape[: contract.axis]) != 1", "shape[: contract.axis]) < 1"),
    "a concat's parts are swapped": Mutant("ccuo-to-tile", "stacked", VIEWS, "for part in op.operands:", "for part in op.operands[::-1]:"),
    "an epilogue ignores a transposition": Mutant("ccuo-to-tile", "turned", "lowering.ccuo_to_tile.compose", "contract.result_index(spec_of(arrived[0]), known[arrived[0]][0])", "known[arrived[0]][0]"),

    "a tail is one short": Mutant("loop-tile", "row_sums", TILING, "index - loop.trips", "index - loop.trips + 1"),
    "the last tile is left out": Mutant("loop-tile", "row_sums", TILING, "ceil_div(loop.trips, math.prod(sizes))", "loop.trips // math.prod(sizes)"),
    "a peeled tail is one short": Mutant("loop-peel", "row_sums", TILING, "smaller(loop.trips, -value)", "smaller(loop.trips, -value - 1)"),
    "padding takes part in a maximum": Mutant("loop-pad", "row_maxima", PADDING, "is_shared_store and not _lands_outside(access, tails)", "False"),
    "a padded copy is not written back": Mutant("loop-pad", "accumulated", PADDING, "if any(isinstance(access, StoreOp)", "if all(isinstance(access, StoreOp)"),
    "an updated block is not copied in": Mutant("loop-stage", "updated", STAGE, "if not _overwrites(accesses[0], scope, block):", "if not written:"),
    "a stencil's box is read backwards": Mutant("loop-stage", "stencil", STAGE, "[i - span.start for i, span in index]", "[span.extent - 1 - i + span.start for i, span in index]"),
    "vectors span a dependence": Mutant("loop-generic", "skewed", "passes.loop.marking", "dependence.distance[loop.label.data] < lanes", "dependence.distance[loop.label.data] < 1"),
    "threads share an accumulator": Mutant("loop-generic", "column_sums", "passes.loop.parallelizing", 'bind(loop, "threads")', 'bind(loop, "threads"); perfect_nest(loop)[1].bind = loop.bind'),
    "an interchange reverses a dependence": Mutant("loop-generic", "wavefront", "passes.loop.reorder", 'dependences({outer: "<", inner: ">"})', 'dependences({outer: "<", inner: "<"})'),
    "ops with other constants count as one": Mutant("loop-precompute", "rescaled", "passes.loop.conversions", "len(functions) == 1 and", ""),
    "unsigned bytes get a sign": Mutant("loop-widen", "widened", "passes.loop.conversions", "_EXTENSIONS[source.kind] if", '_EXTENSIONS["signed"] if'),

    "a live buffer is updated in place": Mutant("update-in-place", "reused", "passes.task.interference", "others = live | set(", "others = set("),
    "a matmul runs in place": Mutant("update-in-place", "residual", "passes.task.in_place", "return why_not_in_place(kernel, source, destination, stores)", "return None"),
    "buffers get half their room": Mutant("plan-memory", "residual", "passes.task.plan_memory", "IntegerAttr(offset, i64)", "IntegerAttr(offset // 2, i64)"),
    "a weight is packed upside down": Mutant("prepack-weights", "packed", "passes.task.prepack", "_packed(plain.array, packing)", "_packed(plain.array[::-1].copy(), packing)"),

    "two columns change places": Mutant("transpose-loads", "columns", f"{TO_VECTOR}.transposes", "for x, y in pairs for half in halves]", "for half in halves for x, y in pairs]"),
    "a vector loop loses its tail": Mutant("vectorize-loops", "exponentials", f"{TO_VECTOR}.vectorize", "return [count] if count else []", "return [count] if count > 4 else []"),
    "a condition is no bound": Mutant("tile-to-scf", "ragged_sums", f"{TO_VECTOR}.loops", 'self.indices.tightest("minsi", stop, own.stops)', 'self.indices.tightest("minsi", stop, own.stops) - 1'),
    "bf16 results lose four more bits": Mutant("emulate-narrow-floats", "narrow_products", "passes.vector.float_formats", "& -0x1_0000", "& -0x10_0000"),
    "a division by zero gives the dividend": Mutant("guard-arithmetic", "quotients", "passes.vector.guard_arithmetic", "return by_zero.select(0, result)", "return result"),
    "exp's polynomial is two terms short": Mutant("expand-math", "exponentials", "passes.vector.polynomials", "_polynomial(r, _EXP), r)", "_polynomial(r, _EXP[:-2]), r)"),
    "a maximum loses a NaN": Mutant("expand-extremes", "peaks_in_vectors", "passes.vector.expand_extremes", "return has_nan.select(math.nan, extreme)", "return extreme"),
    "a mask is read inverted": Mutant("lower-storage-types", "masked", "passes.vector.storage_types", 'loaded.compare("ne", 0)', 'loaded.compare("eq", 0)'),

    "an NPU's operands are padded with ones": Mutant("npu-pad", "npu_product", "passes.graph.npu.pad", "in zip(shape, x.shape, strict=True)))", "in zip(shape, x.shape, strict=True)), value=1.0)"),
    "transfers leave out short loops": Mutant("tile-to-aie", "npu_product", RUNTIME, "for loop in inner), *piece.pattern)", "for loop in inner if loop.trips > 2), *piece.pattern)"),
    "the last core gets its neighbour's data": Mutant("tile-to-aie", "npu_product", RUNTIME, "sum(at * hop.far_stride(loop)", "sum(min(at, 2) * hop.far_stride(loop)"),
    "a core keeps its inputs": Mutant("tile-to-aie", "npu_product", PROGRAMS, "block.add_op(release)", "pass"),
}

# The simulator runs only lowered designs, so these passes also run in the check of an earlier one.
BLAMED_EARLY = {
    "a sequence does not wait for its results": Mutant("allocate-bds", "npu_product", "passes.aie.bd_windows", "{window: len(window.pending) for", "{window: len(window.pending) - 1 for"),
    "a core never moves on to its next buffer": Mutant("lower-objectfifos", "npu_product", "passes.aie.core_fifos", "port.position(op.count, rewriter)", "port.position(0, rewriter)"),
}

ESCAPING = {
    # It changes the last bit, and the contract of a division allows that.
    "a division becomes a multiplication": Mutant("simplify", "thirds", SIMPLIFY, "abs(math.frexp(divisor.number)[0]) != 0.5: return None", "divisor.number == 0:\n        return None\n    if divisor.number:\n        return x * (1 / divisor.number)"),
    # A bias of 0.8% is less than the error that int8 leaves in each element.
    "int8 scales are for 128 steps": Mutant("lower-precision", "int8_layer", ROUNDING, "astype(np.int8), scales", "astype(np.int8), scales * np.float32(127 / 128)"),
    # This too changes only the last bit.
    "bf16 is cut off, not rounded": Mutant("emulate-narrow-floats", "narrow_products", "passes.vector.float_formats", '(bits.op("shrui", 16) & 1) + 0x7FFF', "0"),
}
# fmt: on


def checked(case):
    module, passes = (make() for make in CASES[case])
    tegula.apply(module, passes, check_each=True)
    return to_text(module)


sound = functools.cache(checked)


@pytest.fixture
def broken(monkeypatch, tmp_path):
    """Makes an edit, once the sound passes are seen to pass. Gives the IR that those make."""

    def edit(mutant):
        text = sound(mutant.case)
        monkeypatch.setenv("TEGULA_CACHE", str(tmp_path))  # It has schedules.
        mutate(monkeypatch, mutant.module, mutant.old, mutant.new)
        return text

    return edit


@pytest.mark.parametrize("mutant", BLAMED.values(), ids=BLAMED)
def test_the_broken_pass_is_blamed(broken, mutant):
    text = broken(mutant)
    with pytest.raises(tegula.TegulaError) as caught:
        assert checked(mutant.case) != text, "this mutant no longer changes the IR"
    assert caught.value.message.startswith(f"the pass '{mutant.culprit}' ")
    assert "raised" not in caught.value.message  # A crash would say nothing about the check.


@pytest.mark.parametrize("mutant", BLAMED_EARLY.values(), ids=BLAMED_EARLY)
def test_a_pass_that_the_simulator_needs_is_named_beside_an_earlier_one(broken, mutant):
    broken(mutant)
    with pytest.raises(tegula.TegulaError, match=f"(?s)the pass 'tile-to-aie' .*{mutant.culprit}"):
        checked(mutant.case)


@pytest.mark.parametrize("mutant", ESCAPING.values(), ids=ESCAPING)
def test_a_fault_within_the_tolerance_escapes(broken, mutant):
    assert broken(mutant) != checked(mutant.case)
