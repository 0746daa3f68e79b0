"""Floor division, minimum and maximum of polynomials, simplified so that equal sizes look alike.

The result depends on the operands alone, never on a guard: a type is inferred the same way in
every pass.
"""

import functools
import math

from .bounds import NO_FACTS, infimum, supremum
from .polynomial import Polynomial

_RESULTS_KEPT = 4096


@functools.lru_cache(_RESULTS_KEPT)
def floor_divided(dividend: Polynomial, divisor: Polynomial) -> Polynomial:
    """A divisor that can be positive is taken to be so."""
    if supremum(divisor) <= 0 < supremum(-divisor):
        return floor_divided(-dividend, -divisor)
    whole, rest = divmod(dividend, divisor)
    facts = NO_FACTS if divisor.is_constant else frozenset([divisor - 1])
    if infimum(rest, facts) >= 0 and supremum(rest - divisor, facts) < 0:
        return whole
    if supremum(rest, facts) < 0 <= infimum(rest + divisor, facts):
        return whole - 1
    if divisor.is_constant:
        return whole + _by_constant(rest, divisor.constant)
    return whole + Polynomial.applying("//", rest, divisor)


def _by_constant(rest: Polynomial, divisor: int) -> Polynomial:
    """Of a dividend in which `divisor` divides no coefficient."""
    by = Polynomial.of
    if next(iter(rest.terms.values())) < 0:  # x // d = -((d - 1 - x) // d)
        return -floor_divided(-rest + (divisor - 1), by(divisor))
    if (common := math.gcd(rest.content, divisor)) > 1:  # (g x + r) // (g d) = (x + r // g) // d
        return floor_divided(divmod(rest, by(common))[0], by(divisor // common))
    for monomial, c in rest.terms.items():  # (y + x // a) // b = (a y + x) // (a b)
        if c == 1 and len(monomial) == 1 and monomial[0].kind == "//":
            inner, a = monomial[0].operands
            if a.is_constant:
                return floor_divided((rest - Polynomial({monomial: 1})) * a + inner, a * divisor)
    return Polynomial.applying("//", rest, by(divisor))


@functools.lru_cache(_RESULTS_KEPT)
def minimum(a: Polynomial, b: Polynomial) -> Polynomial:
    if supremum(a - b) <= 0:
        return a
    return b if supremum(b - a) <= 0 else Polynomial.applying("min", a, b)


@functools.lru_cache(_RESULTS_KEPT)
def maximum(a: Polynomial, b: Polynomial) -> Polynomial:
    if supremum(b - a) <= 0:
        return a
    return b if supremum(a - b) <= 0 else Polynomial.applying("max", a, b)
