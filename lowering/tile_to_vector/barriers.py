"""Removes barriers, since the host's threads cannot wait for each other."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from ...dialects.program.module import DEVICE
from ...dialects.tile.barrier import BarrierOp, barriers_of, holds_barrier
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import MAX_STACK_BYTES, BufferOp
from ...passes.conversion import Conversion
from ...passes.loop.barrier_removal import distribute_at_barriers
from ...passes.vector.rewriting import host_kernels
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import error_at
from ...support.ir.rewriting import ancestors, ops_in
from ...support.sizes import is_static


def _stack_bytes(kernel: Operation) -> int:
    return sum(spec_of(buffer.result).nbytes for buffer in ops_in(kernel, BufferOp))


class DistributeAtBarriers(RewritePattern):
    """Rewrites the outermost loop that waits at a barrier, with the loops in it that do."""

    op_names = (ForOp.name,)

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not isinstance(op, ForOp) or not barriers_of(op):
            return
        kernel = next(outer for outer in ancestors(op) if isinstance(outer, func.FuncOp))
        rewriter.notify_op_modified(op)
        distribute_at_barriers(op)
        what = f"what lives across the barriers of '{op.label.data}'"
        if not is_static(needed := _stack_bytes(kernel)):
            message = f"{what} must be on the stack, but its size varies by call"
            raise error_at(op, message, ["keep the values in a buffer that is outside the loop"])
        if needed > MAX_STACK_BYTES:
            message = f"with {what}, the kernel's buffers take {needed} bytes of stack"
            notes = ["make the loop shorter, or keep the values in a buffer that is outside it"]
            raise error_at(op, f"{message}, but the limit is {MAX_STACK_BYTES}", notes)


@dataclass(frozen=True)
class LowerBarriers(Conversion):
    """Split the host's bound loops at their barriers, so that no thread waits within a loop."""

    name = "lower-barriers"

    def roots(self, module: ModuleOp) -> Iterable[Operation]:
        return filter(holds_barrier, host_kernels(module))

    def patterns(self, root: Operation) -> Sequence[RewritePattern]:
        return [DistributeAtBarriers()]

    def lowers(self, op: Operation) -> bool:
        return isinstance(op, BarrierOp) and not any(DEVICE in x.attributes for x in ancestors(op))
