"""Writes a layer anew with narrower operands. Its result keeps its type."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from ...dialects.ccuo.graph import Graph, Tensor
from ...dialects.ccuo.operators.convolution import Conv
from ...dialects.ccuo.operators.dynamic_quantization import DynamicQuantize
from ...dialects.ccuo.operators.indexing import Gather
from ...dialects.ccuo.operators.int8 import MAX_EXACT_TERMS, Int8Conv, Int8Matmul
from ...dialects.ccuo.operators.linear import Matmul
from ...dialects.ccuo.operators.scaled_products import WeightOnlyMatmul
from ...dialects.ccuo.operators.shape import Pad
from ...dialects.ccuo.ops import OperatorOp
from ...support.elements import BF16, F16, F32, I8, Array, Shape, convert
from ...support.ir_types import spec_of
from ...support.locations import error_at
from .layers import Layer

FEW_ROWS = 4  # Up to here a matmul waits for its weight, so narrow activations gain nothing.
_INT8_STEPS, _INT4_STEPS = 127, 15
_TOP_BIT = 0x80


@dataclass(frozen=True)
class Activations:
    """How int8 takes the other operand. `bounds` are its least and greatest value, if known."""

    method: str
    bounds: tuple[float, float] | None = None
    signed: bool = False


def in_bf16(layer: Layer, graph: Graph) -> Tensor:
    op, position = layer.op, layer.weight_position
    operands = [graph.tensor(operand) for operand in op.operands]
    weight = graph.constant(convert(layer.weight, BF16)).broadcast(operands[position].shape)
    operands[position] = weight
    return _rounded(op, operands)[0]


def operator_in_bf16(op: OperatorOp, graph: Graph) -> Sequence[Tensor]:
    return _rounded(op, [graph.tensor(operand) for operand in op.operands])


def _rounded(op: OperatorOp, operands: Sequence[Tensor]) -> Sequence[Tensor]:
    narrow = [x.cast(BF16) if x.element in (F32, F16) else x for x in operands]
    results = operands[0].graph.apply_all(op.contract, narrow)
    if isinstance(new := results[0].value.owner, OperatorOp):
        new.attributes.update(op.annotations)
    return [y.cast(spec_of(old).element) for y, old in zip(results, op.results, strict=True)]


def _finite_weight(layer: Layer) -> Array:
    weight = convert(layer.weight, F32)
    if not np.isfinite(weight).all():
        message = "this weight has infinity or NaN, which no integer stands for"
        raise error_at(layer.op, message, [f"keep it as it is with the override '{layer.name}'"])
    return weight


def _never_zero(scales: Array) -> Array:
    return np.where(scales < np.finfo(np.float32).tiny, np.float32(1), scales)


def by_channel(weight: Array, axes: Shape) -> tuple[Array, Array]:
    """Codes of i8, and a scale for each line along `axes`, which are kept."""
    scales = _never_zero(np.abs(weight).max(axes, keepdims=True) / _INT8_STEPS)
    return np.rint(weight / scales).astype(np.int8), scales


def by_group(weight: Array, size: int) -> tuple[Array, Array, Array]:
    """Packed codes of 4 bits for [N, K], with a scale and a zero point for each `size` of a row."""
    groups = np.pad(weight, [(0, 0), (0, -weight.shape[1] % size)]).reshape(len(weight), -1, size)
    low, high = groups.min(2, initial=0), groups.max(2, initial=0)
    scales = _never_zero(high / _INT4_STEPS - low / _INT4_STEPS)
    zeros = np.rint(-low / scales)
    codes = np.rint(groups / scales[..., None]) + zeros[..., None]
    codes = codes.clip(0, _INT4_STEPS).astype(np.uint8).reshape(len(weight), -1)
    return codes[:, ::2] | codes[:, 1::2] << 4, scales, zeros.astype(np.uint8)


def _summed_axes(layer: Layer, position: int) -> Shape:
    """The axes of an operand that one scale must serve. For a table, those of one entry."""
    contract, axes = layer.op.contract, range(layer.op.operand_specs[position].rank)
    if isinstance(contract, Gather):
        return tuple(axis for axis in axes if axis != contract.axis)
    return tuple(axes[position:]) if isinstance(contract, Conv) else (axes[-1 - position],)


def is_projection(layer: Layer) -> bool:
    """Whether it is rows times one matrix, for which weights can stay packed."""
    is_plain = layer.op.CONTRACT is Matmul and layer.op.operand_specs[0].rank == 2
    return is_plain and layer.weight_position == 1


def quantizes_activations(layer: Layer, method: str) -> bool:
    if layer.op.CONTRACT is Gather or method == "float":
        return False
    a, weight = layer.op.operand_specs[0], layer.op.operand_specs[layer.weight_position]
    if method == "auto" and is_projection(layer) and a.shape[0] <= FEW_ROWS:
        return False
    terms = math.prod(weight.shape[axis] for axis in _summed_axes(layer, layer.weight_position))
    return terms <= MAX_EXACT_TERMS


def in_int4(layer: Layer, graph: Graph, group_size: int) -> Tensor:
    x, weight = graph.tensor(layer.op.operands[0]).cast(F32), _finite_weight(layer).T
    depth = x.shape[1]
    size = min(group_size, depth + depth % 2)
    x = x.apply(Pad((0, 0), (0, -depth % size))) if depth % size else x
    return graph.apply(WeightOnlyMatmul(4), x, *map(graph.constant, by_group(weight, size)))


def in_int8(layer: Layer, graph: Graph, activations: Activations) -> Tensor:
    op, position = layer.op, layer.weight_position
    codes, scales = by_channel(_finite_weight(layer), _summed_axes(layer, position))
    x, contract = graph.tensor(op.operands[1 - position]), op.contract
    if isinstance(contract, Gather):
        entries, factors = (graph.apply(contract, graph.constant(a), x) for a in (codes, scales))
        return (entries.cast(F32) * factors).cast(spec_of(op.results[0]).element)
    if quantizes_activations(layer, activations.method):
        return _product_of_codes(layer, x, codes, scales, activations)
    if is_projection(layer):
        packed, factors = (
            graph.constant(codes.T.view(np.uint8) ^ _TOP_BIT),
            graph.constant(scales.T),
        )
        zeros = graph.scalar(_TOP_BIT, packed.element).broadcast(factors.shape)
        return graph.apply(WeightOnlyMatmul(8), x.cast(F32), packed, factors, zeros)
    weight = graph.constant(codes).cast(F32) * graph.constant(scales)
    weight = weight.broadcast(op.operand_specs[position].shape)
    return graph.apply(contract, *_in_order(x.cast(F32), weight, position))


def _in_order(x: Tensor, weight: Tensor, weight_position: int) -> tuple[Tensor, Tensor]:
    return (x, weight) if weight_position else (weight, x)


def _product_of_codes(
    layer: Layer, x: Tensor, codes: Array, scales: Array, activations: Activations
) -> Tensor:
    """Each scale is broadcast by itself, so that both are applied in the product's final store."""
    graph, contract, position = x.graph, layer.op.contract, layer.weight_position
    x, scale, zero = _quantized(x, _summed_axes(layer, 1 - position), activations)
    weight, no_zero = graph.constant(codes), graph.scalar(0, I8)
    if isinstance(contract, Conv):
        sums = graph.apply(Int8Conv(**asdict(contract)), x, weight, zero.reshape(()), no_zero)
        scales = scales[..., 0]
    else:
        operands = *_in_order(x, weight, position), *_in_order(zero, no_zero, position)
        sums = graph.apply(Int8Matmul(), *operands)
    return sums.cast(F32) * scale * graph.constant(scales)


def _quantized(x: Tensor, axes: Shape, activations: Activations) -> Sequence[Tensor]:
    """Codes, scale and zero point."""
    graph, signed = x.graph, activations.signed
    if activations.bounds is None:
        return graph.apply_all(DynamicQuantize(axes, signed=signed), [x])
    extremes = np.array(activations.bounds, np.float32)
    _, *parameters = DynamicQuantize((0,), signed=signed).evaluate([extremes])
    scale, zero = (graph.constant(each.reshape(())) for each in parameters)
    return x.op("quantize", scale, zero), scale, zero
