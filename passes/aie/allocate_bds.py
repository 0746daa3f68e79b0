"""Gives transfers their buffer descriptors (BDs), and waits for those that are needed again.

A ShimTile's BDs are shared out among its channels, each of which goes round its own as a window:
it waits only for its oldest transfers, and rewrites their BDs while the others run. All that those
depend on was issued before, so this cannot deadlock.

Without the overlap, all of a round's results are awaited before the next round's inputs are set up.

In a chain of kernels each transfer has a phase. It waits for the transfers of earlier phases that
it depends on through DRAM, and those that depend on nothing, such as weights, are issued first.
"""

import functools
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.aie import addressing
from ...dialects.aie.array import device_of
from ...dialects.aie.attributes import Direction
from ...dialects.aie.sequence import MemcpyOp, SequenceOp, TransferOp, WaitOp
from ...dialects.aie.symbols import Symbols
from ...support.devices.npu import Position
from ...support.ir.locations import error_at, inherit_location
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import each_rewrite

_PREFETCHED_TASKS = 2  # Of each channel. More would have to wait for the end of the phase before.


@dataclass(eq=False)
class _Channel:
    name: str
    writes: bool
    bds: range
    issued: int = 0
    pending: deque["_Task"] = field(default_factory=deque["_Task"])
    """The tasks that are not known to be done, oldest first."""


@dataclass(eq=False)
class _Task:
    memcpy: MemcpyOp
    channel: _Channel
    phase: int | None
    buffer: SSAValue
    elements: range
    """From the first that it touches to the last."""

    def conflicts_with(self, other: "_Task") -> bool:
        """A channel runs its own tasks in order."""
        return (
            self.buffer is other.buffer
            and self.elements.start < other.elements.stop
            and other.elements.start < self.elements.stop
            and (self.channel.writes or other.channel.writes)
            and self.channel is not other.channel
        )


