"""Gives a program's temporaries offsets in the arenas, reusing the space of dead ones."""

from dataclasses import dataclass
from typing import Literal

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.passes import ModulePass

from ...dialects.task.ops import AllocOp, programs, root_of
from ...dialects.task.order import tasks_of, uses_of
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import explain
from ...support.maths.shapes import round_up
from ...support.maths.stream_ordering import lifetimes, moments_of
from ...support.tensors.arrays import ALIGNMENT
from ...support.units import size
from .arena_packing import WORK, LiveBuffer, height_of, largest_live_total, packed


def temporaries(function: func.FuncOp) -> dict[str, dict[AllocOp, LiveBuffer]]:
    """By device. The outputs are not among them, since they belong to the caller."""
    block = function.body.block
    assert block.last_op is not None
    outputs = {root_of(output).owner for output in block.last_op.operands}
    allocs = [alloc for alloc in ops_in(block, AllocOp) if alloc not in outputs]
    uses = uses_of(moments_of(tasks_of(block)))
    found: dict[str, dict[AllocOp, LiveBuffer]] = {}
    for device in dict.fromkeys(alloc.device for alloc in allocs):
        own = [alloc for alloc in allocs if alloc.device == device]
        used = [alloc for alloc in own if alloc in uses]
        lives = dict(zip(used, lifetimes([uses[alloc] for alloc in used]), strict=True))
        found[device] = {x: (*lives.get(x, (0, 0)), _aligned_size(x)) for x in own}
    return found


def _aligned_size(alloc: AllocOp) -> int:
    return round_up(spec_of(alloc.result).nbytes, ALIGNMENT)


def plan_memory(function: func.FuncOp, effort: str) -> None:
    for device, by_alloc in temporaries(function).items():
        buffers = list(by_alloc.values())
        offsets = packed(buffers, WORK[effort])
        for alloc, offset in zip(by_alloc, offsets, strict=True):
            alloc.offset = IntegerAttr(offset, i64)
        height, least = height_of(buffers, offsets), largest_live_total(buffers)
        if height > least:
            excess = f"{size(height - least)} more than the {size(least)} that are live at once"
            explain(function, f"with effort={effort}, the arena of '{device}' has {excess}")


@dataclass(frozen=True)
class PlanMemory(ModulePass):
    """Assign each `task.alloc` that is not an output an offset in its device's arena.

    If a greedy placement leaves gaps, `medium` effort searches briefly, and `high` for long.
    """

    name = "plan-memory"
    effort: Literal["low", "medium", "high"] = "medium"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in programs(op):
            plan_memory(function, self.effort)
