"""What a lock's counts tell those who take them, and the races over the counts themselves."""

from collections import deque
from typing import NamedTuple

from xdsl.ir import Operation

from .....dialects.aie.resources import LockOp
from .access import Actor
from .hazards import Hazards, located
from .ordering import Clock, Monitor


class _Change(NamedTuple):
    """One of a lock's value, as the step `stamp` of a process."""

    process: Actor
    stamp: int
    op: Operation


class _Count(NamedTuple):
    """`clock` is what was known to the one who released it."""

    release: _Change
    clock: Clock


class LockOrder:
    """Counts are taken in the order of their release. The initial ones are None."""

    def __init__(self, lock: LockOp, monitor: Monitor, hazards: Hazards) -> None:
        self._lock, self._monitor, self._hazards = lock, monitor, hazards
        self._counts = deque[_Count | None]([None] * lock.initial)
        self._latest: _Count | None = None
        self._taken: dict[Actor, _Count] = {}
        """Of each releaser, the last count that was taken."""
        self._changes: dict[Actor, _Change] = {}
        """Of each process, its last acquire or release in this dispatch."""
        self._last_set: _Change | None = None

    def take(self, amount: int, process: Actor) -> None:
        for _ in range(amount):
            if count := self._counts.popleft():
                self._monitor.learn(process, count.clock)
                self._taken[count.release.process] = count
        self._changes[process] = self._change(process, self._lock)
        for count in filter(None, self._counts):
            self._check_overtaking(count)

    def observe(self, process: Actor) -> None:
        for count in filter(None, (*self._counts, self._latest)):
            self._monitor.learn(process, count.clock)

    def release(self, amount: int, op: Operation, process: Actor) -> None:
        count = self._add(amount, op, process)
        if not amount:
            return
        self._changes[process] = count.release
        self._check_overtaking(count)
        if self._last_set and not self._knows(process, self._last_set):
            self._report_set(self._last_set, count.release)

    def set(self, value: int, op: Operation, process: Actor) -> None:
        """This overwrites the counts, so it races with any change that is not in order with it."""
        self._counts.clear()
        self._taken.clear()
        self._last_set = self._add(value, op, process).release
        for change in self._changes.values():
            if not self._knows(process, change):
                self._report_set(self._last_set, change)

    def settle(self) -> None:
        """A dispatch takes so long that the changes until now come before any that it makes."""
        self._changes.clear()

    def _change(self, process: Actor, op: Operation) -> _Change:
        return _Change(process, self._monitor.stamp(process), op)

    def _knows(self, process: Actor, change: _Change) -> bool:
        return self._monitor.knows(process, change.process, change.stamp)

    def _add(self, amount: int, op: Operation, process: Actor) -> _Count:
        self._latest = count = _Count(self._change(process, op), self._monitor.signal(process))
        self._counts += [count] * amount
        return count

    def _check_overtaking(self, count: _Count) -> None:
        """If it could have come before one that was taken, the taker was only lucky."""
        own = count.release
        for other, taken in self._taken.items():
            if other is not own.process and (count.clock < taken.clock).any():
                message = (
                    f"nothing orders this release of {self._lock.title} by {own.process.title}"
                )
                note = f"{other.title} releases it too, and timing decides which ends an acquire"
                self._hazards.report(
                    "lock-order", own.op, message, [located(taken.release.op, note)]
                )

    def _report_set(self, own: _Change, other: _Change) -> None:
        title = self._lock.title
        message = f"{own.process.title} sets {title} without a token or lock that orders it"
        note = (
            f"{other.process.title} changes its count too, and timing decides whether that is lost"
        )
        self._hazards.report("race", own.op, message, [located(other.op, note)])
