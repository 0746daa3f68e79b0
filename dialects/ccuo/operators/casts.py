"""Conversions between element types."""

from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.ir.records import rarely_set
from ....support.tensors.elements import (
    BF16,
    BOOL,
    F8E4M3FN,
    F8E5M2,
    F8E8M0FNU,
    F16,
    F32,
    F64,
    I4,
    I32,
    ORDINARY,
    STORABLE,
    U16,
    Array,
    Element,
    TensorSpec,
    convert,
)
from ...tile.dsl import Scalar
from ..contract import Arrays, DataMovement, Draw, Pointwise, Sample, Specs, clamped
from ..ops import operator
from ..references.numbers import finite_range
from ..tolerance import EXACT

_ROUNDINGS = ("nearest", "up", "down")
_F32_EXPONENT = 0x7F80_0000
_F32_MAGNITUDE = 0x7FFF_FFFF
_BF16_BITS = -0x1_0000  # Of an f32.
_BF16_DIGITS = 8
_LEAST_NORMAL = 2.0**-126  # Of f32 and bf16.
_LARGEST = {F16: 65504.0, BF16: 255 * 2.0**120, F32: float(np.finfo(np.float32).max)}
_LARGEST[F64] = float(np.finfo(np.float64).max)


def finite_limits(element: Element) -> tuple[float, float]:
    """The least and the greatest finite value."""
    low, high = element.limits
    largest = element.encoding.largest if element.encoding else _LARGEST.get(element, np.inf)
    return max(low, -largest), min(high, largest)


def _clamping(source: Element, to: Element) -> tuple[Element, float, float]:
    """The type in which values are brought into the range of `to`, and the limits in that type."""
    low, high = finite_limits(to)
    if to.is_float:
        return F64 if F64 in (source, to) else F32, low, high
    return source, max(low, source.limits[0]), min(high, source.limits[1])


def _are_below(x: Array, size: float) -> bool:
    """Without a temporary array, since it may be a large weight."""
    with np.errstate(invalid="ignore"):
        return not x.size or (float(x.max()) < size and float(x.min()) > -size)


def _truncated_from(x: Scalar, magnitude: float) -> Scalar:
    """In integers, which an NPU's core does faster. For NaN the sum wraps, so that stays."""
    bits, room = x.bitcast(I32), _F32_MAGNITUDE - _F32_EXPONENT
    least = int(convert(np.array(magnitude), F32).view(np.int32))
    is_large = (bits & _F32_MAGNITUDE) + room >= least + room
    return is_large.select(bits & _BF16_BITS, bits).bitcast(F32)


