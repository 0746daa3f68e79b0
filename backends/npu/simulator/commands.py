"""The command processor, which runs a runtime sequence.

Where the hardware would lose a task or a BD unless a transfer is quick enough, the sequence waits
as if it had been, and a warning says so. If that wait cannot end, no timing saves the design.
"""

from collections import defaultdict, deque
from collections.abc import Sequence
from functools import partial

from xdsl.ir import Operation

from ....dialects.aie.attributes import Direction
from ....dialects.aie.chains import BdChain, chain_of_task
from ....dialects.aie.dma import ShimAllocationOp
from ....dialects.aie.flows import ChannelId
from ....dialects.aie.resources import BufferOp
from ....dialects.aie.sequence import MemcpyOp, RtpWriteOp, SequenceOp, SetLockOp, WaitOp
from ....dialects.aie.symbols import Symbols
from ....dialects.aie.tasks import (
    AwaitTaskOp,
    Configure,
    ConfigureForOp,
    FreeTaskOp,
    StartTaskOp,
    SyncOp,
)
from ....support.devices.npu import WORD_BYTES
from ....support.errors import DesignFault, TegulaError
from ....support.ir.locations import naming
from ....support.ir.rewriting import ops_in
from .descriptors import Access, Descriptor, Packet
from .dma import Channel, DmaTask
from .events import Activity, ControlProcess, Process, fault
from .hazards import located
from .machine import NpuMachine
from .memory import WRITTEN, Memory
from .ordering import Touch
from .slots import BdSlot


class AssumedWait:
    """A wait for a channel that the hardware does not do. `loss` is the fault if it never ends."""

    cause = "luck"

    def __init__(self, channel: Channel, loss: DesignFault) -> None:
        self.loss, self._channel = loss, channel
        self.waiters: list[Process] = channel.watchers

    def explain(self) -> tuple[str, Sequence[Process]]:
        return f"{self._channel.id} to get on", [self._channel]


