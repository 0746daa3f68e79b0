"""The command processor, which runs a runtime sequence."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from xdsl.ir import Operation, SSAValue

from ....dialects.aie import patterns
from ....dialects.aie.array import BufferOp, DeviceOp
from ....dialects.aie.attributes import Direction
from ....dialects.aie.dma import ChannelId, ShimAllocationOp
from ....dialects.aie.sequence import Command, MemcpyOp, RtpWriteOp, SequenceOp, SetLockOp, WaitOp
from ....dialects.aie.symbols import Symbols
from ....support.devices.npu import Position
from .control import Control
from .descriptors import Access, Descriptor
from .dma import Channel, Task
from .dram import Dram
from .events import Activity, Engine, Program


class CommandProcessor(Control):
    def __init__(
        self,
        device: DeviceOp,
        engine: Engine,
        values: dict[SSAValue, Any],
        channel: Callable[[ChannelId], Channel],
        dram: Dram,
    ) -> None:
        super().__init__(engine, values)
        self._symbols, self._timing, self._channel = Symbols(device), device.npu.timing, channel
        self._dram = dram
        self._shim_bds: dict[tuple[Position, int], Descriptor] = {}
        self.process = Program("the runtime sequence", None, engine)

    def dispatch(self, sequence: SequenceOp) -> None:
        owed = self._timing.dispatch_seconds * self._timing.clock_hz
        self.process.start(self.activity(sequence.block, owed))

    def step(self, op: Operation) -> None:
        if isinstance(op, Command):
            self.emit(f"yield from {self.refer(partial(self._command, op))}(owed); owed = 0")
        else:
            super().step(op)

    def _command(self, op: Command, owed: float) -> Activity:
        timing, self.engine.idle_steps = self._timing, 0
        match op:
            case MemcpyOp():
                yield owed + (timing.bd_write_seconds + timing.push_seconds) * timing.clock_hz
                self._memcpy(op)
            case WaitOp():
                yield owed
                channel = self._symbols.find(op.symbol, ShimAllocationOp).channel
                yield from self._channel(channel).tokens.take(op)
                yield timing.token_seconds * timing.clock_hz
            case RtpWriteOp():
                yield owed + timing.word_write_seconds * timing.clock_hz
                words = self.values[self._symbols.find(op.buffer, BufferOp).result].words
                words[op.index.value.data] = op.value.value.data % 2**32
            case _:
                assert isinstance(op, SetLockOp)
                yield owed + timing.word_write_seconds * timing.clock_hz
                self.values[op.lock].set(op.value.value.data)

    def _memcpy(self, op: MemcpyOp) -> None:
        channel = self._symbols.find(op.metadata, ShimAllocationOp).channel
        memory, (start, (outer, *inner)) = self.values[op.buffer], op.access
        slot = channel.tile, op.id.value.data
        self._shim_bds[slot] = Descriptor(op, Access.of_elements(memory, start, tuple(inner)))
        step = outer.stride * (outer.size > 1)
        words = patterns.words("a stride", step, memory.spec.element.size)

        def descriptors() -> Iterator[Descriptor]:
            for turn in range(outer.size):
                bd = self._shim_bds[slot]  # What is there by now, as on the hardware.
                moved = turn * words if bd.op is op else 0
                yield replace(bd, access=replace(bd.access, start=bd.access.start + moved))

        issues_token = channel.direction == Direction.S2MM or bool(op.issue_token)
        place = [(memory, self._shim_bds[slot].access.start)]
        self._dram.queued.update(place)
        on_end = partial(self._dram.queued.subtract, place)
        self._channel(channel).push(Task(op, descriptors(), issues_token, on_end))
