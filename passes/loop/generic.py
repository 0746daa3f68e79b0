"""The schedule that any kernel can have: threads on the outside and vectors on the inside."""

from xdsl.dialects import func
from xdsl.ir import Operation

from ...dialects.tile.copies import perfect_nest
from ...dialects.tile.dependence import carried
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import AccessOp
from ...support.ir_types import spec_of
from ...support.rewriting import ops_in
from ...support.watching import explain
from .marking import MAX_LANES, bind, vector_obstacle, vectorize

# Scalar operations below which handing work to another core costs more than it saves.
MIN_THREADED_WORK = 32_768
_VECTORS_IN_FLIGHT = 2  # Independent chains, to hide the latency of each.


def work_in(op: Operation) -> int:
    """The number of scalar ops that one run of `op` executes, at most."""
    if not isinstance(op, ForOp):
        return 1
    return op.trips * sum(map(work_in, op.block.ops))


def schedule_generically(kernel: func.FuncOp, vector_bytes: int) -> None:
    loops = ops_in(kernel, ForOp)
    for loop in loops:
        if loop.trips > 1 and len(ops_in(loop, ForOp)) == 1:
            _vectorize(loop, vector_bytes)
    for outermost in loops:
        if not loops_around(outermost):
            _thread(outermost)


def _vectorize(loop: ForOp, vector_bytes: int) -> None:
    if obstacle := vector_obstacle(loop, reassociate=True):
        explain(loop, f"the loop '{loop.label.data}' is not vectorized: {obstacle}")
        return
    sizes = [spec_of(access.buffer).element.size for access in ops_in(loop, AccessOp)]
    lanes = _VECTORS_IN_FLIGHT * vector_bytes // max([4, *sizes])
    vectorize(loop, min(lanes, loop.trips, MAX_LANES), reassociate=True)


def _thread(outermost: ForOp) -> None:
    """Bind the leading parallel loops. A vector loop is bound only if it is all that there is."""
    if (work := work_in(outermost)) < MIN_THREADED_WORK:
        small = f"it has {work} operations, and threads pay from {MIN_THREADED_WORK}"
        explain(outermost, f"the loop '{outermost.label.data}' is not threaded: {small}")
        return
    iterations = 1
    for loop in perfect_nest(outermost):
        dependence = next(carried(loop), None)
        if dependence and iterations == 1:
            explain(loop, f"the loop '{loop.label.data}' is not threaded: {dependence}")
        if dependence or (loop.vector and iterations > 1):
            return
        bind(loop, "threads")
        iterations *= loop.trips
