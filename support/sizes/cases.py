"""Proofs by cases, for requirements that bounds alone would leave to each call.

A minimum or a maximum is one of its operands, and each choice brings a fact with it. That proves,
for example, that the slice of `max(n - 1, 0)` elements from 1 on is within `n` unless it is empty.
"""

import functools

from .bounds import Facts, supremum
from .polynomial import Factor, Polynomial

_MOST_SPLITS = 5  # Each doubles the work.
_PROOFS_KEPT = 4096


@functools.lru_cache(_PROOFS_KEPT)
def is_never_positive(claim: Polynomial, facts: Facts, splits: int = _MOST_SPLITS) -> bool:
    """Whether that is proved, given that no fact is negative."""
    if supremum(claim, facts) <= 0 or any(supremum(fact, facts - {fact}) < 0 for fact in facts):
        return True
    extremes = {f for each in (claim, *facts) for f in each.factors() if f.kind in ("min", "max")}
    if not (extremes and splits):
        return False
    extreme = max(extremes, key=lambda factor: (len(factor.text), factor.text))
    for chosen, other in (extreme.operands, extreme.operands[::-1]):
        reason = chosen - other if extreme.kind == "max" else other - chosen
        known = frozenset([reason, *(_replaced(fact, extreme, chosen) for fact in facts)])
        if not is_never_positive(_replaced(claim, extreme, chosen), known, splits - 1):
            return False
    return True


def _replaced(polynomial: Polynomial, old: Factor, new: Polynomial) -> Polynomial:
    if old not in polynomial.factors():
        return polynomial
    return polynomial.fold(lambda factor: new if factor == old else Polynomial({(factor,): 1}))
