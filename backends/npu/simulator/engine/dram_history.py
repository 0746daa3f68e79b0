"""Finds races between the channels that read and write one buffer in DRAM.

Such a buffer is large and is touched in many small parts, so each word remembers its own latest
accesses, as in the FastTrack race detector. Reads are entered only once a write comes after them:
most buffers are never written.
"""

import bisect
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from .....support.python.lazy import cached_property
from .....support.tensors.elements import Array
from .access import BdTransfer, each_word


class Conflict(NamedTuple):
    """An earlier transfer that nothing orders with a new one, and a word that both have."""

    transfer: BdTransfer
    word: int


class DramHistory:
    """Channels go by their number in the vector clocks, and their steps by their stamps."""

    def __init__(self, words: int) -> None:
        self._size, self._is_written = words, False
        self._steps = defaultdict[int, list[tuple[int, BdTransfer]]](list)
        self._reads_to_enter: list[tuple[int, int, BdTransfer]] = []
        self._read_stamps = defaultdict[int, Array](lambda: np.zeros(words, np.int32))

    @cached_property
    def _writes(self) -> tuple[Array, Array]:
        """For each word, the channel and the stamp of its latest write. Stamps begin at 1."""
        return np.zeros(self._size, np.int16), np.zeros(self._size, np.int32)

    def add(self, new: BdTransfer, channel: int, clock: Array) -> Conflict | None:
        stamp, places = int(clock[channel]), new.places
        conflict = self._unordered_write(places, clock) if self._is_written else None
        if new.is_write:
            conflict = conflict or self._unordered_read(places, clock)
            writers, stamps = self._writes
            writers[places], stamps[places], self._is_written = channel, stamp, True
        else:
            self._reads_to_enter.append((channel, stamp, new))
        self._steps[channel].append((stamp, new))
        return conflict

    def _unordered_write(self, places: slice | Array, clock: Array) -> Conflict | None:
        writers, stamps = (each[places] for each in self._writes)
        if not stamps.any() or not (is_unknown := stamps > clock[writers]).any():
            return None
        first = int(is_unknown.argmax())
        return self._conflict(
            int(writers[first]), int(stamps[first]), int(each_word(places)[first])
        )

    def _unordered_read(self, places: slice | Array, clock: Array) -> Conflict | None:
        for channel, stamp, read in self._reads_to_enter:
            self._read_stamps[channel][read.places] = stamp
        self._reads_to_enter.clear()
        for channel, all_stamps in self._read_stamps.items():
            stamps = all_stamps[places]
            if (is_unknown := stamps > clock[channel]).any():
                first = int(is_unknown.argmax())
                return self._conflict(channel, int(stamps[first]), int(each_word(places)[first]))
        return None

    def _conflict(self, channel: int, stamp: int, word: int) -> Conflict:
        steps = self._steps[channel]
        _, transfer = steps[bisect.bisect_left(steps, stamp, key=lambda step: step[0])]
        return Conflict(transfer, word)
