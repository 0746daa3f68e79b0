"""What the tiles' memories keep from one design to the next: their bytes, by address."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from ....dialects.aie.allocation import buffer_addresses, stack_on
from ....dialects.aie.array import CoreOp
from ....dialects.aie.resources import BufferOp
from ....support.devices.npu import Npu, Position
from ....support.ir.rewriting import ops_in
from ....support.tensors.elements import Array
from .events import Process
from .hazards import located
from .machine import NpuMachine
from .memory import Memory

_NOT_INHERITED = "the designs before this load left nothing at that address that was awaited"


class _Bytes(NamedTuple):
    """Three arrays with an entry for each byte. `written` is as a `Memory`'s."""

    data: Array
    written: Array
    is_unknown: Array


class RetainedMemory:
    def __init__(self, npu: Npu) -> None:
        self._npu, self._tiles = npu, dict[Position, _Bytes]()
        self._used = set[Position]()
        """The tiles that an earlier design had buffers in."""

    def _part(self, tile: Position, start: int, size: int) -> _Bytes:
        if tile not in self._tiles:
            whole = self._npu.limits(tile).memory_bytes
            self._tiles[tile] = _Bytes(*np.zeros((len(_Bytes._fields), whole), np.uint8))
        return _Bytes(*(array[start : start + size] for array in self._tiles[tile]))

    def _buffers(self, machine: NpuMachine) -> Iterator[tuple[BufferOp, Memory, _Bytes]]:
        for op, address in buffer_addresses(machine.device).items():
            memory: Memory = machine.values[op.result].memory
            yield op, memory, self._part(op.position, address, memory.data.size)

    def save(self, machine: NpuMachine, sequence: Process) -> None:
        """Stacks count as never written, and so do writes that `sequence` may have cut off."""
        for core in ops_in(machine.device, CoreOp):
            stack = stack_on(core.tile, self._npu.limits(core.position).stack_bytes)
            for array in self._part(core.position, 0, stack):
                array.fill(0)
        for op, memory, kept in self._buffers(machine):
            self._used.add(op.position)
            kept.data[:], kept.written[:] = memory.data, memory.written
            kept.is_unknown.fill(not memory.is_known)
            if monitor := machine.engine.monitor:
                for write in monitor.writes_unknown_to(sequence, memory):
                    kept.written[write.low : write.high] = 0

    def restore(self, machine: NpuMachine, load: Operation) -> None:
        """Into the buffers that have no initial value."""
        for op, memory, kept in self._buffers(machine):
            if op.initial_value is not None or op.position not in self._used:
                continue
            memory.data[:], memory.written[:] = kept.data, kept.written
            memory.is_known = not kept.is_unknown.any()
            memory.notes = [located(load, _NOT_INHERITED)]
