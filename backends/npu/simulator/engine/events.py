"""The event loop and its processes. Time is in cycles."""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple, Protocol, TypeAlias

from xdsl.ir import Operation

from .....support.devices.npu import Position
from .....support.errors import DesignFault
from .....support.ir.locations import source_location
from ..settings import Settings
from .hazards import Hazards
from .ordering import Monitor

BUSY = "busy"


class JitterRange(NamedTuple):
    """The factors by which jitter may change a duration, and which of them favours a full queue."""

    least: float
    most: float
    lucky: float


ESTIMATED = JitterRange(1 / 4, 4, 1 / 4)
"""DRAM is shared with the host, and the cycles of a core's code are estimates."""
CLOCKED = JitterRange(1, 4, 1)
"""A stream may be held up, but cannot beat its clock."""
COMMANDS = JitterRange(1 / 2, 2, 2)
"""Their costs have been measured."""

# Without progress, before a design is given up. Either takes seconds to simulate.
MAX_IDLE_EVENTS, MAX_IDLE_OPS = 1 << 21, 1 << 26
_EVENTS_BETWEEN_ASKING = 1 << 10


def fault(op: Operation, message: str, notes: Sequence[str] = ()) -> DesignFault:
    return DesignFault(message, source_location(op), notes)


class Condition(Protocol):
    """Something that processes wait for. `cause` is what their time is then put down to."""

    cause: str
    waiters: list[Process]

    def explain(self) -> tuple[str, Sequence[Process]]:
        """What is being waited for, and the processes that could bring it about."""
        ...


Wait: TypeAlias = tuple[Condition, Operation]
Activity: TypeAlias = Iterator[float | Wait]
"""Yields a number of cycles of work, or a condition to sleep on and the op that waits."""


Work: TypeAlias = "tuple[Process, str | Condition]"
"""Who takes the time until an event, and with what; or who is woken, and from which wait."""
PathStep: TypeAlias = "tuple[float, Work | None, PathStep | None]"
"""When some work ended, and the step that it followed. Each event has such a critical path."""
COMPUTE, STREAM, DRAM_TIME, STARTUP = "compute", "stream", "dram", "startup"
COMMAND_TIME, DISPATCH, RECONFIGURATION = "commands", "dispatch", "reconfiguration"


class Span(NamedTuple):
    start: float
    end: float
    cause: str
    step: PathStep
    """That which ended it."""


class Process:
    """A core, a DMA channel or the command processor. Each of its cycles has one cause."""

    def __init__(self, title: str, tile: Position | None, engine: Engine) -> None:
        self.kind = "core" if tile else "sequence"
        self.title, self.tile, self.engine = title, tile, engine
        self.waiting: Wait | None = None
        self.cycles = defaultdict[str, float](float)
        self.spans: list[Span] | None = [] if engine.settings.records else None
        self.cause, self.since = "idle", engine.began
        engine.processes.append(self)
        if engine.monitor:
            engine.monitor.add(self)

    def enter(self, cause: str) -> None:
        """From now on its time is put down to `cause`."""
        now = self.engine.now
        if now > self.since:
            self.cycles[self.cause] += now - self.since
            if self.spans is not None:
                self.spans.append(Span(self.since, now, self.cause, self.engine.step))
            self.since = now
        self.cause = cause

    @property
    def is_blocked(self) -> bool:
        """Whether it will do nothing more unless another process does something."""
        return self.waiting is not None or self.cause == "idle"

    def wake(self) -> None:
        """What it waits for may have happened."""
        raise NotImplementedError


class ControlProcess(Process):
    """A process that runs control code."""

    activity: Activity = iter(())
    finished = True

    def __init__(self, title: str, tile: Position | None, engine: Engine) -> None:
        super().__init__(title, tile, engine)
        self.work: Work = self, COMPUTE if tile else COMMAND_TIME
        self._jitter = ESTIMATED if tile else COMMANDS

    def start(self, activity: Activity) -> None:
        self.activity, self.finished = activity, False
        self.wake()

    def wake(self) -> None:
        self.waiting = None
        self.engine.soon(self.resume)

    def resume(self) -> None:
        request = next(self.activity, None)
        if isinstance(request, tuple):
            self.waiting = request
            request[0].waiters.append(self)
            self.enter(request[0].cause)
        elif request is None:
            self.finished = True
            self.enter("idle")
        else:
            if self.cause is not BUSY:
                self.enter(BUSY)
            self.engine.after(request, self.resume, self._jitter, self.work)


