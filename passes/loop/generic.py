"""The schedule that any kernel can have: threads on the outside and vectors on the inside."""

import math

from xdsl.dialects import func
from xdsl.ir import Operation

from ...dialects.tile.copies import perfect_nest
from ...dialects.tile.dependence import is_parallel
from ...dialects.tile.ops import AccessOp, ForOp, loops_around
from ...support.ir_types import spec_of
from ...support.rewriting import ops_in
from .marking import bind, vector_obstacle, vectorize

# Scalar operations below which handing work to another core costs more than it saves.
MIN_THREADED_WORK = 32_768
_VECTORS_IN_FLIGHT = 2  # Independent chains, to hide the latency of each.


def work_in(op: Operation) -> int:
    """The number of scalar ops that one run of `op` executes, at most."""
    if not isinstance(op, ForOp):
        return 1
    return op.trips * sum(map(work_in, op.block.ops))


def schedule_generically(kernel: func.FuncOp, vector_bytes: int) -> None:
    for loop in ops_in(kernel, ForOp):
        if loop.trips > 1 and vector_obstacle(loop, reassociate=True) is None:
            sizes = [spec_of(access.buffer).element.size for access in ops_in(loop, AccessOp)]
            lanes = _VECTORS_IN_FLIGHT * vector_bytes // max([4, *sizes])
            vectorize(loop, min(lanes, loop.trips), reassociate=True)
    for outermost in ops_in(kernel, ForOp):
        if not loops_around(outermost) and work_in(outermost) >= MIN_THREADED_WORK:
            _thread(perfect_nest(outermost))


def _thread(loops: list[ForOp]) -> None:
    """Bind the leading parallel loops. A vector loop is bound only if it is all that there is."""
    bound: list[ForOp] = []
    for loop in loops:
        enough = loop.vector and math.prod(outer.trips for outer in bound) > 1
        if enough or not is_parallel(loop):
            return
        bind(loop, "threads")
        bound.append(loop)
