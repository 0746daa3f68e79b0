"""Finds errors that lean one way. Each may be within its bound, which is wide after a rounding."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...dialects.ccuo.sensitivity import MARGIN
from ...support.elements import Array, Shape

_LEAST_BIAS = 0.015  # Of the values. A scale that is rounded to bf16 is off by a quarter of this.
# In spreads. Rounded weights make each line lean a little, and the whole less.
_LEAN_OF_A_LINE, _LEAN_OF_ALL = 0.35, 0.1
_DEVIATIONS = 6
_LEAST_COUNT = 8
_DEVIATION_OVER_MEDIAN = 1.48  # Of the magnitudes of normally distributed values.


def bias(actual: Sequence[Array], expected: Sequence[Array], bounds: Sequence[Array]) -> str | None:
    """Says where one output is too large or too small, given its values on independent inputs."""
    got, want, bound = (np.array(each, np.float64) for each in (actual, expected, bounds))
    with np.errstate(all="ignore"):
        errors, values = (got - want) * MARGIN / bound, want * MARGIN / bound  # In spreads.
        counted = np.isfinite(errors) & np.isfinite(values) & np.isfinite(bound)
        errors = np.where(counted, errors, 0).clip(-MARGIN, MARGIN)
        values = np.where(counted, values, 0)
        if not (np.abs(errors) > _LEAST_BIAS * np.abs(values)).any():
            return None
        for kind, along in (("scaled", values), ("shifted", counted.astype(np.float64))):
            if found := _lean(errors, values, along):
                place, relative = found
                return f"is {kind} by {relative:+.1%} {place}, which no rounding explains"
    return None


def _groupings(shape: Shape) -> Iterator[tuple[int, ...]]:
    """The axes that a group is summed over: slices of each axis, and rows. Axis 0 has the runs."""
    axes = range(len(shape))
    for kept in reversed(axes[1:]):
        if shape[kept] > 1:
            yield tuple(axis for axis in axes if axis != kept)
    if len(shape) > 3:
        yield 0, axes[-1]


def _fit(errors: Array, values: Array, along: Array, axes: Shape) -> tuple[Array, Array, Array]:
    """For each group: its count, and its least-squares lean in spreads and relative to values."""

    def total(array: Array) -> Array:
        return array.sum(axes, keepdims=True)

    count, projection = total(along != 0), total(errors * along) / np.sqrt(total(along * along))
    lean, relative = projection / np.sqrt(count), projection / np.sqrt(total(values * values))
    return count, lean, relative


def _lean(errors: Array, values: Array, along: Array) -> tuple[str, float] | None:
    """A group whose errors follow `along` by more than chance, and than the other groups do."""
    count, overall, relative = (
        x.item() for x in _fit(errors, values, along, (*range(errors.ndim),))
    )
    if count < _LEAST_COUNT:
        return None
    rest = errors - along * overall * np.sqrt(count / np.square(along).sum())
    noise = np.sqrt(np.square(rest).sum() / count)
    # Noise that passes through a norm shrinks what is left of the signal, by its own square.
    least = _LEAST_BIAS + np.square(rest).sum() / np.square(values).sum()
    doubt = noise / np.sqrt(count)
    for axes in _groupings(errors.shape):
        counts, leans, relatives = _fit(errors, values, along, axes)
        if not (known := leans[counts > 0]).size:
            continue
        scatter = _DEVIATION_OVER_MEDIAN * np.median(np.abs(known - np.median(known)))
        doubt = max(doubt, scatter / np.sqrt(known.size))
        chance = np.maximum(scatter, noise / np.sqrt(counts))
        excess = np.abs(leans - np.median(known)) - _LEAN_OF_A_LINE - _DEVIATIONS * chance
        excess = np.where((counts >= _LEAST_COUNT) & (np.abs(relatives) > least), excess, 0)
        if excess.max() > 0:
            worst = np.unravel_index(excess.argmax(), excess.shape)
            index = (":" if axis in axes else str(at) for axis, at in enumerate(worst))
            return f"at [{', '.join(list(index)[1:])}]", float(relatives[worst])
    is_biased = abs(overall) > _LEAN_OF_ALL + _DEVIATIONS * doubt and abs(relative) > least
    return ("overall", relative) if is_biased else None
