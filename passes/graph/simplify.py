"""Algebraic rules that hold for every value, NaN, infinity and the sign of zero included."""

import math
from bisect import bisect
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate
from weakref import WeakKeyDictionary

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ...dialects.ccuo.bindings import drop_unused_bindings
from ...dialects.ccuo.contract import Contract
from ...dialects.ccuo.folding import known_scalar
from ...dialects.ccuo.graph import Tensor
from ...dialects.ccuo.operators.borders import Pad
from ...dialects.ccuo.operators.casts import Cast
from ...dialects.ccuo.operators.indexing import Gather
from ...dialects.ccuo.operators.rearranging import sliced
from ...dialects.ccuo.operators.shape import Concat, Reshape, Slice, Transpose
from ...support.maths.shapes import with_axis
from ...support.sizes import at_most
from ...support.sizes.size import magnitude
from ...support.tensors.elements import BOOL, Element, convert
from .control_flow import CONTROL
from .editing import operands_of
from .matching import either, op, scalar
from .rules import Match, RuleSet, rule
from .views import is_view, shortened


# These operators are described by their result's type, so with an equal one they do nothing.
@rule(either(*(op(name, "x") for name in ("reshape", "broadcast", "cast", "concat"))))
def drop_identity(x: Tensor, match: Match) -> Tensor | None:
    return x if x.spec == match.root.spec else None


@rule(op("pad", "x"))
def drop_empty_border(x: Tensor, match: Match) -> Tensor | None:
    """With an equal type it may still add on one side what it takes from the other."""
    pad = match.root.contract
    return x if isinstance(pad, Pad) and not any(pad.before + pad.after) else None


@rule(op("concat"))
def drop_empty_parts(match: Match) -> Tensor | None:
    parts, concat = operands_of(match.root), match.root.contract
    kept = [part for part in parts if part.spec.count]
    return match.root.graph.apply(concat, *kept) if concat and 0 < len(kept) < len(parts) else None


@rule(op("reshape", op("reshape", "x")))
def merge_reshapes(x: Tensor, match: Match) -> Tensor:
    return x.reshape(match.root.shape)


@rule(op("broadcast", op("broadcast", "x")))
def merge_broadcasts(x: Tensor, match: Match) -> Tensor:
    return x.broadcast(match.root.shape)


@rule(either(op("reshape", "x"), op("transpose", "x"), op("slice", "x")))
def merge_views(x: Tensor, match: Match) -> Tensor | None:
    may_shrink = is_view(x) or x.shape == match.root.shape
    return shortened(match.root) if may_shrink and match.root.spec.count else None


# Where the parts of a concat start. A wide one often has as many slices as parts.
_STARTS = WeakKeyDictionary[Operation, list[int]]()


@rule(op("slice", op("concat", name="whole")))
def slice_one_part(whole: Tensor, match: Match) -> Tensor | None:
    cut, concat, owner = match.root.contract, whole.contract, whole.value.owner
    assert isinstance(cut, Slice) and isinstance(concat, Concat) and isinstance(owner, Operation)
    axis = concat.axis
    if owner not in _STARTS:
        _STARTS[owner] = [0, *accumulate(part.shape[axis] for part in operands_of(whole))]
    starts, first = _STARTS[owner], cut.starts[axis]
    last = first + (cut.shape[axis] - 1) * cut.steps[axis]
    low, high = (first, last) if at_most(0, cut.steps[axis]) else (last, first)
    number = bisect(starts, magnitude(first), 1, len(starts) - 1, key=magnitude) - 1
    is_within = at_most(starts[number], low) and at_most(high + 1, starts[number + 1])
    if not (cut.shape[axis] and is_within):
        return None
    within = replace(cut, starts=with_axis(cut.starts, axis, first - starts[number]))
    return whole.graph.tensor(owner.operands[number]).apply(within)


@rule(op("gather", "x", scalar("index")))
def slice_at_known_index(x: Tensor, index: Tensor, match: Match) -> Tensor | None:
    """A slice is a view, and needs no check at run time."""
    gather, position = match.root.contract, known_scalar(index.value)
    assert isinstance(gather, Gather)
    if not isinstance(position, int) or index.spec.count != 1:
        return None
    extent = x.shape[gather.axis]
    start = position if position >= 0 else extent + position
    if not (at_most(0, start) and at_most(start + 1, extent)):
        return None
    return sliced(x, gather.axis, start, 1).reshape(match.root.shape)


