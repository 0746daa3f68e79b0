"""The elements that a sum of strided indices reaches, as a box. Overlapping windows share them."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from .shapes import ceil_div


class PatchAxis(NamedTuple):
    """`length` offsets that are `step` apart, from `first` on, which the loops `members` reach."""

    members: tuple[Any, ...]
    step: int
    length: int
    first: int = 0

    @staticmethod
    def of(loop: object, stride: int, trips: int) -> "PatchAxis":
        return PatchAxis((loop,), abs(stride), trips, min(stride, 0) * (trips - 1))

    def joined(self, other: "PatchAxis") -> "PatchAxis":
        """The axis that has all sums of an offset of each."""
        step = math.gcd(self.step, other.step)
        span = (self.length - 1) * self.step + (other.length - 1) * other.step
        members = self.members + other.members
        return PatchAxis(members, step, span // step + 1, self.first + other.first)


def patch_axes(indices: Iterable[Iterable[PatchAxis]]) -> list[PatchAxis]:
    """Join the loops of each index wherever that takes fewer elements. The least step is last.

    So 8 positions and 3 taps are one axis of 10, but stay apart if the taps are 12 elements apart.
    """
    found: list[PatchAxis] = []
    for loops in indices:
        axes: list[PatchAxis] = []
        for axis in sorted((x for x in loops if x.length > 1), key=lambda each: each.step):
            if axes and (both := axes[-1].joined(axis)).length < axes[-1].length * axis.length:
                axes[-1] = both
            else:
                axes.append(axis)
        found += axes
    return sorted(found, key=lambda axis: -axis.step)


def contiguous_axes(axes: Sequence[PatchAxis]) -> int:
    """How many of the last axes are together one run of memory."""
    run = 1
    for count, axis in enumerate(reversed(axes)):
        if axis.step != run:
            return count
        run *= axis.length
    return len(axes)


def in_whole_words(axes: Sequence[PatchAxis], start: int, word: int) -> list[PatchAxis]:
    """Widened, so that the run at the offset `start` begins and ends at multiples of `word`.

    They stay as they are if that cannot be done.
    """
    widened, position = list(axes), len(axes) - contiguous_axes(axes)
    start += sum(axis.first for axis in axes)
    for axis in axes[position : position + 1]:
        period = word // math.gcd(word, axis.step)
        for before in (n for n in range(period) if (start - n * axis.step) % word == 0):
            length = ceil_div(before + axis.length, period) * period
            widened[position] = axis._replace(length=length, first=axis.first - before * axis.step)
    return widened
