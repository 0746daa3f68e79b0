"""Finds the independent iterations of a kernel that is one nest, and what each of them touches.

for row                        an axis: loops whose iterations, the items, are independent
  total = 0
  for k: total += x[row, k]    a pass, which may be taken in chunks
  y[row] = total
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple, TypeAlias

import numpy as np
from xdsl.dialects import arith, func
from xdsl.ir import BlockArgument

from ...dialects.tile.copies import perfect_nest
from ...dialects.tile.dependence import describe_access, is_parallel
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import AccessOp, StoreOp
from ...dialects.tile.ops import CheckedIndexOp
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import error_at
from ...support.ir.rewriting import ops_in
from ...support.maths.affine import Affine
from ...support.maths.strided_boxes import StridedAxis, exact_box, volume
from ...support.sizes import is_static
from ...support.tensors.elements import Array
from .editing import accesses_to, facts_at

_MOST_CHECKED = 1 << 23  # Elements, each of which is listed to see that it is written.
_MOST_OFFSETS = 1 << 17  # That are enumerated for an item. No core has room for so many.
_LEAST_PASS = 8  # Iterations, for a loop to be worth taking in chunks.

LoopRun: TypeAlias = tuple[ForOp, ...]
"""Nested loops that run through memory as one loop would."""


def extent_of(run: LoopRun) -> int:
    return math.prod(loop.trips for loop in run)


@dataclass(frozen=True)
class SweptPart:
    """What some accesses reach of an argument: for each item, the box `inner` from `start` on."""

    argument: int
    element_bytes: int
    is_result: bool
    strides: tuple[int, ...]
    """For each axis, and last for its pass."""
    in_pass: int | None
    start: int
    inner: tuple[StridedAxis, ...]


class SweptAccess(NamedTuple):
    op: AccessOp
    offset: Affine
    """From the start of its item's box."""


@dataclass(frozen=True)
class SweepNest:
    axes: list[LoopRun]
    passes: list[LoopRun]
    body: ForOp
    """The innermost of the outer loops."""
    parts: dict[SweptPart, list[SweptAccess]]


def sweep_nest(function: func.FuncOp, *, in_chunks: bool) -> SweepNest:
    """An error says why the kernel is not of this form. It has passes only `in_chunks`."""
    nests = [op for op in function.body.ops if not isinstance(op, arith.ConstantOp | func.ReturnOp)]
    if len(nests) != 1 or not isinstance(nests[0], ForOp):
        raise TegulaError("it is not one nest of loops")
    if ops_in(function, CheckedIndexOp):
        raise TegulaError("data decide what it reads, and a DMA's addresses are fixed")
    if not is_static(*(loop.trips for loop in ops_in(function, ForOp))):
        raise TegulaError("the extents of its loops vary by call")
    outer = list(takewhile(is_independent, perfect_nest(nests[0])))
    if not outer:
        raise TegulaError("its outermost loop has no independent iterations")
    axes, body = _runs(outer), outer[-1]
    inner = (op for op in body.block.ops if in_chunks and isinstance(op, ForOp))
    runs = (_runs(list(takewhile(_is_linear, perfect_nest(loop))))[:1] for loop in inner)
    passes = [run for first in runs for run in first if _is_worth_chunks(run)]
    parts = (part for x in function.args for part in _parts(x, function, axes, passes))
    return SweepNest(axes, passes, body, dict(parts))


def _outside(loop: ForOp) -> list[AccessOp]:
    return [x for x in ops_in(loop, AccessOp) if isinstance(x.buffer, BlockArgument)]


def _is_linear(loop: ForOp) -> bool:
    strides = (access.position.stride(loop.index) for access in _outside(loop))
    return not loop.conditions and all(stride is not None for stride in strides)


def is_independent(loop: ForOp) -> bool:
    """Whether it can be part of an axis."""
    return _is_linear(loop) and is_parallel(loop)


def _is_worth_chunks(run: LoopRun) -> bool:
    moving = (access.position.uses(run[-1].index) for access in _outside(run[-1]))
    return extent_of(run) >= _LEAST_PASS and any(moving)


def _runs(loops: Sequence[ForOp]) -> list[LoopRun]:
    runs: list[LoopRun] = []
    for loop in loops:
        if runs and _continues(runs[-1], loop):
            runs[-1] = (*runs[-1], loop)
        else:
            runs.append((loop,))
    return runs


def _continues(run: LoopRun, inner: ForOp) -> bool:
    """Whether each access goes on where it ended, and nothing else needs the indices."""
    if extent_of(run) == 1:
        return not any(loop.index.uses for loop in run)
    users = {use.operation for loop in (run[-1], inner) for use in loop.index.uses}
    return all(
        isinstance(user, AccessOp)
        and isinstance(user.buffer, BlockArgument)
        and is_static(_stride(user, run), _stride(user, (inner,)))
        and _stride(user, run) == inner.trips * _stride(user, (inner,))
        for user in users
    )


