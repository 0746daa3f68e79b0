"""A transposed convolution along one axis as ordinary ones, as plain maths.

Result `position * stride + phase` meets only every so many taps, which ones depending on its phase.
With those in reverse, it is a correlation of the input. This is the polyphase decomposition.
"""

import math
from dataclasses import dataclass
from itertools import groupby

from ...support.maths.shapes import ceil_div


@dataclass(frozen=True)
class PhaseGroup:
    """Adjacent phases with the same windows. Position 0 reads the input from `start` on."""

    start: int
    taps: tuple[tuple[int, ...], ...]
    """For each phase, the kernel's taps in the order of its window. There may be none."""

    @property
    def length(self) -> int:
        return len(self.taps[0])


@dataclass(frozen=True)
class Polyphase:
    """An axis with `results` results, of which the first is `cut` into the whole convolution.

    The phases begin `skipped` results earlier, which are then dropped.
    """

    kernel: int
    stride: int
    dilation: int
    cut: int
    results: int
    skipped: int = 0

    @property
    def positions(self) -> int:
        return ceil_div(self.skipped + self.results, self.stride)

    @property
    def spacing(self) -> int:
        """The dilation of the phases' windows."""
        return self.dilation // math.gcd(self.stride, self.dilation)

    @property
    def groups(self) -> list[PhaseGroup]:
        windows = map(self._window, range(self.stride))
        runs = groupby(windows, lambda window: (window[0], len(window[1])))
        return [PhaseGroup(start, tuple(taps for _, taps in run)) for (start, _), run in runs]

    def _window(self, phase: int) -> tuple[int, tuple[int, ...]]:
        result = phase + self.cut - self.skipped
        reversed_taps = range(self.kernel - 1, -1, -1)
        taps = tuple(t for t in reversed_taps if (result - t * self.dilation) % self.stride == 0)
        return (result - taps[0] * self.dilation) // self.stride if taps else 0, taps

    def extent_of(self, group: PhaseGroup) -> int:
        """How much of the input its windows cover."""
        return self.positions + (group.length - 1) * self.spacing

    @property
    def is_sliding(self) -> bool:
        """Whether its groups are alike, but that each starts one element after the last."""
        first, *others = self.groups
        return all(
            (len(each.taps), each.length, each.start)
            == (len(first.taps), first.length, first.start + n)
            for n, each in enumerate(others, 1)
        )
