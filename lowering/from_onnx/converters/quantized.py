"""Quantisation, and operators on quantised tensors."""

from collections.abc import Sequence

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.dynamic_quantization import DynamicQuantize
from ....dialects.ccuo.operators.int8 import Int8Conv, Int8Matmul
from ....dialects.ccuo.operators.quantization import REALS, Dequantize, Quantize, spread
from ....dialects.ccuo.ops import build
from ....support.errors import TegulaError
from ....support.maths.shapes import require_shape, with_axis
from ....support.tensors.elements import F32, FP8, U8, Element, Shape
from ..node import Node, converts
from ..protos import element_of_code
from .windows import biased, conv_of


def zero_point(node: Node, position: int, element: Element) -> Tensor:
    return node.optional(position) or node.graph.scalar(0, element)


def scalar(parameter: Tensor) -> Tensor:
    refusal = f"this scale or zero point must be one number, but is {parameter.spec}"
    require_shape(parameter.shape, [1] * parameter.spec.rank, refusal)
    return parameter.reshape(())


def _along(parameter: Tensor, axis: int, rank: int) -> Tensor:
    """A scale or a zero point that is a vector has an element for each of this axis."""
    if parameter.spec.count == 1:
        return scalar(parameter)
    if parameter.spec.rank > 1 or not rank:
        return parameter
    return parameter.reshape(with_axis((1,) * rank, axis % rank, parameter.spec.count))


def _granularity(node: Node, zero: Tensor) -> tuple[Tensor, Tensor, Shape]:
    """The scale, the zero point and the block, as `quantize` takes them."""
    scale, rank, size = node[1], node[0].spec.rank, node.attribute("block_size", 0)
    if scale.spec.count == zero.spec.count == 1:
        node.ignore("axis")
        return scalar(scale), scalar(zero), ()
    axis = node.axis(1 if rank > 1 else 0)
    if size:
        return scale, zero, with_axis((1,) * rank, axis, size)
    return _along(scale, axis, rank), _along(zero, axis, rank), ()


def _real(x: Tensor) -> Tensor:
    return x if x.element in REALS else x.cast(F32)


def _output_type(node: Node, default: Element) -> Element:
    code = node.attribute("output_dtype", 0)
    return element_of_code(code) if code else default


@converts("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantize(node: Node) -> Tensor:
    zero = zero_point(node, 2, _output_type(node, U8))
    if (asked := _output_type(node, zero.element)) != zero.element:
        raise TegulaError(f"the output_dtype is {asked}, but the zero point is {zero.spec}")
    scale, zero, block = _granularity(node, zero)
    saturate = node.flag("saturate", True) or zero.element not in FP8
    x, code = node[0], node.attribute("precision", 0)
    if code and (precision := element_of_code(code)) not in (F32, scale.element):
        x = x.cast(precision) / spread(scale.cast(precision), x.shape, block)
        scale = node.graph.scalar(1, F32).broadcast(scale.shape)
    return node.graph.apply(Quantize(block, saturate), _real(x), _real(scale), zero)


@converts("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize(node: Node) -> Tensor:
    scale, zero, block = _granularity(node, zero_point(node, 2, node[0].element))
    element = _output_type(node, _real(scale).element)
    scale = scale if scale.element == element else scale.cast(F32)
    return kept_as_codes(node[0], scale, zero, block).cast(element)


def kept_as_codes(codes: Tensor, scale: Tensor, zero: Tensor, block: Shape = ()) -> Tensor:
    """A `dequantize` that is not folded for a layer's weight, however small that is.

    So the layer can be a product of codes, and a lower precision does not round it again.
    """
    contract, operands = Dequantize(block), [codes, scale, zero]
    if codes.spec.rank > 1 and codes.element.bits < F32.bits:
        return codes.graph.add(build(contract, [x.value for x in operands]))[0]
    return codes.graph.apply(contract, *operands)


def dynamically_quantized(x: Tensor) -> Sequence[Tensor]:
    codes, scale, zero = x.graph.apply_all(DynamicQuantize(tuple(range(x.spec.rank))), [x])
    return codes, scalar(scale), scalar(zero)


@converts("DynamicQuantizeLinear")
def dynamic_quantize(node: Node) -> Sequence[Tensor]:
    return dynamically_quantized(node[0])


def byte_product(a: Tensor, b: Tensor, a_zero: Tensor, b_zero: Tensor) -> Tensor:
    """By NumPy's rules for vectors."""
    if 0 in (a.spec.rank, b.spec.rank):
        raise TegulaError(f"a matrix product needs at least vectors, but has {a.spec} and {b.spec}")
    rows, columns = a.shape[-2:-1], b.shape[-1:] if b.spec.rank > 1 else ()
    a, b = a if rows else a.reshape((1, *a.shape)), b if columns else b.reshape((*b.shape, 1))
    product = a.graph.apply(Int8Matmul(), a, b, _along(a_zero, 0, 2), _along(b_zero, 1, 2))
    return product.reshape(product.shape[:-2] + rows + columns)


def product_scale(a_scale: Tensor, b_scale: Tensor) -> Tensor:
    return _along(a_scale, 0, 2).cast(F32) * b_scale.cast(F32)


def requantized(sums: Tensor, multiplier: Tensor, zero: Tensor) -> Tensor:
    """From sums without a zero point."""
    missing = (1,) * (sums.spec.rank - multiplier.spec.rank)
    aligned = multiplier.reshape(() if multiplier.spec.count == 1 else missing + multiplier.shape)
    return sums.op("requantize", aligned, 0, scalar(zero))


@converts("MatMulInteger")
def integer_product(node: Node) -> Tensor:
    a, b = node[0], node[1]
    return byte_product(a, b, zero_point(node, 2, a.element), zero_point(node, 3, b.element))


def _dequantized(node: Node, position: int, axis: int) -> Tensor:
    """The input at this position, which its scale and its zero point follow."""
    x = node[position]
    scale, zero = (_along(node[position + step], axis, x.spec.rank) for step in (1, 2))
    return x.op("dequantize", scale.cast(F32), zero)


@converts("QLinearMatMul")
def quantized_product(node: Node) -> Tensor:
    if any(node[position].element in FP8 for position in (0, 3, 7)):
        product = _dequantized(node, 0, -2) @ _dequantized(node, 3, -1)
        return product.op("quantize", scalar(node[6]), scalar(node[7]))
    sums = byte_product(node[0], node[3], node[2], node[5])
    return requantized(sums, product_scale(node[1], node[4]) / node[6].cast(F32), node[7])


def _byte_conv(node: Node, x: Tensor, w: Tensor, x_zero: Tensor, w_zero: Tensor) -> Tensor:
    conv = conv_of(node, x, w)
    contract = Int8Conv(conv.strides, conv.dilations, conv.pads, conv.groups)
    return node.graph.apply(contract, x, w, scalar(x_zero), _along(w_zero, 0, 1))


@converts("ConvInteger")
def integer_conv(node: Node) -> Tensor:
    x, w = node[0], node[1]
    return _byte_conv(node, x, w, zero_point(node, 2, x.element), zero_point(node, 3, w.element))


def quantized_convolution(node: Node, x: Tensor) -> Tensor:
    sums = biased(_byte_conv(node, x, node[3], node[2], node[5]), node.optional(8))
    multiplier = scalar(node[1]) * _along(node[4], 1, sums.spec.rank) / scalar(node[6])
    return requantized(sums, multiplier, node[7])


@converts("QLinearConv")
def quantized_conv(node: Node) -> Tensor:
    return quantized_convolution(node, node[0])
