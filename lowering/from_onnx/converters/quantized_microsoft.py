"""ONNX Runtime's own operators on quantised tensors."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.blockwise_int8 import bytes_times, suits_bytes
from ....dialects.ccuo.operators.borders import Pad
from ....dialects.ccuo.operators.packing import UnpackBits
from ....dialects.ccuo.operators.quantization import spread
from ....dialects.ccuo.operators.rearranging import sliced, stacked
from ....dialects.ccuo.operators.scaled_products import WeightOnlyMatmul
from ....support.errors import TegulaError
from ....support.maths.shapes import ceil_div, normalized_axis, require_shape, with_axis
from ....support.tensors.elements import F32, I32, U8, Shape
from ..node import Node, Outputs, converts
from .indexing import table_rows
from .microsoft import embedded, normalized_embedding
from .microsoft_attention import self_attention
from .quantized import (
    byte_product,
    dynamically_quantized,
    kept_as_codes,
    product_scale,
    requantized,
    scalar,
    zero_point,
)
from .recurrent import recurrent_layer

_BYTE_ACCURACY = 4  # The `accuracy_level` that allows an input to be rounded to int8.
# What the 16 codes stand for, by `quant_type`: the FP4 and the NF4 of bitsandbytes.
_FP4 = np.array([0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4])
_CODEBOOKS = {
    0: np.concatenate([_FP4, -_FP4]),
    1: np.array([
        -1, -0.69619280, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004, 0,
        0.07958030, 0.16093020, 0.24611230, 0.33791524, 0.44070983, 0.56261700, 0.72295684, 1,
    ]),
}  # fmt: skip


def _plus(y: Tensor, bias: Tensor | None) -> Tensor:
    return y if bias is None else y + bias.broadcast(y.shape)


def _numbers(x: Tensor) -> Shape:
    """Its shape, with each size pinned."""
    return tuple(map(int, x.shape))


def _is_one(scale: Tensor) -> bool:
    return _numbers(scale) in ((), (1,))


def _split_at_bias(b: Tensor, scales: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    """Only one number, and one for each column of b, apply before the bias is added."""
    a_scale, b_scale = scales
    if _is_one(a_scale):
        is_swapped = _numbers(b_scale)[-2:-1] not in ((), (1,))
    else:
        is_swapped = a_scale.spec.rank == 1 or _numbers(a_scale)[-1] != 1
    a_scale, b_scale = (b_scale, a_scale) if is_swapped else (a_scale, b_scale)
    is_by_column = b_scale.spec.rank <= 1 or (
        _numbers(b_scale) == (*_numbers(b)[:-2], 1, _numbers(b)[-1])
    )
    early, late = list[Tensor](), list[Tensor]()
    for scale, is_early in ((a_scale, _is_one(a_scale)), (b_scale, is_by_column)):
        (early if is_early else late).append(scale)
    return early, late


def _real_product(
    a: Tensor, b: Tensor, scales: Sequence[Tensor], zeros: Sequence[Tensor], bias: Tensor | None
) -> Tensor:
    """The scales broadcast to the product. ONNX Runtime's optimiser writes them in either order."""
    rows = a.reshape((1, *a.shape)) if a.spec.rank == 1 and b.spec.rank > 1 else a
    y, one = byte_product(rows, b, *zeros).cast(F32), a.graph.scalar(1, F32)
    groups = _split_at_bias(b, scales) if bias else (scales, ())
    early, late = ([scale.cast(F32) for scale in group] for group in groups)
    y = _plus(y * functools.reduce(Tensor.__mul__, early or [one]), bias and bias.cast(F32))
    y = functools.reduce(Tensor.__mul__, late, y).cast(scales[1].element)
    return y if rows is a else y.reshape((*y.shape[:-2], y.shape[-1]))


@converts("com.microsoft.MatMulIntegerToFloat")
def integer_product_to_float(node: Node) -> Tensor:
    a, b = node[0], node[1]
    zeros = zero_point(node, 4, a.element), zero_point(node, 5, b.element)
    return _real_product(a, b, (node[2], node[3]), zeros, node.optional(6))


