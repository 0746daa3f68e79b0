"""Compares a whole model's output with what is expected of it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...dialects.ccuo.magnitudes import magnitudes
from ...dialects.ccuo.tolerance import ROUNDED, roundoff, worst_mismatch
from ...support.tensors.elements import BF16, F16, F32, F64, I4, Array, Element, TensorSpec

# Errors that a model gathers on its way, relative to the largest values around an element.
_TOLERANCES = {F64: 1e-9, F32: 1e-4, F16: 5e-3, BF16: 3e-2, I4: 0.5}
_PEAK_OVER_MEDIAN = 8  # Of the magnitudes of a few million normally distributed values.


@dataclass(frozen=True)
class Comparison:
    """`problem` is None if the output passes. `cosine` is the least of any row of its last axis.

    `tolerance` is that of the element with the largest error.
    """

    max_error: float
    tolerance: float
    cosine: float
    problem: str | None
    first_wrong: int | None = None
    """The position of the first element that fails, in the order of memory."""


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


def _relative_tolerance(element: Element, computed_in: Element | None) -> float:
    own = _TOLERANCES.get(element, 2 * roundoff(element))  # A narrow float may be one step off.
    return max(own, _TOLERANCES.get(computed_in or F64, 0.1)) if element.is_float else 0


def whole_model_tolerance(
    expected: Array, computed_in: Element | None = None, spread: Array | float = 0
) -> Array:
    """For each element. `spread` is how far rounding has been seen to move it.

    None exceeds the relative tolerance of the largest element, whatever the spread.
    """
    relative = _relative_tolerance(Element.of(expected.dtype), computed_in)
    if not relative:
        return np.zeros(expected.shape)
    own, typical, peak = magnitudes(expected)
    with np.errstate(over="ignore"):
        local = relative * np.minimum(peak, _PEAK_OVER_MEDIAN * np.maximum(own, typical))
    bound = np.maximum(np.maximum(local, ROUNDED.bound(expected)), spread)
    return np.asarray(np.minimum(bound, relative * own.max(initial=0)))


def compare(
    actual: Array,
    expected: Array,
    computed_in: Element | None = None,
    spread: Callable[[], Array] | None = None,
) -> Comparison:
    """Integers must be equal. Floats get the tolerance of their type, or of `computed_in`.

    `spread` measures how far rounding moves each element. It is asked only before a failure.
    """
    if (got := TensorSpec.of(actual)) != (want := TensorSpec.of(expected)):
        return Comparison(np.inf, 0, 0, f"it is {got} where {want} is expected")
    bound, finite = whole_model_tolerance(expected, computed_in), np.isfinite(expected)
    mismatch = worst_mismatch(actual, expected, bound)
    if mismatch and spread and want.element.is_float:
        bound = whole_model_tolerance(expected, computed_in, spread())
        mismatch = worst_mismatch(actual, expected, bound)
    errors = np.abs(actual[finite].astype(np.float64) - expected[finite].astype(np.float64))
    max_error = float(errors.max(initial=0))
    tolerance = float(bound[finite][errors.argmax()]) if errors.size else 0
    problem, first = (f"it has {mismatch}", mismatch.first) if mismatch else (None, None)
    return Comparison(max_error, tolerance, least_cosine(actual, expected), problem, first)
