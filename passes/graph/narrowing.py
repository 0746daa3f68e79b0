"""Writes a layer anew with narrower operands. Its result keeps its type."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace

import numpy as np
from xdsl.ir import OpResult

from ...dialects.ccuo.contract import Contract
from ...dialects.ccuo.graph import Graph, Tensor
from ...dialects.ccuo.operators.attending import Attending
from ...dialects.ccuo.operators.borders import Pad
from ...dialects.ccuo.operators.casts import Cast, finite_limits
from ...dialects.ccuo.operators.convolution import Conv
from ...dialects.ccuo.operators.dynamic_quantization import DynamicQuantize
from ...dialects.ccuo.operators.indexing import Gather
from ...dialects.ccuo.operators.int8 import MAX_EXACT_TERMS, Int8Conv, Int8Matmul
from ...dialects.ccuo.operators.shape import Slice
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.ccuo.windows import Sweep
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.maths.shapes import ceil_div
from ...support.sizes import at_most, upper_bound
from ...support.tensors.elements import BF16, F16, F32, I8, U8, Array, Element, Shape, convert
from .layers import WeightedLayer
from .projections import FEW_ROWS, floats_times_int8, is_projection
from .weight_rounding import INT8_STEPS, by_channel, covering_scales, finite_weight

_CALIBRATED_STEPS = 254  # The last code stands for infinity and NaN.
_TRUNCATED_BINADES = 3  # Masks are a type's lowest number, or a half or a quarter of it.
_LARGEST_WEIGHT = 2.0**96  # Any sum of i32 times the scale of such a weight is finite.
_LEAST_MASK = 2.0**13  # The smallest mask in common use is BERT's -10,000.
_ROUNDING_OF_SUMS = 2.0**-7  # Fractions that were stored in bf16 add up to 1 within this.


@dataclass(frozen=True)
class Activations:
    """How int8 takes the other operand. `bounds` are its least and greatest value, if known."""

    method: str
    bounds: tuple[float, float] | None = None
    signed: bool = False
    stored_in_bf16: bool = False
    """Whether an image waits in that type until its range is known."""


def to_bf16(source: Element) -> Cast:
    """The greatest numbers round toward zero, so that they and their sums stay finite."""
    _, exponent = math.frexp(finite_limits(source)[1])
    return Cast(BF16, truncated_from=2.0 ** (exponent - _TRUNCATED_BINADES))


def rounded(x: Tensor) -> Tensor:
    """In bf16 if it is of f32 or f16. What is finite stays so, also back in its own type."""
    return x.apply(to_bf16(x.element)) if x.element in (F32, F16) else x


def rounded_operands(layer: WeightedLayer, graph: Graph) -> list[Tensor]:
    operands = [graph.tensor(operand) for operand in layer.op.operands]
    plain = operands[layer.weight_position]
    (weight,) = to_bf16(plain.element).evaluate([layer.weight])
    operands[layer.weight_position] = graph.constant(weight).broadcast(plain.shape)
    return list(map(rounded, operands))


def in_bf16(layer: WeightedLayer, graph: Graph) -> Tensor:
    return _rewritten(layer.op, layer.op.contract, rounded_operands(layer, graph))[0]


def in_bfp16(layer: WeightedLayer, graph: Graph) -> Tensor:
    contract = replace(layer.op.contract, bfp16=True)
    return _rewritten(layer.op, contract, rounded_operands(layer, graph))[0]


def attention_in_bfp16(op: OperatorOp, graph: Graph) -> Sequence[Tensor]:
    """Its operands are rounded only if it is placed on the array."""
    return _rewritten(op, replace(op.contract, bfp16=True), list(map(graph.tensor, op.operands)))


def operator_in_bf16(
    op: OperatorOp, graph: Graph, contract: Contract | None = None
) -> Sequence[Tensor]:
    """With another `contract` in place of its own, if one is given."""
    operands, count = [graph.tensor(operand) for operand in op.operands], _rounded_count(op)
    narrow = [*map(rounded, operands[:count]), *operands[count:]]
    sources = [x.element for x in operands[:count] if x.element in (F32, F16)]
    contract = contract or op.contract
    contract = _with_finite_numbers(contract, sources[0]) if sources else contract
    return _rewritten(op, contract, narrow)


def _rounded_count(op: OperatorOp) -> int:
    """How many of its first operands can be in bf16. Attention adds its mask to sums of f32."""
    specs = op.operand_specs
    narrow = [x.retyped(BF16) if x.element in (F32, F16) else x for x in specs]
    most = op.CONTRACT.operands.index("mask") if issubclass(op.CONTRACT, Attending) else len(specs)
    for count in range(most, 0, -1):
        with suppress(TegulaError):
            op.contract.results([*narrow[:count], *specs[count:]])
            return count
    return most  # The operator's own refusal follows.


def _with_finite_numbers(contract: Contract, source: Element) -> Contract:
    """An attribute may become an element, as the value that `pad` adds does."""
    cast, truncated = to_bf16(source), dict[str, float]()
    for name in (field.name for field in fields(contract)):
        number = getattr(contract, name)
        if isinstance(number, float) and abs(number) >= cast.truncated_from:
            truncated[name] = float(cast.evaluate([np.array(number)])[0])
    return replace(contract, **truncated)


def _rewritten(op: OperatorOp, contract: Contract, operands: Sequence[Tensor]) -> Sequence[Tensor]:
    results = operands[0].graph.apply_all(contract, operands)
    if isinstance(new := results[0].value.owner, OperatorOp):
        new.attributes.update(op.annotations)
    return [y.cast(spec_of(old).element) for y, old in zip(results, op.results, strict=True)]


def obstacle_to_integers(layer: WeightedLayer) -> str | None:
    """Why a layer is better left out of int8 and int4: it holds a mask, or may pass one on."""
    weight = convert(layer.weight, F32)
    least, greatest = float(weight.min()), float(weight.max())
    peak = max(greatest, -least)
    if not math.isfinite(peak):
        return None  # It is refused later.
    if peak > _LARGEST_WEIGHT:
        return f"a weight is above {_LARGEST_WEIGHT:.1e}"
    if peak >= _LEAST_MASK and _dwarfs_the_rest(peak, np.abs(weight)):
        return f"beside a weight of {peak:.1e}, such as a mask, the others would round to 0"
    if least >= 0 and layer.op.CONTRACT is not Gather:
        sums = weight.sum(_summed_axes(layer, layer.weight_position), np.float64)
        if math.isclose(sums.max(), 1, rel_tol=_ROUNDING_OF_SUMS):
            return "it only selects or averages, so rounding could make a mask infinite"
    return None


def _dwarfs_the_rest(peak: float, magnitudes: Array) -> bool:
    rest = magnitudes.max(where=magnitudes < peak / 2**_TRUNCATED_BINADES, initial=0)
    return float(rest) < peak / INT8_STEPS / 2


def _summed_axes(layer: WeightedLayer, position: int) -> Shape:
    """The axes of a weight or a matrix that one scale serves. For a table, those of one entry."""
    contract, axes = layer.op.contract, range(layer.op.operand_specs[position].rank)
    if isinstance(contract, Gather):
        return tuple(axis for axis in axes if axis != contract.axis)
    return tuple(axes[1:]) if isinstance(contract, Conv) else (axes[-1 - position],)


def quantizes_activations(layer: WeightedLayer, method: str) -> bool:
    if layer.op.CONTRACT is Gather or method == "float":
        return False
    a, weight = layer.op.operand_specs[0], layer.op.operand_specs[layer.weight_position]
    if method == "auto" and is_projection(layer) and upper_bound(a.shape[0]) <= FEW_ROWS:
        return False
    terms = math.prod(weight.shape[axis] for axis in _summed_axes(layer, layer.weight_position))
    return at_most(terms, MAX_EXACT_TERMS)


def in_int8(layer: WeightedLayer, graph: Graph, activations: Activations) -> Tensor:
    op, position = layer.op, layer.weight_position
    codes, scales = by_channel(finite_weight(layer), _summed_axes(layer, position))
    x, contract = graph.tensor(op.operands[1 - position]), op.contract
    if isinstance(contract, Gather):
        entries, factors = (graph.apply(contract, graph.constant(a), x) for a in (codes, scales))
        return (entries.cast(F32) * factors).cast(spec_of(op.results[0]).element)
    if quantizes_activations(layer, activations.method):
        return _product_of_codes(layer, x, codes, scales, activations)
    if is_projection(layer):
        return floats_times_int8(x, codes, scales)
    weight = graph.constant(codes).cast(F32) * graph.constant(scales)
    weight = weight.broadcast(op.operand_specs[position].shape)
    return graph.apply(contract, *_in_order(x.cast(F32), weight, position))


def _in_order(x: Tensor, weight: Tensor, weight_position: int) -> tuple[Tensor, Tensor]:
    return (x, weight) if weight_position else (weight, x)


def _product_of_codes(
    layer: WeightedLayer, x: Tensor, codes: Array, scales: Array, activations: Activations
) -> Tensor:
    """Each scale is broadcast by itself, so that both are applied in the product's final store.

    The weight's comes first: it is known to leave a sum finite, and the other is not.
    """
    graph, contract, position = x.graph, layer.op.contract, layer.weight_position
    weight, no_zero = graph.constant(codes), graph.scalar(0, I8)
    if isinstance(contract, Conv):
        is_computed = isinstance(x.value, OpResult) and x.element == F32
        x = rounded(x) if activations.stored_in_bf16 and is_computed else x
        x, contract = _without_gaps(x, contract, weight.shape)
        conv = Int8Conv.like(contract)
        x, scale, zero = _quantized_images(x, conv.zero_shape(x.shape, weight.shape), activations)
        sums = graph.apply(conv, x, weight, zero, no_zero)
        scale, scales = conv.by_channel(scale, sums.shape), scales[..., 0]
    else:
        x, scale, zero = _quantized(x, _summed_axes(layer, 1 - position), activations)
        operands = *_in_order(x, weight, position), *_in_order(zero, no_zero, position)
        sums = graph.apply(Int8Matmul(), *operands)
    return sums.cast(F32) * graph.constant(scales) * scale


def _without_gaps(x: Tensor, conv: Conv, filters: Shape) -> tuple[Tensor, Conv]:
    """The same convolution, with no stride or padding on the axes where a window has one tap."""
    sweeps = conv.window(x.shape, filters).sweeps
    single = [s if s.taps == 1 else Sweep(s.extent, 1) for s in sweeps]
    left = [Sweep(s.extent, 1) if s.taps == 1 else s for s in sweeps]
    border = Pad((0, 0, *(s.before for s in single)), (0, 0, *(s.after for s in single)))
    x = x.apply(border) if any(border.before + border.after) else x
    if max(steps := (1, 1, *(s.stride for s in single))) > 1:
        x = x.apply(Slice(tuple(map(ceil_div, x.shape, steps)), (0,) * len(steps), steps))
    pads = (*(s.before for s in left), *(s.after for s in left))
    return x, replace(conv, strides=tuple(s.stride for s in left), pads=pads)


def _quantized_images(x: Tensor, lines: Shape, activations: Activations) -> Sequence[Tensor]:
    """With scales of the shape `lines`, so that elements share one only if sums connect them.

    The work is done with the channels last, where convolutions store them.
    """
    (batch, groups, *image), rank = lines, x.spec.rank
    last = x.transpose((0, *range(2, rank), 1))
    grouped = last.reshape((*last.shape[:-1], groups, -1)) if groups > 1 else last
    joined = (axis for axis, extent in enumerate(image, 1) if extent == 1)
    codes, *parameters = _quantized(grouped, (*joined, grouped.spec.rank - 1), activations)
    first = (0, rank - 1, *range(1, rank - 1))

    def plain(each: Tensor) -> Tensor:
        if groups > 1:
            return each.reshape((batch, *image, groups)).transpose(first)
        return each.reshape(lines)

    scale, zero = (plain(each) if each.spec.rank else each for each in parameters)
    return codes.reshape(last.shape).transpose(first), scale, zero


def _quantized(x: Tensor, axes: Shape, activations: Activations) -> Sequence[Tensor]:
    """Codes, scale and zero point. A line along `axes` that is not all finite gives NaN."""
    graph, signed = x.graph, activations.signed
    if activations.bounds is None:
        quantizer = DynamicQuantize(axes, signed=signed, covering=True, reciprocal=True)
        return graph.apply_all(quantizer, [x])
    low, high = min(activations.bounds[0], 0), max(activations.bounds[1], 0)
    element, step = I8 if signed else U8, covering_scales(np.array(high - low), _CALIBRATED_STEPS)
    first, special = element.limits
    scale, zero = graph.constant(step), graph.scalar(first + round(-low / float(step)), element)
    # Marking the codes, and not looking at x again, lets x's kernel go on storing only bytes.
    is_invertible = step >= np.finfo(np.float32).tiny  # A division takes many times as long.
    steps = x.cast(F32) * float(1 / step) if is_invertible else x.cast(F32) / scale
    codes = steps.op("quantize", graph.scalar(1, F32), zero).op("minimum", special - 1)
    codes = (abs(x) < math.inf).where(codes, special)
    is_spoilt = codes.reduce("max", axes, keepdims=True).compare("eq", special)
    return codes, is_spoilt.where(math.nan, scale), zero