class Engine:
    def __init__(self, settings: Settings, most_processes: int) -> None:
        self.now, self.settings, self.hazards = 0.0, settings, Hazards()
        self.monitor = Monitor(self.hazards, most_processes) if settings.checks else None
        self._random = None if settings.jitter is None else random.Random(settings.jitter)
        self._is_lucky = settings.is_lucky
        self.processes: list[Process] = []
        self.idle_events = self.idle_ops = 0
        """Events, and plain ops of control code, since the last progress."""
        self._queue: list[tuple[float, int, Callable[[], None], PathStep]] = []
        self.step: PathStep = 0.0, None, None
        self._order = count()
        self.began = 0.0
        """When it was last reset."""
        self.on_written: Callable[[Operation], None] | None = None
        """Is told the op of each task that has written all its data to DRAM."""

    def reset(self) -> None:
        """Drop all processes and their events. Time goes on."""
        self.processes, self.began, self.step = [], self.now, (self.now, None, None)
        self._queue.clear()
        if self.monitor:
            self.monitor.reset()

    def after(
        self,
        cycles: float,
        action: Callable[[], None],
        jitter: JitterRange = ESTIMATED,
        work: Work | None = None,
    ) -> None:
        if self._is_lucky:
            cycles *= jitter.lucky
        elif self._random:
            cycles *= jitter.least * (jitter.most / jitter.least) ** self._random.random()
        time, before = self.now + cycles, self.step
        if work and before[1] is work:  # More of the same work is one step, not two.
            before = before[2]
        heappush(self._queue, (time, next(self._order), action, (time, work, before)))

    def soon(self, action: Callable[[], None]) -> None:
        """In this cycle, after the events that are due in it."""
        heappush(self._queue, (self.now, next(self._order), action, self.step))

    def once_done(self, work: Work, action: Callable[[], None]) -> Callable[[], None]:
        """`action`, for a shared resource to call when `work`, which begins now, is done."""
        before = self.step

        def done() -> None:
            self.step = self.now, work, before
            action()

        return done

    def progress(self) -> None:
        """Something has happened that can happen only a finite number of times in a dispatch."""
        self.idle_events = self.idle_ops = 0

    @property
    def idling(self) -> str:
        """The limit that has been passed."""
        is_events = self.idle_events > MAX_IDLE_EVENTS
        return f"{MAX_IDLE_EVENTS} events" if is_events else f"{MAX_IDLE_OPS} ops of its cores"

    def run(self, until: ControlProcess, deadline: float, is_stuck: Callable[[], bool]) -> bool:
        """Run until the process ends or nothing can move. False if a limit came first.

        `is_stuck` is asked now and then whether the events that remain can change nothing.
        """
        queue, asks_at = self._queue, _EVENTS_BETWEEN_ASKING
        while queue and not until.finished:
            if self.idle_events > asks_at:
                if is_stuck():
                    break
                asks_at = self.idle_events + _EVENTS_BETWEEN_ASKING
            if (
                self.now > deadline
                or self.idle_events > MAX_IDLE_EVENTS
                or self.idle_ops > MAX_IDLE_OPS
            ):
                return False
            self.now, _, action, self.step = heappop(queue)
            self.idle_events += 1
            action()
        return True

    def drain(self) -> None:
        """Run until nothing can move, for processes that are known to be finite."""
        while self._queue:
            self.now, _, action, self.step = heappop(self._queue)
            action()


def wake(condition: Condition) -> None:
    """Resume all who wait for `condition`; each looks again whether it holds."""
    wake_all(condition.waiters)


def wake_all(waiters: list[Process]) -> None:
    woken = waiters.copy()
    waiters.clear()
    for process in woken:
        engine = process.engine
        before = engine.step
        if waiting := process.waiting:
            engine.step = engine.now, (process, waiting[0]), before
        process.wake()
        engine.step = before
