"""Compares a whole model's output with what is expected of it."""

from dataclasses import dataclass

import numpy as np

from ...dialects.ccuo.tolerance import roundoff, worst_mismatch
from ...support.elements import BF16, F16, F32, F64, I4, Array, Element, TensorSpec

# Errors that a model gathers on its way, as a share of the output's largest magnitude.
_SHARES = {F64: 1e-9, F32: 1e-4, F16: 5e-3, BF16: 3e-2, I4: 0.5}


@dataclass(frozen=True)
class Comparison:
    """`problem` is None if the output passes. `cosine` is the least of any row of its last axis."""

    max_error: float
    tolerance: float
    cosine: float
    problem: str | None


def least_cosine(actual: Array, expected: Array) -> float:
    return float(row_cosines(actual, expected).min(initial=1))


def row_cosines(actual: Array, expected: Array) -> Array:
    with np.errstate(all="ignore"):
        a, b = (
            np.nan_to_num(np.atleast_1d(x).astype(np.float64), False, 0, 0, 0)
            for x in (actual, expected)
        )
        lengths = np.linalg.norm(a, axis=-1) * np.linalg.norm(b, axis=-1)
        return np.where(lengths > 0, (a * b).sum(-1) / lengths, np.equal(a, b).all(-1))


def whole_model_tolerance(expected: Array, computed_in: Element | None = None) -> float:
    element = Element.of(expected.dtype)
    own = _SHARES.get(element, 2 * roundoff(element))  # A narrow float may be one step off.
    share = max(own, _SHARES.get(computed_in or F64, 0.1)) if element.is_float else 0
    return share * float(np.abs(expected[np.isfinite(expected)].astype(np.float64)).max(initial=0))


def compare(actual: Array, expected: Array, computed_in: Element | None = None) -> Comparison:
    """Integers must be equal. Floats get the tolerance of their type, or of `computed_in`."""
    if (got := TensorSpec.of(actual)) != (want := TensorSpec.of(expected)):
        return Comparison(np.inf, 0, 0, f"it is {got} where {want} is expected")
    tolerance, finite = whole_model_tolerance(expected, computed_in), np.isfinite(expected)
    errors = np.abs(actual[finite].astype(np.float64) - expected[finite].astype(np.float64))
    mismatch = worst_mismatch(actual, expected, tolerance)
    problem = f"it has {mismatch}" if mismatch else None
    return Comparison(
        float(errors.max(initial=0)), tolerance, least_cosine(actual, expected), problem
    )
