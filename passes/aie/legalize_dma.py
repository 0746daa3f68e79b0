"""Makes each transfer one that a ShimTile can run as a single task.

Dimensions that continue each other are folded into one, one that is beyond a wrap is factored, and
the outermost becomes the task's repeat or iteration. What is still too much is split into tasks.
"""

import functools
from dataclasses import dataclass
from itertools import groupby

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.aie import addressing
from ...dialects.aie.addressing import AccessPattern
from ...dialects.aie.array import device_of
from ...dialects.aie.sequence import SequenceOp, TransferOp
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import naming
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import each_rewrite


def legalize(sequence: SequenceOp) -> None:
    npu = device_of(sequence).npu
    tasks = functools.cache(functools.partial(addressing.as_tasks, npu=npu))
    transfers = [op for op in sequence.block.ops if isinstance(op, TransferOp)]
    for _, members in groupby(transfers, lambda op: op.group):
        group, parts = list(members), list[tuple[float, TransferOp, int, AccessPattern]]()
        for op in group:
            with naming(op):
                own = tasks(op.pattern, spec_of(op.buffer).element.size)
            parts += [(n / len(own), op, *task) for n, task in enumerate(own)]
        if [pattern for *_, pattern in parts] == [op.pattern for op in group]:
            continue
        for _, op, offset, pattern in sorted(parts, key=lambda part: part[0]):
            start, channel = op.start.value.data + offset, op.channel.string_value()
            part = TransferOp(op.buffer, start, pattern, channel, op.group.value.data)
            part.location = op.location
            Rewriter.insert_op(part, InsertPoint.before(group[-1]))
        for op in group:
            Rewriter.erase_op(op)


@dataclass(frozen=True)
class LegalizeDma(ModulePass):
    """Fold and split each `aiex.transfer` until it is within a ShimTile's limits."""

    name = "legalize-dma"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for sequence in each_rewrite("sequence", ops_in(op, SequenceOp)):
            legalize(sequence)
