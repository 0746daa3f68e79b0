"""Sets of positions that a DMA can describe, by a stride and an extent for each axis."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..tensors.elements import Array
from .shapes import round_up

_SHORT_RUN, _SMALL_GAP = 64, 16  # Words. After a short run, reading on is faster than skipping.


class StridedAxis(NamedTuple):
    stride: int
    extent: int


def volume(axes: Iterable[StridedAxis]) -> int:
    return math.prod(axis.extent for axis in axes)


def exact_box(offsets: Array) -> list[StridedAxis] | None:
    """The axes, innermost first, of sorted and distinct offsets. None if they are not a box."""
    axes: list[StridedAxis] = []
    while len(offsets) > 1:
        steps = np.diff(offsets)
        breaks = np.flatnonzero(steps != steps[0])
        stride, extent = int(steps[0]), int(breaks[0]) + 1 if len(breaks) else len(offsets)
        if len(offsets) % extent or (np.diff(offsets.reshape(-1, extent)) != stride).any():
            return None
        axes.append(StridedAxis(stride, extent))
        offsets = offsets[::extent]
    return axes


def joined_axes(axes: Iterable[StridedAxis]) -> list[StridedAxis]:
    """The same positions in the same order, innermost first. The first axis is a run."""
    joined = [StridedAxis(1, 1)]
    for axis in (each for each in axes if each.extent > 1):
        if axis.stride == (last := joined[-1]).stride * last.extent:
            joined[-1] = StridedAxis(last.stride, last.extent * axis.extent)
        else:
            joined.append(axis)
    return joined


def covering_box(
    axes: Sequence[StridedAxis], word: int, lead: int
) -> tuple[list[StridedAxis], list[int]]:
    """A box that holds all sums of these axes, and which of its axes takes each of them.

    Its first axis is a run of whole words of `word` elements, that starts `lead` elements early.
    Axes that overlap, as those of a stencil do, become one. No stride may be negative.
    """
    moving = sorted((axis, n) for n, axis in enumerate(axes) if axis.stride and axis.extent > 1)
    unaligned = max((axis.stride for axis, _ in moving if axis.stride % word), default=0)
    box, homes = [StridedAxis(1, lead + 1)], [0] * len(axes)
    for (stride, extent), number in moving:
        last = box[-1]
        is_short = len(box) == 1 and last.extent < _SHORT_RUN * word
        reach = last.stride * last.extent + (_SMALL_GAP * word if is_short else 0)
        if stride % last.stride == 0 and stride <= max(reach, unaligned):
            box[-1] = StridedAxis(last.stride, last.extent + (extent - 1) * stride // last.stride)
        else:
            box.append(StridedAxis(stride, extent))
        homes[number] = len(box) - 1
    return [StridedAxis(1, round_up(box[0].extent, word)), *box[1:]], homes
