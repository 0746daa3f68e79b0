"""xDSL's common subexpression elimination, which the standard pipelines keep from vector IR."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass
from xdsl.transforms.common_subexpression_elimination import cse

from ..dialects.task.ops import kernels
from ..dialects.tile.levels import first_lowered_op
from .loop.primitive import answers_to
from .loop.schedule_catalog import scheduled_by_users


@dataclass(frozen=True)
class CommonSubexpressionElimination(ModulePass):
    """Merge ops that compute the same thing.

    With `lowered=false` it spares kernels of vector IR, and those that have a user's schedule,
    whose steps are for the kernel as it is written.
    """

    name = "cse"

    lowered: bool = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.lowered or not (spared := _spared(op)):
            cse(op)
            return
        for each in op.ops:
            if each not in spared:
                cse(each)


def _spared(module: ModuleOp) -> set[FuncOp]:
    subjects = scheduled_by_users(module)
    return {
        kernel
        for kernel in kernels(module)
        if first_lowered_op(kernel) or any(answers_to(kernel, name) for name in subjects)
    }
