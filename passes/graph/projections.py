"""Writes rows times a matrix anew, as a product with packed weights."""

import math

import numpy as np

from ...dialects.ccuo.graph import Graph, Tensor
from ...dialects.ccuo.operators.linear import Matmul
from ...dialects.ccuo.operators.scaled_products import WeightOnlyMatmul
from ...dialects.ccuo.operators.shape import Pad
from ...support.tensors.elements import F32, U8, Array
from .layers import WeightedLayer
from .weight_rounding import by_group, finite_weight

FEW_ROWS = 4  # Up to here a matmul waits for its weight, so narrow activations gain nothing.
_EXPONENT_STEP, _F32_EXPONENT = 8, 127
_TOP_BIT = 0x80


def is_projection(layer: WeightedLayer) -> bool:
    """Whether it is rows times one matrix, for which weights can stay packed."""
    is_plain = layer.op.CONTRACT is Matmul and layer.op.operand_specs[0].rank == 2
    return is_plain and layer.weight_position == 1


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


def in_int4(layer: WeightedLayer, graph: Graph, group_size: int) -> Tensor:
    x, weight = graph.tensor(layer.op.operands[0]).cast(F32), finite_weight(layer).T
    depth = x.shape[1]
    size = min(group_size, depth + depth % 2)
    codes, scales, zeros = by_group(weight, size)
    x = x.apply(Pad((0, 0), (0, -depth % size))) if depth % size else x
    return _times_packed(x, 4, codes, scales, graph.constant(zeros))


def floats_times_int8(x: Tensor, codes: Array, scales: Array) -> Tensor:
    """For codes [K, N] of i8, and scales [1, N]."""
    zeros = x.graph.scalar(_TOP_BIT, U8).broadcast(scales.T.shape)
    return _times_packed(x.cast(F32), 8, codes.T.view(np.uint8) ^ _TOP_BIT, scales.T, zeros)
