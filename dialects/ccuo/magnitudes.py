"""How large the values around each element of an array are.

A sum that cancels keeps the error of its terms, so an element cannot be judged by its own size
alone. Its neighbours stand in for those terms, unless they are masks or of another scale.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...support.tensors.elements import Array

_GAP = 100  # Values this many times larger than all the smaller ones are of another kind.
_NOISE = 1e-6  # Of a value: what a cancellation in f32 may leave of it.
_LEAST_MASK = 5000  # Exporters mask with -1e4 or less.
_ODDS = 100  # Against any line of an array seeming to have its own scale by chance.


class Magnitudes(NamedTuple):
    """For each element: its own, and the median and the largest of those like it, at its scale."""

    own: Array
    typical: Array
    peak: Array


def magnitudes(array: Array) -> Magnitudes:
    """NaN and infinity count as zeros, which say nothing about a scale."""
    own = np.abs(np.nan_to_num(np.atleast_1d(array).astype(np.float64), posinf=0, neginf=0))
    typical, peak = np.ones_like(own), np.ones_like(own)
    with np.errstate(all="ignore"):
        for low, high in pairwise([-1, *_ends_of_groups(own), np.inf]):
            is_member = (own > low) & (own <= high)
            if (group := np.where(is_member, own, 0)).any():
                scales = _medians(group)
                np.copyto(typical, scales, where=is_member)
                np.copyto(peak, scales * (group / scales).max(), where=is_member)
    return Magnitudes(*(each.reshape(array.shape) for each in (own, typical, peak)))


def _ends_of_groups(sizes: Array) -> Array:
    """The values below each wide gap, such as that between logits and their masks."""
    if sizes.max(initial=0) < _GAP:
        return np.zeros(0)
    ordered = np.unique(sizes)
    below, above = ordered[:-1], ordered[1:]
    is_wide = above >= _GAP * np.maximum(below, 1)
    return below[is_wide & ((below > _NOISE * above) | (above > _LEAST_MASK))]


def _medians(sizes: Array) -> Array:
    """The median of all, times a factor for the line along each axis: a median polish."""
    scales = np.full(sizes.shape, np.quantile(sizes[sizes > 0], 0.5, method="higher"))
    for axis in np.argsort(sizes.shape)[::-1]:  # Long lines give the surest factors.
        length = sizes.shape[axis]
        if length in (1, sizes.size):
            continue
        counts = np.count_nonzero(sizes, axis=axis, keepdims=True)
        middle = np.minimum(length - counts + counts // 2, length - 1)
        factors = np.take_along_axis(np.sort(sizes / scales, axis), middle, axis)
        chance = (_ODDS * counts.size) ** (1 / (counts // 2 + 1))
        scales *= np.where(counts, np.clip(1, factors / chance, factors * chance), 1)
    return scales
