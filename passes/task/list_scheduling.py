"""Orders tasks on their streams, and finds the fewest events that they need, as plain maths.

Tasks are numbered in an order in which they could run one after another.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from typing import TypeAlias

from ...support.maths.stream_ordering import ByteRange, Clock, OrderedTask, latest

Dependences: TypeAlias = Sequence[Collection[int]]
"""For each task, earlier ones that must end before it starts."""


def dependences_of(tasks: Sequence[OrderedTask[object]]) -> list[set[int]]:
    """Each two that meet in bytes which one of them writes are ordered, if only through others."""
    found: list[set[int]] = []
    reads, writes = (
        defaultdict[Hashable, list[tuple[ByteRange[Hashable], int]]](list) for _ in "rw"
    )
    for number, task in enumerate(tasks):
        read = [extent for inner in task.flattened() for extent in inner.reads]
        written = [extent for inner in task.flattened() for extent in inner.writes]
        meetings = [(own, writes) for own in read + written] + [(own, reads) for own in written]
        found.append({n for x, by in meetings for other, n in by[x.memory] if x.overlaps(other)})
        for own in read:
            reads[own.memory].append((own, number))
        for own in written:
            for by in (reads, writes):
                by[own.memory] = [entry for entry in by[own.memory] if not own.covers(entry[0])]
            writes[own.memory].append((own, number))
    return found


def list_schedule(streams: Sequence[str], costs: Sequence[int], after: Dependences) -> list[int]:
    """The tasks in the order in which they start, if no stream idles while it has one ready.

    Of those that can start together, one that another stream needs soon goes first. Otherwise the
    given order holds, since that keeps few buffers alive.
    """
    followers: list[list[int]] = [[] for _ in streams]
    needed_by = [math.inf] * len(streams)
    for task in reversed(range(len(streams))):
        for earlier in after[task]:
            followers[earlier].append(task)
            need = needed_by[task] if streams[earlier] == streams[task] else task
            needed_by[earlier] = min(needed_by[earlier], need)
    missing, ends = list(map(len, after)), dict[int, int]()
    ready = {task: 0 for task, count in enumerate(missing) if not count}  # And from when.
    free = dict.fromkeys(streams, 0)
    while ready:
        start, _, task = min((max(t, free[streams[n]]), needed_by[n], n) for n, t in ready.items())
        del ready[task]
        ends[task] = free[streams[task]] = start + costs[task]
        for follower in followers[task]:
            missing[follower] -= 1
            if not missing[follower]:
                ready[follower] = max(ends[earlier] for earlier in after[follower])
    return list(ends)


def fewest_waits(streams: Sequence[str], after: Dependences) -> list[list[int]]:
    """For each task, those that it must wait for: the transitive reduction, across streams."""
    clocks: list[Clock] = []
    last: dict[str, Clock] = {}
    waits: list[list[int]] = []
    for task, stream in enumerate(streams):
        clock = last.get(stream, {})
        waits.append([])
        for earlier in sorted(after[task], reverse=True):  # Only a later one can imply it.
            if clock.get(streams[earlier], -1) < earlier:
                waits[task].insert(0, earlier)
                clock = latest([clock, clocks[earlier]])
        last[stream] = clock | {stream: task}
        clocks.append(last[stream])
    return waits
