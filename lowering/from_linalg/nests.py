"""Loops and branches of `affine` and `scf`. In `tile` only buffers carry values out of a body."""

import functools
import itertools
import math
import re
from collections.abc import Sequence

from xdsl.dialects import affine, arith, scf
from xdsl.dialects.builtin import IndexType, MemRefType, TensorType, i1
from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.ir.affine import AffineConstraintKind
from xdsl.utils.hints import isa

from ...dialects.structured.affine import Bounds, ParallelOp
from ...dialects.tile.loops import loops_around
from ...dialects.vector.arithmetic import CmpiOp
from ...support.errors import TegulaError
from ...support.ir.ir_types import element_of, is_buffer
from ...support.maths.affine import Affine
from ...support.sizes import is_static, lower_bound
from ...support.tensors.elements import Element
from .builder import NestBuilder, Patterns, letters
from .indices import applied, conditions_of, evaluate, index_of, size_of
from .sizes import equate
from .views import view_of

PATTERNS = Patterns()
_INDEX = IndexType()
_REDUCTIONS = {"maxs": "maxsi", "maxu": "maxui", "mins": "minsi", "minu": "minui"}  # Others agree.
_COMPARISONS = {
    AffineConstraintKind.ge: "sge",
    AffineConstraintKind.le: "sle",
    AffineConstraintKind.eq: "eq",
}


def label_for(value: SSAValue, default: str) -> str:
    """Its name in the text, unless that is one which `mlir-opt` makes up."""
    name = value.name_hint
    return default if not name or re.fullmatch(r"arg\d+", name) else name


def _loop(
    builder: NestBuilder, variable: SSAValue, start: Affine, stop: Affine, step: Affine
) -> tuple[NestBuilder, SSAValue]:
    around = builder.point.block.parent_op()
    depth = len(loops_around(around)) + (around.name == "tile.for") if around else 0
    label = label_for(variable, next(itertools.islice(letters(), depth, None)))
    if not step.terms and is_static(step.constant) and step.constant < 1:
        raise TegulaError(f"must have a positive step, but has {step.constant}")
    if not step.terms and lower_bound(step.constant) >= 1:
        inside, index = builder.loop(label, start, stop, step.constant)
    else:
        stride = builder.value(step)
        trips = builder.op("arith.ceildivsi", builder.value(stop - start), stride)
        inside, number = builder.loop(label, Affine(), index_of(trips))
        index = start + index_of(inside.op("arith.muli", inside.value(number), stride))
    return inside, inside.cast(inside.value(index), variable.type)


def _cell(builder: NestBuilder, value: SSAValue, label: str) -> SSAValue:
    """A buffer for a scalar that a body yields."""
    if isa(value.type, MemRefType):
        raise TegulaError("cannot yield a buffer")
    return builder.allocate(label_for(value, label), (), element_of(value.type))


def _chosen(builder: NestBuilder, result: OpResult) -> SSAValue:
    """A buffer for a branch's result. A `?` must be known from a tensor that one side passes on."""
    if not isa(result.type, TensorType):
        return _cell(builder, result, "chosen")
    ends = (region.block.last_op for region in result.op.regions)
    known = [x for end in ends if end and is_buffer(x := end.operands[result.index])]
    if not (known or result.type.has_static_shape()):
        raise TegulaError(
            f"cannot yield {result.type}, whose shape may differ between its branches"
        )
    like = view_of(known[0] if known else result)
    return builder.allocate("chosen", like.shape, like.element)


def _contents(
    builder: NestBuilder, cells: Sequence[SSAValue], like: Sequence[SSAValue]
) -> list[SSAValue]:
    """A tensor is its buffer by now."""
    return [
        cell if isa(x.type, TensorType) else builder.load(view_of(cell), (), x.type)
        for cell, x in zip(cells, like, strict=True)
    ]


def _initialized(builder: NestBuilder, initial: SSAValue, carried: SSAValue) -> SSAValue:
    cell = _cell(builder, carried, "total")
    builder.store(initial, view_of(cell), ())
    return cell


def _sequential(
    op: Operation, builder: NestBuilder, start: Affine, stop: Affine, step: Affine
) -> None:
    body, first = op.regions[0].block, len(op.operands) - len(op.results)
    variable, *carried = body.args
    cells = [
        builder.writable(n) if isa(x.type, TensorType) else _initialized(builder, op.operands[n], x)
        for n, x in enumerate(carried, first)
    ]
    inside, index = _loop(builder, variable, start, stop, step)
    end = inside.inline(body, [index, *_contents(inside, cells, carried)])
    builder.scope.destinations[end] = cells
    builder.replace(*_contents(builder, cells, op.results))


@PATTERNS.of("affine.for")
def affine_for(op: affine.ForOp, builder: NestBuilder) -> None:
    start = builder.extreme("arith.maxsi", applied(op.lowerBoundMap.data, op.lowerBoundOperands))
    stop = builder.extreme("arith.minsi", applied(op.upperBoundMap.data, op.upperBoundOperands))
    _sequential(op, builder, start, stop, Affine.of(op.step.value.data))


@PATTERNS.of("scf.for")
def scf_for(op: scf.ForOp, builder: NestBuilder) -> None:
    def bound(value: SSAValue) -> Affine:
        is_constant = isinstance(value.owner, arith.ConstantOp)
        return index_of(value if is_constant else builder.cast(value, _INDEX))

    _sequential(op, builder, bound(op.lb), bound(op.ub), bound(op.step))