@converts("com.microsoft.DynamicQuantizeMatMul")
def dynamically_quantized_product(node: Node) -> Tensor:
    (a, scale, zero), b = dynamically_quantized(node[0].widened()), node[1]
    zeros = zero, zero_point(node, 3, b.element)
    return _real_product(a, b, (scale, node[2]), zeros, node.optional(4))


@converts("com.microsoft.QAttention")
def quantized_attention(node: Node) -> Outputs:
    x, weights = node.ranked(0, 3), node.ranked(1, 2)
    zeros = zero_point(node, 6, x.element), zero_point(node, 7, weights.element)
    scales = scalar(node[3]).widened(), node[4].widened()
    projected = _real_product(x, weights, scales, zeros, node[2])
    results = self_attention(node, projected, node.optional(5), node.optional(8), None)
    return [y.cast(node[2].element) for y in results]


@converts("com.microsoft.QEmbedLayerNormalization")
def quantized_embed_normalization(node: Node) -> Outputs:
    def real(at: int, codes: Tensor) -> Tensor:
        """The five scales follow the mask, and the five zero points follow those."""
        return codes.op("dequantize", scalar(node[at + 6]), scalar(node[at + 11]))

    total = embedded(node, lambda at, ids: real(at, table_rows(node[at], ids)), None)
    return normalized_embedding(node, total, real(5, node[5]), real(6, node[6]))


@converts("com.microsoft.DynamicQuantizeLSTM")
def quantized_lstm(node: Node) -> Outputs:
    """With sequence_lens, ONNX Runtime's ranges would depend on what its buffers happen to hold."""
    node.refuse_options({4: "sequence_lens"})

    def weights(position: int, first: int) -> Tensor:
        codes = node.ranked(position, 3)
        scale, zero = (node[n].reshape((codes.shape[0], 1, -1)) for n in (first, first + 1))
        return kept_as_codes(codes, scale, zero).transpose((0, 2, 1))

    def rounded(x: Tensor) -> Tensor:
        codes, scale, zero = dynamically_quantized(x)
        return codes.op("dequantize", scale, zero)

    inputs = [rounded(node[0]), weights(1, 8), weights(2, 10), *node.inputs[3:]]
    return recurrent_layer(replace(node, inputs=inputs), "LSTM", rounded)


@converts("com.microsoft.QGemm")
def quantized_gemm(node: Node) -> Tensor:
    a, b = (
        x.transpose((1, 0)) if node.flag(name) else x
        for x, name in ((node[0], "transA"), (node[3], "transB"))
    )
    sums = _plus(byte_product(a, b, node[2], zero_point(node, 5, b.element)), node.optional(6))
    scale = product_scale(node[1] * node.attribute("alpha", 1.0), node[4])
    if node.optional(7) is None:
        return sums.cast(F32) * scale
    return requantized(sums, scale / scalar(node[7]), zero_point(node, 8, a.element))


def _bits(node: Node) -> int:
    if (bits := node.attribute("bits", 4)) not in (2, 4, 8):
        raise TegulaError(f"codes must have 2, 4 or 8 bits, but have {bits}")
    return bits


def _unpacked(words: Tensor, bits: int, count: int) -> Tensor:
    return words if bits == U8.bits else words.apply(UnpackBits(bits, words.spec.rank - 1, count))


