"""Strided stores that an unrolled loop around them makes dense, as when B is packed in groups.

for g to 2 unroll                 each iteration's vector goes to a small buffer, and one shuffle
  for j vector: p[j, g] = ...     of that is stored whole
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects.tile.dependence import is_defined_in
from ...dialects.tile.indexed import variable
from ...dialects.tile.levels import is_mapped
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import BufferOp, StoreOp
from ...passes.loop.marking import MAX_LANES
from ...passes.vector.builder import OpBuilder
from ...support.ir.ir_types import spec_of
from ...support.sizes import is_static
from .accesses import Elements, is_private
from .bounds import unchecked_indices
from .indices import Indices, lane
from .marks import MarkedConversion
from .ranges import undecided


def _is_interleaved(store: StoreOp, group: ForOp, along: ForOp) -> bool:
    copies = group.unroll.value.data if group.unroll else 1
    if not is_static(group.trips, along.trips):
        return False
    own = group.index, along.index
    made = (x for x in (store.buffer, *store.indices, *along.operands) if x not in own)
    return (
        1 < group.trips <= copies
        and 1 < along.trips <= min(along.lanes, MAX_LANES // group.trips)
        and [store.position.stride(index) for index in own] == [1, group.trips]
        and not any(x.bind or x.instruction for x in (group, along))
        and not (store.mask or store.combiner or unchecked_indices(store))
        and not any(is_defined_in(value, group) for value in made)
        and all(
            x.operation is store or not group.is_ancestor(x.operation) for x in store.buffer.uses
        )
    )


@dataclass
class InterleaveStore(RewritePattern):
    builder: OpBuilder
    indices: Indices

    name, op_names = "interleave-store", ("tile.for",)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, group: ForOp, rewriter: PatternRewriter, /) -> None:
        if not (along := group.only_loop):
            return
        following = group.next_op  # So that the new stores keep their order, and can share indices.
        for store in [op for op in along.block.ops if isinstance(op, StoreOp)]:
            if _is_interleaved(store, group, along):
                self._interleave(store, group, along, following, rewriter)

    def _interleave(
        self,
        store: StoreOp,
        group: ForOp,
        along: ForOp,
        following: Operation | None,
        rewriter: PatternRewriter,
    ) -> None:
        lanes = lane(group.trips * along.trips)
        at = {group.index: lanes % group.trips, along.index: lanes // group.trips}
        conditions = undecided(x.substitute(at) for x in (*group.conditions, *along.conditions))
        if conditions is None:
            return
        builder, indices = self.builder, self.indices
        builder.move_to(group)
        builder.location = store.location
        spec = spec_of(store.buffer).reshaped([along.trips * group.trips])
        rows = builder.insert(BufferOp("rows", spec)).results[0]
        with builder.at(builder.block, following):
            source = at[group.index] * along.trips + at[along.index]
            value = Elements(builder, indices, rows, [source]).read()
            mask = indices.are_negative(conditions) if conditions else None
            index = [each.substitute(at) for each in store.expressions]
            Elements(builder, indices, store.buffer, index, mask, is_private(store)).write(value)
        store.redirect(rows, [variable(group.index) * along.trips + variable(along.index)])
        rewriter.notify_op_modified(store)


@dataclass(frozen=True)
class InterleaveStores(MarkedConversion):
    """Replace the strided stores that together fill a run of memory by a shuffle and one store."""

    name = "interleave-stores"

    def takes(self, kernel: func.FuncOp) -> bool:
        return not is_mapped(kernel)

    def kernel_patterns(self, kernel: func.FuncOp, builder: OpBuilder) -> Sequence[RewritePattern]:
        return [InterleaveStore(builder, Indices(builder))]
