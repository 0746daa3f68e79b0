"""Tracks what must happen before what, however long things take, with vector clocks.

Locks, streams, pushes and tokens carry a clock from one process to another. Two accesses that no
chain of those puts in order are a race, even if this run had them the right way round.
"""

from collections import defaultdict, deque
from typing import NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from xdsl.ir import Operation

from .....support.devices.npu import WORD_BYTES
from .....support.tensors.elements import Array
from .access import Actor, BdTransfer, each_word
from .dram_history import DramHistory
from .hazards import Hazards, located
from .journal import AccessJournal, CopyEntry, CoreEntry
from .memory import WRITTEN, Memory

Clock: TypeAlias = Array
"""For each process, the latest of its steps that is known to have happened."""

_MOST_TOUCHES = 256  # That one buffer remembers.


class BackPressure:
    """What a sender learns from one receiver: that it has loaded the BDs which make room.

    The last `capacity` words that were sent may still be in the stream, and tell it nothing.
    """

    def __init__(self, capacity: int) -> None:
        self._loads = deque[tuple[int, Clock]]()
        """For each BD: how many words can be sent without it, and what its channel knew."""
        self._room, self._sent = capacity, 0
        self._needed: Clock | None = None

    def make_room(self, words: int, clock: Clock) -> None:
        self._loads.append((self._room, clock))
        self._room += words

    def take_back(self, words: int) -> None:
        self._room -= words

    def needed_for(self, words: int) -> Clock | None:
        """To send that many more."""
        self._sent += words
        while self._loads and self._loads[0][0] < self._sent:
            _, self._needed = self._loads.popleft()
        return self._needed


class Touch(NamedTuple):
    """An access to the bytes from `low` to below `high`."""

    process: Actor
    op: Operation
    is_write: bool
    low: int
    high: int


WordSet: TypeAlias = Array | None
"""Those that a touch really has, unless it has all within its bounds."""


def _deed(access: Touch | BdTransfer) -> str:
    return f"{access.process.title} {'writes' if access.is_write else 'reads'}"


class Monitor:
    def __init__(self, hazards: Hazards, most_processes: int) -> None:
        self._hazards, self._size = hazards, most_processes
        self._clocks: dict[Actor, Clock] = {}
        self._numbers: dict[Actor, int] = {}
        self._touches = defaultdict[Memory, dict[Touch, tuple[int, WordSet]]](dict)
        self._histories = WeakKeyDictionary[Memory, DramHistory]()
        self.journal = AccessJournal()

    def reset(self) -> None:
        """All processes have stopped, so what they did comes before all that follows."""
        for known in (self._clocks, self._numbers, self._touches, self._histories):
            known.clear()

    def writes_unknown_to(self, process: Actor, memory: Memory) -> list[Touch]:
        touches = self._touches[memory].items()
        return [
            x for x, (at, _) in touches if x.is_write and not self.knows(process, x.process, at)
        ]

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

    def account(self, transfer: BdTransfer, origin: BdTransfer | None = None) -> None:
        """A channel moves these words now. Those that it writes were sent as `origin`."""
        if transfer.end <= 0:
            return
        memory, places, process = transfer.access.memory, transfer.places, transfer.process
        if origin:
            memory.written_words[places] = WRITTEN
            self.journal.add(CopyEntry(transfer, origin))
        if transfer.channel.reaches_dram:
            self._account_dram(transfer)
            return
        each = each_word(places)
        if not origin and not (written := memory.written_words[places]).all():
            self.unwritten(process, transfer.op, memory, int(each[written.argmin()]) * WORD_BYTES)
        low, high = int(each.min()), int(each.max()) + 1
        touch = Touch(process, transfer.op, transfer.is_write, low * WORD_BYTES, high * WORD_BYTES)
        self._check(memory, touch, self.stamp(process), each if high - low > len(each) else None)

    def _account_dram(self, new: BdTransfer) -> None:
        memory, process = new.access.memory, new.process
        if (history := self._histories.get(memory)) is None:
            history = self._histories[memory] = DramHistory(len(memory.words))
        if conflict := history.add(new, self._numbers[process], self._clocks[process]):
            old, word = conflict
            message = f"{_deed(new)} {memory.title} in DRAM without a token or lock that orders it"
            note = f"{_deed(old)} byte {word * WORD_BYTES} too, and timing decides which is first"
            self._hazards.report("race", new.op, message, [located(old.op, note)])

    def touch(self, memory: Memory, new: Touch, stamp: int) -> None:
        """An access by a core or by the runtime sequence."""
        touched = range(new.low, new.high)
        self.journal.add(CoreEntry(memory, new.process, new.op, touched, new.is_write, stamp))
        self._check(memory, new, stamp, None)

    def _check(self, memory: Memory, new: Touch, stamp: int, words: WordSet) -> None:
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
        own, other = _deed(first), _deed(second)
        span = f"bytes {max(old.low, new.low)} to {min(old.high, new.high) - 1}"
        message = f"{own} {memory.title} without a lock that orders it"
        note = located(second.op, f"{other} {span} too, and timing decides which comes first")
        self._hazards.report("race", first.op, message, [note])

    def unwritten(self, process: Actor, op: Operation, memory: Memory, byte: int) -> None:
        message = f"{process.title} reads byte {byte} of {memory.title}, which was never written"
        self._hazards.report("never-written", op, message, memory.notes)
