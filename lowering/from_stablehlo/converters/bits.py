"""Ops on the bits of integers and floats."""

import math

import numpy as np

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.tolerance import roundoff
from ....support.errors import TegulaError
from ....support.tensors.elements import I8, U8, Element
from ..node import HloNode, converts


def _signed(bits: int) -> Element:
    return Element.named(f"i{bits}")


def _unsigned(bits: int) -> Element:
    return Element.named(f"ui{bits}")


def _read_as(x: Tensor, element: Element) -> Tensor:
    return x if x.element == element else x.op("bitcast", element=element)


def _bits(x: Tensor) -> Tensor:
    """As an unsigned integer of at least 8 bits."""
    bits = _read_as(x, _unsigned(x.element.bits))
    return bits.cast(U8) if bits.element.is_narrow else bits


def _of_bits(bits: Tensor, element: Element) -> Tensor:
    return _read_as(bits.cast(_unsigned(element.bits)), element)


def _integer(x: Tensor) -> Tensor:
    if not x.element.is_integer:
        raise TegulaError(f"it takes integers, and not {x.element}")
    return _bits(x)


def in_total_order(x: Tensor) -> Tensor:
    """Integers in the order of these floats: -NaN, -infinity, -0, 0, infinity, NaN."""
    code = _read_as(x, _signed(x.element.bits))
    return (code < 0).where(code ^ code.element.limits[1], code)


@converts("bitcast_convert", elementwise=True)
def bitcast(node: HloNode, x: Tensor) -> Tensor:
    """Between widths, the narrower type has a last axis for the parts, least significant first."""
    old, new = x.element.bits, node.element.bits
    if old == new:
        return _read_as(x, node.element)
    narrow, wide = sorted((old, new))
    count = wide // narrow
    if narrow == 1 or wide % narrow or (old < new and x.shape[-1:] != (count,)):
        raise TegulaError(f"cannot read {x.spec} as {node.element}")
    working = _unsigned(max(wide, 8))
    shifts = np.arange(0, wide, narrow)
    if old < new:
        parts = _bits(x).cast(working) << shifts
        return _of_bits(parts.reduce("add", [x.spec.rank - 1]), node.element)
    return _of_bits(_bits(x).reshape((*x.shape, 1)) >> shifts, node.element)


@converts("shift_left", elementwise=True)
def shift_left(node: HloNode, x: Tensor, count: Tensor) -> Tensor:
    return _of_bits(_integer(x) << _integer(count), x.element)


@converts("shift_right_logical", elementwise=True)
def shift_right_logical(node: HloNode, x: Tensor, count: Tensor) -> Tensor:
    return _of_bits(_integer(x) >> _integer(count), x.element)


@converts("shift_right_arithmetic", elementwise=True)
def shift_right_arithmetic(node: HloNode, x: Tensor, count: Tensor) -> Tensor:
    count, signed = _integer(count), _read_as(x, _signed(x.element.bits))
    signed = signed.cast(I8) if signed.element.is_narrow else signed
    return (signed >> count.cast(signed.element)).cast(x.element)


def _count_ones(bits: Tensor) -> Tensor:
    """Adds neighbouring fields of 1, 2, 4, ... bits."""
    width, ones = 1, int(bits.element.limits[1])
    while width < bits.element.bits:
        lower_halves = ones // ((1 << width) + 1)
        bits = (bits & lower_halves) + ((bits >> width) & lower_halves)
        width *= 2
    return bits


@converts("popcnt", elementwise=True)
def population_count(node: HloNode, x: Tensor) -> Tensor:
    return _count_ones(_integer(x)).cast(x.element)


@converts("count_leading_zeros", elementwise=True)
def count_leading_zeros(node: HloNode, x: Tensor) -> Tensor:
    bits, width = _integer(x), 1
    while width < x.element.bits:  # Sets all bits below the highest.
        bits, width = bits | (bits >> width), 2 * width
    return (x.element.bits - _count_ones(bits)).cast(x.element)


def _mantissa_bits(element: Element) -> int:
    if not element.is_float or element.is_narrow:
        raise TegulaError(f"it takes floats of 16 bits or more, and not {element}")
    return round(-math.log2(roundoff(element))) - 1


@converts("reduce_precision", elementwise=True)
def reduce_precision(node: HloNode, x: Tensor) -> Tensor:
    """Rounds to nearest even. Beyond the new range is infinity, and below its normal numbers 0."""
    exponent, dropped = (
        node.get("exponent_bits"),
        _mantissa_bits(x.element) - node.get("mantissa_bits"),
    )
    if exponent < 1 or node.get("mantissa_bits") < 0:
        raise TegulaError("it needs an exponent of at least 1 bit, and a mantissa of at least 0")
    mantissa, bits = _mantissa_bits(x.element), _bits(x)
    if dropped > 0:
        bits = (bits + ((bits >> dropped) & 1) + ((1 << dropped - 1) - 1)) >> dropped << dropped
    if exponent < (own := x.element.bits - 1 - mantissa):
        own_bias, bias = (1 << own - 1) - 1, (1 << exponent - 1) - 1
        infinity, sign = ((1 << own) - 1) << mantissa, bits & (1 << x.element.bits - 1)
        field = (bits & infinity) >> mantissa
        bits = (field > own_bias + bias).where(sign | infinity, bits)
        bits = (field <= own_bias - bias).where(sign, bits)
    return x.op("isnan").where(x, _of_bits(bits, x.element))


@converts("chlo.next_after", elementwise=True)
def next_after(node: HloNode, x: Tensor, goal: Tensor) -> Tensor:
    _mantissa_bits(x.element)
    bits = _bits(x)
    stepped = ((x < goal) ^ (x < 0)).where(bits + 1, bits - 1)
    least = (_bits(goal) & (1 << x.element.bits - 1)) | 1
    result = _of_bits(x.compare("eq", 0).where(least, stepped), x.element)
    return (x.op("isnan") | goal.op("isnan")).where(
        np.nan, x.compare("eq", goal).where(goal, result)
    )
