"""Gives a program's temporaries offsets in one arena, reusing the space of dead ones."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.ir import Block
from xdsl.passes import ModulePass

from ...dialects.task.ops import AllocOp, root_of
from ...support.elements import ALIGNMENT
from ...support.ir_types import spec_of
from ...support.programs import functions
from .packing import pack_buffers


def plan_memory(block: Block) -> None:
    lifetimes: dict[AllocOp, tuple[int, int]] = {}
    for step, op in enumerate(block.ops):
        owners = (root_of(operand).owner for inner in op.walk() for operand in inner.operands)
        for alloc in (owner for owner in owners if isinstance(owner, AllocOp)):
            lifetimes[alloc] = lifetimes.get(alloc, (step, 0))[0], step + 1
            if isinstance(op, func.ReturnOp):  # Outputs belong to the caller.
                del lifetimes[alloc]
    sizes = [-(-spec_of(alloc.result).nbytes // ALIGNMENT) * ALIGNMENT for alloc in lifetimes]
    buffers = [(*life, size) for life, size in zip(lifetimes.values(), sizes, strict=True)]
    for alloc, offset in zip(lifetimes, pack_buffers(buffers), strict=True):
        alloc.offset = IntegerAttr(offset, i64)


@dataclass(frozen=True)
class PlanMemory(ModulePass):
    """Assign each `task.alloc` that is not an output an offset in the arena."""

    name = "plan-memory"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            if len(function.body.blocks) == 1:
                plan_memory(function.body.block)
