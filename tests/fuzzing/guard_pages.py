"""Runs native kernels so that touching a byte outside of a buffer, or writing an input, is fatal."""

import ctypes
import mmap
from array import array
from unittest import mock

from tegula.backends.runtime.frames import TIMED, RunFrame
from tegula.backends.runtime.threads import CpuExecutor
from tegula.support.maths.shapes import ceil_div

_MOAT = 1 << 20  # Wide enough that a whole row too far still lands in it.
_NO_ACCESS = 0
_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


class _Island:
    """A copy of the memory from `start` to `end`, with one of its ends at a forbidden page."""

    def __init__(self, start, end, is_written, side):
        self.start, self.size, self.is_written = start, end - start, is_written
        pages = ceil_div(self.size, mmap.PAGESIZE) * mmap.PAGESIZE
        self._mapping = mmap.mmap(-1, pages + 2 * _MOAT, flags=mmap.MAP_PRIVATE)
        base = ctypes.addressof(ctypes.c_char.from_buffer(self._mapping))
        self.address = base + _MOAT + (pages - self.size if side == "end" else 0)
        ctypes.memmove(self.address, start, self.size)
        access = mmap.PROT_READ | (mmap.PROT_WRITE if is_written else 0)
        assert not _mprotect(base, len(self._mapping), _NO_ACCESS)
        assert not _mprotect(base + _MOAT, pages, access)

    def copy_back(self):
        if self.is_written:
            ctypes.memmove(self.start, self.address, self.size)


def _extents(step, frame):
    """As (start, end, slots). Buffers that overlap, as in an update in place, stay together."""
    extents = []
    for slot in sorted(set(step.slots), key=frame.addresses.__getitem__):
        start, slots = frame.addresses[slot], {slot}
        end = start + frame.arrays[slot].nbytes
        if extents and start < extents[-1][1]:
            start, reach, others = extents.pop()
            end, slots = max(end, reach), slots | others
        extents.append((start, end, slots))
    return extents


def guarded(side):
    """A context in which the `side` of each buffer, "start" or "end", borders on a guard page."""
    plainly = CpuExecutor.run

    def run(executor, steps, frame):
        for step in steps:
            written = set(step.slots[len(step.slots) - step.writes :])
            moved, islands = RunFrame(array("Q", frame.addresses), mode=TIMED), []
            for start, end, slots in _extents(step, frame):
                islands.append(island := _Island(start, end, bool(slots & written), side))
                for slot in slots:
                    moved.addresses[slot] += island.address - start
            plainly(executor, [step], moved)
            for island in islands:
                island.copy_back()
        return []

    return mock.patch.object(CpuExecutor, "run", run)
