"""Estimates the cycles that a layer takes on a CPU's core, in each precision that it may have.

The constants were fitted to single layers on an Ice Lake Xeon, for vectors of any width.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument

from ...dialects.ccuo.operators.convolution import Conv
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.program.module import target_cpu
from ...dialects.program.precisions import FLOAT, KEEP, LayerPrecision
from ...support.devices.cpu import WORD_BYTES
from ...support.ir.ir_types import spec_of
from ...support.maths.shapes import ceil_div, round_up
from ...support.sizes import is_static, typical, upper_bound
from ...support.tensors.elements import BF16, F32, I8, U8, Element
from ..targets.lookup import target_named
from .channels_last import ChannelLayout, has_few_filters, is_the_same_in_all, is_thin
from .layers import WeightedLayer
from .layouts import AssignLayouts
from .projections import FEW_ROWS, is_projection
from .winograd import winograd_gain

_Extent = Callable[[int], int]  # From a size to the number at which it is weighed.
_MANY_ROWS = 128
_STORAGE = ChannelLayout(thin=AssignLayouts.filters)
_DOT_PRODUCT = 1 / 6  # For one filter, of the time of a matmul whose vectors are mostly empty.
_PART_OF_VECTOR = 3  # How much longer bytes take for so few filters, with a load for each product.
_SHUFFLING = 2  # How much longer a product takes if several groups share a vector.
_GATHERING = 3  # Cycles to bring an element from its plane to the other channels of its pixel.
_SHORT_RUN = 16  # Bytes of a group's channels that repay finding them for each tap.
_NEGLIGIBLE = 3000  # Cycles, about a microsecond: far less than a call takes from Python.
_BYTES_PER_CYCLE = 4.5  # That one core reads from beyond its L2.
_MARGIN = 1.1  # Near a tie, layers in bytes took this much longer than their parts add up to.
_UNPACKING = 4 / 3  # How much longer a product takes if it widens its weights in registers.

# Cycles for each vector of activations.
_ROUNDING, _DYNAMIC_CODES, _CALIBRATED_CODES = 4, 5, 4
_FILLING = 3  # A copy that adds channels, so that they fill words.
_SCALING = 4  # For each vector of results: the zero point and two scales.
_RANGE = 55  # For each scale that is found from the data.
_UNFOLDING = 10  # For each row of a window that must be copied: it is short, or ends in a word.


@dataclass(frozen=True)
class _Work:
    """A layer as `matrices` products of [m, k] and [k, n].

    Its activations are `inputs` runs of `channels` elements, which have `lines` scales as bytes.
    The first factor is contiguous for `run` steps of k.
    """

    matrices: int
    m: int
    k: int
    n: int
    inputs: int
    channels: int
    lines: int
    run: int
    weights: int
    is_filled: bool = False
    has_open_rows: bool = False


def _many(size: int) -> int:
    return int(max(typical(size), min(upper_bound(size), _MANY_ROWS)))


def _work_of(layer: WeightedLayer, extent: _Extent, *, in_bytes: bool) -> _Work:
    op, weights = layer.op, typical(layer.weight_count)
    a, b, result = (
        tuple(max(extent(x), 1) for x in spec.shape)
        for spec in (*op.operand_specs, spec_of(op.results[0]))
    )
    if isinstance(conv := op.contract, Conv):
        groups, (batch, _, *image), (filters, channels, *kernel) = conv.groups, a, b
        is_filled = in_bytes and groups == 1 and channels * kernel[-1] % WORD_BYTES != 0
        filled = round_up(channels, WORD_BYTES) if is_filled else channels
        rows, pixels = batch * math.prod(result[2:]), batch * math.prod(image)
        apart = (length for length, taps in zip(result[2:], kernel, strict=True) if taps == 1)
        product = groups, rows, filled * math.prod(kernel), filters // groups
        inputs = rows if math.prod(kernel) == 1 else pixels
        run = filled * (kernel[-1] if groups == 1 else 1)
        lines = batch * groups * math.prod(apart)
        return _Work(*product, inputs * groups, channels, lines, run, weights, is_filled)
    matrices, (m, k), n = math.prod(a[:-2]), a[-2:], b[-1]
    if layer.weight_position:
        rows, is_open = matrices * m, not is_static(op.operand_specs[0].shape[-2])
        return _Work(matrices, m, k, n, rows, k, rows, k, weights, has_open_rows=is_open)
    return _Work(matrices, m, k, n, matrices * k, n, matrices * ceil_div(n, 16), k, weights)


def _unfolding(work: _Work, element: Element) -> int:
    runs, run_bytes = work.k // work.run, work.run * element.size
    is_short = work.matrices > 1 and run_bytes < _SHORT_RUN
    is_copied = runs > 1 and (is_short or run_bytes % WORD_BYTES != 0)
    return work.matrices * work.m * runs * _UNFOLDING if is_copied else 0


def _is_dotted(op: OperatorOp) -> bool:
    return has_few_filters(op.contract, op.operand_specs[1], _STORAGE)


def _reads_planes_in_place(op: OperatorOp) -> bool:
    """In floats, a convolution of one tap needs no copy of an input with its channels last."""
    image, filters = op.operand_specs
    is_pointwise = op.CONTRACT is Conv and math.prod(filters.shape[2:]) == 1
    is_input = isinstance(op.operands[0], BlockArgument)
    return is_pointwise and is_input and not is_the_same_in_all(image.shape)


def _activations_of(layer: WeightedLayer) -> Hashable:
    """Equal for layers that share one quantisation."""
    op = layer.op
    window = (op.contract, op.operand_specs[1].shape[1:]) if op.CONTRACT is Conv else None
    return op.operands[1 - layer.weight_position], layer.weight_position, window


class LayerCosts:
    """For the `layers` of a module, on its CPU."""

    def __init__(self, module: ModuleOp, layers: Sequence[WeightedLayer]) -> None:
        self._cpu, self._rate = target_cpu(module), target_named("cpu").schedules().product_rate
        self._lanes = self._cpu.vector_bytes // F32.size
        self._readers = Counter(map(_activations_of, layers))
        weights = (layer.weight_count * F32.size for layer in layers)
        self._are_weights_cached = sum(map(typical, weights)) <= self._cpu.l2_bytes

    def unless_slower(self, layer: WeightedLayer, asked: LayerPrecision) -> LayerPrecision:
        """What was asked for, or else the fastest of what is more precise than that.

        A symbolic number of rows may be large whatever is typical, so a choice must suit both.
        """
        kept = LayerPrecision(layer.name, KEEP, FLOAT)
        in_bf16 = LayerPrecision(layer.name, "bf16", "bf16")
        extents = (typical, _many) if is_projection(layer) else (typical,)

        def pairs(a: LayerPrecision, b: LayerPrecision) -> list[tuple[float, float]]:
            return [(self._cycles(layer, a, x), self._cycles(layer, b, x)) for x in extents]

        def ratio(a: LayerPrecision, b: LayerPrecision) -> float:
            return max(first / second for first, second in pairs(a, b))

        may_round = asked.precision == "int8" and layer.op.operand_specs[0].element != BF16
        best = in_bf16 if may_round and ratio(in_bf16, kept) < 1 else kept
        if all(own <= other + _NEGLIGIBLE for own, other in pairs(asked, best)):
            reason = f"it takes an estimated {ratio(asked, kept):.2f} times as long"
            return replace(asked, reason=reason)
        estimate = f"an estimated {ratio(asked, best):.2f} times as long"
        weights_only = replace(asked, activations=FLOAT)
        may_pack = asked.precision == "int8" and is_projection(layer)
        if may_pack and ratio(weights_only, best) <= 1:
            best = weights_only
        return replace(best, reason=f"in {asked.summary} it would take {estimate}")

    def _cycles(self, layer: WeightedLayer, choice: LayerPrecision, extent: _Extent) -> float:
        work = _work_of(layer, extent, in_bytes=choice.activations not in (FLOAT, "bf16"))
        if choice.precision == KEEP:
            direct = self._with_floats(layer.op, work, layer.op.operand_specs[0].element)
            return direct / winograd_gain(layer.op, self._cpu)
        vectors = work.inputs * ceil_div(work.channels, self._lanes)
        if choice.precision == "bf16":
            return self._with_floats(layer.op, work, BF16) + vectors * _ROUNDING
        if choice.activations == FLOAT:
            multiplying = self._multiplying(work, F32, F32) * _UNPACKING
            return max(multiplying, self._reading(work, I8, F32))
        coding = vectors * _CALIBRATED_CODES
        if choice.activations == "dynamic":
            coding = max(vectors * _DYNAMIC_CODES + work.lines * _RANGE, self._fetching(work, F32))
        if _reads_planes_in_place(layer.op):
            coding += work.inputs * work.channels * _GATHERING
        coding /= self._readers[_activations_of(layer)]
        filling = vectors * _FILLING if work.is_filled else 0
        product = self._in_bytes(work) * (_PART_OF_VECTOR if _is_dotted(layer.op) else 1)
        return (coding + filling + product) * _MARGIN

    def _with_floats(self, op: OperatorOp, work: _Work, element: Element) -> float:
        """Convolutions with few filters are no matmuls, and use no instruction for bf16."""
        if _is_dotted(op):
            return self._in_floats(work, F32) * work.n * _DOT_PRODUCT
        if isinstance(conv := op.contract, Conv) and is_thin(
            op.operand_specs[1], conv.groups, _STORAGE
        ):
            side_by_side = replace(work, matrices=1, n=work.matrices * work.n)
            return self._multiplying(side_by_side, F32, F32) * _SHUFFLING
        return self._in_floats(work, element)

    def _in_floats(self, work: _Work, element: Element) -> float:
        """Without an instruction, weights for a fixed, large m are widened at compile time."""
        plain, own = self._multiplying(work, F32, F32), self._multiplying(work, element, element)
        if element == F32 or own < plain:
            own += _unfolding(work, element)
            return max(own, self._reading(work, element, element))
        if work.m <= FEW_ROWS or work.has_open_rows:
            return max(own * _UNPACKING, self._reading(work, element, F32))
        return max(own, self._reading(work, F32, F32))

    def _in_bytes(self, work: _Work) -> float:
        signed = I8 if self._cpu.architecture == "arm64" else U8
        multiplying = self._multiplying(work, signed, I8) + _unfolding(work, I8)
        return max(multiplying + self._results(work) * _SCALING, self._reading(work, I8, I8))

    def _results(self, work: _Work) -> int:
        """In vectors."""
        return work.matrices * work.m * ceil_div(work.n, self._lanes)

    def _multiplying(self, work: _Work, a: Element, b: Element) -> float:
        rate = self._rate(self._cpu, a, b, work.m, work.k, work.n)
        return self._results(work) * self._lanes * work.k / rate

    def _reading(self, work: _Work, weights: Element, activations: Element) -> float:
        """From beyond L2, which goes on while the core multiplies."""
        far = 0 if self._are_weights_cached else work.weights * weights.size
        return far / _BYTES_PER_CYCLE + self._fetching(work, activations)

    def _fetching(self, work: _Work, activations: Element) -> float:
        count = work.inputs * work.channels
        is_near = count * F32.size <= self._cpu.l2_bytes
        return 0 if is_near else count * activations.size / _BYTES_PER_CYCLE
