"""Writes rows times a matrix anew, as a product with packed weights."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from ...dialects.ccuo.graph import Graph, Tensor
from ...dialects.ccuo.operators.blockwise_int8 import (
    GROUP_STEP,
    Int8BlockwiseMatmul,
    bytes_times,
    in_words,
    suits_bytes,
)
from ...dialects.ccuo.operators.borders import Pad
from ...dialects.ccuo.operators.dynamic_quantization import DynamicQuantize
from ...dialects.ccuo.operators.linear import Matmul
from ...dialects.ccuo.operators.scaled_products import WeightOnlyMatmul
from ...dialects.ccuo.operators.shape import Reshape
from ...dialects.ccuo.ops import OperatorOp, build
from ...dialects.program.module import TARGET, target_cpu
from ...dialects.program.precisions import FLOAT, GROUPED, ROUNDED_TO, LayerPrecision
from ...support.devices.npu import NPUS
from ...support.ir.records import get_text
from ...support.tensors.elements import F32, U8, Array, convert
from .decoders import is_decoder
from .group_rounding import (
    RoundedGroups,
    balancing_factors,
    by_group,
    dominant_means,
    guessed_energies,
    relative_sizes,
    usual_columns,
)
from .layers import WeightedLayer, outside_fusions
from .weight_rounding import finite_weight

FEW_ROWS = 4  # Up to here a matmul waits for its weight, so narrow activations gain nothing.
_EXPONENT_STEP, _F32_EXPONENT = 8, 127
_TOP_BIT = 0x80


def is_projection(layer: WeightedLayer) -> bool:
    """Whether it is rows times one matrix, for which weights can stay packed."""
    is_plain = layer.op.CONTRACT is Matmul and layer.op.operand_specs[0].rank == 2
    return is_plain and layer.weight_position == 1


def activations_by_precision(module: ModuleOp, asked: str, group_size: int) -> dict[str, str]:
    """What projections get in those precisions in which a row must not have just one scale.

    A few of a decoder's activations are so large that their scale would round the others away.
    """
    if asked == GROUPED:
        return {"int4": GROUPED, "int8": GROUPED}
    is_for_npu = get_text(module, TARGET) in NPUS
    has_instruction = is_for_npu or any(map(target_cpu(module).has, ("ssse3", "dotprod")))
    method = GROUPED if has_instruction and suits_bytes(group_size) and asked != FLOAT else FLOAT
    has_outliers = asked == "auto" and is_decoder(module)
    return dict.fromkeys(["int4", "int8"] if has_outliers else ["int4"], method)


def _exponent(number: float) -> int:
    """That of the greatest power of two which is at most `number`."""
    return math.frexp(number)[1] - 1


def _times_packed(x: Tensor, bits: int, codes: Array, scales: Array, zeros: Tensor) -> Tensor:
    """The kernel scales a group's sum, which could overflow before that where f32's does not.

    So a power of two moves from the scales to x, which changes no bit of a normal number. It is
    near the least scale's, but no less than keeps every sum finite, lest a tiny x vanish. It is a
    constant of the kernel, so it goes in coarse steps, for a model's layers to share their kernels.
    """
    greatest_sum = 2**bits * x.shape[1] // scales.shape[1]
    least = _exponent(min(max(float(scales.min()), 1 / greatest_sum), 1))
    lowest = _exponent(1 / greatest_sum)
    coarse = least - least % _EXPONENT_STEP
    if coarse < min(lowest + _EXPONENT_STEP, 0):
        coarse = lowest
    keeps_scales_finite = _exponent(float(scales.max())) - _F32_EXPONENT
    factor = 2.0 ** min(max(coarse, keeps_scales_finite), least)
    weight = x.graph.constant(codes), x.graph.constant(scales / np.float32(factor)), zeros
    return x.graph.apply(WeightOnlyMatmul(bits), x * factor, *weight)


class Balancer:
    """Gives layers that multiply the same rows one balance, so that they can become one product."""

    def __init__(self, layers: Iterable[WeightedLayer]) -> None:
        families: dict[object, list[WeightedLayer]] = {}
        for layer in filter(is_projection, layers):
            families.setdefault(_source_of(layer), []).append(layer)
        self._families = {x.op: family for family in families.values() for x in family}
        self._sizes: dict[OperatorOp, Array] = {}

    def sizes_for(self, layer: WeightedLayer, own: Array) -> Array:
        """The relative sizes of the rows of its family's weights, side by side."""
        family = self._families.get(layer.op, [])
        if len(family) > 1 and layer.op not in self._sizes:
            sizes = relative_sizes(np.hstack([finite_weight(each) for each in family]))
            self._sizes.update({each.op: sizes for each in family})
        return self._sizes.get(layer.op, own)


