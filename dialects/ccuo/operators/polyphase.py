"""Writes a transposed convolution as ordinary ones, whose filters are those of its phases.

No tap is padded, so a NaN or an infinity in the input reaches only the results that it should.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from ....support.maths.shapes import round_up
from ....support.sizes import larger, typical
from ....support.tensors.elements import Array
from ..graph import Tensor
from ..phases import PhaseGroup, Polyphase
from .borders import Pad
from .channel_views import MergeChannels, SplitChannels
from .convolution import Conv
from .linear import accumulator_for
from .patches import SlidingWindows
from .rearranging import sliced
from .shape import Concat

_MOST_PARTS = 16  # Each may be a kernel to compile.
_MOST_WASTE = 2  # Products with the padding and for results that are dropped, over useful ones.
_LANES, _LEAST_FILL = 16, 0.75  # Filters are a convolution's lanes; `fold`'s are positions.


def _uncut(axis: Polyphase) -> Polyphase:
    """With a few more results at the start, if all phases then have the same windows."""
    whole = replace(axis, skipped=axis.cut % axis.stride)
    return whole if len(whole.groups) == 1 else axis


@dataclass(frozen=True)
class PhasedConvolution:
    """Of x [N, C, *image] and the finite filters w [C, M / groups, *kernel]."""

    x: Tensor
    w: Array
    axes: tuple[Polyphase, ...]
    groups: int

    def written(self) -> Tensor | None:
        """None if it would take too many convolutions, too many products, or idle lanes."""
        if self.groups == 1 and not (self._fills_lanes() or self._is_without_overlap()):
            return None
        if self._is_one_batch():
            return self._in_one_batch() if self._is_efficient() else None
        axes = tuple(map(_uncut, self.axes)) if self.groups == 1 else self.axes
        return replace(self, axes=axes)._in_parts()

    def _fills_lanes(self) -> bool:
        filters = self.w.shape[1] * math.prod(len(axis.groups[0].taps) for axis in self.axes)
        return filters >= _LEAST_FILL * round_up(filters, _LANES)

    def _is_without_overlap(self) -> bool:
        """Then the product is the one that `fold` would follow, and this saves that pass."""
        return all([group.length for group in _uncut(axis).groups] == [1] for axis in self.axes)

    def _is_one_batch(self) -> bool:
        is_sliding = all(axis.is_sliding and axis.groups[0].length for axis in self.axes)
        has_shifts = any(len(axis.groups) > 1 for axis in self.axes)
        return self.groups == 1 and self._fills_lanes() and is_sliding and has_shifts

    def _is_efficient(self) -> bool:
        positions = math.prod(typical(axis.positions) for axis in self.axes)
        return positions <= _MOST_WASTE * typical(math.prod(self.x.shape[2:]))

    def _in_one_batch(self) -> Tensor:
        """A convolution with a group for each shift of the input, and a view of those shifts."""
        x, starts = self._padded()
        shifts, rank = [len(axis.groups) for axis in self.axes], len(self.axes)
        for number, (axis, start) in enumerate(zip(self.axes, starts, strict=True)):
            first, at = axis.groups[0], 2 + 2 * number
            x = sliced(x, at, start + first.start, axis.extent_of(first) + shifts[number] - 1)
            x = x.apply(SlidingWindows(at, shifts[number]))
        x = x.transpose((0, 1, *range(2, 2 + 2 * rank, 2), *range(3, 2 + 2 * rank, 2)))
        x = x.reshape((*x.shape[:2], math.prod(shifts), *x.shape[2 + rank :])).apply(
            MergeChannels()
        )
        filters = [self._filters(each) for each in product(*(axis.groups for axis in self.axes))]
        y = self._convolved(x, np.concatenate(filters), len(filters))

        y = y.apply(SplitChannels(math.prod(axis.stride for axis in self.axes)))
        phases = (len(axis.groups[0].taps) for axis in self.axes)
        return self._interleaved(y.reshape((*y.shape[:2], *shifts, *phases, *y.shape[3:])))

    def _in_parts(self) -> Tensor | None:
        """Convolutions whose results, side by side, have the phases in row-major order."""
        by_axis = [axis.groups for axis in self.axes]
        is_varied = [len(groups) > 1 or self.groups > 1 for groups in by_axis]
        for number in range(len(by_axis)):
            if self.groups > 1 or any(is_varied[number + 1 :]):
                by_axis[number] = [
                    PhaseGroup(each.start, (taps,))
                    for each in by_axis[number]
                    for taps in each.taps
                ]
        if math.prod(map(len, by_axis)) > _MOST_PARTS or not self._is_efficient():
            return None
        x, starts = self._padded()
        parts = [self._part(x, starts, each) for each in product(*by_axis)]
        y = x.graph.apply(Concat(1), *parts) if len(parts) > 1 else parts[0]
        strides = [axis.stride for axis in self.axes]
        y = y.apply(SplitChannels(math.prod(strides)))
        return self._interleaved(y.reshape((*y.shape[:2], *strides, *y.shape[3:])))

    def _part(self, x: Tensor, starts: Sequence[int], groups: Sequence[PhaseGroup]) -> Tensor:
        if not all(group.length for group in groups):
            filters = self.groups * self.w.shape[1] * math.prod(len(each.taps) for each in groups)
            shape = x.shape[0], filters, *(axis.positions for axis in self.axes)
            return x.graph.scalar(0, accumulator_for(x.element)).broadcast(shape)
        for at, (axis, start, group) in enumerate(zip(self.axes, starts, groups, strict=True), 2):
            x = sliced(x, at, start + group.start, axis.extent_of(group))
        return self._convolved(x, self._filters(groups), self.groups)

    def _padded(self) -> tuple[Tensor, list[int]]:
        """The input as far as any window reaches, and where its first element then is."""
        before, after = list[int](), list[int]()
        for axis, extent in zip(self.axes, self.x.shape[2:], strict=True):
            groups = [group for group in axis.groups if group.length]
            before.append(max([0, *(-group.start for group in groups)]))
            ends = (group.start + axis.extent_of(group) - axis.positions for group in groups)
            after.append(larger(axis.positions + max(ends, default=0) - extent, 0))
        is_padded = any(before + after)
        return self.x.apply(Pad((0, 0, *before), (0, 0, *after))) if is_padded else self.x, before

    def _filters(self, groups: Sequence[PhaseGroup]) -> Array:
        """[phases * M, C / groups, *window]."""
        w = self.w.reshape(self.groups, -1, *self.w.shape[1:]).swapaxes(1, 2)
        w = w.reshape(-1, *w.shape[2:])
        return np.concatenate(
            [w[..., *np.ix_(*taps)] for taps in product(*(x.taps for x in groups))]
        )

    def _convolved(self, x: Tensor, filters: Array, groups: int) -> Tensor:
        conv = Conv(dilations=tuple(axis.spacing for axis in self.axes), groups=groups)
        return x.graph.apply(conv, x, x.graph.constant(filters))

    def _interleaved(self, y: Tensor) -> Tensor:
        """From [N, M, ..., *positions], with one or more factors of the phase of each axis."""
        rank, last = len(self.axes), y.spec.rank - len(self.axes)
        order = (at for n in range(rank) for at in (last + n, *range(2 + n, last, rank)))
        y = y.transpose((0, 1, *order))
        y = y.reshape((*y.shape[:2], *(axis.positions * axis.stride for axis in self.axes)))
        for at, axis in enumerate(self.axes, 2):
            y = sliced(y, at, axis.skipped, axis.results)
        return y
