"""DMA channels, and the streams between them.

A stream holds nothing. It moves words only while its source and all its destinations have a BD
loaded, as many as the shortest of those still needs.
"""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np
from xdsl.ir import Operation

from ....dialects.aie.attributes import Direction
from ....dialects.aie.flows import ChannelId
from ....support.devices.npu import WORD_BYTES, Npu
from .descriptors import Descriptor
from .dram import Dram
from .events import BUSY, Activity, Engine, Process, wake, wake_all
from .memory import WRITTEN
from .ordering import Clock, Monitor, Touch

DRAM = "DRAM"


class DmaTask:
    """Its BDs `runs` times, or for ever if the last leads back to the one at `loops_to`."""

    def __init__(
        self,
        op: Operation,
        bds: Sequence[Descriptor],
        loops_to: int | None,
        runs: int,
        issues_token: bool = False,
    ) -> None:
        self.op, self.bds, self.issues_token = op, bds, issues_token
        self.loads = itertools.chain(bds, itertools.cycle(bds[loops_to or 0 :]))
        self.loads_left = len(bds) * runs if loops_to is None else math.inf
        self.on_end: Callable[[], None] | None = None
        self.clock: Clock | None = None
        """What was known to the one who pushed it."""
        self.end: int | None = None
        """Once it is done, the channel's stamp of its last words."""


class Tokens:
    """A channel's completion tokens that nobody has taken yet."""

    def __init__(self, channel: Channel) -> None:
        self._channel, self.clocks, self.cause = channel, deque[Clock | None](), "token"
        self.waiters: list[Process] = []

    def issue(self) -> None:
        monitor = self._channel.engine.monitor
        self.clocks.append(monitor and monitor.signal(self._channel))
        wake(self)

    def take(self, op: Operation, process: Process) -> Activity:
        while not self.clocks:
            yield self, op
        clock = self.clocks.popleft()
        if monitor := process.engine.monitor:
            monitor.learn(process, clock)

    def explain(self) -> tuple[str, Sequence[Process]]:
        if any(task.issues_token for task in self._channel.tasks):
            return f"a token from {self._channel.id}", [self._channel]
        return f"a token from {self._channel.id}, where no task will issue one", []


class Channel(Process):
    """Runs its queued tasks in order. As a condition, it is the wait for its own BD's words."""

    bd: Descriptor

    def __init__(self, id: ChannelId, engine: Engine, npu: Npu) -> None:
        super().__init__(str(id), id.tile, engine)
        self.id, timing = id, npu.timing
        self._restart = timing.restart_seconds * timing.clock_hz if id.tile.kind == "shim" else 0
        self._awaited = "receiver" if id.direction == Direction.MM2S else "sender"
        self.stream = Stream(engine, npu, None, [])
        self.tokens, self.tasks = Tokens(self), deque[DmaTask]()  # The first task is running.
        self.left = 0
        """Words of the loaded BD that have not moved yet."""
        self.waiters: list[Process] = []
        self.watchers: list[Process] = []
        """Those to wake whenever it loads a BD or ends a task."""
        self.peers: list[Channel] = []
        """Those that it may exchange packets with."""
        self.send_packet: Callable[[Channel], None] | None = None
        self.kind, self.stamp = "channel", 0

    def push(self, task: DmaTask) -> None:
        self.tasks.append(task)
        if len(self.tasks) == 1:
            self.enter("restart")
            self.engine.after(self._restart, self._next)

    def _next(self) -> None:
        if self.watchers:
            wake_all(self.watchers)
        while not (task := self.tasks[0]).loads_left:
            self.tasks.popleft().end = self.stamp
            if task.on_end:
                task.on_end()
            if task.issues_token:
                self.tokens.issue()
            if not self.tasks:
                self.waiting = None
                self.enter("idle")
                return
        if task.clock is not None and self.engine.monitor:
            self.engine.monitor.learn(self, task.clock)
        task.loads_left -= 1
        self.bd = next(task.loads)
        self.bd.load()
        self.wake()

    def wake(self) -> None:
        """Take the BD's lock if that can be done, and then offer the BD to the stream."""
        bd = self.bd
        if use := bd.acquire:
            lock = use.lock
            if lock.value != use.amount if use.is_exact else lock.value < use.amount:
                self.waiting = lock, use.op
                lock.waiters.append(self)
                self.enter(lock.cause)
                return
            if use.is_exact:
                lock.observe(self)
            else:
                lock.take(use.amount, self)
        self.left, self.waiting = bd.length, (self, bd.op)
        self.stream.unloaded -= 1
        if self.stream.unloaded:
            self.enter(self._awaited)
        else:
            self.stream.start()
        if self.send_packet:
            self.send_packet(self)

    def moved(self, words: int) -> None:
        self.left -= words
        if self.left:
            self.enter(self._awaited)
            return
        if use := self.bd.release:
            use.lock.release(use.amount, use.op, self)
        self._next()

    def explain(self) -> tuple[str, Sequence[Process]]:
        verb = "send" if self.id.direction == Direction.MM2S else "receive"
        what = f"its stream, to {verb} {self.left * WORD_BYTES} bytes"
        if not self.stream.ends and not self.peers:
            return f"{what}, but no flow is connected to it", []
        return what, [end for end in self.stream.ends if not end.left] or self.peers

    def account(self, words: int, monitor: Monitor) -> None:
        """Tell the monitor of the next `words`. A sender reads before it meets the others."""
        access, is_write = self.bd.access, self.id.direction == Direction.S2MM
        self.stamp = monitor.stamp(self) if is_write else monitor.stamp(self) - 1
        end = access.length - self.left + words
        if end <= 0 or (self.id.tile.kind == "shim" and not is_write):
            return
        memory, places = access.memory, access.places(max(end - words, 0), end)
        if is_write:
            memory.written_words[places] = WRITTEN
        if self.id.tile.kind == "shim":
            return
        is_run = isinstance(places, slice)
        each = np.arange(*places.indices(len(memory.written_words))) if is_run else places
        if not is_write and not (written := memory.written_words[places]).all():
            monitor.unwritten(self, self.bd.op, memory, int(each[written.argmin()]) * WORD_BYTES)
        low, high = int(each.min()), int(each.max()) + 1
        touch = Touch(self, self.bd.op, is_write, low * WORD_BYTES, high * WORD_BYTES)
        monitor.touch(memory, touch, self.stamp, each if high - low > len(each) else None)


class Stream:
    """`ends` are the source and then the destinations. `dram` is given if one is a ShimTile."""

    def __init__(
        self, engine: Engine, npu: Npu, dram: Dram | None, ends: Sequence[Channel]
    ) -> None:
        self._engine, self._dram, self._skips_data = engine, dram, engine.settings.timing_only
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
        if shim.tasks[0].loads_left < math.inf:
            self._engine.progress()
        self._awaited = 2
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
            done = source.bd.length - source.left
            data, is_known = source.bd.read(done, done + words), source.bd.access.memory.is_known
            for end in destinations:
                (access := end.bd.access).write(end.bd.length - end.left, data)
                access.memory.is_known &= is_known
                access.memory.is_received = True
        if monitor := self._engine.monitor:
            monitor.meet(self.ends)
            for end in self.ends:
                end.account(words, monitor)
        self.pass_on(words)

    def pass_on(self, words: int) -> None:
        # One more, so that the stream cannot start again before all its ends have been told.
        self.unloaded = [end.left for end in self.ends].count(words) + 1
        for end in self.ends:
            end.moved(words)
        self.unloaded -= 1
        if not self.unloaded:
            self.start()