def _require_same_shape(end: Operation, value: SSAValue, cell: SSAValue) -> None:
    """One buffer holds what every branch or iteration yields."""
    for axis in range(len(view_of(cell).shape)):
        new, old = (view_of(x).shape[axis] for x in (value, cell))
        if new != old:
            equate(end, size_of(new), size_of(old), f"axis {axis} in all branches and iterations")


@PATTERNS.of("affine.yield", "scf.yield")
def yielded(op: Operation, builder: NestBuilder) -> None:
    if (cells := builder.scope.destinations.get(op)) is None:
        return
    for value, cell in zip(op.operands, cells, strict=True):
        _require_same_shape(op, value, cell)
    # A tensor that moves to another position must be read before any buffer is overwritten.
    moves = [
        (builder.duplicate("moved", view_of(value)) if value in cells else value, view_of(cell))
        for value, cell in zip(op.operands, cells, strict=True)
        if value is not cell
    ]
    for value, cell in moves:
        if is_buffer(value):
            builder.copy(view_of(value), cell)
        else:
            builder.store(value, cell, ())
    builder.replace()


def _nest(
    builder: NestBuilder, body: Block, *bounds: Sequence[Affine]
) -> tuple[NestBuilder, Operation]:
    """Parallel loops may run in order. Schedules find out for themselves that they need not."""
    indices: list[SSAValue] = []
    for variable, start, stop, step in zip(body.args, *bounds, strict=True):
        builder, index = _loop(builder, variable, start, stop, step)
        indices.append(index)
    return builder, builder.inline(body, indices)


@PATTERNS.of("scf.parallel")
def scf_parallel(op: scf.ParallelOp, builder: NestBuilder) -> None:
    cells = [_initialized(builder, *pair) for pair in zip(op.initVals, op.results, strict=True)]
    bounds = ([index_of(x) for x in each] for each in (op.lowerBound, op.upperBound, op.step))
    inside, end = _nest(builder, op.body.block, *bounds)
    for region, value, cell in zip(end.regions, end.operands, cells, strict=True):
        last = inside.inline(region.block, [inside.load(view_of(cell), (), value.type), value])
        inside.store(last.operands[0], view_of(cell), ())
        builder.rewriter.erase(last)
    builder.rewriter.erase(end)
    builder.replace(*_contents(builder, cells, op.results))


def _identity(kind: str, element: Element) -> float:
    low, high = element.limits
    by_kind = {"mulf": 1, "muli": 1, "andi": -1, "minu": -1, "maxs": low, "mins": high}
    by_kind |= {"maximumf": low, "minimumf": high, "maxnumf": math.nan, "minnumf": math.nan}
    return by_kind.get(kind, 0)


@PATTERNS.of("affine.parallel")
def affine_parallel(op: ParallelOp, builder: NestBuilder) -> None:
    if "assign" in op.kinds:
        raise TegulaError("reduces by 'assign', which leaves its result open")
    cells = [
        _initialized(builder, builder.number(_identity(kind, element_of(x.type)), x.type), x)
        for kind, x in zip(op.kinds, op.results, strict=True)
    ]

    def extremes(name: str, bounds: Bounds) -> list[Affine]:
        space, operands, groups = bounds
        indices = [index_of(operand) for operand in operands]
        return [builder.extreme(name, evaluate(space, group, indices)) for group in groups]

    starts, stops = map(extremes, ("arith.maxsi", "arith.minsi"), op.bounds)
    steps = [Affine.of(step.value.data) for step in op.steps]
    inside, end = _nest(builder, op.body.block, starts, stops, steps)
    for kind, value, cell in zip(op.kinds, end.operands, map(view_of, cells), strict=True):
        name = f"arith.{_REDUCTIONS.get(kind, kind)}"
        inside.store(inside.op(name, inside.load(cell, (), value.type), value), cell, ())
    builder.rewriter.erase(end)
    builder.replace(*_contents(builder, cells, op.results))


def _branches(op: Operation, builder: NestBuilder, truth: SSAValue) -> None:
    cells, holds = [_chosen(builder, result) for result in op.results], conditions_of(truth)
    if holds and len(holds) == 1:
        fails = [-holds[0] - 1]
    else:
        sign = builder.op("arith.select", truth, *(builder.number(n, _INDEX) for n in (-1, 0)))
        holds, fails = holds or [index_of(sign)], [-index_of(sign) - 1]
    for label, region, conditions in zip(("then", "else"), op.regions, (holds, fails), strict=True):
        if region.blocks and region.block.ops:
            end = builder.when(label, conditions).inline(region.block, [])
            builder.scope.destinations[end] = cells
    builder.replace(*_contents(builder, cells, op.results))


@PATTERNS.of("scf.if")
def scf_if(op: scf.IfOp, builder: NestBuilder) -> None:
    _branches(op, builder, op.cond)


@PATTERNS.of("affine.if")
def affine_if(op: affine.IfOp, builder: NestBuilder) -> None:
    space, zero = op.condition.data, builder.number(0, _INDEX)
    differences = (constraint.lhs - constraint.rhs for constraint in space.constraints)
    sides = evaluate(space, differences, [index_of(operand) for operand in op.operands])
    truths = [
        builder.add(CmpiOp(builder.value(side), zero, _COMPARISONS[constraint.kind])).result
        for side, constraint in zip(sides, space.constraints, strict=True)
    ] or [builder.number(1, i1)]
    _branches(op, builder, functools.reduce(lambda a, b: builder.op("arith.andi", a, b), truths))
