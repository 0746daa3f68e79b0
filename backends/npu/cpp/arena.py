"""The memory in which a kernel sees copies of its buffers, and the marks of its accesses."""

import mmap
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from ....support.errors import TegulaError
from ....support.maths.shapes import round_up
from ....support.tensors.elements import Array

ARENA_BYTES = 1 << 27

_MARGIN_BYTES = 512  # Of garbage before and after a buffer, for a pipelined loop that loads ahead.
_GAP_BYTES = 0x4_3000  # Several memories of a tile, and no power of two that a stride would hit.
_GARBAGE = 0xA5
_INSIDE, _READ_FIRST, _WRITTEN, _NEAR = 1, 2, 4, 8
_MARGIN = bytes([_GARBAGE]) * _MARGIN_BYTES


class Footprint(NamedTuple):
    """For each byte of a buffer, whether a kernel read what it had been given, and wrote it."""

    read: Array
    written: Array
    has_overrun: bool
    """Whether the margins have changed, by an access that was not watched."""


class Arena:
    """A buffer keeps its address for good, but may be used only while it is lent."""

    def __init__(self, file: int) -> None:
        self._map = mmap.mmap(file, 2 * ARENA_BYTES)
        self._data, self._marks = np.frombuffer(self._map, np.uint8).reshape(2, -1)
        self._spans: dict[Hashable, slice] = {}
        self._end = 0
        self.base = 0
        """Its address in the child."""

    def close(self) -> None:
        """The mapping goes with the last array that views it."""
        del self._data, self._marks, self._map

    def address(self, key: Hashable) -> int:
        return self.base + self._spans[key].start

    def nearest(self, address: int) -> Hashable | None:
        """The buffer that an access there was most likely meant for."""

        def distance(key: Hashable) -> int:
            span, offset = self._spans[key], address - self.base
            return max(span.start - offset, offset - span.stop)

        return min(self._spans, key=distance, default=None)

    def _margins(self, span: slice) -> tuple[slice, slice]:
        before = slice(span.start - _MARGIN_BYTES, span.start)
        return before, slice(span.stop, span.stop + _MARGIN_BYTES)

    def lend(self, key: Hashable, data: Array, tile_address: int) -> None:
        """The copy is aligned just as well as the buffer is in its tile."""
        if key not in self._spans:
            start = round_up(self._end + _GAP_BYTES, mmap.PAGESIZE) + tile_address % mmap.PAGESIZE
            if start + data.size + _GAP_BYTES > ARENA_BYTES:
                raise TegulaError(f"one core's C++ kernels can use {len(self._spans)} such buffers")
            self._spans[key], self._end = slice(start, start + data.size), start + data.size
            for margin in self._margins(self._spans[key]):
                self._map[margin] = _MARGIN
        span = self._spans[key]
        self._marks[span.start - _MARGIN_BYTES : span.stop + _MARGIN_BYTES] = _NEAR
        self._data[span], self._marks[span] = data, _INSIDE

    def take_back(self, key: Hashable, data: Array) -> Footprint:
        """Updates `data`, which is as it was lent."""
        span = self._spans[key]
        marks, theirs = self._marks[span], self._data[span]
        read, written = (marks & _READ_FIRST) != 0, (marks >= _WRITTEN) | (theirs != data)
        data[:] = theirs
        self._marks[span.start - _MARGIN_BYTES : span.stop + _MARGIN_BYTES] = 0
        return Footprint(read, written, any(self._map[x] != _MARGIN for x in self._margins(span)))
