"""Choosing where data lives while loops work on it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile.dependence import describe_access, named_variables
from ...dialects.tile.footprints import footprint, is_fixed_in
from ...dialects.tile.indexed import variable
from ...dialects.tile.indexing import value_of
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import AccessOp, BufferOp, LoadOp, StoreOp
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.labels import label_of
from ...support.ir.locations import error_at, inherit_location
from ...support.maths.affine import Affine, Var
from ...support.maths.injectivity import determined
from ...support.sizes import is_static, larger, lower_bound
from .editing import (
    accesses_to,
    attach,
    facts_at,
    insert_before,
    is_in_range,
    nest,
    require_plain_scope,
    sweep,
    within,
)


@dataclass(frozen=True)
class _Block:
    """The elements that some accesses reach, in terms of loop names."""

    axes: list[Var]
    index: tuple[Affine, ...]
    conditions: tuple[Affine, ...]
    known: Mapping[str, Affine] = field(default_factory=dict[str, Affine])
    """The indices of the axes whose loops are around the copy already."""


def stage(
    scope: ForOp | func.FuncOp,
    buffer: SSAValue,
    layout: Sequence[str] | None = None,
    level: str | None = None,
    copies: int = 1,
    name: str | None = None,
    own_loops: bool = False,
    nests: Sequence[Operation] = (),
    fill_at: ForOp | None = None,
) -> None:
    """Give the part of `buffer` that one iteration of `scope` touches a local buffer.

    The local buffer has one axis for each loop in `layout`, by default those that index the part.
    So the layout says how the data is packed. The copies are loops with the same names, or with
    `own_loops` are named after the local buffer, so that they can be scheduled apart:

        for j.0                                   for j.0
          for k: for j.1                            for k: for j.1: b.local[k, j.1] = b[k, ...]
            ... b[k, j.0 * 16 + j.1]      ->        for k: for j.1: ... b.local[k, j.1]

    What is written is copied back at the end; what is overwritten first is not copied in. If
    `buffer` is only read, reads that other loops than those of `layout` index are left alone. Reads
    at several offsets, as a stencil has, get the box around them, in the buffer's own layout.
    Given `nests` of the scope, it keeps to the statements from the first to the last of those.
    With `fill_at`, each iteration of that inner loop copies its own part, unless an earlier has.
    """
    require_plain_scope(scope, "stage inside")
    statements = list(scope.body.block.ops)
    if nests:
        statements = statements[statements.index(nests[0]) : statements.index(nests[-1]) + 1]
    accesses = [access for op in statements for access in accesses_to(buffer, op)]
    if not accesses:
        raise error_at(statements[0], f"cannot stage %{label_of(buffer)}: this does not touch it")
    first, last = statements[0], statements[-1]
    names = named_variables(accesses, scope)
    written = any(isinstance(access, StoreOp) for access in accesses)
    name = name or f"{label_of(buffer) or 'staged'}.{level or 'local'}"
    if any(op.is_ancestor(buffer.owner) for op in statements):
        raise _refusal(accesses[0], "uses a buffer that is made inside the loop")
    if guarded := [access for access in accesses if access.mask and not is_in_range(access)]:
        raise _refusal(guarded[0], "is kept in range only by its mask")
    if layout is None and not written and _is_stencil(accesses, names):
        stage_box(scope, first, accesses, name, level, copies)
        return
    if layout is None:
        loops = loops_around(accesses[0], scope)
        layout = [loop.label.data for loop in loops if not accesses[0].is_invariant_in(loop)]
    if not written:
        accesses = [a for a in accesses if _is_laid_out(a, scope, layout)] or accesses
    block = _block_of(accesses, scope, layout, names, written)

    spec = spec_of(buffer).reshaped(axis.extent or 0 for axis in block.axes)
    local = BufferOp(name, spec, level, copies)
    before: list[Operation] = [local]
    prefix = f"{label_of(local.result)}." if own_loops else ""
    if fill_at:
        _fill_late(fill_at, scope, accesses, block, local.result, prefix)
    elif not _overwrites(accesses[0], scope, block):
        before += _copy(block, buffer, local.result, prefix, inwards=True)
    insert_before(first, *before)
    if written:
        after = _copy(block, buffer, local.result, prefix, inwards=False)
        for op in after:
            inherit_location(op, scope.location)
        at_return = isinstance(last, func.ReturnOp)
        Rewriter.insert_op(
            after, InsertPoint.before(last) if at_return else InsertPoint.after(last)
        )
    for access in accesses:
        own = {loop.label.data: variable(loop.index) for loop in loops_around(access, scope)}
        access.redirect(local.result, [own[name] for name in layout])


def _fill_late(
    loop: ForOp,
    scope: Operation,
    reads: list[AccessOp],
    block: _Block,
    local: SSAValue,
    prefix: str,
) -> None:
    """The copy runs in the first iteration of each loop around it that does not index the block."""
    around, names = [*loops_around(loop, scope), loop], [axis.key for axis in block.axes]
    repeating = [each for each in around if each.label.data not in names]
    for read in reads:
        if isinstance(read, StoreOp) or not loop.is_ancestor(read):
            raise _refusal(read, f"is not a load inside '{loop.label.data}'")
    for condition in (holding := [condition for each in around for condition in each.conditions]):
        strides = (condition.stride(each.index) for each in repeating)
        if any(stride is None or lower_bound(stride) < 0 for stride in strides):
            raise _refusal(reads[0], "may not run in the first iteration of a loop around it")
    known = {each.label.data: variable(each.index) for each in around if each not in repeating}
    open = (x for x in block.conditions if x.substitute(known) not in holding)
    part = replace(block, known=known, conditions=tuple(open))
    first = ForOp(f"{prefix}first", 1)
    first.set_expressions([variable(each.index) - 1 for each in repeating])
    first.block.add_ops(_copy(part, reads[0].buffer, local, prefix, inwards=True))
    insert_before(next(iter(loop.block.ops)), first)


def _refusal(access: AccessOp, reason: str) -> TegulaError:
    message = f"cannot stage %{label_of(access.buffer)}: {describe_access(access)} {reason}"
    return error_at(access, message)


def _is_stencil(accesses: list[AccessOp], names: dict[SSAValue, Affine]) -> bool:
    """Whether the accesses differ, or one reaches an element from several points of its loops."""
    first, *others = ([e.substitute(names) for e in access.expressions] for access in accesses)
    variables = {var for expression in first for var in expression.variables()}
    outer = [var for var in variables if isinstance(var.key, SSAValue)]
    return any(index != first for index in others) or not variables <= determined(first, outer)


def stage_box(
    scope: Operation,
    first: Operation,
    reads: list[AccessOp],
    name: str,
    level: str | None,
    copies: int,
) -> None:
    if unproved := [read for read in reads if not is_in_range(read)]:
        raise _refusal(unproved[0], "may be out of range")
    buffer, spans = reads[0].buffer, footprint(reads, scope)
    spec, facts = spec_of(buffer), facts_at(first)
    local = BufferOp(name, spec.reshaped(span.extent for span in spans), level, copies)

    def source(index: list[Affine]) -> list[Affine]:
        return [span.start + i for span, i in zip(spans, index, strict=True)]

    def moves(index: list[Affine]) -> list[Operation]:
        return [load := LoadOp(buffer, source(index)), StoreOp(load.result, local.result, index)]

    def conditions(index: list[Affine]) -> list[Affine]:
        axes = zip(source(index), spec.shape, strict=True)
        return [condition for axis in axes for condition in within(*axis, facts)]

    shape = spec_of(local.result).shape
    insert_before(first, local, *sweep(label_of(local.result) or "copy", shape, moves, conditions))
    for read in reads:
        index = zip(read.expressions, spans, strict=True)
        read.redirect(local.result, [i - span.start for i, span in index])


def _is_laid_out(access: AccessOp, scope: Operation, layout: Sequence[str]) -> bool:
    loops = {loop.label.data: loop for loop in loops_around(access, scope)}
    others = (loop for name, loop in loops.items() if name not in layout)
    return all(name in loops for name in layout) and all(map(access.is_invariant_in, others))


def _block_of(
    accesses: list[AccessOp],
    scope: Operation,
    layout: Sequence[str],
    names: dict[SSAValue, Affine],
    written: bool,
) -> _Block:
    """The one block that all `accesses` reach; anything else is refused."""
    variables = {var.key: var for name in names.values() for var in name.variables()}

    def is_known_outside(expression: Affine) -> bool:
        others = [var for var in expression.variables() if var.key not in layout]
        return all(
            var not in variables.values() and is_fixed_in(value_of(var), scope) for var in others
        )

    blocks: list[_Block] = []
    is_alike, may_differ = True, not written and all(map(is_in_range, accesses))
    for access in accesses:
        if len(set(layout)) < len(layout) or not _is_laid_out(access, scope, layout):
            raise _refusal(access, f"is not indexed by just the loops {list(layout)}")
        index = tuple(expression.substitute(names) for expression in access.expressions)
        if not all(map(is_known_outside, index)):
            raise _refusal(access, "has an index that is computed inside the loop")
        masks = (
            c.substitute(names) for loop in loops_around(access, scope) for c in loop.conditions
        )
        own = tuple(mask for mask in masks if any(map(mask.uses, layout)))
        if not all(map(is_known_outside, own)):
            raise _refusal(access, "runs under a condition that other loops take part in")
        blocks.append(_Block([variables[name] for name in layout], index, own))
        extents = {op.label.data: op.trips for op in loops_around(access, scope)}
        is_whole = all(extents[name] == variables[name].extent for name in layout)
        is_alike = is_alike and is_whole and set(own) == set(blocks[0].conditions)
        if index != blocks[0].index or not (is_alike or may_differ):
            raise _refusal(access, f"reaches other elements than {describe_access(accesses[0])}")
    if not is_alike:  # As after peeling. Between them they read what is within the buffer.
        axes = zip(blocks[0].index, spec_of(accesses[0].buffer).shape, strict=True)
        bounds = tuple(condition for axis in axes for condition in within(*axis, []))
        return _Block(blocks[0].axes, blocks[0].index, bounds)
    outer = [var for e in blocks[0].index for var in e.variables() if var.key not in layout]
    distinct = determined(blocks[0].index, outer, blocks[0].conditions)
    if written and any(axis not in distinct and axis.extent != 1 for axis in blocks[0].axes):
        raise _refusal(accesses[0], f"may reach one element from several points of {list(layout)}")
    # Other conditions are not the block's concern, unless they keep it within the buffer.
    around = (c for loop in loops_around(accesses[0], scope) for c in loop.conditions)
    shared = [c for c in around if is_known_outside(c) and all(_runs_under(a, c) for a in accesses)]
    conditions = *blocks[0].conditions, *shared
    axes = zip(blocks[0].index, spec_of(accesses[0].buffer).shape, strict=True)
    # Where no access runs, the buffer may be too short for the copy, as it is empty for `x[0]`.
    runs = sum(_runs_of(access, scope, layout) for access in accesses)
    may_not_run = not is_static(runs) and lower_bound(runs) < 1
    if may_not_run and not all(index.is_within(extent, conditions) for index, extent in axes):
        conditions = *conditions, Affine.of(-runs)
    return _Block(blocks[0].axes, blocks[0].index, conditions)


def _runs_of(access: AccessOp, scope: Operation, layout: Sequence[str]) -> int:
    """How often it reaches each element of the block, at most."""
    others = (loop for loop in loops_around(access, scope) if loop.label.data not in layout)
    return math.prod(larger(loop.trips, 0) for loop in others)


def _runs_under(access: AccessOp, condition: Affine) -> bool:
    return any(condition in loop.conditions for loop in loops_around(access))


def _overwrites(first: AccessOp, scope: Operation, block: _Block) -> bool:
    """Whether the first access stores to every element of the block."""
    extents = {axis.key: axis.extent for axis in block.axes}
    loops = loops_around(first, scope)
    whole = all(lower_bound(x.trips - (extents.get(x.label.data) or 1)) >= 0 for x in loops)
    unmasked = sum(len(loop.conditions) for loop in loops) <= len(set(block.conditions))
    is_plain = isinstance(first, StoreOp) and first.combiner is None and first.mask is None
    return is_plain and whole and unmasked


def _copy(
    block: _Block, buffer: SSAValue, local: SSAValue, prefix: str, *, inwards: bool
) -> list[Operation]:
    loops = nest(
        (f"{prefix}{x.key}", x.extent or 0) for x in block.axes if x.key not in block.known
    )
    if not loops and block.conditions:
        loops = [ForOp("once", 1)]
    own = {loop.label.data.removeprefix(prefix): variable(loop.index) for loop in loops}
    own |= block.known
    outside = buffer, [expression.substitute(own) for expression in block.index]
    inside = local, [own[str(axis.key)] for axis in block.axes]
    source, destination = (outside, inside) if inwards else (inside, outside)
    load = LoadOp(*source)
    moves: list[Operation] = [load, StoreOp(load.result, *destination)]
    if not loops:
        return moves
    attach([condition.substitute(own) for condition in block.conditions], loops)
    loops[-1].block.add_ops(moves)
    return [loops[0]]