@rule(op("pow", "x", 2))
def square_by_multiplying(x: Tensor) -> Tensor:
    return x * x


@rule(either(op("mul", "x", 1), op("div", "x", 1), op("pow", "x", 1), op("neg", op("neg", "x"))))
def drop_neutral_factor(x: Tensor) -> Tensor:
    return x


@rule(either(op("add", "x", scalar("term")), op("sub", "x", scalar("term"), name="difference")))
def drop_zero_term(x: Tensor, term: Tensor, difference: Tensor | None) -> Tensor | None:
    """Adding +0 is no identity for floats: it turns -0 into +0."""
    is_negative = (math.copysign(1, term.number) < 0) == (difference is None)
    return x if term.number == 0 and (is_negative or not x.element.is_float) else None


@rule(op("div", "x", scalar("divisor")))
def scale_by_power_of_two(x: Tensor, divisor: Tensor) -> Tensor | None:
    if not x.element.is_float or abs(math.frexp(divisor.number)[0]) != 0.5:
        return None
    factor = 1 / divisor.number
    with np.errstate(all="ignore"):
        is_exact = math.isfinite(factor) and float(convert(np.array(factor), x.element)) == factor
    return x * factor if is_exact else None


def _holds(wide: Element, narrow: Element) -> bool:
    """Whether every value of `narrow` is one of `wide`."""
    if narrow.is_float:
        return wide.is_float and wide.bits >= max(32, narrow.bits)
    (low, high), (least, most) = narrow.limits, wide.limits
    return wide.is_integer and least <= low and high <= most


@rule(op("cast", op("cast", "x", name="wide")))
def merge_casts(x: Tensor, wide: Tensor, match: Match) -> Tensor | None:
    """A cast to the operand's own type does not saturate, so neither may become or be one."""
    outer = match.root.contract
    assert isinstance(outer, Cast) and isinstance(wide.contract, Cast)
    if not _holds(wide.element, x.element) or wide.contract.saturate:
        return None
    if outer.element == x.element:
        return None if outer.saturate else x
    return wide if outer.element == wide.element else x.apply(outer)


@rule(op("cast", either(op("reshape"), op("transpose"), name="viewed")))
def drop_casts_around_views(viewed: Tensor, match: Match) -> Tensor | None:
    """A number that is widened, moved and narrowed again is only moved."""
    outer, views = match.root.contract, list[Contract]()
    while isinstance(viewed.contract, Reshape | Transpose):
        views.insert(0, viewed.contract)
        (viewed,) = operands_of(viewed)
    if not (isinstance(outer, Cast) and isinstance(inner := viewed.contract, Cast)):
        return None
    (x,) = operands_of(viewed)
    is_kept = x.element == outer.element and _holds(viewed.element, x.element)
    return (
        reduce(Tensor.apply, views, x)
        if is_kept and not (inner.saturate or outer.saturate)
        else None
    )


@rule(op("select", "condition", "a", "b"))
def decide_select(condition: Tensor, a: Tensor, b: Tensor) -> Tensor | None:
    holds = True if a == b else known_scalar(condition.value)
    return None if holds is None else a if holds else b


@rule(either(op("bit_and", "x", 1, element=BOOL.name), op("bit_or", "x", 0)))
def drop_neutral_mask(x: Tensor) -> Tensor:
    return x


@dataclass(frozen=True)
class Simplify(RuleSet):
    """Drop what does nothing, merge views and casts, and tidy branches and loops."""

    name = "simplify"
    rules = (
        *(drop_identity, drop_empty_border, drop_empty_parts),
        *(merge_reshapes, merge_broadcasts, merge_views, slice_one_part),
        *(merge_casts, drop_casts_around_views),
        *(slice_at_known_index, square_by_multiplying, scale_by_power_of_two, decide_select),
        *(drop_neutral_factor, drop_zero_term, drop_neutral_mask, *CONTROL),
    )

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        super().apply(ctx, op)
        while drop_unused_bindings(op):
            super().apply(ctx, op)
