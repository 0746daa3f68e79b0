"""Splitting a reduction into partial results that do not depend on each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile.dependence import carried
from ...dialects.tile.indexed import variable
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import BufferOp, LoadOp, StoreOp
from ...dialects.tile.scalars import constant_op, identity
from ...support.ir.ir_types import spec_of
from ...support.ir.labels import label_of
from ...support.ir.locations import inherit_location
from ...support.ir.rewriting import move, ops_in
from ...support.maths.shapes import ceil_div
from .body import Body
from .editing import (
    accesses_to,
    facts_at,
    insert_before,
    is_in_range,
    refusal,
    require_unmarked,
)
from .flattening import flatten_into, iterations_of, nest_before
from .primitive import Primitive

_ACTION = "split the reduction in"


class SplitLoops(NamedTuple):
    """What takes the place of a reduction."""

    parts: ForOp
    """Its iterations are independent."""
    steps: ForOp
    """Over the terms of one part."""
    combining: ForOp
    """A reduction again, of the partial results."""


def accumulations(loop: ForOp) -> list[StoreOp]:
    """The updates of an element that is the same in all iterations, and is outside the loop."""
    updates = (store for store in ops_in(loop, StoreOp) if store.combiner)
    return [x for x in updates if x.is_invariant_in(loop) and not loop.is_ancestor(x.buffer.owner)]


def split_obstacle(loops: Sequence[ForOp], *, reassociate: bool) -> str | None:
    """Why the iterations of a perfect nest cannot be dealt out to parts, if so."""
    outermost = loops[0]
    updates = [x for x in accumulations(outermost) if _is_fixed_in(x, outermost)]
    if not updates:
        return "it accumulates into no fixed element"
    for update in updates:
        others = accesses_to(update.buffer, outermost)
        if any(x not in updates or getattr(x, "combiner", None) != update.combiner for x in others):
            return f"%{label_of(update.buffer)} is also used in another way"
        if not is_in_range(update, facts_at(outermost)):
            return f"an update of %{label_of(update.buffer)} may be out of range"
    for dependence in (each for loop in loops for each in carried(loop)):
        if dependence.source not in updates:
            return str(dependence)
        if not (reassociate or dependence.is_exact_reduction):
            return f"{dependence}; the sum rounds, so pass reassociate=True to allow any order"
    return None


def _is_fixed_in(update: StoreOp, loop: ForOp) -> bool:
    return not any(loop.is_ancestor(index.owner) for index in update.indices)


def split_reduction(loops: Sequence[ForOp], parts: int, *, interleave: bool) -> SplitLoops:
    """Deal out the iterations of a perfect nest that has no `split_obstacle`, in runs or in turn.

    for k to 100                 partials[4]
      total += x[k]      ->      for k.part to 4
                                   partial = 0
                                   for k.step to 25: partial += x[k.part * 25 + k.step]
                                   partials[k.part] = partial
                                 for k.sum to 4: total += partials[k.sum]
    """
    outermost, name = loops[0], loops[-1].label.data
    each = ceil_div(iterations_of(loops), parts)
    part, step = nest_before(outermost, (f"{name}.part", parts), (f"{name}.step", each))
    (combining,) = nest_before(outermost, (f"{name}.sum", parts))
    for update in [x for x in accumulations(outermost) if _is_fixed_in(x, outermost)]:
        _divert(update, SplitLoops(part, step, combining))
    which, term = variable(part.index), variable(step.index)
    flatten_into(step, loops, term * parts + which if interleave else which * each + term)
    return SplitLoops(part, step, combining)


def _divert(update: StoreOp, loops: SplitLoops) -> None:
    """Have it accumulate into a scalar of its part, which later reaches the old element."""
    spec, label, combiner = spec_of(update.buffer), label_of(update.buffer), update.combiner or ""
    partials = BufferOp(f"{label}.parts", spec.reshaped([loops.parts.trips]))
    partial = BufferOp(f"{label}.part", spec.reshaped([]))
    is_float_sum = combiner == "add" and spec.element.is_float  # 0 + -0 would lose the sign.
    start = constant_op(-0.0 if is_float_sum else identity(combiner, spec.element), spec.element)
    insert_before(loops.parts, partials)
    insert_before(loops.steps, partial, start, StoreOp(start.result, partial.result, []))

    result = LoadOp(partial.result, [])
    saved = StoreOp(result.result, partials.result, [variable(loops.parts.index)])
    term = LoadOp(partials.result, [variable(loops.combining.index)])
    combined = StoreOp(term.result, update.buffer, update.expressions, combiner)
    for op in result, saved, term, combined:
        inherit_location(op, update.location)
    Rewriter.insert_op([result, saved], InsertPoint.at_end(loops.parts.block))
    Rewriter.insert_op([term, combined], InsertPoint.at_end(loops.combining.block))
    update.redirect(partial.result, [])


@dataclass(frozen=True)
class SplitReduction(Primitive):
    """Give a reduction `parts` partial results, whose loop can be bound. This is Halide's rfactor.

    A part takes a run of iterations, or with `interleave` every one of so many.
    """

    name = "loop-split-reduction"
    loop: str
    parts: int
    interleave: bool = False
    reassociate: bool = False

    def rewrite(self, kernel: Body) -> None:
        for loop in kernel.loops(self.loop):
            require_unmarked(loop, _ACTION)
            if self.parts < 1:
                raise refusal(loop, _ACTION, f"it needs at least 1 part, not {self.parts}")
            if obstacle := split_obstacle([loop], reassociate=self.reassociate):
                raise refusal(loop, _ACTION, obstacle)
            _start_late(split_reduction([loop], self.parts, interleave=self.interleave))


def _start_late(loops: SplitLoops) -> None:
    """An accumulator that is set up just before the parts is needed only where they combine.

    An interchange then leaves it with the rest of the statements, and it stays a scalar.
    """
    op = loops.parts.prev_op
    while isinstance(op, BufferOp):
        op = op.prev_op
    if isinstance(op, StoreOp) and not op.combiner and op.buffer.owner is op.prev_op:
        assert op.prev_op is not None
        if not accesses_to(op.buffer, loops.parts):
            move([op.prev_op, op], InsertPoint.before(loops.combining))
