"""Makes the launches on an NPU's overlay consecutive, so that they can share a dispatch."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass

from ...dialects.program.npu_overlay import OVERLAY
from ...dialects.task.ops import LaunchOp, has_streams, programs
from ...dialects.task.order import tasks_of
from ...support.ir.watching import each_rewrite
from ...support.maths.alternation import fewest_alternations
from .assign_streams import reorder_tasks
from .list_scheduling import dependences_of


def _is_on_overlay(op: Operation) -> bool:
    return isinstance(op, LaunchOp) and OVERLAY in op.resolve().attributes


def _group(block: Block) -> None:
    tasks = tasks_of(block)
    sides = [_is_on_overlay(task.source) for task in tasks]
    order = fewest_alternations(sides, dependences_of(tasks))
    if order != sorted(order):
        reorder_tasks(block, [tasks[number].source for number in order])
    for task in tasks:
        for region in task.source.regions:
            _group(region.block)


@dataclass(frozen=True)
class GroupLaunches(ModulePass):
    """Move the host's tasks before or after an overlay's launches, as far as dependences allow."""

    name = "group-launches"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for program in each_rewrite("program", [x for x in programs(op) if not has_streams(x)]):
            _group(program.body.block)
