"""Gives transfers their buffer descriptors (BDs), and waits for those that are needed again.

A ShimTile's BDs are shared out among its channels, each of which goes round its own as a window:
it waits only for its oldest transfer, and rewrites that BD while the others run. All that the
oldest depends on was issued before it, so this cannot deadlock.

Without the overlap, all of a round's results are awaited before the next round's inputs are set up.
"""

import functools
from collections import Counter, defaultdict
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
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


def allocate_bds(sequence: SequenceOp, symbols: Symbols, *, overlap: bool) -> None:
    transfers = [op for op in sequence.block.ops if isinstance(op, TransferOp)]
    if not transfers:
        return
    if theirs := ops_in(sequence, MemcpyOp):
        raise error_at(theirs[0], "a sequence with an 'aiex.transfer' cannot choose BDs itself")
    npu = device_of(sequence).npu
    ends = {op.channel.string_value(): op.channel for op in transfers}
    shims = {name: symbols.shim_end(symbol) for name, symbol in ends.items()}
    sharers = defaultdict[Position, list[str]](list)
    for name, (tile, _) in shims.items():
        sharers[tile].append(name)

    issued, pending, has_results = Counter[str](), Counter[str](), False

    def waits(name: str, leaving: int) -> list[Operation]:
        count, pending[name] = pending[name] - leaving, min(pending[name], leaving)
        return [WaitOp(name) for _ in range(count)]

    for op in transfers:
        if len(op.pattern) != addressing.TASK_DIMENSIONS or op.pattern[-1].stride != 1:
            raise error_at(op, "this is not one task of a ShimTile; run 'legalize-dma' first")
        name = op.channel.string_value()
        (tile, direction), before = shims[name], list[Operation]()
        if has_results and direction == Direction.MM2S and not overlap:
            results = (each for each, (_, way) in shims.items() if way == Direction.S2MM)
            before = [wait for each in results for wait in waits(each, 0)]
        has_results = direction == Direction.S2MM
        window = max(min(npu.queue_depth + 1, npu.limits(tile).bds // len(sharers[tile])), 1)
        bd = sharers[tile].index(name) * window + issued[name] % window
        memcpy = MemcpyOp(op.buffer, op.start.value.data, op.pattern, name, bd)
        for new in (ops := [*before, *waits(name, window - 1), memcpy]):
            inherit_location(new, op.location)
        Rewriter.replace_op(op, ops)
        issued[name] += 1
        pending[name] += 1
    for new in (last := [wait for name in shims for wait in waits(name, 0)]):
        inherit_location(new, sequence.location)
    Rewriter.insert_op(last, InsertPoint.at_end(sequence.block))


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
