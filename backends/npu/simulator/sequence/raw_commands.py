"""Runs the runtime sequence's raw commands, and gives each its time."""

from collections.abc import Iterator
from contextlib import suppress

from .....dialects.aie.raw import RawOp, RawWrite
from .....dialects.aie.raw_ops import AddressPatchOp, ControlPacketOp, PushQueueOp
from .....dialects.aie.scratchpad import UpdateFromScratchpadOp
from .....dialects.aie.sequence import SequenceOp
from .....dialects.aie.write_bd import WriteBdOp
from .....support.devices.npu import Position
from .....support.devices.registers import WORD_MASK, register_at
from .....support.errors import TegulaError
from .....support.ir.ir_types import is_buffer
from .....support.ir.rewriting import ops_in
from ..engine.events import Activity
from ..engine.locks import Lock
from ..engine.memory import Memory
from ..machine import NpuMachine
from .address_space import ArrayAddressSpace, BusMaster
from .control_ports import answer_read
from .tile_contents import MemoryPlace


class RawCommands:
    def __init__(self, machine: NpuMachine, space: ArrayAddressSpace, master: BusMaster) -> None:
        self._machine, self._space, self._master = machine, space, master
        self._timing = machine.npu.timing
        self._arguments: dict[int, Memory] = {}

    def begin(self, sequence: SequenceOp) -> None:
        """A patch counts the arguments of the dispatch, also in a sequence that that runs."""
        values, buffers = self._machine.values, filter(is_buffer, sequence.block.args)
        self._arguments = {x.index: values[x].memory for x in buffers}

    def locks_set(self) -> Iterator[Lock]:
        """Those of the design that its sequences' raw commands write to."""
        for write in (x for op in ops_in(self._machine.device, RawOp) for x in op.writes()):
            for register, _ in write.registers() if isinstance(write.base, Position) else ():
                if register.bank.role == "lock":
                    with suppress(TegulaError):  # It is refused when the command runs.
                        yield self._space.contents.lock(register.tile, register.number)

    def run(self, op: RawOp) -> Activity:
        space, master = self._space, self._master
        if isinstance(op, PushQueueOp) and op.issue_token:
            space.token_routes.set_by_compiler(op.channel)
        for write in op.writes():
            yield self._seconds(op, write) * self._timing.clock_hz
            if isinstance(op, AddressPatchOp):
                ((register, (plus,)),) = write.registers()
                yield from space.bds.point_at(register, self._place(op, plus), op, master.queues)
            elif isinstance(op, UpdateFromScratchpadOp):
                if op.addend is None:
                    raise TegulaError("needs the scratchpad's values, which only a simulation has")
                yield from space.add(write, op.addend.value.data, op, master)
            else:
                yield from space.write(write, op, master)
        if isinstance(op, ControlPacketOp) and op.words_read:
            yield self._timing.word_write_seconds * self._timing.clock_hz
            request = op.target, op.words_read, op.stream_id.value.data
            yield from answer_read(self._machine, space, master.process, op, *request)

    def _place(self, op: AddressPatchOp, plus: int) -> MemoryPlace | None:
        """A trace's buffer is often no argument of the sequence, and is never needed."""
        memory = self._arguments.get(op.arg_idx.value.data)
        return memory and MemoryPlace(memory, plus)

    def _seconds(self, op: RawOp, write: RawWrite) -> float:
        timing = self._timing
        if isinstance(op, WriteBdOp):
            return timing.bd_write_seconds
        if write.mask != WORD_MASK:
            return timing.mask_write_seconds
        if len(write.words) != 1:
            return timing.block_write_seconds(len(write.words))
        role = isinstance(write.base, Position) and register_at(write.base, write.offset).bank.role
        is_push = role in ("s2mm_queue", "mm2s_queue")
        return timing.push_seconds if is_push else timing.word_write_seconds
