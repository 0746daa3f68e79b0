"""DMA channels: their queues of tasks, and what they do at their end of a stream."""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple, Protocol

from xdsl.ir import Operation

from .....dialects.aie.attributes import Direction
from .....dialects.aie.flows import DMA, ChannelId
from .....support.devices.npu import WORD_BYTES, Npu
from .....support.tensors.elements import Array
from ..engine.access import BdTransfer
from ..engine.events import BUSY, DRAM_TIME, STARTUP, Activity, Engine, Process, wake, wake_all
from ..engine.ordering import BackPressure, Clock
from .descriptors import Descriptor
from .dram import Dram
from .strides import StrideLog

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
        self.loops_to = loops_to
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
        self._channel, self.clocks = channel, deque[Clock | None]()
        self.cause = "token" if channel.id.bundle == DMA else "stream port"
        self.waiters: list[Process] = []
        self.promised = self.awaited = 0
        """In this dispatch: the tasks pushed that issue one, and the waits."""

    def issue(self) -> None:
        monitor = self._channel.engine.monitor
        self.clocks.append(monitor and monitor.signal(self._channel))
        wake(self)

    def take(self, op: Operation, process: Process) -> Activity:
        self.awaited += 1
        while not self.clocks:
            yield self, op
        clock = self.clocks.popleft()
        if monitor := process.engine.monitor:
            monitor.learn(process, clock)

    def explain(self) -> tuple[str, Sequence[Process]]:
        channel = self._channel
        if channel.id.bundle != DMA:
            return str(channel.id), [channel]
        if any(task.issues_token for task in channel.tasks):
            return f"a token from {channel.id}", [channel]
        if channel.last_task is None:
            why = "no task was started there"
        elif channel.last_task.issues_token:
            why = "earlier waits have taken its tokens"
        else:
            why = "its last task lacks issue_token"
        return f"a token from {channel.id}, where no task will issue one: {why}", []


class Words(NamedTuple):
    """Some that are on their way. There is no `data` in a timing-only run."""

    size: int
    data: Array | None
    is_known: bool
    clock: Clock | None
    """What their sender knew."""
    origin: BdTransfer | None
    """Only a run with checks keeps track of it."""
    ends_packet: bool
    """Whether the last of them is the last of its sender's BD."""

    def part(self, begin: int, end: int) -> Words:
        data = None if self.data is None else self.data[begin:end]
        origin = self.origin and self.origin.part(begin, end)
        ends_packet = self.ends_packet and end == self.size
        return Words(end - begin, data, self.is_known, self.clock, origin, ends_packet)


@cache
def _without_data(size: int, ends_packet: bool) -> Words:
    return Words(size, None, False, None, None, ends_packet)


class Connection(Protocol):
    """What a channel needs to know of its stream."""

    source: Channel
    is_moving: bool

    @property
    def ends(self) -> Sequence[Channel]: ...

    def advance(self) -> None: ...


