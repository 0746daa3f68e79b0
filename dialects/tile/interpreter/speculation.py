"""Iterations that run at once without a proof that they are independent.

If two of them meet at an element of a buffer that the loop writes, all that they did is undone.
"""

import itertools

import numpy as np
from xdsl.ir import SSAValue

from ....support.tensors.elements import Array

_clock = itertools.count(1)
_ITERATION_BITS = 24  # A stamp is the time of a speculation, and then one of its iterations.


class Storage:
    """The elements behind a buffer and all its views. `origin` is the value that defines it."""

    def __init__(self, origin: SSAValue, elements: Array) -> None:
        self.origin, self.elements = origin, elements
        self.time = next(_clock)
        self._stamps: dict[SSAValue, Array] = {}

    def stamps(self, index: SSAValue) -> Array:
        """For each element, the iteration of the loop over `index` that last touched it."""
        if index not in self._stamps:
            self._stamps[index] = np.zeros(self.elements.size, np.int64)
        return self._stamps[index]


class Misspeculation(Exception):
    """With `is_dependence` false, the loop has only turned out to write a buffer that it reads."""

    def __init__(self, speculation: "Speculation", *, is_dependence: bool) -> None:
        self.speculation, self.is_dependence = speculation, is_dependence


class Speculation:
    """An attempt at `iterations` of the loop over `index`. It adds what it learns to `written`."""

    def __init__(self, index: SSAValue, iterations: Array, written: set[SSAValue]) -> None:
        self._index, self._written = index, written
        self._time = next(_clock)
        self._first_stamp = self._time << _ITERATION_BITS
        self._stamps = self._first_stamp + iterations - iterations.min()
        self._read: set[SSAValue] = set()
        self._originals: list[tuple[Storage, Array, Array]] = []

    def touch(
        self, storage: Storage, positions: Array, mask: Array | None, *, is_write: bool
    ) -> None:
        """Call this before each access."""
        if storage.time > self._time:  # Each iteration has its own.
            return
        if storage.origin not in self._written:
            if not is_write:
                self._read.add(storage.origin)
                return
            self._written.add(storage.origin)
            if storage.origin in self._read:
                raise Misspeculation(self, is_dependence=False)
        positions, own = selected(mask, positions, self._stamps)
        stamps = storage.stamps(self._index)
        found = stamps[positions]
        others = found != own
        if not others.any():
            return
        positions, own = positions[others], own[others]
        stamps[positions] = own
        if (found[others] >= self._first_stamp).any() or (stamps[positions] != own).any():
            raise Misspeculation(self, is_dependence=True)
        self._originals.append((storage, positions, storage.elements[positions]))

    def undo(self) -> None:
        for storage, positions, originals in self._originals:
            storage.elements[positions] = originals


def selected(mask: Array | None, *arrays: Array) -> list[Array]:
    """The arrays in one shape, and of those only the elements within `mask`."""
    if mask is None:
        return list(np.broadcast_arrays(*arrays))
    mask, *whole = np.broadcast_arrays(mask, *arrays)
    return [array[mask] for array in whole]
