"""Kernels never allocate: a buffer too large for the stack becomes an argument."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...dialects.task.ops import AllocOp, LaunchOp, launches_by_callee
from ...dialects.tile.ops import MAX_STACK_BYTES, BufferOp, loops_around
from ...support.ir_types import spec_of
from ...support.rewriting import ops_in
from ..loop.editing import hoist_buffer, insert_before


def hoist_scratch(kernel: func.FuncOp, launches: list[LaunchOp]) -> None:
    for buffer in ops_in(kernel, BufferOp):
        if buffer.memory or spec_of(buffer.result).nbytes <= MAX_STACK_BYTES:
            continue
        for loop in reversed(loops_around(buffer)):
            if loop.binding:  # Iterations that run at the same time cannot share it.
                buffer = hoist_buffer(buffer, loop)
        argument = kernel.body.block.insert_arg(buffer.result.type, len(kernel.args))
        Rewriter.replace_op(buffer, [], [argument])
        kernel.update_function_type()
        for position, launch in enumerate(launches):
            insert_before(launch, scratch := AllocOp(spec_of(argument)))
            launches[position] = launch.replace(writes=[*launch.writes, scratch.result])


@dataclass(frozen=True)
class HoistScratch(ModulePass):
    """Have each launch allocate its kernel's large buffers, and pass them in."""

    name = "hoist-scratch"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for callee, launches in launches_by_callee(op).items():
            if isinstance(callee, func.FuncOp):
                hoist_scratch(callee, launches)
