"""Conversions between element types as PyTorch makes them, where they differ from `ccuo.cast`."""

from ...dialects.ccuo.graph import Tensor
from ...dialects.ccuo.operators.casts import Cast
from ...support.tensors.elements import (
    F8E4M3FN,
    F8E8M0FNU,
    F32,
    F64,
    I32,
    I64,
    U8,
    U32,
    U64,
    Element,
)


def cast_as_pytorch(x: Tensor, to: Element) -> Tensor:
    if x.element == to:
        return x
    if to.is_integer and x.element.is_float:
        return _truncated(x if x.element == F64 else x.cast(F32), to)
    if to == F8E4M3FN:
        return x.apply(Cast(to, saturate=True))
    if to == F8E8M0FNU:  # It drops the sign, and rounds up zero and subnormal numbers.
        x, least = abs(x.cast(F32)), to.limits[0]
        return (x <= least).where(least, x.op("maximum", 2 * least)).cast(to)
    return x.cast(to)


def _truncated(x: Tensor, to: Element) -> Tensor:
    """By way of a signed integer of 32 or 64 bits, from which the result wraps.

    C++ leaves open what NaN and numbers beyond that integer give. This is what x86 makes of them.
    """
    via = I64 if to in (U8, U32, I64, U64) else I32
    least = via.limits[0]
    whole = (x < float(-least)).where(x.cast(via), least).cast(to)
    if to == U64:
        return (x >= 2.0**63).where((x < 2.0**64).where(x.cast(U64), 0), whole)
    return whole
