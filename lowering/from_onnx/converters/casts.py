"""Conversions between element types."""

import math

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.casts import Bitcast, Cast
from ....support.tensors.elements import (
    BOOL,
    F8E4M3FNUZ,
    F8E5M2FNUZ,
    F8E8M0FNU,
    FP8,
    SMALL_INTEGERS,
    U8,
    Element,
)
from ..node import Node, converts
from ..protos import element_of_code


def _cast(node: Node, to: Element) -> Tensor:
    x, saturate = node[0], node.flag("saturate", True)
    rounding = node.text("round_mode", "up")
    if to == F8E8M0FNU:
        return x.apply(Cast(to, saturate, rounding))
    if to in (F8E4M3FNUZ, F8E5M2FNUZ) and node.opset < 24 and x.element.limits[1] == math.inf:
        x = x.widened()  # Before opset 24, infinity does not saturate in these types.
        x = x.op("isinf").where(math.nan, x)
    if to in FP8:
        return x.apply(Cast(to, saturate))
    if to in SMALL_INTEGERS and x.element.is_float:
        # What is out of range is undefined, but ONNX's reference makes it 0.
        (low, high), x = to.limits, x.widened()
        return ((x > low - 1) & (x < high + 1)).where(x, 0).cast(to)
    return x.cast(to)


@converts("Cast")
def cast(node: Node) -> Tensor:
    return _cast(node, element_of_code(node.attribute("to")))


@converts("CastLike")
def cast_like(node: Node) -> Tensor:
    return _cast(node, node[1].element)


@converts("BitCast")
def bitcast(node: Node) -> Tensor:
    """ONNX counts a boolean as a byte."""
    x, to = node[0], element_of_code(node.attribute("to"))
    bits = x.cast(U8) if x.element == BOOL else x
    return bits.apply(Bitcast(U8 if to == BOOL else to)).cast(to)
