"""The command processor, which runs a runtime sequence."""

import functools
from collections.abc import Iterable, Sequence

from xdsl.dialects import memref
from xdsl.ir import Operation

from .....dialects.aie.array import device_of
from .....dialects.aie.attributes import Direction
from .....dialects.aie.bd_limits import check_access
from .....dialects.aie.chains import BdChain, chain_of_task
from .....dialects.aie.dma import ShimAllocationOp
from .....dialects.aie.flows import ChannelId
from .....dialects.aie.numbers import Deferring
from .....dialects.aie.raw import RawOp
from .....dialects.aie.resources import BufferOp
from .....dialects.aie.scratchpad import CreateScratchpadOp
from .....dialects.aie.sequence import MemcpyOp, RtpWriteOp, SequenceOp, SetLockOp, WaitOp
from .....dialects.aie.sequence_walk import SequenceWalk
from .....dialects.aie.symbols import Symbols
from .....dialects.aie.tasks import (
    AwaitTaskOp,
    Configure,
    ConfigureForOp,
    FreeTaskOp,
    StartTaskOp,
    SyncOp,
)
from .....support.devices.npu import WORD_BYTES
from .....support.devices.registers import WORD_MASK
from .....support.errors import TegulaError
from .....support.ir.locations import naming
from .....support.ir.rewriting import ops_in
from ..engine.access import Access
from ..engine.events import COMMAND_TIME, DISPATCH, Activity, ControlProcess
from ..machine import NpuMachine
from ..movement.descriptors import Descriptor, Packet
from ..movement.dma import DmaTask
from .address_space import ArrayAddressSpace, BusMaster
from .control_ports import start_control_ports
from .queues import TaskQueues
from .raw_commands import RawCommands
from .tile_contents import MemoryPlace


