"""Gives transfers their buffer descriptors (BDs), and waits for those that are needed again.

A ShimTile's BDs are shared out among its channels. A transfer in a loop has the same BD in each
iteration, and the loop carries a flag for each task that the iteration before has left running.
"""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from xdsl.context import Context
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IntegerAttr, IntegerType, ModuleOp, i1, i64
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.aie import addressing
from ...dialects.aie.array import device_of
from ...dialects.aie.attributes import Direction
from ...dialects.aie.numbers import Entry
from ...dialects.aie.sequence import MemcpyOp, SequenceOp
from ...dialects.aie.symbols import Symbols
from ...dialects.aie.transfer import TransferOp
from ...support.devices.npu import Position
from ...support.ir.locations import error_at, inherit_location
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import each_rewrite
from ...support.maths.shapes import ceil_div
from .bd_windows import BdWindow, QueuedTask, TaskIssuer


def _windows(
    transfers: Iterable[TransferOp], sequence: SequenceOp, symbols: Symbols
) -> dict[str, BdWindow]:
    npu = device_of(sequence).npu
    ends = {op.channel.string_value(): op.channel for op in transfers}
    shims = {name: symbols.shim_end(symbol) for name, symbol in ends.items()}
    sharers = defaultdict[Position, list[str]](list)
    for name, (tile, _) in shims.items():
        sharers[tile].append(name)
    windows: dict[str, BdWindow] = {}
    for name, (tile, direction) in shims.items():
        count = max(min(npu.queue_depth + 1, npu.limits(tile).bds // len(sharers[tile])), 1)
        first = sharers[tile].index(name) * count
        windows[name] = BdWindow(name, direction == Direction.S2MM, range(first, first + count))
    return windows


def _runs(ops: Iterable[Operation]) -> Iterator[list[Operation]]:
    """Neighbouring transfers of one phase are together, and each other command is alone."""
    commands = [op for op in ops if op.dialect_name() != "arith"]
    for _, run in groupby(commands, lambda op: op.phase if isinstance(op, TransferOp) else op):
        yield list(run)


class _Allocation:
    def __init__(self, sequence: SequenceOp, windows: dict[str, BdWindow], overlap: bool) -> None:
        self._block, self._windows = sequence.block, windows
        self._issuer = TaskIssuer(windows.values(), overlap=overlap)
        self._constant = functools.cache(self._new_constant)

    def run(self) -> None:
        for run in _runs(self._block.ops):
            if transfers := [op for op in run if isinstance(op, TransferOp)]:
                self._issue(transfers, [self._task(op) for op in transfers])
            elif isinstance(run[0], scf.ForOp) and (transfers := ops_in(run[0], TransferOp)):
                self._loop(run[0], transfers)
        self._issuer.finish()
        Rewriter.insert_op(self._issuer.take(), InsertPoint.at_end(self._block))

    def _issue(self, transfers: Sequence[TransferOp], tasks: Sequence[QueuedTask]) -> None:
        self._issuer.issue(tasks)
        Rewriter.insert_op(self._issuer.take(), InsertPoint.after(transfers[-1]))
        for op in transfers:
            Rewriter.erase_op(op)

    def _new_constant(self, number: int, type: IntegerType = i64) -> SSAValue:
        constant = arith.ConstantOp(IntegerAttr(number, type))
        Rewriter.insert_op(constant, InsertPoint.at_start(self._block))
        return constant.result

    def _task(self, op: TransferOp, bd_count: int | None = None) -> QueuedTask:
        """It takes the next of its window's first `bd_count` BDs, or of all."""
        start, pattern = op.start.value.data, op.pattern
        if len(pattern) != addressing.TASK_DIMENSIONS or pattern[-1].stride != 1:
            raise error_at(op, "this is not one task of a ShimTile; run 'legalize-dma' first")
        window = self._windows[op.channel.string_value()]
        bd = window.bds[window.issued % (bd_count or len(window.bds))]
        window.issued += 1
        memcpy = MemcpyOp(op.buffer, self._start(op), self._dimensions(op), window.name, bd)
        memcpy.phase, memcpy.location = op.phase, op.location
        task = QueuedTask(memcpy, window, bd, op.phase, op.buffer)
        if not op.offset:
            task.first, task.stop = start, start + addressing.reach(pattern)
        if op.length:
            task.condition = _before(op, arith.CmpiOp(op.length, self._constant(0), "sgt"))
        return task

    def _start(self, op: TransferOp) -> Entry:
        start = op.start.value.data
        if op.offset and start:
            return _before(op, arith.AddiOp(op.offset, self._constant(start)))
        return op.offset or start

    def _dimensions(self, op: TransferOp) -> list[tuple[Entry, Entry]]:
        dims = list[tuple[Entry, Entry]](pattern := op.pattern)
        if steps := op.length:
            axis = addressing.outermost_axis(pattern)
            if (step := addressing.length(pattern[axis + 1 :])) > 1:
                steps = _before(op, arith.DivUIOp(steps, self._constant(step)))
            dims[axis] = steps, pattern[axis].stride
        return dims

    def _loop(self, loop: scf.ForOp, transfers: Sequence[TransferOp]) -> None:
        if loop.iter_args or len(list(_runs(list(loop.body.ops)[:-1]))) > 1:
            raise error_at(loop, "a loop around transfers may hold only those of one phase")
        counts = Counter(self._windows[op.channel.string_value()] for op in transfers)
        # As many BDs as take a channel's tasks in rounds of about the same length.
        bds = {x.name: ceil_div(n, ceil_div(n, len(x.bds))) for x, n in counts.items()}
        for window in counts:
            window.issued = 0
        tasks = [self._task(op, bds[op.channel.string_value()]) for op in transfers]
        self._issuer.make_way(tasks)
        Rewriter.insert_op(self._issuer.take(), InsertPoint.before(loop))
        carried: list[QueuedTask] = []
        for task in tasks:
            task.has_fixed_token = True
        for window in counts:
            carried += [task for task in tasks if task.window is window][-bds[window.name] :]
        body = loop.body.block
        for task in carried:
            task.window.pending.append(replace(task, condition=body.insert_arg(i1, len(body.args))))
        self._issue(transfers, tasks)
        flags = [self._flag(task) for task in carried]
        Rewriter.replace_op(body.last_op or loop, end := scf.YieldOp(*flags))
        idle = [self._constant(0, i1)] * len(carried)
        new = scf.ForOp(loop.lb, loop.ub, loop.step, idle, loop.detach_region(0))
        new.location = end.location = loop.location
        Rewriter.replace_op(loop, new, [])
        for task, result in zip(carried, new.results, strict=True):
            task.condition, task.window.issued = result, bds[task.window.name]

    def _flag(self, task: QueuedTask) -> SSAValue:
        """Whether an iteration leaves it running."""
        if task not in task.window.pending:
            return self._constant(0, i1)
        return task.condition or self._constant(1, i1)


def _before(anchor: Operation, op: Operation) -> SSAValue:
    inherit_location(op, anchor.location)
    Rewriter.insert_op(op, InsertPoint.before(anchor))
    return op.results[0]


def allocate_bds(sequence: SequenceOp, symbols: Symbols, *, overlap: bool) -> None:
    if not (transfers := ops_in(sequence, TransferOp)):
        return
    if theirs := ops_in(sequence, MemcpyOp):
        raise error_at(theirs[0], "a sequence with an 'aiex.transfer' cannot choose BDs itself")
    _Allocation(sequence, _windows(transfers, sequence, symbols), overlap).run()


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
