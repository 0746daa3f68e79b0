"""DMA channels, and the streams between them.

A stream holds nothing. It moves words only while its source and all its destinations have a BD
loaded, as many as the shortest of those still needs.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from xdsl.ir import Operation

from ....dialects.aie.attributes import Direction
from ....dialects.aie.dma import ChannelId
from ....support.devices.npu import WORD_BYTES, Npu
from .descriptors import Descriptor
from .dram import Dram
from .events import BUSY, Activity, Engine, Process, fault, wake

DRAM = "DRAM"


@dataclass(frozen=True)
class Task:
    """`descriptors` is lazy: each BD is read when the channel gets to it."""

    op: Operation
    descriptors: Iterator[Descriptor]
    issues_token: bool = False
    on_end: Callable[[], None] | None = None


class Tokens:
    """A channel's completion tokens that nobody has taken yet."""

    def __init__(self, channel: Channel) -> None:
        self._channel, self.count, self.cause = channel, 0, "token"
        self.waiters: list[Process] = []

    def take(self, op: Operation) -> Activity:
        while not self.count:
            yield self, op
        self.count -= 1

    def explain(self) -> tuple[str, Sequence[Process]]:
        if any(task.issues_token for task in self._channel.tasks):
            return f"a token from {self._channel.id}", [self._channel]
        return f"a token from {self._channel.id}, where no task will issue one", []


class Channel(Process):
    """Runs its queued tasks in order. As a condition, it is the wait for its own BD's words."""

    bd: Descriptor

    def __init__(self, id: ChannelId, engine: Engine, npu: Npu) -> None:
        super().__init__(str(id), id.tile, engine)
        self.id, self._depth, timing = id, npu.queue_depth, npu.timing
        self._restart = timing.restart_seconds * timing.clock_hz * (id.tile.kind == "shim")
        self._peers = "receiver" if id.direction == Direction.MM2S else "sender"
        self.stream = Stream(engine, npu, None, [])
        self.tokens, self.tasks = Tokens(self), deque[Task]()  # The first task is running.
        self.left = 0
        """Words of the loaded BD that have not moved yet."""
        self.waiters: list[Process] = []

    def push(self, task: Task) -> None:
        if len(self.tasks) > self._depth:
            queue = f"{self.id} is running one task and has {self._depth} queued"
            raise fault(task.op, f"{queue}, so the hardware would drop this one silently")
        self.tasks.append(task)
        if len(self.tasks) == 1:
            self.enter("restart")
            self.engine.after(self._restart, self._next)

    def _next(self) -> None:
        while (bd := next(self.tasks[0].descriptors, None)) is None:
            task = self.tasks.popleft()
            if task.on_end:
                task.on_end()
            if task.issues_token:
                self.tokens.count += 1
                wake(self.tokens)
            if not self.tasks:
                self.waiting = None
                self.enter("idle")
                return
        self.bd = bd
        self.wake()

    def wake(self) -> None:
        """Take the BD's lock if that can be done, and then offer the BD to the stream."""
        bd = self.bd
        if use := bd.acquire:
            lock = use.lock
            if lock.value < use.amount:
                self.waiting = lock, use.op
                lock.waiters.append(self)
                self.enter(lock.cause)
                return
            lock.value -= use.amount
        self.left, self.waiting = bd.access.length, (self, bd.op)
        self.stream.unloaded -= 1
        if self.stream.unloaded:
            self.enter(self._peers)
        else:
            self.stream.start()

    def moved(self, words: int) -> None:
        self.left -= words
        if self.left:
            self.enter(self._peers)
            return
        if use := self.bd.release:
            use.lock.release(use.amount, use.op)
        self._next()

    def explain(self) -> tuple[str, Sequence[Process]]:
        verb = "send" if self.id.direction == Direction.MM2S else "receive"
        what = f"its stream, to {verb} {self.left * WORD_BYTES} bytes"
        if not self.stream.ends:
            return f"{what}, but no flow is connected to it", []
        return what, [end for end in self.stream.ends if not end.left]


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
        self._cycles_per_word = WORD_BYTES / npu.timing.stream_bytes_per_cycle
        self._shim = next((end for end in ends if end.id.tile.kind == "shim"), None)
        self.ends, self.unloaded = ends, len(ends)
        self._words = self._awaited = 0

    def start(self) -> None:
        """All ends have a BD. With DRAM, the words need both its time and the stream's own."""
        ends, dram, shim = self.ends, self._dram, self._shim
        self._words = words = min([end.left for end in ends])
        for end in ends:
            end.enter(BUSY)
        if dram is None or shim is None:
            self._engine.after(words * self._cycles_per_word, self._arrive)
            return
        self._awaited, self._engine.idle_steps = 2, 0
        self._engine.after(words * self._cycles_per_word + dram.latency, self._streamed)
        is_write = shim is not ends[0]
        request = shim.bd.access, words, is_write, self._part_done
        self._engine.after(dram.latency, lambda: dram.transfer(*request))

    def _streamed(self) -> None:
        for end in self.ends:
            end.enter(DRAM)
        self._part_done()

    def _part_done(self) -> None:
        self._awaited -= 1
        if not self._awaited:
            self._arrive()

    def _arrive(self) -> None:
        words, (source, *destinations) = self._words, self.ends
        if self._skips_data:
            for end in destinations:
                end.bd.access.memory.is_known = False
        else:
            done = source.bd.access.length - source.left
            data = source.bd.access.read(done, done + words)
            for end in destinations:
                end.bd.access.write(end.bd.access.length - end.left, data)
        # One more, so that the stream cannot start again before all its ends have been told.
        self.unloaded = [end.left for end in self.ends].count(words) + 1
        for end in self.ends:
            end.moved(words)
        self.unloaded -= 1
        if not self.unloaded:
            self.start()