class CommandProcessor:
    def __init__(self, machine: NpuMachine) -> None:
        self._machine, self._engine, self._npu = machine, machine.engine, machine.npu
        self._symbols_of = functools.cache(Symbols)
        self._symbols = self._symbols_of(machine.device)
        """Of the design that the current command stands in, which need not be the loaded one."""
        self._chains: dict[Configure, tuple[BdChain, int]] = {}
        """Each task's chain, and the id of its first BD."""
        self._number = SequenceWalk().number
        self.process = ControlProcess("the runtime sequence", None, machine.engine)
        self.queues = TaskQueues(machine.wiring, self.process)
        self.space = ArrayAddressSpace(machine)
        self._master = BusMaster(self.process, self.queues)
        self._raw = RawCommands(machine, self.space, self._master)
        start_control_ports(machine, self.space)
        locks = (machine.values[op.lock] for op in ops_in(machine.device, SetLockOp))
        for lock in {*locks, *self._raw.locks_set()}:
            lock.releasers.append(self.process)

    def start(
        self,
        sequence: SequenceOp,
        commands: Iterable[Operation],
        walk: SequenceWalk,
        *,
        is_dispatch: bool,
    ) -> None:
        """The commands open a dispatch of `sequence`, or else they follow a load.

        They come from `walk`, which knows their operands.
        """
        self._number = walk.number
        self._raw.begin(sequence)
        for chain, _ in self._chains.values():
            self._machine.slots.give_back(chain)
        self.process.start(self._run(commands, is_dispatch))

    def _run(self, commands: Iterable[Operation], is_dispatch: bool) -> Activity:
        if is_dispatch:
            self.process.work = self.process, DISPATCH
            yield self._cycles(self._npu.timing.dispatch_seconds)
            self.process.work = self.process, COMMAND_TIME
            for lock in self._machine.locks:
                if lock.order:
                    lock.order.settle()
        for op in commands:
            self._symbols = self._symbols_of(device_of(op))
            self._engine.progress()
            with naming(op):
                yield from self._command(op)

    def _cycles(self, seconds: float) -> float:
        return seconds * self._npu.timing.clock_hz

    def _command(self, op: Operation) -> Activity:
        timing, machine = self._npu.timing, self._machine
        match op:
            case Deferring() if op.dynamic and not isinstance(op, RtpWriteOp):
                raise TegulaError("needs constants, in a sequence that takes sizes")
            case MemcpyOp():
                yield self._cycles(timing.bd_write_seconds + timing.push_seconds)
                yield from self._memcpy(op)
            case Configure():
                yield from self._configure(op)
            case StartTaskOp():
                yield self._cycles(timing.push_seconds)
                (chain, first), token = self._chains[op.configured], bool(op.configured.issue_token)
                task = self.space.bds.task(op, chain.channel, first, chain.runs, issues_token=token)
                yield from self._push(chain.channel, task)
            case AwaitTaskOp() | FreeTaskOp():
                chain, _ = self._chains[op.configured]
                if isinstance(op, AwaitTaskOp):
                    yield from self._await(op, [chain.channel])
                machine.slots.give_back(chain)
            case WaitOp():
                yield from self._await(
                    op, [self._symbols.find(op.symbol, ShimAllocationOp).channel]
                )
            case SyncOp():
                yield from self._await(op, op.channels)
            case RtpWriteOp():
                yield self._cycles(timing.word_write_seconds)
                self._write_parameter(op)
            case SetLockOp():
                yield self._cycles(timing.word_write_seconds)
                machine.values[op.lock].set(op.value.value.data, op, self.process)
            case CreateScratchpadOp():
                yield self._cycles(timing.dram_latency_seconds)
            case RawOp():
                yield from self._raw.run(op)
            case memref.GetGlobalOp():
                pass
            case _:
                raise TegulaError("is not modelled in a runtime sequence")

    def _await(self, op: Operation, channels: Sequence[ChannelId]) -> Activity:
        for channel in channels:
            self.space.token_routes.check(channel, op)
            yield from self._machine.channel(channel).tokens.take(op, self.process)
            yield self._cycles(self._npu.timing.token_seconds)

    def _write_parameter(self, op: RtpWriteOp) -> None:
        memory = self._machine.values[self._symbols.find(op.buffer, BufferOp).result].memory
        place = MemoryPlace(memory, op.index.value.data * WORD_BYTES)
        value = self._number(op.pending.get("value", op.value.value.data))
        place.store([value & WORD_MASK], WORD_MASK, op, self.process)

    def _push(self, channel: ChannelId, task: DmaTask) -> Activity:
        if task.issues_token:
            self.space.token_routes.set_by_compiler(channel)
        yield from self.space.push(channel, task, self._master)

    def _memcpy(self, op: MemcpyOp) -> Activity:
        named = self._symbols.find(op.metadata, ShimAllocationOp)
        channel, number, view = named.channel, op.id.value.data, self._machine.values[op.buffer]
        start, (outer, *inner) = access = op.access_with(self._number)
        if op.varies:
            check_access(op.buffer, view.spec, access, channel.tile, self._npu)
        self._machine.slots.require_free((channel.tile, number), op, or_borrowed=True)
        yield from self.queues.rewrite((channel.tile, number), channel, op)
        packet = Packet.of(op.packet or named.packet, channel)
        bd = Descriptor(op, number, Access.of(view, start, tuple(inner)), packet=packet)
        bd.iterate(view, *outer)
        issues_token = channel.direction == Direction.S2MM or bool(op.issue_token)
        self.space.bds.hold(channel, task := DmaTask(op, [bd], None, outer.size, issues_token))
        yield from self._push(channel, task)

    def _configure(self, op: Configure) -> Activity:
        chain = chain_of_task(op, self._symbols.channel_of(op))
        yield self._cycles(self._npu.timing.bd_write_seconds) * len(chain.links)
        self._machine.slots.borrow(chain)
        named = (
            self._symbols.find(op.symbol, ShimAllocationOp)
            if isinstance(op, ConfigureForOp)
            else op
        )
        bds = self._machine.descriptors(chain, named.packet)
        self._chains[op] = chain, bds[0].id
        for bd in bds:
            yield from self.queues.rewrite((chain.channel.tile, bd.id), chain.channel, bd.op)
        self.space.bds.hold(chain.channel, DmaTask(op, bds, chain.loops_to, chain.runs))
