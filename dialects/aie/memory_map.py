"""Lays one tile's buffers out in its memory, where mlir-aie's allocators put them.

The first allocator deals the buffers out over the banks, largest first, so that a core and a DMA
seldom contend for one. If that fails, the second packs them one after another, across banks.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

from ...support.devices.npu import WORD_BYTES, TileLimits
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import error_at
from ...support.maths.shapes import round_up
from .array import BANK_AWARE, SEQUENTIAL
from .resources import BufferOp

_LISTED_BUFFERS = 16


def lay_out(
    buffers: Sequence[BufferOp], limits: TileLimits, stack: int, scheme: str | None
) -> dict[BufferOp, int]:
    """The address of each, in bytes. The stack is at the bottom.

    mlir-aie of August 2026 aligns buffers for a core's vector loads, and that of April does not.
    So buffers that do not fit in the first way are aligned to words only.
    """
    with suppress(TegulaError):
        return _MemoryMap(buffers, limits, stack, limits.alignment_bytes).filled(scheme)
    return _MemoryMap(buffers, limits, stack, WORD_BYTES).filled(scheme)


def _refusal(buffer: BufferOp, message: str, notes: Sequence[str] = ()) -> TegulaError:
    return error_at(buffer, f"'{buffer.name}' {message}", notes)


class _MemoryMap:
    def __init__(
        self, buffers: Sequence[BufferOp], limits: TileLimits, stack: int, alignment: int
    ) -> None:
        self._limits, self._stack, self._default_alignment = limits, stack, alignment
        self._sizes = {buffer: spec_of(buffer.result).nbytes for buffer in buffers}
        self._largest_first = sorted(buffers, key=lambda buffer: -self._sizes[buffer])
        self._starts = {x: x.address.value.data % 2**32 for x in buffers if x.address is not None}
        self._bank_bytes = max(limits.memory_bytes // limits.memory_banks, 1)

    def filled(self, scheme: str | None) -> dict[BufferOp, int]:
        self._check_total()
        if scheme != SEQUENTIAL:
            try:
                self._fill_banks()
            except TegulaError:
                if scheme == BANK_AWARE:
                    raise
        self._fill_in_sequence()
        self._check_addresses()
        return self._starts

    def _alignment(self, buffer: BufferOp) -> int:
        if buffer.aligned is None:
            return self._default_alignment
        return self._limits.alignment_bytes if buffer.aligned else 1

    def _end(self, buffer: BufferOp) -> int:
        return self._starts[buffer] + self._sizes[buffer]

    def _placed(self) -> list[BufferOp]:
        return sorted(self._starts, key=self._starts.__getitem__)

    def _unplaced(self) -> list[BufferOp]:
        return [buffer for buffer in self._largest_first if buffer not in self._starts]

    def _fill_banks(self) -> None:
        """If it fails, only the buffers that asked for a bank keep the addresses that they got."""
        count = self._limits.memory_banks
        tops = [bank * self._bank_bytes for bank in range(count)]
        tops[0] = self._stack

        def take(buffer: BufferOp, banks: Sequence[int]) -> tuple[int, int]:
            for bank in banks:
                start = round_up(tops[bank], self._alignment(buffer))
                if start + self._sizes[buffer] <= (bank + 1) * self._bank_bytes:
                    tops[bank] = start + self._sizes[buffer]
                    return bank, start
            where = f"bank {banks[0]}" if len(banks) == 1 else "any bank"
            room = f"{self._sizes[buffer]} bytes in {where} of {buffer.position}"
            raise _refusal(buffer, f"finds no {room}; a bank has {self._bank_bytes}")

        for buffer in self._placed():
            bank = self._starts[buffer] // self._bank_bytes
            if bank >= count or self._end(buffer) > (bank + 1) * self._bank_bytes:
                raise _refusal(buffer, f"is at {self._span(buffer)}, which is not within one bank")
            if buffer.bank not in (None, bank):
                raise _refusal(buffer, f"asks for bank {buffer.bank}, but its address is in {bank}")
            tops[bank] = max(tops[bank], self._end(buffer))
        for buffer in self._sizes:
            if buffer.bank is not None and buffer not in self._starts:
                if not 0 <= buffer.bank < count:
                    has = f"a {self._limits.title} has 0 to {count - 1}"
                    raise _refusal(buffer, f"asks for bank {buffer.bank}, but {has}")
                _, self._starts[buffer] = take(buffer, [buffer.bank])
        dealt, last = dict[BufferOp, int](), -1
        for buffer in self._unplaced():
            last, dealt[buffer] = take(buffer, [(last + 1 + n) % count for n in range(count)])
        self._starts.update(dealt)

    def _fill_in_sequence(self) -> None:
        """A gap that is too small for one buffer is not offered to the next."""
        ahead, start = self._placed(), self._stack
        for buffer in self._unplaced():
            start = round_up(start, self._alignment(buffer))
            while ahead and start + self._sizes[buffer] > self._starts[ahead[0]]:
                start = round_up(self._end(ahead.pop(0)), self._alignment(buffer))
            self._starts[buffer] = start
            start = self._end(buffer)

    def _span(self, buffer: BufferOp) -> str:
        return f"{self._starts[buffer]:#x} to {self._end(buffer) - 1:#x}"

    def _check_total(self) -> None:
        needed = sum(round_up(size, self._alignment(x)) for x, size in self._sizes.items())
        available = self._limits.memory_bytes - self._stack
        if sum(self._sizes.values()) > available:
            largest = self._largest_first[:_LISTED_BUFFERS]
            needs = f"{needed} bytes, but a {self._limits.title} has {available}"
            notes = [f"{self._sizes[buffer]:>7} bytes: {buffer.title}" for buffer in largest]
            if self._stack:
                notes.append(f"{self._stack:>7} bytes: the stack, which comes on top")
            raise _refusal(largest[0], f"does not fit: {largest[0].position} needs {needs}", notes)

    def _check_addresses(self) -> None:
        placed, limits = self._placed(), self._limits
        for buffer in placed:
            start, span = self._starts[buffer], self._span(buffer)
            if self._end(buffer) > limits.memory_bytes:
                ends = f"a {limits.title}'s memory ends at {limits.memory_bytes - 1:#x}"
                notes = [f"{self._span(x)}: {x.title}" for x in placed[:_LISTED_BUFFERS]]
                raise _refusal(buffer, f"does not fit: it would be at {span}, but {ends}", notes)
            if start < self._stack:
                raise _refusal(buffer, f"is at {span}, but the stack ends at {self._stack - 1:#x}")
            if start % (alignment := self._alignment(buffer)):
                raise _refusal(buffer, f"is at {start:#x}, which is not a multiple of {alignment}")
        for lower, upper in pairwise(placed):
            if self._starts[upper] < self._end(lower):
                other = f"{lower.title}, at {self._span(lower)}"
                raise _refusal(upper, f"is at {self._span(upper)}, and overlaps {other}")
