"""Finds the data races of a launch as it runs, from a record of who last touched each element.

Two accesses to an element race if one is a write, and they are from different work-groups, or from
different threads of one work-group with no barrier between them.
"""

from collections.abc import Iterable

import numpy as np

from ....support.errors import TegulaError
from ....support.ir.labels import label_of
from ....support.tensors.elements import Array
from .speculation import Storage, selected


class _Shadow:
    """For each element, the last of `count` parties to write it, and the last to read it.

    A stamp is an epoch, from 1, and then a party. The party `count` stands for several readers.
    Accesses in different epochs are ordered.
    """

    def __init__(self, storage: Storage, count: int) -> None:
        self._count = count
        self._writers, self._readers = np.zeros((2, storage.elements.size), np.int64)

    def conflicts(self, positions: Array, epochs: Array, parties: Array, is_write: bool) -> Array:
        """Records the accesses, and gives the positions of those that race."""
        first = epochs * (self._count + 1)
        own, several = first + parties, first + self._count

        def is_other(stamps: Array) -> Array:
            return (stamps != own) & (stamps >= first) & (stamps <= several)

        races, is_read = is_other(self._writers[positions]), is_other(self._readers[positions])
        if is_write:
            self._writers[positions] = own
            return positions[races | is_read | (self._writers[positions] != own)]
        self._readers[positions] = own
        is_read |= self._readers[positions] != own
        self._readers[positions[is_read]] = several[is_read]
        return positions[races]


class RaceDetector:
    """Of one launch, which writes `written`. The batch's last two axes are groups and threads."""

    def __init__(self, groups: int, threads: int, written: Iterable[Storage]) -> None:
        self._threads, self._thread_ids = threads, np.arange(threads).reshape(-1, 1)
        self._among_groups = {storage: _Shadow(storage, groups) for storage in written}
        self._among_threads = {storage: _Shadow(storage, threads) for storage in self._among_groups}
        self._clock = 1
        self._group_ids = self._epochs = np.zeros((0, 1, 1), np.int64)

    def start(self, group_ids: Array, local: Iterable[Storage]) -> None:
        """These work-groups run next, with these buffers."""
        self._group_ids, self._epochs = group_ids, np.zeros_like(group_ids)
        kept = {storage: self._among_threads[storage] for storage in self._among_groups}
        self._among_threads = kept | {each: _Shadow(each, self._threads) for each in local}
        self.pass_barrier(np.ones((), np.bool_))

    def pass_barrier(self, is_passing: Array) -> None:
        """Each work-group that passes starts an epoch of its own."""
        fresh = self._clock + np.arange(self._epochs.size).reshape(self._epochs.shape)
        self._epochs = np.where(is_passing, fresh, self._epochs)
        self._clock += fresh.size

    def touch(
        self, storage: Storage, positions: Array, mask: Array | None, *, is_write: bool
    ) -> None:
        """Call this before each access."""
        if storage not in self._among_threads:
            return
        positions, epochs, groups, threads = selected(
            mask, positions, self._epochs, self._group_ids, self._thread_ids
        )
        if shadow := self._among_groups.get(storage):
            races = shadow.conflicts(positions, np.ones_like(epochs), groups, is_write)
            _require_none(races, storage, "two work-groups", "which no barrier can order")
        races = self._among_threads[storage].conflicts(positions, epochs, threads, is_write)
        _require_none(races, storage, "two threads", "with no barrier between the accesses")


def _require_none(races: Array, storage: Storage, who: str, why: str) -> None:
    if races.size:
        label = label_of(storage.origin)
        buffer = f"'{label}'" if label else "a buffer"
        raise TegulaError(f"data race: {who} touch an element of {buffer} and one writes it, {why}")
