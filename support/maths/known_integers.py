"""Range analysis and known multiples: what can be said of an integer that is not known."""

import math
from typing import NamedTuple


class KnownInteger(NamedTuple):
    """It is from `low` to `high`, and a multiple of `multiple`. Only 0 is a multiple of 0."""

    low: int
    high: int
    multiple: int = 1

    @staticmethod
    def exactly(number: int) -> "KnownInteger":
        return KnownInteger(number, number, abs(number))

    @staticmethod
    def of_width(bits: int, *, is_signed: bool) -> "KnownInteger":
        low = -(1 << bits - 1) if is_signed else 0
        return KnownInteger(low, low + (1 << bits) - 1)

    @property
    def constant(self) -> int | None:
        return self.low if self.low == self.high else None

    def is_within(self, other: "KnownInteger") -> bool:
        return other.low <= self.low and self.high <= other.high

    def wrapped_into(self, type: "KnownInteger") -> "KnownInteger":
        """After a conversion to a type with that range, which wraps around."""
        if self.is_within(type):
            return self
        modulus = type.high - type.low + 1
        if self.constant is not None:
            return KnownInteger.exactly((self.low - type.low) % modulus + type.low)
        return KnownInteger(type.low, type.high, math.gcd(self.multiple, modulus))

    def either(self, other: "KnownInteger") -> "KnownInteger":
        return self._one_of(other, min(self.low, other.low), max(self.high, other.high))

    def least(self, other: "KnownInteger") -> "KnownInteger":
        return self._one_of(other, min(self.low, other.low), min(self.high, other.high))

    def greatest(self, other: "KnownInteger") -> "KnownInteger":
        return self._one_of(other, max(self.low, other.low), max(self.high, other.high))

    def plus(self, other: "KnownInteger") -> "KnownInteger":
        return self._one_of(other, self.low + other.low, self.high + other.high)

    def minus(self, other: "KnownInteger") -> "KnownInteger":
        return self._one_of(other, self.low - other.high, self.high - other.low)

    def times(self, other: "KnownInteger") -> "KnownInteger":
        corners = [a * b for a in (self.low, self.high) for b in (other.low, other.high)]
        return KnownInteger(min(corners), max(corners), self.multiple * other.multiple)

    def quotient(self, divisor: "KnownInteger") -> "KnownInteger":
        """Rounded down. `divisor` is positive, whatever else its range has."""
        ends = max(divisor.low, 1), max(divisor.high, 1)
        corners = [a // b for a in (self.low, self.high) for b in ends]
        is_exact = ends[0] == ends[1] and self.multiple % ends[0] == 0
        return _between(min(corners), max(corners), self.multiple // ends[0] if is_exact else 1)

    def remainder(self, divisor: "KnownInteger") -> "KnownInteger":
        """Of a number that is not negative by a positive one."""
        if divisor.constant and (whole := self.quotient(divisor).constant) is not None:
            return self.minus(KnownInteger.exactly(whole * divisor.low))
        multiple = math.gcd(self.multiple, divisor.multiple)
        return _between(0, min(self.high, max(divisor.high - multiple, 0)), multiple)

    def _one_of(self, other: "KnownInteger", low: int, high: int) -> "KnownInteger":
        return _between(low, high, math.gcd(self.multiple, other.multiple))


def _between(low: int, high: int, multiple: int) -> KnownInteger:
    return KnownInteger.exactly(low) if low == high else KnownInteger(low, high, multiple)
