"""The event loop, and the locks that processes meet at. Time is in cycles."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeAlias

from xdsl.ir import Operation

from ....support.errors import DesignFault
from ....support.locations import place_of


def fault(op: Operation, message: str, notes: Sequence[str] = ()) -> DesignFault:
    return DesignFault(message, place_of(op), notes)


class Condition(Protocol):
    """Something that processes wait for."""

    @property
    def waiters(self) -> list[Process]: ...

    def explain(self) -> tuple[str, Sequence[Process]]:
        """What is being waited for, and the processes that could bring it about."""
        ...


Wait: TypeAlias = tuple[Condition, Operation]
Activity: TypeAlias = Iterator[float | Wait]
"""Yields a number of cycles to let pass, or a condition to sleep on and the op that waits."""


@dataclass(eq=False)
class Process:
    """A core, a DMA channel or the command processor."""

    title: str
    engine: Engine
    activity: Activity = field(default_factory=lambda: iter(()))
    waiting: Wait | None = None
    finished: bool = False

    def start(self, activity: Activity) -> None:
        self.activity, self.finished = activity, False
        self.engine.after(0, self.resume)

    def resume(self) -> None:
        request = next(self.activity, None)
        if isinstance(request, tuple):
            self.waiting = request
            request[0].waiters.append(self)
        elif request is None:
            self.finished = True
        else:
            self.engine.after(request, self.resume)


class Engine:
    def __init__(self) -> None:
        self.now = 0.0
        self.idle_steps = 0
        """Events and interpreted ops since the runtime sequence or DRAM last made progress."""
        self._queue: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()

    def after(self, cycles: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._queue, (self.now + cycles, next(self._order), action))

    def wake(self, condition: Condition) -> None:
        """Resume all who wait for `condition`; each looks again whether it holds."""
        for process in condition.waiters:
            process.waiting = None
            self.after(0, process.resume)
        condition.waiters.clear()

    def run(self, until: Process, deadline: float, idle_budget: int) -> bool:
        """Run until the process ends or nothing can move. False if a limit came first."""
        queue = self._queue
        while queue and not until.finished:
            if self.now > deadline or self.idle_steps > idle_budget:
                return False
            self.now, _, action = heapq.heappop(queue)
            self.idle_steps += 1
            action()
        return True


@dataclass(eq=False)
class Lock:
    title: str
    engine: Engine
    value: int
    limit: int
    releasers: list[Process] = field(default_factory=list[Process])
    waiters: list[Process] = field(default_factory=list[Process])

    def acquire(self, amount: int, op: Operation) -> Activity:
        while self.value < amount:
            yield self, op
        self.value -= amount

    def release(self, amount: int, op: Operation) -> None:
        if self.value + amount > self.limit:
            problem = f"it is at {self.value} and holds at most {self.limit}"
            raise fault(op, f"releasing {amount} overflows {self.title}: {problem}")
        self.set(self.value + amount)

    def set(self, value: int) -> None:
        self.value = value
        self.engine.wake(self)

    def explain(self) -> tuple[str, Sequence[Process]]:
        nobody = "" if self.releasers else ", and which nothing releases"
        return f"{self.title}, which is at {self.value}{nobody}", self.releasers
