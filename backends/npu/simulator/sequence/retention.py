"""What the tiles' memories keep from one design to the next: their bytes, by address.

The next design always finds the bytes, but they count as written only if it can rely on them: the
sequence knew that they had arrived, and mlir-aie has no other choice of their address.
"""

import functools
from collections.abc import Iterator

import numpy as np
from xdsl.ir import Operation

from .....dialects.aie.allocation import buffer_addresses, stack_on
from .....dialects.aie.array import CoreOp, DeviceOp
from .....dialects.aie.resources import BufferOp
from .....support.devices.npu import Npu, Position
from .....support.ir.rewriting import ops_in
from ..engine.events import Process
from ..engine.hazards import located
from ..engine.memory import Memory
from ..machine import NpuMachine
from .tile_contents import TileContents

_NOT_LEFT = "the designs before this load left nothing there whose arrival was awaited"
_NOT_FIXED = "mlir-aie chooses addresses in this tile; give a buffer that is to last an 'address'"


class _TileImage:
    """Each array has an entry for each byte. `written` is as a `Memory`'s."""

    def __init__(self, size: int) -> None:
        self.data, self.written, self.is_unknown = np.zeros((3, size), np.uint8)
        self.only_for = np.zeros(size, np.int32)
        """The number of a design whose choice of addresses the byte depends on, or else 0."""


class RetainedMemory:
    def __init__(self, npu: Npu) -> None:
        self._npu, self._images = npu, dict[Position, _TileImage]()
        self._addresses = functools.cache(buffer_addresses)
        self._numbers: dict[DeviceOp, int] = {}

    def _number(self, design: DeviceOp) -> int:
        return self._numbers.setdefault(design, len(self._numbers) + 1)

    def _image(self, tile: Position) -> _TileImage:
        if tile not in self._images:
            self._images[tile] = _TileImage(self._npu.limits(tile).memory_bytes)
        return self._images[tile]

    def _buffers(self, machine: NpuMachine) -> Iterator[tuple[BufferOp, Memory, slice]]:
        for op, address in self._addresses(machine.device).items():
            memory: Memory = machine.values[op.result].memory
            yield op, memory, slice(address, address + memory.data.size)

    def save(self, machine: NpuMachine, contents: TileContents, sequence: Process) -> None:
        number, buffers = self._number(machine.device), list(self._buffers(machine))
        is_fixed = {op: contents.has_fixed_address(op) for op, _, _ in buffers}
        for tile, memory in contents.free_memories.items():
            image = self._image(tile)
            image.only_for[memory.written != 0] = 0
            is_new = (memory.written != 0) | (memory.data != image.data)
            image.data[:], image.written[is_new] = memory.data, memory.written[is_new]
            image.is_unknown[is_new] = not memory.is_known
            _forget_open_writes(image, memory, 0, sequence)
        for tile in {op.position for op in is_fixed if not is_fixed[op]}:
            image = self._image(tile)  # Such a buffer may lie over anything that others have left.
            image.written[image.only_for != number] = 0
        for core in ops_in(machine.device, CoreOp):
            stack = stack_on(core.tile, self._npu.limits(core.position).stack_bytes)
            image = self._image(core.position)
            image.data[:stack] = image.written[:stack] = 0
        for op, memory, at in buffers:
            image = self._image(op.position)
            image.data[at], image.written[at] = memory.data, memory.written
            image.is_unknown[at] = not memory.is_known
            image.only_for[at] = 0 if is_fixed[op] else number
            _forget_open_writes(image, memory, at.start, sequence)

    def restore(self, machine: NpuMachine, contents: TileContents, load: Operation) -> None:
        """Into the buffers that have no initial value, and into the memory between buffers."""
        number = self._number(machine.device)

        def fill(memory: Memory, image: _TileImage, at: slice, *, is_fixed: bool) -> None:
            is_reliable = (image.only_for[at] == number) | (is_fixed & (image.only_for[at] == 0))
            memory.data[:], memory.written[:] = image.data[at], image.written[at] * is_reliable
            memory.is_known = not image.is_unknown[at].any()
            is_moot = is_reliable.all() and not image.only_for.any()
            memory.notes = [located(load, _NOT_LEFT), *([] if is_moot else [_NOT_FIXED])]

        for op, memory, at in self._buffers(machine):
            if op.initial_value is None and (image := self._images.get(op.position)):
                fill(memory, image, at, is_fixed=contents.has_fixed_address(op))
        for tile, image in self._images.items():
            fill(contents.free_memory(tile), image, slice(None), is_fixed=True)


def _forget_open_writes(image: _TileImage, memory: Memory, start: int, sequence: Process) -> None:
    """The load may have cut those off."""
    if monitor := sequence.engine.monitor:
        for write in monitor.writes_unknown_to(sequence, memory):
            image.written[start + write.low : start + write.high] = 0
