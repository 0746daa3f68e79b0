"""Tracks what must happen before what, however long things take, with vector clocks.

Locks, streams, pushes and tokens carry a clock from one process to another. Two accesses that no
chain of those puts in order are a race, even if this run had them the right way round.
"""

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from xdsl.ir import Operation

from ....support.tensors.elements import Array
from .hazards import Hazards, located
from .memory import Memory

Clock: TypeAlias = Array
"""For each process, the latest of its steps that is known to have happened."""

_MOST_TOUCHES = 256  # That one buffer remembers.


class Actor(Protocol):
    """What the monitor needs to know of a process."""

    kind: str
    title: str


class Touch(NamedTuple):
    """An access to the bytes from `low` to below `high`."""

    process: Actor
    op: Operation
    is_write: bool
    low: int
    high: int


Words: TypeAlias = Array | None
"""Those that a touch really has, unless it has all within its bounds."""


class Monitor:
    def __init__(self, hazards: Hazards, most_processes: int) -> None:
        self._hazards, self._size = hazards, most_processes
        self._clocks: dict[Actor, Clock] = {}
        self._numbers: dict[Actor, int] = {}
        self._touches = defaultdict[Memory, dict[Touch, tuple[int, Words]]](dict)

    def add(self, process: Actor) -> None:
        self._numbers[process] = len(self._numbers)
        self._clocks[process] = np.zeros(self._size, np.int64)
        self._step(process)

    def _step(self, process: Actor) -> None:
        self._clocks[process][self._numbers[process]] += 1

    def stamp(self, process: Actor) -> int:
        """The step that it is at."""
        return int(self._clocks[process][self._numbers[process]])

    def knows(self, process: Actor, other: Actor, stamp: int) -> bool:
        return bool(self._clocks[process][self._numbers[other]] >= stamp)

    def signal(self, process: Actor) -> Clock:
        clock = self._clocks[process].copy()
        self._step(process)
        return clock

    def learn(self, process: Actor, clock: Clock | None) -> None:
        if clock is not None:
            np.maximum(own := self._clocks[process], clock, out=own)

    def meet(self, processes: Sequence[Actor]) -> None:
        """The ends of a stream all wait for each other."""
        joint = functools.reduce(np.maximum, map(self.signal, processes))
        for process in processes:
            self.learn(process, joint)

    def touch(self, memory: Memory, new: Touch, stamp: int, words: Words = None) -> None:
        touches = self._touches[memory]
        for old, (then, theirs) in list(touches.items()):
            if old.high <= new.low or new.high <= old.low or not (old.is_write or new.is_write):
                continue
            if not self.knows(new.process, old.process, then):
                if words is None or theirs is None or np.isin(words, theirs).any():
                    self._race(memory, old, new)
            elif new.is_write and words is None and new.low <= old.low and old.high <= new.high:
                del touches[old]
        touches.pop(new, None)
        touches[new] = stamp, words
        if len(touches) > _MOST_TOUCHES:
            del touches[next(iter(touches))]

    def _race(self, memory: Memory, old: Touch, new: Touch) -> None:
        """A core is more often at fault than a DMA, so the message is at the core's op."""
        first, second = sorted((new, old), key=lambda touch: touch.process.kind != "core")
        own, other = (
            f"{x.process.title} {'writes' if x.is_write else 'reads'}" for x in (first, second)
        )
        span = f"bytes {max(old.low, new.low)} to {min(old.high, new.high) - 1}"
        message = f"{own} {memory.title} without a lock that orders it"
        note = located(second.op, f"{other} {span} too, and timing decides which comes first")
        self._hazards.report("race", first.op, message, [note])

    def unwritten(self, process: Actor, op: Operation, memory: Memory, byte: int) -> None:
        message = f"{process.title} reads byte {byte} of {memory.title}, which was never written"
        self._hazards.report("never-written", op, message)
