"""Where a sliding window goes, as plain maths: for convolution, pooling and their relatives."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from ...support.errors import TegulaError
from ...support.maths.affine import Affine
from ...support.maths.shapes import ceil_div
from ...support.sizes import at_most, larger, require_at_most, smaller
from ...support.tensors.elements import Array, Shape, TensorSpec
from .requirements import require_each

Coordinate = TypeVar("Coordinate", Affine, Array)


@dataclass(frozen=True)
class Sweep:
    """A window's way along an axis of `extent` elements, with padding `before` and `after` them.

    With `ceil` a last window may hang over the padding's end, unless it would start in the padding.
    """

    extent: int
    taps: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    ceil: bool = False

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def padded(self) -> int:
        return self.before + self.extent + self.after

    @property
    def positions(self) -> int:
        room = self.padded - self.span
        if not self.ceil:
            return larger(room // self.stride + 1, 0)
        last = ceil_div(room, self.stride)
        starting_inside = ceil_div(self.before + self.extent, self.stride)
        return larger(larger(smaller(last + 1, starting_inside), last), 0)

    @property
    def end(self) -> int:
        """That of the last window, from the padding's start."""
        end = (self.positions - 1) * self.stride + self.span
        return end if self.ceil else smaller(end, self.padded)

    @property
    def reach(self) -> int:
        """The length, from the padding's start, that holds the elements and every window."""
        return larger(self.before + self.extent, self.end)

    def at(self, position: Coordinate, tap: Coordinate | int) -> Coordinate:
        """Counted from the padding's start."""
        return position * self.stride + tap * self.dilation

    def counted(self, *, with_padding: bool) -> tuple[int, int]:
        """From where to where taps fall on elements, or also on the padding."""
        return (0, self.padded) if with_padding else (self.before, self.before + self.extent)

    def is_always_full(self, *, with_padding: bool) -> bool:
        """Whether all taps of every window are sure to be `counted`."""
        low, high = self.counted(with_padding=with_padding)
        return at_most(low, 0) and at_most(self.end, high)

    def with_positions(self, positions: int) -> Sweep:
        """With just the padding at the end that gives at least so many windows."""
        missing = (positions - 1) * self.stride + self.span - self.before - self.extent
        return replace(self, after=larger(missing, 0), ceil=False)


@dataclass(frozen=True)
class SlidingWindow:
    """A sweep for each spatial axis, which are those after the batch and the channels."""

    sweeps: tuple[Sweep, ...]

    @staticmethod
    def over(
        extents: Shape,
        kernel: Sequence[int],
        strides: Sequence[int] = (),
        dilations: Sequence[int] = (),
        pads: Sequence[int] = (),
        ceil: bool = False,
    ) -> SlidingWindow:
        """`pads` are all those before, and then all those after. Empty lists take the defaults."""
        rank = len(extents)
        strides, dilations = strides or [1] * rank, dilations or [1] * rank
        pads = pads or [0] * 2 * rank
        require_each("kernel sizes", kernel, rank, least=1)
        require_each("strides", strides, rank, least=1)
        require_each("dilations", dilations, rank, least=1)
        require_each("pads", pads, 2 * rank, least=0)
        axes = zip(extents, kernel, strides, dilations, pads[:rank], pads[rank:], strict=True)
        return SlidingWindow(tuple(replace(Sweep(*axis), ceil=ceil) for axis in axes))

    def fitting(self) -> SlidingWindow:
        """This window, if it has a position on each axis that has elements."""
        for axis, sweep in enumerate(self.sweeps, 2):
            room = f"axis {axis} has {sweep.padded} with its padding"
            refusal = f"has a window that spans {sweep.span} elements, but {room}"
            least, actual = (1, sweep.positions) if sweep.ceil else (sweep.span, sweep.padded)
            require_at_most(least, actual, refusal, unless_empty=[sweep.extent])
        return self

    def same(self, *, extra_first: bool) -> SlidingWindow:
        """Padded evenly, to ceil(extent / stride) positions. An odd element goes first or last."""

        def padded(sweep: Sweep) -> Sweep:
            total = (
                replace(sweep, before=0).with_positions(ceil_div(sweep.extent, sweep.stride)).after
            )
            before, after = halves(total, extra_first=extra_first)
            return replace(sweep, before=before, after=after)

        return SlidingWindow(tuple(map(padded, self.sweeps)))

    @property
    def extents(self) -> Shape:
        return tuple(sweep.extent for sweep in self.sweeps)

    @property
    def kernel(self) -> Shape:
        return tuple(sweep.taps for sweep in self.sweeps)

    @property
    def taps(self) -> int:
        return math.prod(self.kernel)

    @property
    def positions(self) -> Shape:
        return tuple(sweep.positions for sweep in self.sweeps)

    @property
    def reach(self) -> Shape:
        return tuple(sweep.reach for sweep in self.sweeps)

    @property
    def strides(self) -> Shape:
        return tuple(sweep.stride for sweep in self.sweeps)

    @property
    def dilations(self) -> Shape:
        return tuple(sweep.dilation for sweep in self.sweeps)

    @property
    def pads(self) -> Shape:
        """With what `ceil` adds, so that they give the same windows without it."""
        plain = [s.with_positions(s.positions) if s.ceil else s for s in self.sweeps]
        return (*(sweep.before for sweep in plain), *(sweep.after for sweep in plain))

    def at(self, position: Sequence[Affine], tap: Sequence[Affine | int]) -> tuple[Affine, ...]:
        return tuple(s.at(p, t) for s, p, t in zip(self.sweeps, position, tap, strict=True))

    def inside(self, index: Sequence[Affine]) -> tuple[Affine, ...]:
        """Where an element is, counted from the padding's start."""
        return tuple(i + sweep.before for i, sweep in zip(index, self.sweeps, strict=True))

    def coordinates(self) -> list[Array]:
        """For each axis, the element that each tap meets, to broadcast to [*kernel, *positions]."""
        index, rank = np.indices(self.kernel + self.positions, sparse=True), len(self.sweeps)
        return [s.at(index[rank + n], index[n]) - s.before for n, s in enumerate(self.sweeps)]

    def unfolded(self, image: Array) -> Array:
        """What each tap meets, as [*kernel, *positions], with 0 for the padding."""
        pairs = zip(self.coordinates(), self.extents, strict=True)
        return np.pad(image, 1)[*(np.clip(at, -1, extent) + 1 for at, extent in pairs)]


def halves(total: int, *, extra_first: bool) -> tuple[int, int]:
    small, large = total // 2, total - total // 2
    return (large, small) if extra_first else (small, large)


def spatial(x: TensorSpec) -> Shape:
    """The extents after the batch and the channels."""
    if x.rank < 3:
        raise TegulaError(f"needs a batch, channels and at least one more axis, but has {x}")
    return x.shape[2:]
