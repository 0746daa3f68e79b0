"""Splitting a loop into nested ones, and taking the tails that this leaves out of the way."""

import functools
import math
from collections.abc import Sequence

from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile.dependence import is_defined_in
from ...dialects.tile.indexed import variable
from ...dialects.tile.indexing import value_of
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import StoreOp
from ...dialects.tile.ops import CheckedIndexOp
from ...dialects.tile.work import MAX_SKIPPED
from ...support.ir.ir_types import MAX_ELEMENTS
from ...support.ir.rewriting import move, ops_in
from ...support.maths.affine import Affine
from ...support.maths.row_major import delinearize, linearize
from ...support.maths.shapes import ceil_div
from ...support.sizes import exact_quotient, lower_bound, smaller, upper_bound
from ...support.sizes.size import common_factor, is_static
from .editing import (
    attach,
    facts_at,
    insert_before,
    nest,
    refusal,
    require_free_labels,
    require_unmarked,
    substitute,
)


def tile(loop: ForOp, sizes: Sequence[int]) -> list[ForOp]:
    """Split `i` into `i.0`, `i.1`, ..., where the inner loops have the extents `sizes`.

    If they do not divide the extent, the tail is masked by a condition:

        for i to 20       ->      for i.0 to 3
                                    for i.1 to 8 where i.0 * 8 + i.1 < 20
    """
    require_unmarked(loop, "tile")
    # A symbolic size may be 0 only if it divides the extent, which is then 0 too.
    bound = lower_bound if exact_quotient(loop.trips, math.prod(sizes)) is None else upper_bound
    if min(map(bound, sizes), default=0) < 1:
        raise refusal(loop, "tile", f"sizes must be positive, but are {list(sizes)}")
    if lower_bound(math.prod(sizes)) > MAX_ELEMENTS:
        reason = f"a tile may have {MAX_ELEMENTS} iterations, but its sizes are {list(sizes)}"
        raise refusal(loop, "tile", reason)
    extents = [ceil_div(loop.trips, math.prod(sizes)), *sizes]
    names = [f"{loop.label.data}.{level}" for level in range(len(extents))]
    require_free_labels(loop, "tile", names)

    loops = nest(zip(names, extents, strict=True))
    index = linearize([variable(new.index) for new in loops], extents)
    conditions = [condition.substitute({loop.index: index}) for condition in loop.conditions]
    if math.prod(extents) != loop.trips:
        conditions.append(index - loop.trips)
    first = variable(loops[0].index) * math.prod(sizes)
    conditions += [end.substitute({loop.index: first}) for end in _open_ends(loop)]
    attach(conditions, loops)
    insert_before(loop, loops[0])
    move(loop.block.ops, InsertPoint.at_end(loops[-1].block))
    substitute(loops[-1], {loop.index: index})
    Rewriter.erase_op(loop)
    return loops


def _open_ends(loop: ForOp) -> list[Affine]:
    """The conditions that may end a long loop anywhere, and so must end that over its tiles."""
    if not is_static(loop.trips) or loop.trips <= MAX_SKIPPED:
        return []
    ends = (x for x in loop.conditions if lower_bound(x.stride(loop.index) or 0) > 0)
    return [end for end in ends if end.substitute({loop.index: 0}).terms]


def coalesce(outer: ForOp, inner: ForOp) -> ForOp:
    """Make one loop of a perfect nest of two, which have no conditions and no negative extents.

    for i to 3                ->      for j to 24
      for j to 8: ... i, j              ... j // 8, j % 8
    """
    (loop,) = nest([(inner.label.data, outer.trips * inner.trips)])
    row, column = delinearize(variable(loop.index), [outer.trips, inner.trips])
    insert_before(outer, loop)
    move(inner.block.ops, InsertPoint.at_end(loop.block))
    substitute(loop, {outer.index: row, inner.index: column})
    Rewriter.erase_op(outer)
    return loop


def peel(loop: ForOp, inner: str) -> None:
    """Split `loop` in two, so that the loops called `inner` in it need no condition.

    The first copy takes the full tiles. The second takes the last one, with a shorter inner loop:

        for i.0 to 3                              for i.0 to 2
          for i.1 to 8                  ->          for i.1 to 8
            where i.0 * 8 + i.1 < 20              for i.0 to 3 where i.0 > 1
                                                    for i.1 to 4

    If the extent is symbolic, the second copy runs at most once and keeps its condition.
    """
    masked = [op for op in ops_in(loop, ForOp)[1:] if op.label.data == inner and op.conditions]
    if not masked:
        return
    condition = masked[0].conditions[0]
    # The condition is `start + offset < 0`, where only the offset changes within an iteration.
    inside = {value_of(var) for var in condition.variables() if var.key is not loop.index}
    start = condition.substitute({value: 0 for value in inside if is_defined_in(value, loop)})
    offset = condition - start
    if (step := start.stride(loop.index)) is None or lower_bound(step) < 0:
        raise refusal(loop, "peel", f"the condition on '{inner}' does not fail last")
    if offset.minimum() < 0 or math.isinf(offset.maximum()):
        raise refusal(loop, "peel", f"the condition on '{inner}' is not the tail of a tiling")

    end = start + int(offset.maximum())
    for part in ([end], [-end - 1, start], [-start - 1]):  # Full, partial, and beyond the end.
        copy = loop.clone()
        insert_before(loop, copy)
        own = {loop.index: variable(copy.index)}
        copy.set_expressions(
            [*copy.conditions, *(in_lowest_terms(c).substitute(own) for c in part)]
        )
        _tighten(copy, facts_at(copy))
    Rewriter.erase_op(loop)


def in_lowest_terms(negative: Affine) -> Affine:
    """The same condition, with the common factor of its terms divided out."""
    step = functools.reduce(common_factor, negative.terms.values(), 0)
    if not step or not is_static(step):
        return negative
    return Affine({x: c // step for x, c in negative.terms.items()}, negative.constant // step)


def _fixed_value(expression: Affine, facts: list[Affine]) -> int | None:
    """The integer or the size that it equals wherever `facts` hold, if there is one."""
    if not expression.terms:
        return expression.constant
    least = expression.minimum(facts)
    return int(least) if least == expression.maximum(facts) else None


def _tighten(loop: ForOp, facts: list[Affine]) -> None:
    """Drop what `facts` decide: conditions that hold, and iterations or loops where one fails."""
    kept: list[Affine] = []
    for condition in loop.conditions:
        if condition.minimum(facts + kept) >= 0:
            Rewriter.erase_op(loop)
            return
        rest = condition - variable(loop.index)
        if not rest.uses(loop.index) and (value := _fixed_value(rest, facts)) is not None:
            loop.trips = smaller(loop.trips, -value)
        elif condition.maximum(facts + kept) >= 0:
            kept.append(condition)
    loop.set_expressions(kept)
    for inner in [op for op in loop.block.ops if isinstance(op, ForOp)]:
        _tighten(inner, [*facts, *loop.conditions])
    if not any(isinstance(op, StoreOp | CheckedIndexOp) for op in loop.walk()):
        Rewriter.erase_op(loop)
