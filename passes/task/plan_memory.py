"""Gives a program's temporaries offsets in the arenas, reusing the space of dead ones."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.passes import ModulePass

from ...dialects.task.ops import AllocOp, programs, root_of
from ...dialects.task.sizes import bound_names
from ...dialects.task.temporaries import lifetimes_in
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import explain
from ...support.maths.shapes import round_up
from ...support.sizes import is_static, typical
from ...support.sizes.evaluation import last_bound
from ...support.tensors.arrays import ALIGNMENT
from ...support.units import size
from .arena_packing import WORK, LiveBuffer, height_of, largest_live_total, packed


def temporaries(function: func.FuncOp) -> dict[tuple[str, str], dict[AllocOp, LiveBuffer]]:
    """At the typical sizes, by arena. The outputs are not among them: they are the caller's.

    An arena is a device's. Buffers that wait for a size from data have one of their own, which can
    then grow while the others hold values.
    """
    block = function.body.block
    assert block.last_op is not None
    outputs, bound = {root_of(x).owner for x in block.last_op.operands}, bound_names(block)
    arenas = defaultdict[tuple[str, str], list[AllocOp]](list)
    for alloc in ops_in(block, AllocOp):
        if alloc not in outputs:
            arenas[alloc.device, last_bound(spec_of(alloc.result).shape, bound)].append(alloc)
    lives = lifetimes_in(block, list(arenas.values()))
    return {
        key: {x: (lives[x].start, lives[x].stop, _aligned_size(x)) for x in allocs}
        for key, allocs in arenas.items()
    }


def _aligned_size(alloc: AllocOp) -> int:
    count = spec_of(alloc.result).nbytes
    return round_up(count if is_static(count) else max(typical(count), 1), ALIGNMENT)


def _place(allocs: Sequence[AllocOp], offsets: Sequence[int]) -> None:
    """If sizes vary, only the offsets' order is kept. It gives them again, or lower ones."""
    is_fixed = all(spec_of(alloc.result).is_static for alloc in allocs)
    levels = {offset: level for level, offset in enumerate(sorted(set(offsets)))}
    for alloc, offset in zip(allocs, offsets, strict=True):
        alloc.offset = IntegerAttr(offset, i64) if is_fixed else None
        alloc.stacked = None if is_fixed else IntegerAttr(levels[offset], i64)


def plan_memory(function: func.FuncOp, effort: str) -> None:
    for (device, _), by_alloc in temporaries(function).items():
        buffers = list(by_alloc.values())
        offsets = packed(buffers, WORK[effort])
        _place(list(by_alloc), offsets)
        height, least = height_of(buffers, offsets), largest_live_total(buffers)
        if height > least:
            excess = f"{size(height - least)} more than the {size(least)} that are live at once"
            explain(function, f"with effort={effort}, the arena of '{device}' has {excess}")


@dataclass(frozen=True)
class PlanMemory(ModulePass):
    """Assign each `task.alloc` that is not an output an offset in its device's arena.

    Where sizes vary it gets a level, and each call stacks the buffers in that order.
    If a greedy placement leaves gaps, `medium` effort searches briefly, and `high` for long.
    """

    name = "plan-memory"
    effort: Literal["low", "medium", "high"] = "medium"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in programs(op):
            plan_memory(function, self.effort)
