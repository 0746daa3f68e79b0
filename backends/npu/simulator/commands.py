"""The command processor, which runs a runtime sequence."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from xdsl.ir import Operation, SSAValue

from ....dialects.aie import patterns
from ....dialects.aie.array import BufferOp, DeviceOp
from ....dialects.aie.attributes import Direction
from ....dialects.aie.dma import ChannelId, ShimAllocationOp
from ....dialects.aie.sequence import Command, MemcpyOp, RtpWriteOp, SequenceOp, SetLockOp, WaitOp
from ....dialects.aie.symbols import Symbols
from ....support.devices.npu import Position
from .control import Control, Step
from .descriptors import Access, Descriptor
from .dma import Channel, Task
from .events import Activity, Engine, Process


class CommandProcessor(Control):
    def __init__(
        self,
        device: DeviceOp,
        engine: Engine,
        values: dict[SSAValue, Any],
        channel: Callable[[ChannelId], Channel],
    ) -> None:
        super().__init__(engine, values)
        self._symbols, self._timing, self._channel = Symbols(device), device.npu.timing, channel
        self._shim_bds: dict[tuple[Position, int], Descriptor] = {}
        self.process = Process("the runtime sequence", engine)

    def dispatch(self, sequence: SequenceOp) -> None:
        self.owed = self._timing.dispatch_seconds * self._timing.clock_hz
        body = self.block(sequence.block)

        def run() -> Activity:
            yield from body()
            yield from self.catch_up()

        self.process.start(run())

    def step(self, op: Operation) -> Step:
        return (lambda: self._command(op)) if isinstance(op, Command) else super().step(op)

    def _spend(self, seconds: float) -> Activity:
        self.owed += seconds * self._timing.clock_hz
        self.engine.idle_steps = 0
        return self.catch_up()

    def _command(self, op: Command) -> Activity:
        timing = self._timing
        match op:
            case MemcpyOp():
                yield from self._spend(timing.bd_write_seconds + timing.push_seconds)
                self._memcpy(op)
            case WaitOp():
                yield from self.catch_up()
                channel = self._symbols.find(op.symbol, ShimAllocationOp).channel
                yield from self._channel(channel).take_token(op)
                yield from self._spend(timing.token_seconds)
            case RtpWriteOp():
                yield from self._spend(timing.word_write_seconds)
                words = self.values[self._symbols.find(op.buffer, BufferOp).result].words
                words[op.index.value.data] = op.value.value.data % 2**32
            case _:
                assert isinstance(op, SetLockOp)
                yield from self._spend(timing.word_write_seconds)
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
        self._channel(channel).push(Task(op, descriptors(), issues_token))
