"""The ShimTiles' way to DRAM, whose time the transfers that are under way share equally."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial
from heapq import heappop, heappush
from itertools import count

from .....dialects.aie.attributes import Direction
from .....dialects.aie.flows import ChannelId
from .....passes.aie.costs.dram_time import (
    Runs,
    mixed_seconds,
    read_cycles,
    service_seconds,
    write_cycles,
)
from .....support.devices.npu import WORD_BYTES, NpuTiming, Position
from ..engine.access import Access
from ..engine.events import Engine
from ..engine.memory import Memory


class _Neighbours:
    """Finds the channels whose runs lie end to end, which DRAM serves as if they were one run."""

    def __init__(self) -> None:
        self._starts = dict[tuple[Memory, int], list[ChannelId]]()
        """Where the BDs that are running or queued start, and whose they are."""
        self._origins = dict[ChannelId, int]()
        """Where each channel's BD started before its iteration moved it."""
        self._latest = dict[ChannelId, tuple[Access, tuple[int, int, int]]]()
        """Each channel's last answer, which holds until a task is queued or ends."""

    def add(self, channel: ChannelId, accesses: Sequence[Access]) -> None:
        self._latest.clear()
        for access in accesses:
            self._starts.setdefault((access.memory, access.start), []).append(channel)

    def remove(self, channel: ChannelId, accesses: Sequence[Access]) -> None:
        self._latest.clear()
        for access in accesses:
            (owners := self._starts[access.memory, access.start]).remove(channel)
            if not owners:
                del self._starts[access.memory, access.start]

    def runs_of(self, channel: ChannelId, access: Access) -> tuple[int, int, int]:
        """The fields of `Runs`, in words."""
        if not (latest := self._latest.get(channel)) or latest[0] is not access:
            latest = self._latest[channel] = access, self._joined(channel, access)
        return latest[1]

    def _joined(self, channel: ChannelId, access: Access) -> tuple[int, int, int]:
        memory, run = access.memory, access.run
        steps = access.pattern[:-1] if access.pattern[-1].stride == 1 else access.pattern
        if not steps:
            return run, run, run
        if channel in self._starts.get((memory, access.start), ()):
            self._origins[channel] = access.start
        pitch, joined = steps[-1].stride, [channel]
        for step in (run, -run):
            start = self._origins.get(channel, access.start) + step
            while len(joined) * run < pitch and (owners := self._starts.get((memory, start))):
                if owners[0] in joined:
                    break
                joined.append(owners[0])
                start += step
        return run, len(joined) * run, pitch


class Dram:
    def __init__(self, engine: Engine, timing: NpuTiming) -> None:
        self._engine, self._timing, self._neighbours = engine, timing, _Neighbours()
        self._cycles_per_word, self._shim_cycles_per_word = (
            cache(self._cost),
            cache(self._shim_cost),
        )
        self._slowdown = cache(lambda *counts: float(mixed_seconds(timing, *counts)))
        self.bytes_moved = 0
        self.busy_cycles = 0.0
        self._starting = set[ChannelId]()
        """The channels whose task has not moved a word yet."""
        self._streaming = defaultdict[tuple[Position, Direction], dict[ChannelId, float]](dict)
        """Until when each channel of a ShimTile moves words."""
        # Each transfer that is under way has had `_served` cycles, less what it was at its start.
        self._served = self._updated = 0.0
        self._under_way = [0, 0]  # Reads and writes.
        self._ends: list[tuple[float, int, bool, Callable[[], None]]] = []
        self._order, self._version = count(), 0

    def expect(self, channel: ChannelId, accesses: Sequence[Access]) -> Callable[[], None]:
        """A task with these BDs is queued. Gives what to call when it has ended."""
        self._neighbours.add(channel, accesses)
        return partial(self._neighbours.remove, channel, accesses)

    def task_delay(self, channel: ChannelId, *, was_idle: bool) -> float:
        """The cycles before a ShimTile's channel begins its next task."""
        self._starting.add(channel)
        timing = self._timing
        return (timing.restart_seconds if was_idle else timing.task_gap_seconds) * timing.clock_hz

    def latency(self, channel: ChannelId) -> float:
        """The cycles before the channel's next words. Within a task it has asked for them ahead."""
        if channel not in self._starting:
            return 0
        self._starting.remove(channel)
        timing, is_write = self._timing, channel.direction == Direction.S2MM
        seconds = timing.dram_write_latency_seconds if is_write else timing.dram_latency_seconds
        return seconds * timing.clock_hz

    def shim_cycles(self, channel: ChannelId, access: Access, words: int) -> float:
        """The least that these words take through the channel's ShimTile."""
        now, ends = self._engine.now, self._streaming[channel.tile, channel.direction]
        ends[channel] = now
        sharers = sum([end >= now for end in ends.values()])
        cycles = words * self._shim_cycles_per_word(channel.direction, access.run, sharers)
        ends[channel] += cycles
        return cycles

    def _shim_cost(self, direction: Direction, run_words: int, channels: int) -> float:
        if direction == Direction.MM2S:
            return read_cycles(self._timing, WORD_BYTES, channels)
        return float(write_cycles(self._timing, WORD_BYTES, run_words * WORD_BYTES, channels))

    def _cost(self, *words: int) -> float:
        runs = Runs(*(WORD_BYTES * each for each in words))
        return float(service_seconds(self._timing, WORD_BYTES, runs)) * self._timing.clock_hz

    def transfer(
        self, channel: ChannelId, access: Access, words: int, done: Callable[[], None]
    ) -> None:
        is_write = channel.direction == Direction.S2MM
        cycles = words * self._cycles_per_word(*self._neighbours.runs_of(channel, access))
        self.bytes_moved += words * WORD_BYTES
        self._catch_up()
        self._under_way[is_write] += 1
        heappush(self._ends, (self._served + cycles, next(self._order), is_write, done))
        self._plan()

    def _catch_up(self) -> None:
        now = self._engine.now
        if self._ends:
            self._served += (now - self._updated) / self._slowdown(*self._under_way)
            self.busy_cycles += now - self._updated
        self._updated = now

    def _plan(self) -> None:
        """Any event that was planned before is now out of date."""
        self._version += 1
        if self._ends:
            cycles = max(self._ends[0][0] - self._served, 0) * self._slowdown(*self._under_way)
            self._engine.after(cycles, partial(self._finish, self._version))

    def _finish(self, version: int) -> None:
        if version == self._version:
            self._catch_up()
            *_, is_write, done = heappop(self._ends)
            self._under_way[is_write] -= 1
            self._plan()
            done()
