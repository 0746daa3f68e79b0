"""DRAM, whose time the transfers that are under way share equally."""

from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from heapq import heappop, heappush
from itertools import count

from ....dialects.aie.attributes import Direction
from ....dialects.aie.flows import ChannelId
from ....passes.aie.costs.dram_time import service_seconds
from ....support.devices.npu import WORD_BYTES, NpuTiming
from .access import Access
from .events import Engine
from .memory import Memory


class Dram:
    def __init__(self, engine: Engine, timing: NpuTiming) -> None:
        self._engine, self._timing = engine, timing
        self._cycles_per_byte = cache(self._cost)
        self.bytes_moved = 0
        self.busy_cycles = 0.0
        self.queued = Counter[tuple[Memory, int]]()
        """Where the BDs that are running or queued start."""
        # Each transfer that is under way has had `_served` cycles, less what it was at its start.
        self._served = self._updated = 0.0
        self._ends: list[tuple[float, int, Callable[[], None]]] = []
        self._order, self._version = count(), 0

    def task_delay(self, channel: ChannelId, *, was_idle: bool) -> float:
        """The cycles before a ShimTile's channel begins its next task."""
        return self._timing.restart_seconds * self._timing.clock_hz if was_idle else 0

    def latency(self, channel: ChannelId, *, starts_bd: bool) -> float:
        """The cycles before the first word of one of its stream's steps."""
        return self._timing.dram_latency_seconds * self._timing.clock_hz

    def shim_cycles(self, channel: ChannelId, words: int) -> float:
        """The least that these words take through the channel's ShimTile."""
        return 0

    def _run_words(self, access: Access) -> int:
        """Channels whose runs lie end to end read the same pages, as if it were one run."""
        run = words = access.run
        pitch = next((dim.stride for dim in access.pattern[-2:-1]), 0)
        for step in (run, -run):
            start = access.start + step
            while words < pitch and self.queued[access.memory, start]:
                start, words = start + step, words + run
        return words

    def _cost(self, run_words: int, joined_words: int, is_write: bool) -> float:
        runs = run_words * WORD_BYTES, joined_words * WORD_BYTES
        return float(service_seconds(self._timing, 1, *runs, is_write)) * self._timing.clock_hz

    def transfer(
        self, channel: ChannelId, access: Access, words: int, done: Callable[[], None]
    ) -> None:
        size, is_write = words * WORD_BYTES, channel.direction == Direction.S2MM
        cycles = size * self._cycles_per_byte(access.run, self._run_words(access), is_write)
        self.bytes_moved += size
        self.busy_cycles += cycles
        self._catch_up()
        heappush(self._ends, (self._served + cycles, next(self._order), done))
        self._plan()

    def _catch_up(self) -> None:
        now = self._engine.now
        self._served += (now - self._updated) / len(self._ends) if self._ends else 0
        self._updated = now

    def _plan(self) -> None:
        """Any event that was planned before is now out of date."""
        self._version += 1
        if self._ends:
            cycles = max(self._ends[0][0] - self._served, 0) * len(self._ends)
            self._engine.after(cycles, partial(self._finish, self._version))

    def _finish(self, version: int) -> None:
        if version == self._version:
            self._catch_up()
            *_, done = heappop(self._ends)
            self._plan()
            done()
