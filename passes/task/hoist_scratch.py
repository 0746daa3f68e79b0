"""Kernels never allocate: buffers that are symbolic or too large for the stack become arguments."""

import math
from dataclasses import dataclass
from itertools import accumulate

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...dialects.program.module import DEVICE
from ...dialects.task.ops import AllocOp, LaunchOp, kernels, launches_by_callee
from ...dialects.tile.levels import MAPPED, SCRATCH, scratch_count
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import MAX_STACK_BYTES, BufferOp
from ...support.ir.ir_types import spec_of
from ...support.ir.labels import add_argument, label_of
from ...support.ir.records import to_attribute
from ...support.ir.rewriting import ops_in
from ...support.sizes import upper_bound
from ..loop.editing import hoist_buffer, insert_before, retype
from ..loop.slots import share_slots


def _too_large(kernel: func.FuncOp) -> list[BufferOp]:
    """The buffers that remain when the smallest have filled the stack."""
    if MAPPED in kernel.attributes:  # `assign-memory-spaces` has chosen, and moved them out.
        return [op for op in kernel.body.ops if isinstance(op, BufferOp)]

    def stack_bytes(buffer: BufferOp) -> float:
        spec = spec_of(buffer.result)
        return spec.nbytes if spec.is_static else math.inf

    buffers = sorted(ops_in(kernel, BufferOp), key=stack_bytes)
    totals = accumulate(map(stack_bytes, buffers))
    return [op for op, total in zip(buffers, totals, strict=True) if total > MAX_STACK_BYTES]


def _fix_bounded_extents(kernel: func.FuncOp) -> None:
    """A buffer that is small at every size can stay on the stack, at its greatest."""
    for buffer in ops_in(kernel, BufferOp):
        spec = spec_of(buffer.result)
        bounds = [max(upper_bound(extent), 1) for extent in spec.shape]
        if not spec.is_static and math.prod(bounds) * spec.element.size <= MAX_STACK_BYTES:
            retype(buffer, spec.reshaped(map(int, bounds)))


def _threaded_around(buffer: BufferOp) -> ForOp | None:
    return next((loop for loop in loops_around(buffer) if loop.binding == "threads"), None)


def hoist_scratch(kernel: func.FuncOp, launches: list[LaunchOp]) -> None:
    _fix_bounded_extents(kernel)
    for grid in dict.fromkeys(filter(None, map(_threaded_around, _too_large(kernel)))):
        share_slots(grid)  # Or else there would be a copy of the buffer for every iteration.
    for buffer in _too_large(kernel):
        for loop in reversed(loops_around(buffer)):
            if loop.binding:  # Iterations that run at the same time cannot share it.
                buffer = hoist_buffer(buffer, loop)
        argument = add_argument(kernel, buffer.result.type, label_of(buffer.result))
        Rewriter.replace_op(buffer, [], [argument])
        if not launches:
            kernel.attributes[SCRATCH] = to_attribute(scratch_count(kernel) + 1)
        for position, launch in enumerate(launches):
            insert_before(launch, scratch := AllocOp(spec_of(argument)))
            launches[position] = launch.replace(writes=[*launch.writes, scratch.result])


@dataclass(frozen=True)
class HoistScratch(ModulePass):
    """Have each launch allocate its kernel's large buffers, and pass them in."""

    name = "hoist-scratch"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        launches = launches_by_callee(op)
        for kernel in kernels(op):
            if kernel in launches or MAPPED in kernel.attributes or DEVICE not in kernel.attributes:
                hoist_scratch(kernel, launches.get(kernel, []))