@operator
class Cast(Pointwise):
    """Converts to the result's element type.

    Floats round to nearest even, to 16 bits or fewer by way of f32, and integers wrap. A float
    becomes an integer by truncation, saturating. Anything but zero is true. What is too large for
    a float becomes infinity, or in a type without that NaN, or in a type without either its largest
    number. In a type without NaN, that becomes 0.

    With `saturate`, whatever is out of range, infinity too, becomes the nearest finite value. A
    cast to the operand's own type never changes anything.

    f8E8M0FNU holds only powers of two, so zero and negative numbers are out of its range, and
    become NaN. For this type `rounding` may be `up` or `down`, and `nearest` takes ties up.

    For bf16, a `truncated_from` above 0 is the magnitude from which numbers round toward zero.
    Otherwise the greatest of f32 would round to infinity. With `flushes`, a subnormal number may
    become 0, as it does in x86's instruction.
    """

    name = "cast"
    elements = STORABLE
    tolerance = EXACT
    element: Element
    saturate: bool = rarely_set(False)
    rounding: str = rarely_set("nearest")
    truncated_from: float = rarely_set(0.0)
    flushes: bool = rarely_set(False)

    def infer(self, operands: Specs) -> TensorSpec:
        known = _ROUNDINGS if self.element == F8E8M0FNU else _ROUNDINGS[:1]
        if self.rounding not in known:
            ways = " or ".join(f"'{way}'" for way in known)
            raise TegulaError(f"rounds to {self.element} by {ways}, but not '{self.rounding}'")
        if self.truncated_from and not (self.element == BF16 and self.truncated_from > 0):
            has = f"{self.truncated_from} for {self.element}"
            raise TegulaError(f"takes only a 'truncated_from' above 0 for bf16, but has {has}")
        if self.flushes and self.element != BF16:
            raise TegulaError(
                f"flushes subnormal numbers only to bf16, but casts to {self.element}"
            )
        return operands[0].retyped(self.element)

    def error_bound(self, operands: Arrays, expected: Array) -> Array:
        if not self.flushes:
            return super().error_bound(operands, expected)
        return np.where(np.abs(convert(operands[0], F32)) < _LEAST_NORMAL, _LEAST_NORMAL, 0.0)

    def _clamps(self, source: Element) -> bool:
        is_between_integers = source.is_integer and self.element.is_integer
        is_needed = source != self.element and (self.element.is_float or is_between_integers)
        return self.saturate and is_needed

    def reference(self, operands: Arrays) -> Array:
        (x,), to = operands, self.element
        y = x
        if self.rounding != "nearest":
            exponent = np.log2(convert(x, F32).astype(np.float64))
            whole = np.ceil(exponent) if self.rounding == "up" else np.floor(exponent)
            y = np.where(np.isfinite(whole), np.exp2(whole.clip(-127)), np.nan)
        if self.truncated_from and not _are_below(convert(x, F32), self.truncated_from):
            y = np.array(convert(x, F32))
            large = np.abs(y) >= self.truncated_from
            fraction, power = np.frexp(y[large])
            y[large] = np.ldexp(np.trunc(np.ldexp(fraction, _BF16_DIGITS)), power - _BF16_DIGITS)
        y = convert(np.asarray(y), to)
        if not self.saturate or x.dtype == to.dtype or to == BOOL:
            return y
        exact = x if x.dtype.kind in "iu" else x.astype(np.float64)
        low, high = finite_range(to)
        y = np.where(exact < low, np.array(low, to.dtype), y)
        return np.where(exact > high, np.array(high, to.dtype), y)

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        (x,) = values
        if self._clamps(x.element):
            within, low, high = _clamping(x.element, self.element)
            x = clamped(x.to(within), low, high)
        if self.truncated_from:
            x = _truncated_from(x.to(F32), self.truncated_from)
        if self.rounding != "nearest":
            x = x.to(F32)
            power = (x.bitcast(I32) & _F32_EXPONENT).bitcast(F32)
            power = power.combine("max", self.element.limits[0])
            power = (power < x).select(power * 2, power) if self.rounding == "up" else power
            x = (x > 0).select(power, x)
        return x.to(self.element, may_flush=self.flushes)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for element in STORABLE if draw.element == F32 else (*ORDINARY, F8E4M3FN, I4):
            yield cls(element), [draw.special((3, 21))]
        for element in (F8E5M2, F16, I4, U16):
            yield cls(element, saturate=True), [draw.special((21,))]
        yield cls(F8E8M0FNU, saturate=True, rounding="up"), [draw.special((21,))]
        yield cls(F8E8M0FNU, rounding="down"), [draw.special((21,))]
        yield cls(BF16, truncated_from=2.0), [draw.special((37,))]
        yield cls(BF16, flushes=True), [draw.special((37,))]


@operator
class Bitcast(DataMovement, Pointwise):
    """Reads each element's bits as the result's element type, which must have as many.

    A NaN of 16 bits or fewer stays one, but may be made quiet.
    """

    name = "bitcast"
    elements = tuple(element for element in STORABLE if element != BOOL)
    tolerance = EXACT
    element: Element

    def infer(self, operands: Specs) -> TensorSpec:
        source, to = operands[0].element, self.element
        if source.bits != to.bits:
            widths = f"{source} has {source.bits} bits and {to} has {to.bits}"
            raise TegulaError(f"needs types of one width, but {widths}")
        return operands[0].retyped(to)

    def reference(self, operands: Arrays) -> Array:
        return operands[0].view(self.element.dtype)

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        (x,) = values
        is_same = x.element.signless == self.element.signless
        return x.to(self.element) if is_same else x.bitcast(self.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for element in cls.elements:
            if element.bits == draw.element.bits:
                yield cls(element), [draw.special((3, 21))]
        yield cls(draw.element), [draw((0,))]
