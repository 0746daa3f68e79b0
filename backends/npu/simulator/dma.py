"""DMA channels, the streams between them, and DRAM.

A stream holds nothing. It moves words only while its source and all its destinations have a BD
loaded, as many as the shortest of those still needs.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from xdsl.ir import Operation

from ....dialects.aie.attributes import Direction
from ....dialects.aie.dma import ChannelId
from ....support.devices.npu import WORD_BYTES, Npu
from .descriptors import Descriptor
from .events import Activity, Engine, Process, fault


@dataclass(frozen=True)
class Task:
    """`descriptors` is lazy: each BD is read when the channel gets to it."""

    op: Operation
    descriptors: Iterator[Descriptor]
    issues_token: bool = False


@dataclass
class Dram:
    """Serves the streams' requests one after another, at the full bandwidth."""

    bytes_per_cycle: float
    bytes_moved: int = 0
    _free_at: float = 0.0

    def finish_time(self, now: float, count: int) -> float:
        self.bytes_moved += count
        self._free_at = max(self._free_at, now) + count / self.bytes_per_cycle
        return self._free_at


class Channel:
    """Runs its queued tasks in order. As a condition, it is the wait for one of its tokens."""

    def __init__(self, id: ChannelId, engine: Engine, npu: Npu) -> None:
        self.id, self._engine, self._depth = id, engine, npu.queue_depth
        self.process = Process(str(id), engine, finished=True)
        self.stream = Stream(engine, npu, None, [])
        self.tokens = 0
        self.waiters: list[Process] = []
        self.loaded: Descriptor | None = None
        self.done_words = 0
        self.transfer = _Transfer(self)
        self._tasks = deque[Task]()  # The first is running.

    def push(self, task: Task) -> None:
        if len(self._tasks) > self._depth:
            queue = f"{self.id} is running one task and has {self._depth} queued"
            raise fault(task.op, f"{queue}, so the hardware would drop this one silently")
        self._tasks.append(task)
        if self.process.finished:
            self.process.start(self._run())

    def _run(self) -> Activity:
        while self._tasks:
            for bd in self._tasks[0].descriptors:
                if bd.acquire:
                    yield from bd.acquire.lock.acquire(bd.acquire.amount, bd.acquire.op)
                self.loaded, self.done_words = bd, 0
                self.stream.advance()
                yield self.transfer, bd.op
                if bd.release:
                    bd.release.lock.release(bd.release.amount, bd.release.op)
            if self._tasks.popleft().issues_token:
                self.tokens += 1
                self._engine.wake(self)

    def take_token(self, op: Operation) -> Activity:
        while not self.tokens:
            yield self, op
        self.tokens -= 1

    def explain(self) -> tuple[str, Sequence[Process]]:
        if any(task.issues_token for task in self._tasks):
            return f"a token from {self.id}", [self.process]
        return f"a token from {self.id}, where no task will issue one", []


@dataclass
class _Transfer:
    """The wait for a channel's loaded BD to have moved all its words."""

    channel: Channel
    waiters: list[Process] = field(default_factory=list[Process])

    def explain(self) -> tuple[str, Sequence[Process]]:
        channel, stream = self.channel, self.channel.stream
        assert channel.loaded is not None
        verb = "send" if channel.id.direction == Direction.MM2S else "receive"
        left = (channel.loaded.access.length - channel.done_words) * WORD_BYTES
        if not stream.ends:
            return f"its stream, to {verb} {left} bytes, but no flow is connected to it", []
        others = [end.process for end in stream.ends if end.loaded is None]
        return f"its stream, to {verb} {left} bytes", others


class Stream:
    """`ends` are the source and then the destinations. `dram` is given if one is a ShimTile."""

    def __init__(
        self,
        engine: Engine,
        npu: Npu,
        dram: Dram | None,
        ends: Sequence[Channel],
        skips_data: bool = False,
    ) -> None:
        self._engine, self._dram, self._skips_data = engine, dram, skips_data
        self._bytes_per_cycle = npu.timing.stream_bytes_per_cycle
        self.ends = ends
        self._moving = 0  # Words.

    def advance(self) -> None:
        if self._moving:
            return
        left = [end.loaded.access.length - end.done_words for end in self.ends if end.loaded]
        if not left or len(left) < len(self.ends):
            return
        self._moving, now = min(left), self._engine.now
        cycles = self._moving * WORD_BYTES / self._bytes_per_cycle
        if self._dram:
            cycles = max(cycles, self._dram.finish_time(now, self._moving * WORD_BYTES) - now)
            self._engine.idle_steps = 0
        self._engine.after(cycles, self._arrive)

    def _arrive(self) -> None:
        words, self._moving, data = self._moving, 0, None
        for end in self.ends:
            assert end.loaded is not None
            access = end.loaded.access
            if self._skips_data:
                access.memory.is_known &= end is self.ends[0]
            elif data is None:
                data = access.read(end.done_words, end.done_words + words)
            else:
                access.write(end.done_words, data)
            end.done_words += words
            if end.done_words == access.length:
                end.loaded = None
                self._engine.wake(end.transfer)
