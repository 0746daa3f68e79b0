"""A log of the accesses to memory, to follow a wrong value back to where it came from."""

from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from .....support.devices.npu import WORD_BYTES
from .access import Actor, BdTransfer
from .memory import Memory

_MOST_ENTRIES = 1 << 19  # About 200 MB. After that, only the writes to DRAM are logged.


class CoreEntry(NamedTuple):
    """An access by a core or by the runtime sequence, somewhere within `bytes`."""

    memory: Memory
    process: Actor
    op: Operation
    bytes: range
    is_write: bool
    stamp: int


class CopyEntry(NamedTuple):
    written: BdTransfer
    read: BdTransfer


class Passage(NamedTuple):
    """A byte's passage through one BD, as byte `position` of the BD's stream.

    It has no `address` in the BD's memory if it is padding or a packet's header.
    """

    transfer: BdTransfer
    position: int
    address: int | None


class Trail(NamedTuple):
    """A byte's passages, last first. They begin at the entry `store`, if a core made it."""

    passages: list[Passage]
    store: int | None


class AccessJournal:
    def __init__(self) -> None:
        self.entries: list[CoreEntry | CopyEntry] = []

    def add(self, entry: CoreEntry | CopyEntry) -> None:
        is_output = isinstance(entry, CopyEntry) and entry.written.channel.reaches_dram
        if is_output or len(self.entries) < _MOST_ENTRIES:
            self.entries.append(entry)

    def trail(self, memory: Memory, address: int, before: int | None = None) -> Trail:
        """Of the byte that was at this address when the entry `before` was made, or that is now."""
        passages: list[Passage] = []
        for number in reversed(range(len(self.entries) if before is None else before)):
            entry = self.entries[number]
            if isinstance(entry, CoreEntry):
                if entry.is_write and entry.memory is memory and address in entry.bytes:
                    return Trail(passages, number)
            elif entry.written.access.memory is memory and (pair := _passages(entry, address)):
                passages += pair
                if pair[1].address is None or number >= _MOST_ENTRIES:
                    break
                memory, address = entry.read.access.memory, pair[1].address
        return Trail(passages, None)

    def core_entry(self, number: int) -> CoreEntry:
        entry = self.entries[number]
        assert isinstance(entry, CoreEntry)
        return entry

    def reads_beside(self, store: int) -> dict[int, CoreEntry]:
        """By number: what the same core read, between the same two releases of locks."""
        own, reads = self.core_entry(store), dict[int, CoreEntry]()
        for numbers in (reversed(range(store)), range(store, len(self.entries))):
            for number in numbers:
                entry = self.entries[number]
                if isinstance(entry, CoreEntry) and entry.process is own.process:
                    if entry.stamp != own.stamp:
                        break
                    if not entry.is_write and entry.memory is not own.memory:
                        reads[number] = entry
        return dict(sorted(reads.items()))


def _passages(entry: CopyEntry, address: int) -> tuple[Passage, Passage] | None:
    """The receiving BD's and the sending one's, if this entry wrote to the address."""
    (written, read), (word, byte) = entry, divmod(address, WORD_BYTES)
    matches = np.flatnonzero(written.access.sources(written.begin, written.end) == word)
    if not len(matches):
        return None
    received, sent = (transfer.begin + int(matches[-1]) for transfer in entry)
    source = int(read.access.sources(sent, sent + 1)[0]) if sent >= 0 else -1
    source_address = source * WORD_BYTES + byte if source >= 0 else None
    return (
        Passage(written, received * WORD_BYTES + byte, address),
        Passage(read, sent * WORD_BYTES + byte, source_address),
    )