class CommandProcessor:
    def __init__(self, machine: NpuMachine) -> None:
        self._machine, self._engine, self._npu = machine, machine.engine, machine.npu
        self._symbols = Symbols(machine.device)
        self._chains: dict[Configure, tuple[BdChain, list[Descriptor]]] = {}
        self._users: dict[BdSlot, tuple[Channel, DmaTask]] = {}
        """The task that each BD was last started in."""
        self._unsettled = defaultdict[Channel, deque[DmaTask]](deque)
        """The tasks that the sequence does not know to be done."""
        self.process = ControlProcess("the runtime sequence", None, machine.engine)
        for op in ops_in(machine.device, SetLockOp):
            machine.values[op.lock].releasers.append(self.process)

    def dispatch(self, sequence: SequenceOp) -> None:
        for chain, _ in self._chains.values():
            self._machine.slots.give_back(chain)
        self.process.start(self._run(sequence))

    def _run(self, sequence: SequenceOp) -> Activity:
        yield self._cycles(self._npu.timing.dispatch_seconds)
        for op in sequence.block.ops:
            self._engine.progress()
            with naming(op):
                yield from self._command(op)
        self._check_all_done()

    def _cycles(self, seconds: float) -> float:
        return seconds * self._npu.timing.clock_hz

    def _command(self, op: Operation) -> Activity:
        timing, machine = self._npu.timing, self._machine
        match op:
            case MemcpyOp():
                yield self._cycles(timing.bd_write_seconds + timing.push_seconds)
                yield from self._memcpy(op)
            case Configure():
                yield from self._configure(op)
            case StartTaskOp():
                yield self._cycles(timing.push_seconds)
                (chain, bds), token = self._chains[op.configured], bool(op.configured.issue_token)
                yield from self._push(
                    chain.channel, DmaTask(op, bds, chain.loops_to, chain.runs, token)
                )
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
            case _:
                raise TegulaError("is not modelled in a runtime sequence")

    def _await(self, op: Operation, channels: Sequence[ChannelId]) -> Activity:
        for channel in channels:
            yield from self._machine.channel(channel).tokens.take(op, self.process)
            yield self._cycles(self._npu.timing.token_seconds)

    def _write_parameter(self, op: RtpWriteOp) -> None:
        memory: Memory = self._machine.values[self._symbols.find(op.buffer, BufferOp).result].memory
        memory.words[word := op.index.value.data] = op.value.value.data % 2**32
        if monitor := self._engine.monitor:
            memory.written_words[word] = WRITTEN
            touch = Touch(self.process, op, True, word * WORD_BYTES, (word + 1) * WORD_BYTES)
            monitor.touch(memory, touch, monitor.stamp(self.process))

    def _memcpy(self, op: MemcpyOp) -> Activity:
        named = self._symbols.find(op.metadata, ShimAllocationOp)
        channel, number, view = named.channel, op.id.value.data, self._machine.values[op.buffer]
        start, (outer, *inner) = op.access
        self._machine.slots.require_free((channel.tile, number), op, or_borrowed=True)
        yield from self._rewrite((channel.tile, number), channel, op)
        packet = Packet.of(op.packet or named.packet, channel)
        bd = Descriptor(op, number, Access.of(view, start, tuple(inner)), packet=packet)
        bd.iterate(view, *outer)
        issues_token = channel.direction == Direction.S2MM or bool(op.issue_token)
        yield from self._push(channel, DmaTask(op, [bd], None, outer.size, issues_token))

    def _configure(self, op: Configure) -> Activity:
        chain = chain_of_task(op, self._symbols.channel_of(op))
        yield self._cycles(self._npu.timing.bd_write_seconds) * len(chain.links)
        self._machine.slots.borrow(chain)
        named = (
            self._symbols.find(op.symbol, ShimAllocationOp)
            if isinstance(op, ConfigureForOp)
            else op
        )
        self._chains[op] = chain, (bds := self._machine.descriptors(chain, named.packet))
        for bd in bds:
            yield from self._rewrite((chain.channel.tile, bd.id), chain.channel, bd.op)

    def _is_settled(self, channel: Channel, task: DmaTask) -> bool:
        """Without a monitor, a task that is done counts as known to be."""
        monitor = self._engine.monitor
        if task.end is None or monitor is None:
            return task.end is not None
        return monitor.knows(self.process, channel, task.end)

    def _rewrite(self, slot: BdSlot, channel: ChannelId, op: Operation) -> Activity:
        if slot not in self._users or self._is_settled(*self._users[slot]):
            return
        theirs, task = self._users[slot]
        bd = f"BD {slot[1]} of {slot[0]}"
        what = "is rewritten" if theirs.id == channel else "has two owners: it is rewritten"
        note = located(
            task.op, f"it was started here, on {theirs.id}, and nothing has awaited that"
        )
        message = f"{bd} {what} while it may still be queued or running"
        self._engine.hazards.report("bd-rewritten", op, message, [note])
        while task.loads_left:
            loss = fault(op, f"{bd} {what} while a task that has yet to load it is queued", [note])
            yield AssumedWait(theirs, loss), op

    def _push(self, id: ChannelId, task: DmaTask) -> Activity:
        channel, depth = self._machine.channel(id), self._npu.queue_depth
        unsettled = self._unsettled[channel]
        while unsettled and self._is_settled(channel, unsettled[0]):
            unsettled.popleft()
        if len(unsettled) > depth:
            queue = f"the task queue of {id} may be full: it runs one task and queues {depth}"
            notes = [
                f"{len(unsettled)} have not been awaited, and a push too many is dropped silently"
            ]
            self._engine.hazards.report("queue-full", task.op, queue, notes)
        while len(channel.tasks) > depth:
            queue = f"{id} is running one task and has {depth} queued"
            loss = fault(task.op, f"{queue}, so the hardware would drop this one silently")
            yield AssumedWait(channel, loss), task.op
        unsettled.append(task)
        self._users.update(((id.tile, bd.id), (channel, task)) for bd in task.bds)
        if id.tile.kind == "shim":
            places = [(bd.access.memory, bd.access.start) for bd in task.bds]
            self._machine.dram.queued.update(places)
            task.on_end = partial(self._machine.dram.queued.subtract, places)
        if monitor := self._engine.monitor:
            task.clock = monitor.signal(self.process)
        channel.push(task)

    def _check_all_done(self) -> None:
        """The host takes its buffers back as soon as the sequence ends."""
        for channel, tasks in self._unsettled.items():
            late = [task for task in tasks if not self._is_settled(channel, task)]
            if late and channel.id.tile.kind == "shim":
                state = "is still" if late[-1].end is None else "is not awaited, so it may be"
                message = f"this transfer on {channel.id} {state} in flight when the sequence ends"
                self._engine.hazards.report("in-flight", late[-1].op, message)