def _stride(access: AccessOp, run: LoopRun) -> int:
    return access.position.stride(run[-1].index) or 0


def _values(expression: Affine, facts: Sequence[Affine] = ()) -> Array:
    """All that it takes where the facts are negative, sorted and distinct."""
    variables = list(dict.fromkeys(x for each in (expression, *facts) for x in each.variables()))
    shape = [var.extent or 0 for var in variables]
    if not all(is_static(*each.numbers()) for each in (expression, *facts)):
        raise TegulaError("what an iteration touches varies by call")
    if not all(shape):
        raise TegulaError("an iteration computes the indices that it touches")
    grid = dict(zip(variables, np.indices(shape, sparse=True), strict=True))
    values, holds = np.broadcast_to(expression.evaluate(grid.get), shape), np.ones(shape, bool)
    for fact in facts:
        holds &= fact.evaluate(grid.get) < 0
    return np.unique(values[holds])


class _AccessGroup(NamedTuple):
    """What accesses have in common that can share a box. `base` may be a size."""

    strides: tuple[int, ...]
    in_pass: int | None
    base: int


def _groups(
    accesses: Sequence[AccessOp], axes: Sequence[LoopRun], passes: Sequence[LoopRun]
) -> dict[_AccessGroup, list[SweptAccess]]:
    groups: dict[_AccessGroup, list[SweptAccess]] = {}
    for access in accesses:
        number = next((n for n, run in enumerate(passes) if _stride(access, run)), None)
        runs = [*axes, *([] if number is None else [passes[number]])]
        strides = (*(_stride(access, run) for run in runs), 0)[: len(axes) + 1]
        rest = access.position.substitute({loop.index: 0 for run in runs for loop in run})
        alike = (x for x in groups if x[:2] == (strides, number))
        group = next(
            (x for x in alike if is_static(rest.constant - x.base)),
            _AccessGroup(strides, number, rest.constant),
        )
        groups.setdefault(group, []).append(SweptAccess(access, rest - group.base))
    return groups


def _parts(
    argument: BlockArgument,
    function: func.FuncOp,
    axes: Sequence[LoopRun],
    passes: Sequence[LoopRun],
) -> Iterator[tuple[SweptPart, list[SweptAccess]]]:
    """A result has just one. An input's may be larger than what is read."""
    accesses = accesses_to(argument, function)
    is_result = any(isinstance(access, StoreOp) for access in accesses)
    groups, size = _groups(accesses, axes, passes), spec_of(argument).element.size
    for (strides, number, base), members in groups.items():
        for variables in (set(each.offset.variables()) for each in members):
            if math.prod(var.extent or 1 for var in variables) > _MOST_OFFSETS:
                raise TegulaError("an iteration touches more than a core has room for")
        offsets = np.unique(np.concatenate([_values(each.offset) for each in members]))
        box, first = exact_box(offsets), int(offsets[0])
        if is_result:
            if box is None or len(groups) > 1:
                raise error_at(accesses[0], "what an iteration writes of a result is not a box")
            runs = [*axes, *([] if number is None else [passes[number]])]
            _require_overwritten(members, volume(box), runs)
        inner = [StridedAxis(1, int(offsets[-1]) - first + 1)] if box is None else box
        part = SweptPart(argument.index, size, is_result, strides, number, base + first, (*inner,))
        yield part, [SweptAccess(op, offset - first) for op, offset in members]


def _require_overwritten(
    members: Sequence[SweptAccess], size: int, runs: Sequence[LoopRun]
) -> None:
    """A result is not copied in, so nothing in its box of `size` elements may stay as it was."""
    ops, first = [each.op for each in members], members[0]
    if masked := [op for op in ops if op.mask]:
        raise error_at(masked[0], f"data decide whether {describe_access(masked[0])} runs")
    if readers := [op for op in ops if not isinstance(op, StoreOp) or op.combiner]:
        own = loops_around(first.op, runs[-1][-1])[:1]
        is_later = (
            op.position == first.op.position or not any(loop.is_ancestor(op) for loop in own)
            for op in readers
        )
        is_whole = not facts_at(first.op) and len(_values(first.offset)) == size
        if first.op in readers or not (is_whole and all(is_later)):
            raise error_at(readers[0], f"{describe_access(readers[0])} needs the old values")
    if any(map(facts_at, ops)):
        if (count := size * math.prod(map(extent_of, runs))) > _MOST_CHECKED:
            raise error_at(
                first.op, f"a result with conditions has {count} elements, too many to check"
            )
        written = np.concatenate([_values(op.position, facts_at(op)) for op in ops])
        if len(np.unique(written)) < count:
            raise error_at(first.op, "its conditions leave parts of a result as they were")
