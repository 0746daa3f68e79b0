"""Bounds on a polynomial, where every name is at least 0 and so are some other polynomials.

They are sound but not always tight. A quotient is replaced by the fraction that bounds it, a
minimum or maximum by its operands, and what is left is bounded term by term.
"""

import functools
import math
from collections.abc import Iterator, Mapping
from typing import TypeAlias

from .polynomial import Factor, Polynomial

Facts: TypeAlias = frozenset[Polynomial]  # Each is known not to be negative.

NO_FACTS: Facts = frozenset()
_BOUNDS_KEPT = 1 << 14
_MOST_CASES = 64  # Each minimum or maximum that is eliminated doubles them.


@functools.lru_cache(_BOUNDS_KEPT)
def supremum(polynomial: Polynomial, facts: Facts = NO_FACTS) -> float:
    """An integer that it never exceeds, or infinity."""
    if polynomial.is_constant:
        return polynomial.constant
    bound = _supremum(polynomial, facts)
    for fact in facts:  # Adding a multiple of it can only raise the value, and may cancel a term.
        for monomial, c in fact.terms.items():
            if monomial and (own := polynomial.terms.get(monomial, 0)) * c < 0:
                raised = _supremum(polynomial * abs(c) + fact * abs(own), facts)
                bound = min(bound, _floor(raised, abs(c)))
    return bound


def infimum(polynomial: Polynomial, facts: Facts = NO_FACTS) -> float:
    return -supremum(-polynomial, facts)


def _floor(bound: float, divisor: int) -> float:
    return bound if math.isinf(bound) else bound // divisor


@functools.lru_cache(_BOUNDS_KEPT)
def _ranges_from(facts: Facts) -> Mapping[Factor, tuple[float, float]]:
    ranges: dict[Factor, tuple[float, float]] = {}
    for fact in facts:
        for factor, low, high in _limits_in(fact):
            known = ranges.get(factor, (-math.inf, math.inf))
            ranges[factor] = max(low, known[0]), min(high, known[1])
    return ranges


def _limits_in(fact: Polynomial) -> Iterator[tuple[Factor, float, float]]:
    """What a fact of one term says about its factors."""
    match [term for term in fact.terms.items() if term[0]]:
        case [((factor,), c)]:
            limit = -(fact.constant // c) if c > 0 else fact.constant // -c
            yield (factor, limit, math.inf) if c > 0 else (factor, -math.inf, limit)
            if factor.kind == "//" and factor.operands[1].is_constant:
                dividend, d = factor.operands[0], factor.operands[1].constant
                inner = dividend - limit * d if c > 0 else -dividend + (limit + 1) * d - 1
                yield from _limits_in(inner)
        case [(monomial, c)] if c > 0 > fact.constant:
            if all(_range_of(factor, NO_FACTS)[0] >= 0 for factor in monomial):
                for factor in monomial:
                    yield from _limits_in(Polynomial({(factor,): 1, (): -1}))
        case _:
            pass


@functools.lru_cache(_BOUNDS_KEPT)
def _range_of(factor: Factor, facts: Facts) -> tuple[float, float]:
    low, high = 0.0, math.inf
    if factor.kind != "name":
        a, b = ((-_supremum(-x, facts), _supremum(x, facts)) for x in factor.operands)
        if factor.kind != "//":
            extreme = min if factor.kind == "min" else max
            low, high = extreme(a[0], b[0]), extreme(a[1], b[1])
        elif factor.operands[1].is_constant:
            low, high = (_floor(end, factor.operands[1].constant) for end in a)
        else:
            low, high = min(a[0], 0), max(a[1], 0)
    known = _ranges_from(facts).get(factor, (low, high))
    return max(low, known[0]), min(high, known[1])


def _supremum(polynomial: Polynomial, facts: Facts, cases: int = 1) -> float:
    bound = _term_by_term(polynomial, facts)
    functions = [factor for factor in polynomial.factors() if factor.kind != "name"]
    if (
        len(polynomial.terms) - bool(polynomial.constant) < 2
        or not functions
        or cases >= _MOST_CASES
    ):
        return bound
    outermost = max(functions, key=lambda factor: len(factor.text))
    return min(bound, _eliminating(outermost, polynomial, facts, cases))


def _term_by_term(polynomial: Polynomial, facts: Facts) -> float:
    """With each factor counted from its least value, no product of factors is negative."""
    limits = {factor: _range_of(factor, facts) for factor in polynomial.factors()}
    if any(math.isinf(low) for low, _ in limits.values()):
        return math.inf
    if any(low for low, _ in limits.values()):
        polynomial = polynomial.fold(lambda x: Polynomial({(x,): 1, (): int(limits[x][0])}))
    bound: float = polynomial.constant
    for monomial, c in polynomial.terms.items():
        widths = [limits[factor][1] - limits[factor][0] for factor in monomial]
        if monomial and c > 0 and min(widths) > 0:
            bound += c * math.prod(x if math.isinf(x) else int(x) for x in widths)
    return bound


def _eliminating(factor: Factor, polynomial: Polynomial, facts: Facts, cases: int) -> float:
    (a, b), (slope, rest) = factor.operands, polynomial.linear_in(factor)
    rises, falls = _term_by_term(-slope, facts) <= 0, _term_by_term(slope, facts) <= 0
    if factor.kind != "//":
        either = [_supremum(slope * operand + rest, facts, 2 * cases) for operand in (a, b)]
        is_below_both = rises if factor.kind == "min" else falls
        return min(either) if is_below_both else max(either)
    if not b.is_constant and slope == Polynomial.of(1) and _term_by_term(-b, facts) < 0:
        return max(
            _supremum(a + rest * b, facts, cases), -1
        )  # It is (a + rest b) // b, and b >= 1.
    if not (b.is_constant and (rises or falls)):
        return math.inf
    numerator = a if rises else a - (b.constant - 1)
    return _floor(_supremum(slope * numerator + rest * b.constant, facts, cases), b.constant)
