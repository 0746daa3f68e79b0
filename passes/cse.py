"""xDSL's common subexpression elimination, which the standard pipelines keep from vector IR."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.transforms.common_subexpression_elimination import cse

from ..dialects.task.ops import kernels
from ..dialects.tile.levels import first_lowered_op


@dataclass(frozen=True)
class CommonSubexpressionElimination(ModulePass):
    """Merge ops that compute the same thing. With `lowered=false`, not in kernels of vector IR."""

    name = "cse"

    lowered: bool = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.lowered or not (spared := set(filter(first_lowered_op, kernels(op)))):
            cse(op)
            return
        for each in op.ops:
            if each not in spared:
                cse(each)
