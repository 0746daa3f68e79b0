"""Sharing a grid of any size among a bounded number of slots, which can each own a buffer."""

import math
from itertools import takewhile

from xdsl.dialects.builtin import StringAttr
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile.barrier import holds_barrier
from ...dialects.tile.copies import perfect_nest
from ...dialects.tile.indexed import variable
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import AccessOp
from ...support.ir.rewriting import fresh_name, move, ops_in
from ...support.maths.row_major import delinearize
from ...support.maths.shapes import ceil_div
from ...support.sizes import at_most, is_static, larger, smaller, upper_bound
from .editing import insert_before, is_in_range, nest, substitute
from .marking import unsafe_marks

SLOTS = 64  # Several for each core of most machines, so that work stealing can balance them.


def share_slots(outermost: ForOp) -> None:
    """Deal a symbolic grid's iterations out to `SLOTS` slots, each of which runs its own in order.

        for i to n bind threads           for slot to min(n, 64) bind threads
          for j to 8 bind threads   ->      for item to each where slot * each + item < 8 n
            ... i, j                          ... (slot * each + item) // 8, (...) % 8

    It is left alone if a mark or an index could then no longer be proved safe.
    """
    grid = _grid(outermost)
    extents = [x.trips if at_most(0, x.trips) else larger(x.trips, 0) for x in grid]
    items = math.prod(extents)
    if is_static(items) or upper_bound(items) <= SLOTS or holds_barrier(outermost):
        return
    taken = {loop.label.data for loop in (*loops_around(outermost), *ops_in(outermost, ForOp))}
    each = ceil_div(items, SLOTS)
    slot, item = nest(
        [(fresh_name("slot", taken), smaller(items, SLOTS)), (fresh_name("item", taken), each)]
    )
    slot.bind = StringAttr("threads")
    position = variable(slot.index) * each + variable(item.index)

    insert_before(outermost, slot, copy := outermost.clone())
    copies = _grid(copy)
    values = dict(zip((x.index for x in copies), delinearize(position, extents), strict=True))
    conditions = [condition.substitute(values) for loop in copies for condition in loop.conditions]
    item.set_expressions([position - items, *conditions])
    move(copies[-1].block.ops, InsertPoint.at_end(item.block))
    for op in list(item.block.ops):
        substitute(op, values)
    Rewriter.erase_op(copy)
    lost = _unproved(slot)
    Rewriter.erase_op(slot if lost and lost > _unproved(outermost) else outermost)


def _grid(outermost: ForOp) -> list[ForOp]:
    return list(takewhile(lambda loop: loop.binding == "threads", perfect_nest(outermost)))


def _unproved(outermost: ForOp) -> int:
    marks = sum(1 for loop in ops_in(outermost, ForOp) for _ in unsafe_marks(loop))
    return marks + sum(not is_in_range(access) for access in ops_in(outermost, AccessOp))
