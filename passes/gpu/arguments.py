"""Only its launches know where a kernel's buffers start and whether they overlap."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ...dialects.task import ops as task
from ...dialects.tile.levels import is_mapped
from ...dialects.vector.arguments import ALIGNED, NOALIAS, annotate, given_arguments
from ...support.ir.ir_types import is_buffer
from ...support.ir.records import to_attribute
from ...support.sizes.size import polynomial_of
from ...support.tensors.arrays import ALIGNMENT


def _alignment(buffer: SSAValue) -> int:
    """At any value of the sizes."""
    root, start = task.root_of(buffer).owner, task.extent_of(buffer).start
    if isinstance(root, task.AllocOp) and root.start is not None:
        start += root.start
    return math.gcd(ALIGNMENT, *polynomial_of(start).terms.values())


def _annotate(kernel: func.FuncOp, launches: Sequence[task.LaunchOp]) -> None:
    """With what holds in all these launches. With none, each buffer is an allocation of its own."""
    aliased = {at for launch in launches for pair in launch.overlapping() for at in pair}
    for at, argument in enumerate(given_arguments(kernel)):
        if not is_buffer(argument):
            continue
        alignment = math.gcd(ALIGNMENT, *(_alignment(launch.operands[at]) for launch in launches))
        noalias = None if at in aliased else UnitAttr()
        annotate(kernel, argument, {ALIGNED: to_attribute(alignment), NOALIAS: noalias})


@dataclass(frozen=True)
class AnnotateArguments(ModulePass):
    """Tell each kernel of a GPU how its buffers are aligned, and which overlap no other.

    Wide loads and stores need `tegula.alignment`, and `restrict` needs `tegula.noalias`.
    """

    name = "annotate-arguments"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        launches = task.launches_by_callee(op)
        for kernel in filter(is_mapped, task.kernels(op)):
            _annotate(kernel, launches.get(kernel, []))
