"""Which iterations of a loop can run, by its conditions."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xdsl.ir import Operation

from ...dialects.tile.loops import ForOp
from ...dialects.tile.work import MAX_SKIPPED
from ...support.ir.rewriting import ancestors
from ...support.maths.affine import Affine
from ...support.sizes import Size, is_static, larger, smaller


@dataclass(frozen=True)
class Range:
    """No iteration outside `range(start, stop)` runs. Those in it must meet the conditions left."""

    start: int
    stop: int
    starts: Sequence[Affine]
    stops: Sequence[Affine]
    """Further bounds, which only the outer loops decide."""
    bounding: Sequence[Affine]
    """The conditions that those bounds stand for."""
    others: Sequence[Affine]

    @property
    def count(self) -> int:
        return self.stop - self.start

    @property
    def may_end_far_short(self) -> bool:
        """As one does that data end, whose own extent may be as much as 2^31."""
        least = min((stop.minimum() for stop in self.stops), default=math.inf)
        return is_static(self.stop) and self.stop - max(least, 0) > MAX_SKIPPED


def range_of(loop: ForOp, conditions: Iterable[Affine]) -> Range:
    starts, stops, others = dict[Affine, Affine](), dict[Affine, Affine](), list[Affine]()
    for condition in conditions:
        step, rest = condition.stride(loop.index), condition.substitute({loop.index: 0})
        if not step or isinstance(step, Size):
            others.append(condition)
        elif step < 0:
            starts[condition] = rest // -step + 1
        else:
            stops[condition] = (step - 1 - rest) // step
    start = int(max([0, *(bound.minimum() for bound in starts.values())]))
    most = min((bound.maximum() for bound in stops.values()), default=math.inf)
    stop = loop.trips if math.isinf(most) else smaller(loop.trips, int(most))
    starts = {condition: bound for condition, bound in starts.items() if bound.maximum() > start}
    stops = {condition: x for condition, x in stops.items() if (x - stop).minimum() < 0}
    return Range(
        start, larger(start, stop), [*starts.values()], [*stops.values()], [*starts, *stops], others
    )


def undecided(conditions: Iterable[Affine]) -> list[Affine] | None:
    """Without those that always hold. None if one never does."""
    open = [condition for condition in conditions if condition.maximum() >= 0]
    return None if any(condition.minimum() >= 0 for condition in open) else open


def runs_on_threads(loop: Operation | None) -> bool:
    """Of the loops that are bound to threads, only an outermost perfect nest is shared out."""
    if not isinstance(loop, ForOp) or loop.binding != "threads":
        return False
    outer = loop.parent_op()
    if isinstance(outer, ForOp) and outer.only_loop is loop and runs_on_threads(outer):
        return not range_of(loop, loop.conditions).may_end_far_short  # A grid is a whole box.
    return not any(
        op.name == "scf.parallel" or (isinstance(op, ForOp) and op.binding == "threads")
        for op in ancestors(loop)
    )


def is_marked(loop: Operation) -> bool:
    """Whether its body is still to become vectors or an instruction."""
    return isinstance(loop, ForOp) and (loop.lanes > 1 or loop.instruction is not None)
