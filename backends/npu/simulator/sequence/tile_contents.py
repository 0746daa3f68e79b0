"""What is at an address of a tile's data memory, and which lock has a number.

mlir-aie chooses the addresses and numbers that a design leaves open. Where its choice depends on
something that the design does not say, a raw access is refused.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from .....dialects.aie.allocation import lock_ids, stack_on
from .....dialects.aie.array import BANK_AWARE, SEQUENTIAL, TileOp
from .....dialects.aie.memory_map import lay_out
from .....dialects.aie.resources import BufferOp, LockOp, Resource
from .....support.devices.npu import WORD_BYTES, Position
from .....support.errors import DesignFault, TegulaError
from .....support.ir.ir_types import spec_of
from .....support.ir.rewriting import ops_in
from .....support.python.lazy import cached_property
from ..compute.functions import touch
from ..engine.events import Process
from ..engine.locks import Lock
from ..engine.memory import WRITTEN, Memory
from ..machine import NpuMachine

_MADE_FOR_FIFO = re.compile(r"\.(prod|cons\d+)\.")  # In the names that lower-objectfifos gives.
_STABLY_SORTED = 16  # mlir-aie orders buffers by std::sort, which may reorder equals beyond this.
_GIVE_ADDRESS = "give the buffers an 'address', or name one with 'buffer = @NAME'"


class MemoryPlace(NamedTuple):
    memory: Memory
    byte: int

    def _touch(self, count: int, op: Operation, process: Process, *, is_write: bool) -> slice:
        stop = self.byte + count * WORD_BYTES
        touch(process, op, self.memory, self.byte, stop, is_write=is_write)
        return slice(self.byte // WORD_BYTES, stop // WORD_BYTES)

    def store(self, words: Sequence[int], mask: int, op: Operation, process: Process) -> None:
        """Only the bits of `mask` change."""
        memory, at = self.memory, self._touch(len(words), op, process, is_write=True)
        memory.words[at] ^= (memory.words[at] ^ np.array(words, np.uint32)) & np.uint32(mask)
        if process.engine.monitor:
            memory.written_words[at] = WRITTEN

    def load(self, op: Operation, process: Process) -> int | None:
        """One word, unless the run has skipped that data."""
        memory, at = self.memory, self._touch(1, op, process, is_write=False)
        if (monitor := process.engine.monitor) and not memory.written_words[at].all():
            monitor.unwritten(process, op, memory, self.byte)
        return memory.words[at].item() if memory.is_known else None


class _Extent(NamedTuple):
    """The bytes around an address that belong to one buffer, or are free."""

    buffer: BufferOp | None
    start: int
    stop: int


def _size(buffer: BufferOp) -> int:
    return spec_of(buffer.result).nbytes


class TileContents:
    def __init__(self, machine: NpuMachine) -> None:
        self._machine, self._npu = machine, machine.npu
        self._layouts: dict[Position, dict[str, Mapping[BufferOp, int]]] = {}
        self.free_memories: dict[Position, Memory] = {}
        """Of each tile's whole size. They have what is in no buffer."""
        self._free_locks: dict[tuple[Position, int], Lock] = {}

    @cached_property
    def _resources(self) -> Mapping[Position, list[Resource]]:
        found = defaultdict[Position, list[Resource]](list)
        for op in ops_in(self._machine.device, Resource):
            found[op.position].append(op)
        return found

    @cached_property
    def _lock_ids(self) -> Mapping[LockOp, int]:
        return lock_ids(self._machine.device)

    def _buffers(self, tile: Position) -> list[BufferOp]:
        return [op for op in self._resources[tile] if isinstance(op, BufferOp)]

    def has_fifos(self, tile: Position) -> bool:
        names = (op.sym_name.data for op in self._resources[tile] if op.sym_name)
        return any(map(_MADE_FOR_FIFO.search, names))

    def _tile_op(self, tile: Position) -> TileOp | None:
        tiles = (op for op in self._machine.device.block.ops if isinstance(op, TileOp))
        return next((op for op in tiles if (op.col.value.data, op.row.value.data) == tile), None)

    def _stack(self, tile: Position) -> int:
        op = self._tile_op(tile)
        return stack_on(op.result, self._npu.limits(tile).stack_bytes) if op else 0

    def _possible_layouts(self, tile: Position) -> Mapping[str, Mapping[BufferOp, int]]:
        """By the way that mlir-aie would come to each."""
        if tile not in self._layouts:
            layouts = self._layouts[tile] = {}
            op, limits, buffers = self._tile_op(tile), self._npu.limits(tile), self._buffers(tile)
            own = op.scheme if op else None
            for scheme in [own] if own else [None, SEQUENTIAL]:
                name, stack = scheme or BANK_AWARE, self._stack(tile)
                unaligned = replace(limits, alignment_bytes=WORD_BYTES)
                with suppress(TegulaError):  # The verifier has found one that fits.
                    layouts[name] = lay_out(buffers, limits, stack, scheme)
                    before = f"{name} before August 2026"
                    layouts[before] = lay_out(buffers, unaligned, stack, scheme)
        return self._layouts[tile]

    def _extent(self, tile: Position, address: int, starts: Mapping[BufferOp, int]) -> _Extent:
        for buffer, start in starts.items():
            if start <= address < start + _size(buffer):
                return _Extent(buffer, start, start + _size(buffer))
        later = (start for start in starts.values() if start > address)
        return _Extent(None, 0, min(later, default=self._npu.limits(tile).memory_bytes))

    def _why_unordered(self, tile: Position) -> str | None:
        sizes = Counter(_size(x) for x in self._buffers(tile) if x.address is None)
        if self.has_fifos(tile):
            return "mlir-aie may put the tile's FIFOs elsewhere"
        if sizes.total() > _STABLY_SORTED and len(sizes) < sizes.total():
            return f"mlir-aie has no fixed order for more than {_STABLY_SORTED} buffers"
        return None

    def has_fixed_address(self, buffer: BufferOp) -> bool:
        """Whether it is in the same place however mlir-aie allocates."""
        if buffer.address is not None:
            return True
        tile = buffer.position
        if self._why_unordered(tile):
            return False
        return len({starts[buffer] for starts in self._possible_layouts(tile).values()}) == 1

    def locate(self, tile: Position, address: int) -> tuple[MemoryPlace, int]:
        """With the bytes from there to the end of the buffer, or of the free memory."""
        where = f"{address:#x} of {tile}"
        if address >= (size := self._npu.limits(tile).memory_bytes):
            raise DesignFault(f"addresses {where}, whose memory ends at {size - 1:#x}")
        given = {x: x.address.value.data for x in self._buffers(tile) if x.address is not None}
        extent = self._extent(tile, address, given)
        if extent.buffer is None:
            if address < (stack := self._stack(tile)):
                raise DesignFault(f"addresses {where}, in its core's stack of {stack:#x} bytes")
            if why := self._why_unordered(tile):
                raise TegulaError(f"addresses {where}, but {why}", notes=[_GIVE_ADDRESS])
            layouts = self._possible_layouts(tile).items()
            extent = _agreed({x: self._extent(tile, address, at) for x, at in layouts})
            if extent is None:
                raise self._disagreement(tile, address)
        if extent.buffer:
            memory = self._machine.values[extent.buffer.result].memory
        else:
            memory = self.free_memory(tile)
        return MemoryPlace(memory, address - extent.start), extent.stop - address

    def _disagreement(self, tile: Position, address: int) -> TegulaError:
        answers: dict[str, str] = {}
        for name, starts in self._possible_layouts(tile).items():
            buffer, start, _ = self._extent(tile, address, starts)
            what = f"byte {address - start} of {buffer.title}" if buffer else "in no buffer"
            answers.setdefault(what, name)
        notes = [f"with {name} it is {what}" for what, name in answers.items()]
        if {BANK_AWARE, SEQUENTIAL} <= {*answers.values()}:
            notes.append("say with --alloc-scheme or alloc_scheme= which the design is built with")
        where = f"{address:#x} of {tile}"
        message = f"addresses {where}, but what is there depends on mlir-aie's allocation scheme"
        return TegulaError(message, notes=[*notes, _GIVE_ADDRESS])

    def free_memory(self, tile: Position) -> Memory:
        if tile not in self.free_memories:
            data = np.zeros(self._npu.limits(tile).memory_bytes, np.uint8)
            title = f"the free memory of {tile}"
            self.free_memories[tile] = Memory(title, data, is_written=False)
        return self.free_memories[tile]

    def number_of(self, lock: Lock) -> int:
        return self._lock_ids[lock.op]

    def lock(self, tile: Position, number: int) -> Lock:
        """One that the design does not declare begins at 0."""
        for op in self._resources[tile]:
            if isinstance(op, LockOp) and self._lock_ids[op] == number:
                if op.id is None and self.has_fifos(tile):
                    why = "mlir-aie may number the locks of a tile with FIFOs otherwise"
                    notes = ["declare the lock, with its id"]
                    raise TegulaError(f"uses lock {number} of {tile}, but {why}", notes=notes)
                return self._machine.values[op.result]
        if (tile, number) not in self._free_locks:
            op = LockOp(TileOp(tile).result, 0).named(f"#{number}")
            self._free_locks[tile, number] = Lock(
                op, self._npu.max_lock_value, self._machine.engine
            )
        return self._free_locks[tile, number]


def _agreed(extents: Mapping[str, _Extent]) -> _Extent | None:
    """What all layouts have at an address, if that is the same."""
    if len({(buffer, start) for buffer, start, _ in extents.values()}) != 1:
        return None
    return min(extents.values(), key=lambda extent: extent.stop)
