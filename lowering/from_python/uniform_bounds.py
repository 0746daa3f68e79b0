"""A loop with a barrier may have bounds from data, if all the iterations that wait share them."""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from ...dialects.tile.barrier import BarrierOp
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import LoadOp, StoreOp
from ...dialects.tile.ops import CheckedIndexOp, is_pure
from ...support.ir.rewriting import move, ops_in
from ...support.sizes import lower_bound


def hoist_uniform_bounds(kernel: func.FuncOp) -> None:
    """A trace computes a bound where it is used, and there it could differ between iterations."""
    for barrier in ops_in(kernel, BarrierOp):
        outermost, *inner = barrier.nest
        for depth, loop in enumerate(inner):
            around = [outermost, *inner[:depth]]
            if any(x.conditions or lower_bound(x.trips) < 1 for x in around):
                break  # A check that might not have run must not fail.
            if not loop.bind and (ops := _invariant_slice(loop.indices, outermost)):
                move(ops, InsertPoint.before(outermost))


def _invariant_slice(values: Sequence[SSAValue], scope: ForOp) -> list[Operation] | None:
    """The ops in `scope` that compute these, in order. None if its iterations may disagree."""
    written = {store.buffer for store in ops_in(scope, StoreOp)}
    needed: set[Operation] = set()
    waiting = [value for value in values if isinstance(value.owner, Operation)]
    while waiting:
        op = waiting.pop().owner
        if op in needed or not scope.is_ancestor(op):
            continue
        is_stable_load = isinstance(op, LoadOp) and op.buffer not in written
        if not isinstance(op, Operation) or not (
            is_stable_load or isinstance(op, CheckedIndexOp) or is_pure(op)
        ):
            return None
        needed.add(op)
        waiting += op.operands
    return [op for op in scope.walk() if op in needed]