def _channels(
    transfers: Iterable[TransferOp], sequence: SequenceOp, symbols: Symbols
) -> dict[str, _Channel]:
    npu = device_of(sequence).npu
    ends = {op.channel.string_value(): op.channel for op in transfers}
    shims = {name: symbols.shim_end(symbol) for name, symbol in ends.items()}
    sharers = defaultdict[Position, list[str]](list)
    for name, (tile, _) in shims.items():
        sharers[tile].append(name)
    channels: dict[str, _Channel] = {}
    for name, (tile, direction) in shims.items():
        window = max(min(npu.queue_depth + 1, npu.limits(tile).bds // len(sharers[tile])), 1)
        first = sharers[tile].index(name) * window
        channels[name] = _Channel(name, direction == Direction.S2MM, range(first, first + window))
    return channels


class _Issuer:
    """Puts tasks, and the waits that they need, in order."""

    def __init__(self, channels: dict[str, _Channel], *, overlap: bool) -> None:
        self._channels, self._overlap = channels, overlap
        self._commands: list[Operation] = []
        self._phase: int | None = None
        self._earlier: list[_Task] = []
        """The pending tasks of other phases than the current one."""
        self._follows_results = False

    def take(self) -> list[Operation]:
        """The commands since the last call."""
        commands, self._commands = self._commands, []
        return commands

    def add(self, transfers: Sequence[TransferOp]) -> None:
        """Neighbours of one phase."""
        tasks = [self._task(op) for op in transfers]
        if (phase := tasks[0].phase) != self._phase:
            self._earlier = [task for x in self._channels.values() for task in x.pending]
            latest = [task for task in self._earlier if task.phase == self._phase]
            self._phase, tasks = phase, _independent_first(tasks, latest)
        for task in tasks:
            self._issue(task)

    def finish(self) -> None:
        """Await everything. In a chain the inputs come first, since they are done first."""
        is_chain = self._phase is not None
        for channel in sorted(self._channels.values(), key=lambda x: is_chain and x.writes):
            self._await(channel, len(channel.pending))

    def _task(self, op: TransferOp) -> _Task:
        start, pattern = op.start.value.data, op.pattern
        if len(pattern) != addressing.TASK_DIMENSIONS or pattern[-1].stride != 1:
            raise error_at(op, "this is not one task of a ShimTile; run 'legalize-dma' first")
        channel = self._channels[op.channel.string_value()]
        bd = channel.bds[channel.issued % len(channel.bds)]
        channel.issued += 1
        memcpy = MemcpyOp(op.buffer, start, pattern, channel.name, bd)
        memcpy.phase = op.phase
        inherit_location(memcpy, op.location)
        elements = range(start, start + addressing.reach(pattern))
        return _Task(memcpy, channel, op.phase, op.buffer, elements)

    def _issue(self, task: _Task) -> None:
        channel = task.channel
        if self._follows_results and not channel.writes and not self._overlap:
            for each in self._channels.values():
                self._await(each, len(each.pending) if each.writes else 0)
        self._follows_results = channel.writes
        if len(channel.pending) == len(channel.bds):
            self._await(channel, len(channel.bds) // 2 + 1 if _spares_tokens(task) else 1)
        for other in [x for x in reversed(self._earlier) if x.conflicts_with(task)]:
            if other in other.channel.pending:
                self._await(other.channel, other.channel.pending.index(other) + 1)
        channel.pending.append(task)
        self._commands.append(task.memcpy)

    def _await(self, channel: _Channel, count: int) -> None:
        """Wait until that many of the oldest pending tasks are done."""
        for left in reversed(range(count)):
            task = channel.pending.popleft()
            if task in self._earlier:
                self._earlier.remove(task)
            if left and _spares_tokens(task):
                task.memcpy.issue_token = None
                continue
            self._commands.append(wait := WaitOp(channel.name))
            wait.phase = task.phase
            inherit_location(wait, task.memcpy.location)


def _spares_tokens(task: _Task) -> bool:
    """Whether a later task's token may stand for its own. A memcpy to DRAM always issues one."""
    return task.phase is not None and not task.channel.writes


def _independent_first(tasks: Sequence[_Task], running: Sequence[_Task]) -> list[_Task]:
    """The first tasks of each channel that need not wait for those `running`, then the others."""
    first: dict[_Task, None] = {}
    room = {task.channel: min(_PREFETCHED_TASKS, len(task.channel.bds)) for task in tasks}
    for task in tasks if running else ():
        if room[task.channel] and not any(map(task.conflicts_with, running)):
            first[task] = None
            room[task.channel] -= 1
        else:
            room[task.channel] = 0
    return [*first, *(task for task in tasks if task not in first)]


def allocate_bds(sequence: SequenceOp, symbols: Symbols, *, overlap: bool) -> None:
    ops = list(sequence.block.ops)
    transfers = [op for op in ops if isinstance(op, TransferOp)]
    if not transfers:
        return
    if theirs := ops_in(sequence, MemcpyOp):
        raise error_at(theirs[0], "a sequence with an 'aiex.transfer' cannot choose BDs itself")
    issuer = _Issuer(_channels(transfers, sequence, symbols), overlap=overlap)
    for _, members in groupby(ops, lambda op: op.phase if isinstance(op, TransferOp) else op):
        if run := [op for op in members if isinstance(op, TransferOp)]:
            issuer.add(run)
            Rewriter.insert_op(issuer.take(), InsertPoint.before(run[0]))
    for op in transfers:
        Rewriter.erase_op(op)
    issuer.finish()
    Rewriter.insert_op(issuer.take(), InsertPoint.at_end(sequence.block))


@dataclass(frozen=True)
class AllocateBds(ModulePass):
    """Turn each `aiex.transfer` into a memcpy, in a rolling window of BDs if `overlap` is on."""

    name = "allocate-bds"
    overlap: bool = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        symbols_of = functools.cache(Symbols)
        for sequence in each_rewrite("sequence", ops_in(op, SequenceOp)):
            allocate_bds(sequence, symbols_of(device_of(sequence)), overlap=self.overlap)

    def lowers(self, op: Operation) -> bool:
        return isinstance(op, TransferOp)
