"""The operators that ONNX Runtime's static quantiser writes, from codes to codes."""

from dataclasses import replace

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.pooling import AvgPool, MaxPool
from ....dialects.ccuo.operators.reductions import Reduce, keeping_axes
from ....support.maths.shapes import normalized_axis
from ....support.sizes import larger
from ....support.tensors.elements import I32
from ..node import Node, converts
from .norms import along_axis
from .quantized import quantized_convolution, requantized, scalar, zero_point
from .windows import pooling


def _parameters(node: Node, position: int, like: Tensor) -> tuple[Tensor, Tensor]:
    """The scale at this position, and the zero point after it."""
    return scalar(node[position]), scalar(zero_point(node, position + 1, like.element))


def _real(node: Node, position: int) -> Tensor:
    return node[position].op("dequantize", *_parameters(node, position + 1, node[position]))


def _channels_first(x: Tensor, is_last: bool) -> Tensor:
    rank = x.spec.rank
    return x.transpose((0, rank - 1, *range(1, rank - 1))) if is_last else x


def _channels_last(x: Tensor, is_wanted: bool) -> Tensor:
    return x.transpose((0, *range(2, x.spec.rank), 1)) if is_wanted else x


@converts("com.microsoft.QLinearAdd", "com.microsoft.QLinearMul")
def quantized_binary(node: Node) -> Tensor:
    a, b = _real(node, 0), _real(node, 3)
    y = a + b if node.proto.op_type == "QLinearAdd" else a * b
    return y.op("quantize", *_parameters(node, 6, node[0]))


@converts("com.microsoft.QLinearSigmoid")
def quantized_sigmoid(node: Node) -> Tensor:
    return _real(node, 0).op("sigmoid").op("quantize", *_parameters(node, 3, node[0]))


@converts("com.microsoft.QLinearLeakyRelu")
def quantized_leaky_relu(node: Node) -> Tensor:
    y = _real(node, 0).op("leaky_relu", alpha=node.attribute("alpha", 0.01))
    return y.op("quantize", *_parameters(node, 3, node[0]))


@converts("com.microsoft.QLinearSoftmax")
def quantized_softmax(node: Node) -> Tensor:
    """ONNX Runtime rounds the reciprocal of the result's scale down to a whole number."""
    y = along_axis("softmax", _real(node, 0), node.axis(-1), node.attribute("opset", like=0))
    scale, zero = _parameters(node, 3, node[0])
    return (y * (1 / scale).op("floor")).op("quantize", 1, zero)


@converts("com.microsoft.QLinearWhere")
def quantized_where(node: Node) -> Tensor:
    result = _parameters(node, 7, node[1])
    return node[0].where(*(_real(node, at).op("quantize", *result) for at in (1, 4)))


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


@converts("com.microsoft.QLinearAveragePool")
def quantized_average_pool(node: Node) -> Tensor:
    is_last, counts_pads = node.flag("channels_last"), node.flag("count_include_pad")
    x = _channels_first(_real(node, 0), is_last)
    contract = AvgPool(**pooling(node, x), count_include_pad=counts_pads)
    if counts_pads and contract.ceil_mode:  # Unlike in AveragePool, what is past the pads counts.
        rank, counts = x.spec.rank - 2, contract.results([x.spec])[0].shape[2:]
        before, after = contract.pads[:rank], contract.pads[rank:]
        axes = zip(
            counts, contract.strides, contract.kernel_shape, x.shape[2:], before, strict=True
        )
        needed = ((n - 1) * stride + taps - size - pad for n, stride, taps, size, pad in axes)
        contract = replace(contract, pads=(*before, *map(larger, after, needed)), ceil_mode=False)
    y = x.apply(contract)
    return _channels_last(y, is_last).op("quantize", *_parameters(node, 3, node[0]))


@converts("com.microsoft.NhwcMaxPool")
def channels_last_max_pool(node: Node) -> Tensor:
    x = _channels_first(node[0], True)
    return _channels_last(x.apply(MaxPool(**pooling(node, x))), True)


@converts("com.microsoft.QLinearConv")
def quantized_conv(node: Node) -> Tensor:
    is_last = node.flag("channels_last")
    return _channels_last(quantized_convolution(node, _channels_first(node[0], is_last)), is_last)
