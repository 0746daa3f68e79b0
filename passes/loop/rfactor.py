"""Factoring a reduction, so that the iterations of one of its loops become independent."""

from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile.dependence import describe_access, is_defined_in
from ...dialects.tile.indexed import variable
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import BufferOp, LoadOp, StoreOp
from ...dialects.tile.scalars import constant_op, identity
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import inherit_location
from ...support.ir.rewriting import move, ops_in
from ...support.sizes import larger
from .body import Body
from .editing import (
    accesses_to,
    insert_before,
    refusal,
    require_free_labels,
    require_plain_scope,
    require_unmarked,
)
from .primitive import Primitive

_ACTION = "rfactor"


@dataclass(frozen=True)
class Rfactor(Primitive):
    """Give each iteration of `loop` an accumulator of its own, and combine those afterwards.

    The iterations are then independent, and can be bound. This is Halide's `rfactor`.

        total = 0                           for s
        for s                                 s.own = 0
          for k: total += x[s, k]     ->      for k: s.own += x[s, k]
                                              s.parts[s] = s.own
                                            total = 0
                                            for s.combine: total += s.parts[s.combine]
    """

    name = "loop-rfactor"
    loop: str
    reassociate: bool = False

    def rewrite(self, kernel: Body) -> None:
        for loop in kernel.loops(self.loop):
            _factor(loop, self._updates(loop))

    def _updates(self, loop: ForOp) -> list[StoreOp]:
        """Those of the one accumulator, which is all that the loop may write."""
        require_unmarked(loop, _ACTION)
        require_plain_scope(loop, _ACTION)
        require_free_labels(loop, _ACTION, [f"{self.loop}.combine"])
        stores = [op for op in ops_in(loop, StoreOp) if not is_defined_in(op.buffer, loop)]
        if not stores:
            raise refusal(loop, _ACTION, "it has no accumulator")
        first = stores[0]
        spec = spec_of(first.buffer)
        if spec.rank or not first.combiner:
            raise refusal(loop, _ACTION, f"{describe_access(first)} is not a scalar's update")
        for access in (*stores, *accesses_to(first.buffer, loop)):
            is_update = isinstance(access, StoreOp) and access.combiner == first.combiner
            if not is_update or access.buffer is not first.buffer:
                reason = f"it has {describe_access(access)} beside {describe_access(first)}"
                raise refusal(loop, _ACTION, reason)
        if spec.element.is_float and first.combiner in ("add", "mul") and not self.reassociate:
            reason = "the result rounds, so pass reassociate=True to allow any order"
            raise refusal(loop, _ACTION, reason)
        return stores


def _factor(loop: ForOp, updates: list[StoreOp]) -> None:
    label, total, combiner = loop.label.data, updates[0].buffer, updates[0].combiner or ""
    spec, start = spec_of(total), _initialization(total, loop)
    parts = BufferOp(f"{label}.parts", spec.reshaped([larger(loop.trips, 0)]))
    insert_before(loop, parts)

    own = BufferOp(f"{label}.own", spec)
    neutral = constant_op(identity(combiner, spec.element), spec.element)
    first = next(iter(loop.block.ops))
    insert_before(first, own, neutral, StoreOp(neutral.result, own.result, []))
    for update in updates:
        update.redirect(own.result, [])
    result = LoadOp(own.result, [])
    keeping = result, StoreOp(result.result, parts.result, [variable(loop.index)])

    combine = ForOp(f"{label}.combine", loop.trips)
    index = variable(combine.index)
    combine.set_expressions([each.substitute({loop.index: index}) for each in loop.conditions])
    part = LoadOp(parts.result, [index])
    combine.block.add_ops([part, StoreOp(part.result, total, [], combiner)])
    for op in (*keeping, combine):
        inherit_location(op, updates[0].location)
    loop.block.add_ops(keeping)
    Rewriter.insert_op(combine, InsertPoint.after(loop))
    move(start, InsertPoint.before(combine))


def _initialization(total: SSAValue, loop: ForOp) -> list[Operation]:
    """The ops just before `loop` that make and set its accumulator, which it no longer needs."""
    ops: list[Operation] = []
    op = loop.prev_op
    while op and (op is total.owner or (isinstance(op, StoreOp) and op.buffer is total)):
        ops.insert(0, op)
        op = op.prev_op
    return ops
