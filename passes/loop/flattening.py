"""Running a perfect nest's iterations by their row-major position, under any other loops."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, count

from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import LoadOp, StoreOp
from ...dialects.tile.ops import CheckedIndexOp, is_pure
from ...support.ir.rewriting import move, ops_in
from ...support.maths.affine import Affine
from ...support.maths.row_major import delinearize
from ...support.sizes import at_most, larger, lower_bound
from .editing import insert_before, nest, substitute


def _extents(loops: Sequence[ForOp]) -> list[int]:
    return [loop.trips if at_most(0, loop.trips) else larger(loop.trips, 0) for loop in loops]


def iterations_of(loops: Sequence[ForOp]) -> int:
    """Of a perfect nest, with those that its conditions skip."""
    return math.prod(_extents(loops))


def free_label(name: str, ops: Sequence[Operation]) -> str:
    """`name`, with a number if a loop around these ops or in them has it already."""
    taken = {x.label.data for op in ops for x in (*loops_around(op), *ops_in(op, ForOp))}
    choices = chain([name], (f"{name}{number}" for number in count(2)))
    return next(choice for choice in choices if choice not in taken)


def nest_before(anchor: Operation, *loops: tuple[str, int]) -> list[ForOp]:
    """A new, empty nest, with names that no loop around `anchor` or in it has."""
    made = nest((free_label(name, [anchor]), extent) for name, extent in loops)
    insert_before(anchor, made[0])
    return made


def flatten_into(host: ForOp, loops: Sequence[ForOp], position: Affine) -> None:
    """Have `host` run the iteration at `position` of a perfect nest, which is erased.

    It gets the nest's conditions, and one for the positions past its end. No order is checked.
    """
    indices = (loop.index for loop in loops)
    values = dict(zip(indices, delinearize(position, _extents(loops)), strict=True))
    own = (condition.substitute(values) for loop in loops for condition in loop.conditions)
    conditions = dict.fromkeys([*host.conditions, position - iterations_of(loops), *own])
    host.conditions = [condition for condition in conditions if condition.maximum() >= 0]
    for op in list(loops[-1].block.ops):
        move([op], InsertPoint.at_end(host.block))
        substitute(op, values)
    Rewriter.erase_op(loops[0])


def perfected_nest(outermost: ForOp) -> Iterator[ForOp]:
    """The loops of a nest that is made perfect as it is gone through, by sinking scalar ops."""
    loop: ForOp | None = outermost
    while loop:
        yield loop
        if isinstance(inner := loop.block.last_op, ForOp) and not inner.instruction:
            before = list(loop.block.ops)[:-1]
            if all(_may_sink(op, inner) for op in before):
                move(before, InsertPoint.at_start(inner.block))
        loop = loop.only_loop


def _may_sink(op: Operation, loop: ForOp) -> bool:
    if any(result in loop.operands for result in op.results):
        return False
    if isinstance(op, LoadOp):
        return all(store.buffer is not op.buffer for store in ops_in(loop, StoreOp))
    if isinstance(op, CheckedIndexOp):  # Its error must not be lost.
        return lower_bound(loop.trips) > 0 and not loop.conditions
    return is_pure(op)
