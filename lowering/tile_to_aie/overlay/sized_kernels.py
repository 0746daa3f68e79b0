"""What of a kernel on an overlay may depend on symbolic sizes.

Those are its arguments' shapes, the trip counts of loops around copies, addresses in DRAM, and
conditions. Whatever a core holds or computes in one call is static.
"""

from xdsl.dialects import func
from xdsl.ir import Block

from ....dialects.tile.loops import ForOp, loops_around
from ....dialects.tile.memory import AccessOp, BufferOp
from ....support.ir.ir_types import spec_of
from ....support.ir.labels import label_of
from ....support.ir.rewriting import ops_in
from ....support.maths.affine import Affine
from ....support.sizes import is_static
from ..dataflow import AXES, refusal


def is_sized(expression: Affine) -> bool:
    """Whether it has a symbolic size, or the index of a loop that runs up to one."""
    owners = (getattr(var.key, "owner", None) for var in expression.variables())
    loops = (owner.parent_op() for owner in owners if isinstance(owner, Block))
    trips = (loop.trips for loop in loops if isinstance(loop, ForOp))
    return not is_static(*expression.numbers(), *trips)


def require_static_cores(kernel: func.FuncOp) -> None:
    for op in ops_in(kernel, BufferOp):
        if not (spec := spec_of(op.result)).is_static:
            raise refusal(op, f"%{label_of(op.result)} is {spec}, but a core's memory is fixed")
    for loop in (loop for loop in ops_in(kernel, ForOp) if not is_static(loop.trips)):
        runs = f"'{loop.label.data}' has {loop.trips} iterations"
        nested = (x for x in ops_in(loop, AccessOp) if x.parent_op() is not loop)
        if loop.binding in AXES or not any(access.buffer in kernel.args for access in nested):
            raise refusal(loop, f"{runs}, but only those of a loop around copies may vary")
        if not all(is_static(outer.trips) for outer in loops_around(loop)):
            raise refusal(loop, f"{runs}, and is in another loop whose number varies")