def _halves_apart(codes: Tensor) -> Tensor:
    """From bytes of neighbouring nibbles to the words that `int8_blockwise_matmul` takes."""
    words = codes.reshape((codes.shape[0], codes.shape[1] // 4, 4))
    first, second = sliced(words, 2, 0, 2), sliced(words, 2, 2, 2)
    even, odd = first & 0x0F | second << 4, first >> 4 | second & 0xF0
    return stacked([even, odd], 3).reshape(codes.shape)


@converts("com.microsoft.MatMulNBits")
def weight_only_product(node: Node) -> Tensor:
    """`accuracy_level` is the least accuracy that is asked for, so f32 always meets it."""
    may_round = node.attribute("accuracy_level", 0) == _BYTE_ACCURACY
    x, bits = node[0], _bits(node)
    k, n, size = (node.attribute(name, like=0) for name in ("K", "N", "block_size"))
    if node.optional(4) is not None or node.attribute("weight_prepacked", 0):
        raise TegulaError("neither g_idx nor weights that are packed for a GPU are supported")
    refusal = f"K is {k} and the block_size is {size}, but the input is {x.spec}"
    if size < 1:
        raise TegulaError(refusal)
    require_shape(x.shape[-1:], [k], refusal)
    groups, rows = ceil_div(k, size), x.reshape((math.prod(x.shape[:-1]), k))
    rows = rows.apply(Pad((0, 0), (0, -k % size))) if k % size else rows
    if (zeros := node.optional(3)) is None:
        zeros = node.graph.scalar(1 << bits - 1, U8).broadcast((n, groups))
    elif zeros.element == U8:
        zeros = _unpacked(zeros.reshape((n, ceil_div(groups * bits, U8.bits))), bits, groups)
    codes = node[1].reshape((n, groups * size * bits // U8.bits))
    parameters = node[2].reshape((n, groups)), zeros.reshape((n, groups))
    if may_round and k and bits in (4, 8) and zeros.element == U8 and suits_bytes(size):
        codes = _halves_apart(codes) if bits == 4 else codes
        y = bytes_times(rows, bits, codes, *parameters).cast(x.element)
    else:
        y = node.graph.apply(WeightOnlyMatmul(bits), rows, codes, *parameters)
    return _plus(y.reshape((*x.shape[:-1], n)), node.optional(5))


@converts("com.microsoft.MatMulBnb4")
def codebook_product(node: Node) -> Tensor:
    """The blocks run on over the rows of [N, K], and a byte's upper half is its first code."""
    k, n, size, kind = (node.attribute(x, like=0) for x in ("K", "N", "block_size", "quant_type"))
    if kind not in _CODEBOOKS or size < 1 or not node.flag("transB", True):
        raise TegulaError("needs a quant_type of 0 or 1, a positive block_size, and transB")
    node.ignore("training_mode")  # It only keeps the weights for a backward pass.
    words, scales = node.ranked(1, 1).cast(I32), node.ranked(2, 1).widened()
    codes = sliced(stacked([words >> 4, words & 15], 1).reshape((-1,)), 0, 0, n * k)
    values = node.graph.constant(_CODEBOOKS[kind].astype(np.float32)).op("gather", codes, axis=0)
    weights = (values * spread(scales, (n * k,), (size,))).reshape((n, k))
    return (node[0].widened() @ weights.transpose((1, 0))).cast(node[0].element)


@converts("com.microsoft.GatherBlockQuantized")
def gather_block_quantized(node: Node) -> Tensor:
    """Only what is gathered is unpacked and scaled."""
    data, indices, scales, zeros = node[0], node[1], node[2], node.optional(3)
    rank, bits = data.spec.rank, _bits(node)
    bits = bits if data.element == U8 else U8.bits  # Other types have one code in each element.
    axis = normalized_axis(node.attribute("gather_axis", 0), rank)
    blocked = normalized_axis(node.attribute("quantize_axis", 1), rank)
    shape = *data.shape[:-1], data.shape[-1] * U8.bits // bits
    size = node.attribute("block_size", 128) or shape[blocked]
    if bits < U8.bits and axis == rank - 1:
        raise TegulaError("codes cannot be gathered along the axis that they are packed on")
    counts = with_axis(shape, blocked, ceil_div(shape[blocked], max(size, 1)))

    def gathered(x: Tensor) -> Tensor:
        return x.op("gather", indices, axis=axis)

    def parameter(x: Tensor) -> Tensor:
        """For each element of the result."""
        whole = spread(x.broadcast(counts), shape, with_axis((1,) * rank, blocked, size))
        return gathered(whole.broadcast(shape))

    codes = _unpacked(gathered(data), bits, shape[-1])
    if zeros is None:
        zero = node.graph.scalar(1 << bits - 1 if data.element == U8 else 0, data.element)
    else:
        zero = parameter(_unpacked(zeros, bits, counts[-1]))
    return codes.op("dequantize", parameter(scales), zero)
