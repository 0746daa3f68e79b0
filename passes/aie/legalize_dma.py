"""Makes each transfer one that a ShimTile can run as a single task.

Dimensions that continue each other are folded into one, one that is beyond a wrap is factored, and
the outermost becomes the task's repeat or iteration. What is still too much is split into tasks.
"""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from ...dialects.aie import addressing
from ...dialects.aie.array import device_of
from ...dialects.aie.sequence import SequenceOp
from ...dialects.aie.transfer import TransferOp
from ...support.corrections.patterns import convert
from ...support.devices.npu import Npu
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import naming
from ...support.ir.rewriting import move, ops_in
from .conversion import DesignConversion


class SplitTransfer(RewritePattern):
    op_names = (TransferOp.name,)

    def __init__(self, npu: Npu) -> None:
        self._as_tasks = functools.cache(functools.partial(addressing.as_tasks, npu=npu))
        self.progress: dict[Operation, float] = {}
        """For each part of a transfer that was split, the fraction that comes before it."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: TransferOp, rewriter: PatternRewriter, /) -> None:
        if op in self.progress:
            return
        pattern = op.pattern
        with naming(op):
            tasks = self._as_tasks(pattern, spec_of(op.buffer).element.size)
            if len(tasks) > 1 and op.length:
                raise TegulaError(f"has a length, so it must be one task, but is {len(tasks)}")
        if len(tasks) > 1:
            start, channel, group = op.start.value.data, op.channel.string_value(), op.group
            parts = [
                TransferOp(op.buffer, start + at, x, channel, group.value.data, offset=op.offset)
                for at, x in tasks
            ]
            for number, part in enumerate(parts):
                part.phase, self.progress[part] = op.phase, number / len(parts)
            rewriter.replace(op, parts)
        elif (fitted := tasks[0][1]) != pattern:
            op.pattern = fitted
            rewriter.notify_op_modified(op)


def _interleave(block: Block, progress: Mapping[Operation, float]) -> None:
    """The transfers of a group are consumed side by side, so none may run ahead of the others."""
    transfers = [op for op in block.ops if isinstance(op, TransferOp)]
    for _, members in groupby(transfers, lambda op: op.group):
        group = list(members)
        if (ordered := sorted(group, key=lambda op: progress.get(op, 0))) != group:
            move(ordered, InsertPoint(block, group[-1].next_op))


@dataclass(frozen=True)
class LegalizeDma(DesignConversion):
    """Fold and split each `aiex.transfer` until it is within a ShimTile's limits."""

    name = "legalize-dma"

    def roots(self, module: ModuleOp) -> Iterable[Operation]:
        return ops_in(module, SequenceOp)

    def convert(self, root: Operation) -> bool:
        assert isinstance(root, SequenceOp)
        split = SplitTransfer(device_of(root).npu)
        changed = convert(root, [*self.added, split])
        for block in {part.parent for part in split.progress if part.parent}:
            _interleave(block, split.progress)
        return changed
