"""Finds errors that lean one way or are all too large, although each is within its wide bound.

Rounding leans too: a rounded weight shifts a column, and a rounded gate scales a row. So the lean
is held to that of simulated rounding errors.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...dialects.ccuo.magnitudes import magnitudes
from ...support.tensors.elements import Array, Element, Shape

_LEAST_BIAS = 0.015  # Of the values. A scale that is rounded to bf16 is off by a quarter of this.
_MARGIN = 4  # Times the lean of simulated errors.
_MOST_NOISE = 3  # Times the root mean square of simulated errors.
_JUMP = 0.5  # Of the value.
_LEAST_SAMPLE = 100  # Elements, for a root mean square to be sure.
_LEAST_LINE = 4  # Elements. The bounds have judged fewer already.


class Errors(NamedTuple):
    """Of one output, on one set of inputs."""

    expected: Array
    actual: Array
    simulated: Sequence[Array]
    bound: Array


def may_be_biased(actual: Array, expected: Array) -> bool:
    """A quick test, which spares most runs the simulation."""
    if not Element.of(expected.dtype).is_float or actual.tobytes() == expected.tobytes():
        return False
    with np.errstate(invalid="ignore"):
        errors = np.abs(actual.astype(np.float64) - expected.astype(np.float64))
    is_off = errors > _LEAST_BIAS / 2 * np.abs(expected.astype(np.float64))
    return bool(
        is_off.any() and (errors > _LEAST_BIAS / 2 * magnitudes(expected).typical)[is_off].any()
    )


def bias(runs: Sequence[Errors]) -> str | None:
    """Says where the output is too large or too small, given its errors on independent inputs."""
    runs = [run for run in runs if run.simulated]
    if not runs:
        return None
    with np.errstate(all="ignore"):
        bounds = np.array([run.bound for run in runs])
        values = np.array([run.expected for run in runs]) / bounds
        counted = np.isfinite(values) & np.isfinite(bounds)

        def scaled(errors: Sequence[Array]) -> Array:
            """So that each element weighs the same, and none that crosses a step counts."""
            ratios = np.array(errors) / bounds
            return np.where(counted & (np.abs(ratios) <= 1), ratios, 0)

        values, errors = np.where(counted, values, 0), scaled(list(map(_without_jumps, runs)))
        trials = [scaled(each) for each in zip(*(run.simulated for run in runs), strict=False)]
        power, usual = np.square(errors).sum(), np.square(trials).sum() / len(trials)
        # Noise that passes through a norm shrinks what is left of the signal, by its own square.
        least = _LEAST_BIAS + min(power, usual) / np.square(values).sum()
        for axes in _groupings(errors.shape):
            for kind, along in (("scaled", values), ("shifted", counted.astype(np.float64))):
                lean = _lean(errors, along, axes)
                relative = lean / np.sqrt(np.square(values).sum(axes, keepdims=True))
                excess = np.abs(lean) / (_MARGIN * _usual_lean(trials, along, axes))
                excess = np.where((np.abs(relative) > least) & (excess > 1), excess, 0)
                if excess.any():
                    worst = np.unravel_index(excess.argmax(), excess.shape)
                    index = [":" if axis in axes else str(at) for axis, at in enumerate(worst)]
                    where = f"at [{', '.join(index[1:])}]" if excess.size > 1 else "overall"
                    return f"is {kind} by {relative[worst]:+.1%} {where}, beyond any rounding"
        if counted.sum() >= _LEAST_SAMPLE and (ratio := np.sqrt(power / usual)) > _MOST_NOISE:
            return f"has errors {ratio:.2g} times as large as a pessimistic rounding makes"
    return None


def _without_jumps(run: Errors) -> Array:
    """An element that most trials leave exact, and that is far off, has crossed a step."""
    is_steady = np.median(np.abs(np.array(run.simulated)), axis=0) == 0
    return np.where(is_steady & (np.abs(run.actual) > _JUMP * np.abs(run.expected)), 0, run.actual)


def _groupings(shape: Shape) -> Iterator[Shape]:
    """The axes to sum over, for the whole, each slice of an axis and each row. Axis 0 has runs."""
    axes = tuple(range(len(shape)))
    yield axes
    for kept in reversed(axes[1:]):
        if shape[kept] > 1 and math.prod(shape[1:]) >= _LEAST_LINE * shape[kept]:
            yield tuple(axis for axis in axes if axis != kept)
    if len(shape) > 3 and shape[-1] >= _LEAST_LINE:
        yield 0, axes[-1]


def _lean(errors: Array, along: Array, axes: Shape) -> Array:
    """The length of each group's errors in the direction of `along`."""
    length = np.sqrt(np.square(along).sum(axes, keepdims=True))
    return (errors * along).sum(axes, keepdims=True) / length


def _usual_lean(trials: Sequence[Array], along: Array, axes: Shape) -> Array:
    """If it were the same in every run, as a weight's is. No group's counts as below typical."""
    leans = np.nan_to_num([_lean(errors, along, axes[1:]) for errors in trials])
    usual = np.sqrt(np.square(leans).mean(0).sum(0, keepdims=True))
    return np.maximum(usual, np.median(usual))