def _source_of(layer: WeightedLayer) -> tuple[SSAValue, int]:
    """What its rows are a reshape of, and their length."""
    return _before_reshapes(layer.op.operands[0]), layer.op.operand_specs[0].shape[1]


def _before_reshapes(x: SSAValue) -> SSAValue:
    while isinstance(op := x.owner, OperatorOp) and op.CONTRACT is Reshape:
        x = op.operands[0]
    return x


def quantize_without_division(module: ModuleOp, is_kept: Callable[[Operation], bool]) -> None:
    """Grouped activations are multiplied by a reciprocal, which may move a tie by one step."""
    for op in outside_fusions(module):
        if not isinstance(op, OperatorOp) or op.CONTRACT is not Int8BlockwiseMatmul or is_kept(op):
            continue
        old = _before_reshapes(op.operands[0]).owner
        quantizer = old.contract if isinstance(old, OperatorOp) else None
        if isinstance(quantizer, DynamicQuantize) and quantizer.covering:
            assert isinstance(old, OperatorOp)
            new = build(replace(quantizer, reciprocal=True), old.operands)
            new.location = old.location
            Rewriter.replace_op(old, new)


def in_groups(
    layer: WeightedLayer, graph: Graph, choice: LayerPrecision, group_size: int, balancer: Balancer
) -> Tensor:
    """For a layer in int4, or one with grouped activations.

    Balancing the weight's rows scales the activations, which other layers can then not share. So
    with 8 bits it is done only to shrink those that meet a row whose mean was taken out.
    """
    x, weight = graph.tensor(layer.op.operands[0]).cast(F32), finite_weight(layer)
    bits, is_float = ROUNDED_TO[choice.precision].bits, choice.activations == FLOAT
    depth, usual, common = len(weight), usual_columns(weight), None
    means = dominant_means(weight if usual.all() else weight[:, usual])
    if means.any():
        weight = weight - np.outer(means, usual)
        common = (x * means).reduce("add", (1,), keepdims=True)
        common = common if usual.all() else common * usual.astype(np.float32)
    sizes = relative_sizes(weight[:, usual] if means.any() else weight)
    energies = guessed_energies(sizes)
    if bits < U8.bits or means.any():
        factors = balancing_factors(sizes if means.any() else balancer.sizes_for(layer, sizes))
        x, weight, energies = x * factors, weight / factors[:, None], energies * factors**2
    size = min(group_size, depth + -depth % (2 if is_float else GROUP_STEP))
    x = x.apply(Pad((0, 0), (0, -depth % size))) if depth % size else x
    rounded = by_group(weight, bits, size, energies)
    y = _floats_times_int4(x, rounded) if is_float else _bytes_times_codes(x, bits, rounded)
    return y if common is None else y + common


def _floats_times_int4(x: Tensor, weight: RoundedGroups) -> Tensor:
    codes = weight.codes[:, ::2] | weight.codes[:, 1::2] << 4
    return _times_packed(x, 4, codes, convert(weight.scales, F32), x.graph.constant(weight.zeros))


def _bytes_times_codes(x: Tensor, bits: int, weight: RoundedGroups) -> Tensor:
    codes, scales = map(x.graph.constant, (in_words(weight.codes, bits), weight.scales))
    if bits == U8.bits:
        zeros = x.graph.scalar(_TOP_BIT, U8).broadcast(scales.shape)
    else:
        zeros = x.graph.constant(weight.zeros)
    return bytes_times(x, bits, codes, scales, zeros)


def floats_times_int8(x: Tensor, codes: Array, scales: Array) -> Tensor:
    """For codes [K, N] of i8, and scales [1, N]."""
    zeros = x.graph.scalar(_TOP_BIT, U8).broadcast(scales.T.shape)
    return _times_packed(x.cast(F32), 8, codes.T.view(np.uint8) ^ _TOP_BIT, scales.T, zeros)
