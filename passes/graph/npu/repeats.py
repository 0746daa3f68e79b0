"""Turns upsampling by nearest neighbours into views, since a DMA cannot follow indices."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ....dialects.ccuo.constants import ConstantOp
from ....dialects.ccuo.operators.indexing import Gather
from ....dialects.ccuo.operators.shape import Broadcast
from ....dialects.ccuo.ops import OperatorOp
from ....support.ir.watching import each_rewrite
from ..editing import graph_before
from ..layers import outside_fusions


def _repeats(op: OperatorOp) -> int:
    """How often it takes each slice in turn, if it is a gather that does just that, or else 0."""
    if not isinstance(gather := op.contract, Gather) or op.annotations:
        return 0
    (x, _), indices = op.operand_specs, op.operands[1].owner
    if not (isinstance(indices, ConstantOp) and x.is_static and x.count):
        return 0
    extent = x.shape[gather.axis]
    times = indices.array.size // extent
    return times if np.array_equal(indices.array, np.arange(extent).repeat(times)) else 0


def _broadcast(op: OperatorOp, times: int) -> None:
    gather = op.contract
    assert isinstance(gather, Gather)
    x = graph_before(op).tensor(op.operands[0])
    before, after = x.shape[: gather.axis + 1], x.shape[gather.axis + 1 :]
    repeated = x.reshape((*before, 1, *after)).apply(Broadcast((*before, times, *after)))
    Rewriter.replace_op(op, [], [repeated.reshape(gather.infer(op.operand_specs).shape).value])


@dataclass(frozen=True)
class NpuRepeat(ModulePass):
    """Replace a gather by a broadcast, if its constant indices repeat each slice equally often."""

    name = "npu-repeat"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        operators = (x for x in outside_fusions(op) if isinstance(x, OperatorOp))
        gathers = {x: times for x in operators if (times := _repeats(x))}
        for gather in each_rewrite("gather", gathers):
            _broadcast(gather, gathers[gather])