class Channel(Process):
    """Runs its queued tasks in order. As a condition, it is the wait for its own BD's words."""

    bd: Descriptor

    def __init__(self, id: ChannelId, engine: Engine, npu: Npu, dram: Dram) -> None:
        super().__init__(str(id), id.tile, engine)
        self.id, self._dram, self._capacity = id, dram, npu.stream_words
        self._is_sender, self._reaches_dram = id.direction == Direction.MM2S, id.reaches_dram
        self._awaited = "receiver" if self._is_sender else "sender"
        self.stream: Connection | None = None
        self.tokens, self.tasks = Tokens(self), deque[DmaTask]()  # The first task is running.
        self.last_task: DmaTask | None = None
        """The last that was pushed."""
        self.left = 0
        """Words of the loaded BD that have not moved yet."""
        self.offered = 0
        """Those, once the BD has its lock and has had all that the stream held for it."""
        self.room = self._capacity
        """The words that its stream could yet hold for it."""
        self._held = deque[Words]()
        self.at_packet_end = False
        """Whether the last word that it received ended a packet."""
        self.back_pressure = BackPressure(self._capacity)
        self.waiters: list[Process] = []
        self.watchers: list[Process] = []
        """Those to wake whenever it loads a BD or ends a task."""
        self.peers: list[Channel] = []
        """Those that it may exchange packets with."""
        self.send_packet: Callable[[Channel], None] | None = None
        self.kind, self.stamp = "channel", 0
        self.strides = StrideLog(npu.timing, is_write=not self._is_sender)

    @property
    def held(self) -> int:
        """The words that wait for it in its stream."""
        return self._capacity - self.room

    @property
    def is_blocked(self) -> bool:
        is_taking_held = bool(self.left and self._held)
        return super().is_blocked and self.cause not in (BUSY, DRAM) and not is_taking_held

    @property
    def is_connected(self) -> bool:
        """Whether any flow begins or ends at it."""
        return bool(self.stream or self.peers)

    @property
    def runs_freely(self) -> bool:
        """Whether it loops for ever, and uses no lock."""
        if not self.tasks or self.tasks[0].loops_to is None:
            return False
        return not any(bd.acquire or bd.release for bd in self.tasks[0].bds)

    def push(self, task: DmaTask) -> None:
        self.tasks.append(task)
        self.last_task = task
        self.tokens.promised += task.issues_token
        if len(self.tasks) == 1:
            self._start_task(was_idle=True)

    def _start_task(self, *, was_idle: bool) -> None:
        delay = self._dram.task_delay(self.id, was_idle=was_idle) if self._reaches_dram else 0
        if delay or was_idle:
            self.waiting = None
            self.enter("restart")
            self.engine.after(delay, self._next, work=(self, STARTUP))
        else:
            self._next()

    def _next(self) -> None:
        if self.watchers:
            wake_all(self.watchers)
        task = self.tasks[0]
        if not task.loads_left:
            self._end_task()
            return
        if task.clock is not None and self.engine.monitor:
            self.engine.monitor.learn(self, task.clock)
        task.loads_left -= 1
        self.bd = next(task.loads)
        self.bd.load()
        if self._reaches_dram:
            self.strides.add(self.bd.access)
        self.wake()

    def _end_task(self) -> None:
        task = self.tasks.popleft()
        task.end = self.stamp
        if task.on_end:
            task.on_end()
        if self._reaches_dram and not self._is_sender and self.engine.on_written:
            self.engine.on_written(task.op)
        if task.issues_token:
            self.tokens.issue()
        if self.tasks:
            self._start_task(was_idle=False)
        else:
            self.waiting = None
            self.enter("idle")

    def wake(self) -> None:
        """Take the BD's lock if that can be done, and then offer the BD to the stream."""
        bd, monitor = self.bd, self.engine.monitor
        if use := bd.acquire:
            lock = use.lock
            if lock.value != use.amount if use.is_exact else lock.value < use.amount:
                self.waiting = lock, use.op
                lock.waiters.append(self)
                self.enter(lock.cause)
                return
            if use.is_exact:
                lock.observe(self)
            elif monitor:
                lock.take(use.amount, self)
            else:
                lock.value -= use.amount
        self.left, self.waiting = bd.length, (self, bd.op)
        if monitor and not self._is_sender:
            self.back_pressure.make_room(bd.length, monitor.signal(self))
        self._offer()
        if self.send_packet:
            self.send_packet(self)

    def _offer(self) -> None:
        self.enter(self._awaited)
        if self._held:
            self._take_held()
            return
        self.offered = self.left
        if (stream := self.stream) and not stream.is_moving and stream.source.offered:
            stream.advance()

    def reset(self) -> bool:
        """Drop all its tasks. False if words of one are moving, or it is about to begin one."""
        if self.tasks and (self.waiting is None or self.cause in (BUSY, DRAM)):
            return False
        if self.left and (self._held or self.send_packet):
            return False
        if self.waiting and self in (waiters := self.waiting[0].waiters):
            waiters.remove(self)
        if self.left and not self._is_sender:
            self.back_pressure.take_back(self.left)
        self.left = self.offered = 0
        while self.tasks:
            task = self.tasks.popleft()
            task.loads_left, task.end = 0, self.stamp
            if task.on_end:
                task.on_end()
        self.waiting = None
        self.enter("idle")
        wake_all(self.watchers)
        return True

    def drop_header(self) -> None:
        """Of the packet that it has just loaded, whose destinations do not want it."""
        self.left = self.offered = self.left - 1

    def moved(self, words: int) -> None:
        self.left -= words
        self.offered = 0
        if self.left:
            self._offer()
            return
        if use := self.bd.release:
            use.lock.release(use.amount, use.op, self)
        self._next()

    def shim_cycles(self, words: int) -> float:
        """The least that they take through its ShimTile."""
        return self._dram.shim_cycles(self.id, self.bd.access, words)

    def access_dram(self, words: int, done: Callable[[], None]) -> float:
        """Have DRAM move the BD's next words. Gives the cycles until the first of them moves."""
        if self.tasks[0].loads_left < math.inf:
            self.engine.progress()
        done = self.engine.once_done((self, DRAM_TIME), done)
        latency = self._dram.latency(self.id)
        transfer = partial(self._dram.transfer, self.id, self.bd.access, words, done)
        if latency:
            self.engine.after(latency, transfer)
        else:
            transfer()
        return latency

    def send(self, words: int, destinations: Sequence[Channel]) -> Words:
        """The BD's next `words`."""
        is_last = words == self.left
        if self.engine.settings.timing_only:
            return _without_data(words, is_last)
        bd, done = self.bd, self.bd.length - self.left
        data, is_known = bd.read(done, done + words), bd.access.memory.is_known
        if not (monitor := self.engine.monitor):
            return Words(words, data, is_known, None, None, is_last)
        origin = self._transfer(words)
        # The first words fit the stream, so nothing but its own lock holds their reading back.
        early = 0 if bd.acquire else min(words, self._capacity)
        if early:
            monitor.account(origin.part(0, early))
        for end in destinations:
            monitor.learn(self, end.back_pressure.needed_for(words))
        if early < words:
            monitor.account(origin.part(early, words))
        self.stamp = monitor.stamp(self)
        return Words(words, data, is_known, monitor.signal(self), origin, is_last)

    def receive(self, words: Words) -> None:
        """They are the BD's next ones."""
        access, self.at_packet_end = self.bd.access, words.ends_packet
        access.memory.is_known &= words.is_known
        if words.data is not None:
            access.write(self.bd.length - self.left, words.data)
            access.memory.is_received = True
        if monitor := self.engine.monitor:
            monitor.learn(self, words.clock)
            monitor.account(self._transfer(words.size), words.origin)
            self.stamp = monitor.stamp(self)

    def _transfer(self, words: int) -> BdTransfer:
        bd = self.bd
        begin = bd.access.length - self.left  # -1 at a packet's header.
        return BdTransfer(self, self.id, bd.op, bd.id, bd.access, begin, begin + words)

    def hold(self, words: Words) -> None:
        """They were sent when it had no BD for them, and wait in its stream."""
        self._held.append(words if words.data is None else words._replace(data=words.data.copy()))
        self.room -= words.size
        if self.offered:
            self.offered = 0
            self._take_held()

    def _take_held(self) -> None:
        count = min(self._held[0].size, self.left)

        def take() -> None:
            first = self._held.popleft()
            if count < first.size:
                self._held.appendleft(first.part(count, first.size))
            self.room += count
            self.receive(first.part(0, count))
            self.moved(count)
            if self.stream:
                self.stream.advance()

        if self._reaches_dram:
            self.enter(DRAM)
            self.access_dram(count, take)
        else:
            self.engine.after(0, take)

    def explain(self) -> tuple[str, Sequence[Process]]:
        verb = "send" if self._is_sender else "receive"
        what = f"its stream, to {verb} {self.left * WORD_BYTES} bytes"
        if not self.is_connected:
            return f"{what}, but no flow is connected to it", []
        if not self.stream:
            return what, self.peers
        source, unready = self.stream.source, [end for end in self.stream.ends if not end.left]
        if unready and not self._is_sender and source.left:
            what += f", but another destination holds up the broadcast of {source.id}"
        return what, unready or self.peers
