"""What streams and events say about the order of tasks, as plain maths.

A stream runs its tasks one after another. A task that awaits an event comes after the one that
records it. A body, of a branch or a loop, has streams of its own: they start with the task that
holds it, which ends when they all have. Such a task is on the host's stream.

Tasks are given in an order in which each event is recorded before it is awaited. That is one way
to run them, so no streams can wait for each other in a cycle.
"""

import bisect
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, product, takewhile
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from ..sizes import at_most, larger, smaller, upper_bound

HOST = "host"  # The device, and the stream of the thread that calls a program.

T = TypeVar("T", covariant=True)
Clock: TypeAlias = dict[Hashable, int]
"""A vector clock: for each stream, the position of the last task that is known to have ended."""


@dataclass(frozen=True)
class ByteRange(Generic[T]):
    """The bytes in `range(start, stop)` of some memory."""

    memory: T
    start: int
    stop: int

    def overlaps(self, other: "ByteRange[object]") -> bool:
        """Whether they share bytes at some sizes. True unless it can be disproved."""
        if self.memory != other.memory or self.start == self.stop or other.start == other.stop:
            return False
        return not (self._precedes(other) or other._precedes(self))

    def _precedes(self, other: "ByteRange[object]") -> bool:
        if at_most(self.stop, other.start):
            return True
        known = self.start, self.stop - self.start, other.start, other.stop - other.start
        return upper_bound(self.stop - other.start, known) <= 0

    def shared_with(self, other: "ByteRange[object]") -> "ByteRange[T]":
        """The bytes that both have, if they overlap."""
        return ByteRange(
            self.memory, larger(self.start, other.start), smaller(self.stop, other.stop)
        )

    def covers(self, other: "ByteRange[object]") -> bool:
        """Whether `other` is proved to lie within it."""
        is_within = at_most(self.start, other.start) and at_most(other.stop, self.stop)
        return self.memory == other.memory and is_within


ByteRanges: TypeAlias = Sequence[ByteRange[Hashable]]


@dataclass(frozen=True, eq=False)
class OrderedTask(Generic[T]):
    """`source` is what it stands for."""

    source: T
    stream: str = HOST
    reads: ByteRanges = ()
    writes: ByteRanges = ()
    records: Hashable = None
    awaits: Hashable = None
    bodies: Sequence[Sequence["OrderedTask[T]"]] = ()

    def flattened(self) -> Iterator["OrderedTask[T]"]:
        yield self
        for body in self.bodies:
            for task in body:
                yield from task.flattened()


@dataclass(frozen=True)
class Moment(Generic[T]):
    """A task's place in the order. One with bodies has a moment before them, and one after."""

    task: OrderedTask[T]
    position: int
    lane: Hashable
    """Its stream, told apart from those of the same name in the bodies around it."""
    clock: Clock


def latest(clocks: Iterable[Clock]) -> Clock:
    joined: Clock = {}
    for clock in clocks:
        for lane, position in clock.items():
            joined[lane] = max(position, joined.get(lane, -1))
    return joined


def premature_wait(tasks: Sequence[OrderedTask[T]]) -> OrderedTask[T] | None:
    """A task that awaits what no earlier one in its body records, or records an event again."""
    recorded: set[Hashable] = {None}
    for task in tasks:
        if task.awaits not in recorded or (task.records is not None and task.records in recorded):
            return task
        recorded.add(task.records)
        if inner := next(filter(None, map(premature_wait, task.bodies)), None):
            return inner
    return None


def moments_of(tasks: Sequence[OrderedTask[T]]) -> list[Moment[T]]:
    """One iteration stands for all of a loop's, since each starts when the last has ended."""
    moments: list[Moment[T]] = []

    def arrive(task: OrderedTask[T], lane: Hashable, known: Clock) -> Clock:
        moments.append(Moment(task, len(moments), lane, known | {lane: len(moments)}))
        return moments[-1].clock

    def run(body: Sequence[OrderedTask[T]], start: Clock, depth: int) -> Clock:
        streams, events = dict[str, Clock](), dict[Hashable, Clock]()
        for task in body:
            lane = HOST if task.stream == HOST else (depth, task.stream)
            clock = streams.get(task.stream, start)
            if task.awaits is not None:
                clock = latest([clock, events[task.awaits]])
            clock = arrive(task, lane, clock)
            for inner in task.bodies:
                clock = run(inner, clock, depth + 1)
            streams[task.stream] = arrive(task, lane, clock) if task.bodies else clock
            if task.records is not None:
                events[task.records] = streams[task.stream]
        return latest([start, *streams.values()])

    run(tasks, {}, 0)
    return moments


class Race(NamedTuple, Generic[T]):
    """Two tasks that nothing orders, and bytes that one writes and the other reads or writes."""

    first: OrderedTask[T]
    second: OrderedTask[T]
    shared: ByteRange[Hashable]

    def described(self, first: str, second: str, memory: str) -> str:
        def doing(task: OrderedTask[T]) -> str:
            verb = "writes" if any(map(self.shared.overlaps, task.writes)) else "reads"
            return f"on stream '{task.stream}' {verb}"

        where = f"bytes {self.shared.start} to {self.shared.stop - 1} of {memory}"
        both = f"{second} {doing(self.second)} {where}, which {first} {doing(self.first)}"
        return f"{both}, and no event orders the two"


def first_race(moments: Sequence[Moment[T]]) -> Race[T] | None:
    # By memory and lane: the moments that write it, and those that touch it at all.
    writers, users = (defaultdict[Hashable, dict[Hashable, list[Moment[T]]]](dict) for _ in "wu")
    for moment in moments:
        written = dict.fromkeys(extent.memory for extent in moment.task.writes)
        for memory in written | dict.fromkeys(extent.memory for extent in moment.task.reads):
            for lane, others in (users if memory in written else writers)[memory].items():
                known = moment.clock.get(lane, -1)
                for other in takewhile(lambda x, known=known: x.position > known, reversed(others)):
                    if shared := _conflict(other.task, moment.task):
                        return Race(other.task, moment.task, shared)
            for earlier in (users, writers) if memory in written else (users,):
                earlier[memory].setdefault(moment.lane, []).append(moment)
    return None


def _conflict(a: OrderedTask[object], b: OrderedTask[object]) -> ByteRange[Hashable] | None:
    for x, y in (*product(a.writes, [*b.reads, *b.writes]), *product(a.reads, b.writes)):
        if x.overlaps(y):
            return x.shared_with(y)
    return None


def lifetimes(buffers: Sequence[Sequence[Moment[object]]]) -> list[tuple[int, int]]:
    """A range of positions for each buffer, given the moments that use it, in order.

    If two ranges are apart, all uses of the one buffer are ordered before all uses of the other.
    So a buffer lives on until the last one has started that does not know it to be dead.
    """
    by_start = sorted(buffers, key=lambda uses: uses[0].position)
    ends = [uses[-1].position + 1 for uses in buffers]
    for lane in {moment.lane for uses in buffers for moment in uses}:
        known = (min(moment.clock.get(lane, -1) for moment in uses) for uses in reversed(by_start))
        known_from_here_on = list(accumulate(known, min))[::-1]
        for number, uses in enumerate(buffers):
            last = max((moment.position for moment in uses if moment.lane == lane), default=-1)
            if unaware := bisect.bisect_left(known_from_here_on, last):
                ends[number] = max(ends[number], by_start[unaware - 1][0].position + 1)
    return [(uses[0].position, end) for uses, end in zip(buffers, ends, strict=True)]
