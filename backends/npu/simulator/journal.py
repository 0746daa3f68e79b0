"""A log of the writes to memory, to follow a wrong value back to where it came from."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from ....support.devices.npu import WORD_BYTES
from .access import Actor, BdTransfer
from .memory import Memory

_MOST_ENTRIES = 1 << 19  # About 200 MB. After that, only the writes to DRAM are logged.


class StoreEntry(NamedTuple):
    """A write by a core or by the runtime sequence, somewhere within `bytes`."""

    memory: Memory
    process: Actor
    op: Operation
    bytes: range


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


class WriteJournal:
    def __init__(self) -> None:
        self._entries: list[StoreEntry | CopyEntry] = []

    def stored(self, memory: Memory, process: Actor, op: Operation, bytes: range) -> None:
        if len(self._entries) < _MOST_ENTRIES:
            self._entries.append(StoreEntry(memory, process, op, bytes))

    def transferred(self, written: BdTransfer, read: BdTransfer) -> None:
        if len(self._entries) < _MOST_ENTRIES or written.channel.reaches_dram:
            self._entries.append(CopyEntry(written, read))

    def history(self, memory: Memory, address: int) -> Iterator[Passage | StoreEntry]:
        """The way of the byte that is now there, backwards: to a store, or to an initial value."""
        for number in reversed(range(len(self._entries))):
            entry = self._entries[number]
            if isinstance(entry, StoreEntry):
                if entry.memory is memory and address in entry.bytes:
                    yield entry
                    return
            elif entry.written.access.memory is memory and (passages := _passages(entry, address)):
                yield from passages
                if passages[1].address is None or number >= _MOST_ENTRIES:
                    return
                memory, address = entry.read.access.memory, passages[1].address


def _passages(entry: CopyEntry, address: int) -> tuple[Passage, Passage] | None:
    """The receiving BD's and the sending one's, if this entry wrote to the address."""
    (written, read), (word, byte) = entry, divmod(address, WORD_BYTES)
    matches = np.flatnonzero(written.access.sources(written.begin, written.end) == word)
    if not len(matches):
        return None
    received, sent = (transfer.begin + int(matches[-1]) for transfer in entry)
    source = int(read.access.sources(sent, sent + 1)[0]) if sent >= 0 else -1
    return (
        Passage(written, received * WORD_BYTES + byte, address),
        Passage(
            read, sent * WORD_BYTES + byte, source * WORD_BYTES + byte if source >= 0 else None
        ),
    )
