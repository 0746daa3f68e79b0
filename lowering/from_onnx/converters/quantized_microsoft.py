"""ONNX Runtime's own operators on quantised tensors."""

import math
from collections.abc import Sequence

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.packing import UnpackBits
from ....dialects.ccuo.operators.quantization import spread
from ....dialects.ccuo.operators.reductions import Reduce, keeping_axes
from ....dialects.ccuo.operators.scaled_products import WeightOnlyMatmul
from ....dialects.ccuo.operators.shape import Pad
from ....support.elements import F32, I32, U8
from ....support.errors import TegulaError
from ....support.shapes import ceil_div, normalized_axis, with_axis
from ..node import Node, converts
from .quantized import (
    byte_product,
    dynamically_quantized,
    product_scale,
    requantized,
    scalar,
    zero_point,
)


def _plus(y: Tensor, bias: Tensor | None) -> Tensor:
    return y if bias is None else y + bias.broadcast(y.shape)


def _real_product(
    a: Tensor, b: Tensor, scales: Sequence[Tensor], zeros: Sequence[Tensor]
) -> Tensor:
    return (byte_product(a, b, *zeros).cast(F32) * product_scale(*scales)).cast(scales[1].element)


@converts("com.microsoft.MatMulIntegerToFloat")
def integer_product_to_float(node: Node) -> Tensor:
    a, b = node[0], node[1]
    zeros = zero_point(node, 4, a.element), zero_point(node, 5, b.element)
    return _plus(_real_product(a, b, (node[2], node[3]), zeros), node.optional(6))


@converts("com.microsoft.DynamicQuantizeMatMul")
def dynamically_quantized_product(node: Node) -> Tensor:
    (a, scale, zero), b = dynamically_quantized(node[0]), node[1]
    zeros = zero, zero_point(node, 3, b.element)
    return _plus(_real_product(a, b, (scale, node[2]), zeros), node.optional(4))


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


def _parameters(node: Node, position: int, like: Tensor) -> tuple[Tensor, Tensor]:
    """The scale at this position, and the zero point after it."""
    return scalar(node[position]), scalar(zero_point(node, position + 1, like.element))


def _real(node: Node, position: int) -> Tensor:
    return node[position].op("dequantize", *_parameters(node, position + 1, node[position]))


@converts("com.microsoft.QLinearAdd", "com.microsoft.QLinearMul")
def quantized_binary(node: Node) -> Tensor:
    a, b = _real(node, 0), _real(node, 3)
    y = a + b if node.proto.op_type == "QLinearAdd" else a * b
    return y.op("quantize", *_parameters(node, 6, node[0]))


@converts("com.microsoft.QLinearSigmoid")
def quantized_sigmoid(node: Node) -> Tensor:
    return _real(node, 0).op("sigmoid").op("quantize", *_parameters(node, 3, node[0]))


@converts("com.microsoft.QLinearConcat")
def quantized_concat(node: Node) -> Tensor:
    result = _parameters(node, 0, node[2])
    first, *others = (
        _real(node, at).op("quantize", *result) for at in range(2, len(node.inputs), 3)
    )
    return first.op(
        "concat", *others, axis=normalized_axis(node.attribute("axis", like=0), first.spec.rank)
    )


@converts("com.microsoft.QLinearGlobalAveragePool")
def quantized_global_average(node: Node) -> Tensor:
    x, first = node[0], 1 if node.flag("channels_last") else 2
    total = Reduce("add", tuple(range(first, first + x.spec.rank - 2)))
    sums = keeping_axes(total, x.cast(I32) - scalar(node[2]).cast(I32))
    return requantized(sums, scalar(node[1]) / (scalar(node[3]) * total.length(x.shape)), node[4])


def _bits(node: Node) -> int:
    if (bits := node.attribute("bits", 4)) not in (2, 4, 8):
        raise TegulaError(f"codes must have 2, 4 or 8 bits, but have {bits}")
    return bits


def _unpacked(words: Tensor, bits: int, count: int) -> Tensor:
    return words if bits == U8.bits else words.apply(UnpackBits(bits, words.spec.rank - 1, count))


@converts("com.microsoft.MatMulNBits")
def weight_only_product(node: Node) -> Tensor:
    """`accuracy_level` is the least accuracy that is asked for, so f32 always meets it."""
    x, bits = node[0], _bits(node)
    k, n, size = (node.attribute(name, like=0) for name in ("K", "N", "block_size"))
    if node.optional(4) is not None or node.attribute("weight_prepacked", 0):
        raise TegulaError("neither g_idx nor weights that are packed for a GPU are supported")
    if size < 1 or x.shape[-1:] != (k,):
        raise TegulaError(f"K is {k} and the block_size is {size}, but the input is {x.spec}")
    groups, rows = ceil_div(k, size), x.reshape((math.prod(x.shape[:-1]), k))
    rows = rows.apply(Pad((0, 0), (0, -k % size))) if k % size else rows
    if (zeros := node.optional(3)) is None:
        zeros = node.graph.scalar(1 << bits - 1, U8).broadcast((n, groups))
    elif zeros.element == U8:
        zeros = _unpacked(zeros.reshape((n, ceil_div(groups * bits, U8.bits))), bits, groups)
    codes = node[1].reshape((n, groups * size * bits // U8.bits))
    parameters = node[2].reshape((n, groups)), zeros.reshape((n, groups))
    y = node.graph.apply(WeightOnlyMatmul(bits), rows, codes, *parameters)
    return _plus(y.reshape((*x.shape[:-1], n)), node.optional(5))


@converts("com.microsoft.GatherBlockQuantized")
def gather_block_quantized(node: Node) -> Tensor:
    """Only what is gathered is unpacked and scaled."""
    data, indices, scales, zeros = node[0], node[1], node[2], node.optional(3)
    rank, bits = data.spec.rank, _bits(node) if data.element == U8 else U8.bits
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
