"""How a channel's transfers lie in DRAM, so that a report can name a stride that costs time."""

import math
from collections import defaultdict
from functools import cache, partial
from typing import NamedTuple

from .....passes.aie.costs.dram_time import Runs, service_seconds, write_cycles
from .....support.devices.npu import WORD_BYTES, NpuTiming
from ..engine.access import Access

_SLOWER = 1.1  # Than contiguous data, for a stride to be worth a mention.
_LONG_RUN = 1 << 20  # Bytes.


class Stride(NamedTuple):
    """A transfer's contiguous runs have `run` bytes each, and start `pitch` bytes apart."""

    run: int
    pitch: int
    is_short_write: bool
    """Whether they are written more slowly than the stream brings them."""


def _word_cycles(timing: NpuTiming, run: int) -> float:
    return float(write_cycles(timing, WORD_BYTES, run))


def _is_short_write(timing: NpuTiming, run: int) -> bool:
    return bool(write_cycles(timing, run, run) > write_cycles(timing, run, math.inf))


class StrideLog:
    """Of the BDs that one channel of a ShimTile loads."""

    def __init__(self, timing: NpuTiming, *, is_write: bool) -> None:
        self._timing, self._is_write = timing, is_write
        self._is_short_write = cache(partial(_is_short_write, timing))
        self._words = defaultdict[Stride | None, int](int)
        self.writes_short_runs = False
        """Whether the latest BD's runs are written more slowly than the stream brings them."""
        self._word_cycles = cache(partial(_word_cycles, timing))
        self.write_cycles = self.short_write_cycles = 0.0
        """The least that its writes take, and of that what those of short runs do."""

    def add(self, access: Access) -> None:
        run = access.run * WORD_BYTES
        steps = access.pattern[:-1] if access.pattern[-1].stride == 1 else access.pattern
        self.writes_short_runs = is_short = self._is_write and self._is_short_write(run)
        stride = Stride(run, steps[-1].stride * WORD_BYTES, is_short) if steps else None
        self._words[stride] += access.length
        if self._is_write:
            self.write_cycles += (cycles := access.length * self._word_cycles(run))
            self.short_write_cycles += cycles if is_short else 0

    def take(self) -> Stride | None:
        """That of most words since this was last asked, if it is slower than contiguous data."""
        stride = max(self._words, key=self._words.__getitem__, default=None)
        self._words.clear()
        self.write_cycles = self.short_write_cycles = 0.0
        return stride if stride and self._is_slow(stride) else None

    def _is_slow(self, stride: Stride) -> bool:
        strided, contiguous = (
            service_seconds(self._timing, 1, Runs(run, run, pitch))
            for run, pitch in ((stride.run, stride.pitch), (_LONG_RUN, _LONG_RUN))
        )
        return stride.is_short_write or bool(strided > _SLOWER * contiguous)
