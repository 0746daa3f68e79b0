"""linalg's ops become a loop for each dimension of their indexing maps, in order."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from ...dialects.structured.linalg import LINALG, NamedOp, SoftmaxOp
from ...support.errors import TegulaError
from ...support.ir.ir_types import is_buffer, scalar_type
from ...support.ir.locations import error_at
from ...support.ir.rewriting import ancestors, ops_in
from ...support.maths.affine import Affine
from .builder import NestBuilder, Patterns, letters
from .indices import Index, evaluate
from .views import view_of

PATTERNS = Patterns()
STRUCTURED = {op.name for op in LINALG.operations if hasattr(op, "get_indexing_maps")}


def _extents(op: Operation, builder: NestBuilder, maps: Sequence[AffineMap]) -> list[Affine]:
    """Each loop is as long as every axis that it alone indexes."""
    axes: dict[int, list[tuple[int, int]]] = {loop: [] for loop in range(maps[0].num_dims)}
    for operand, map in reversed(list(enumerate(maps))):
        for axis, result in enumerate(map.results):
            if isinstance(result, AffineDimExpr):
                axes[result.position].append((operand, axis))

    def extent(operand: int, axis: int) -> Affine:
        return view_of(op.operands[operand]).shape[axis]

    for first, *others in axes.values():
        for other in others:
            what = " and ".join(f"axis {axis} of operand {n}" for n, axis in (other, first))
            builder.equate(extent(*other), extent(*first), what)
    return [extent(*first) for first, *_ in axes.values()]


def _labels(op: Operation, builder: NestBuilder, count: int) -> list[str]:
    labels = list(itertools.islice(letters(), count))
    if isinstance(op, NamedOp) and "*" not in op.ROW.axes:
        labels = op.ROW.loops
    if not builder.scope.has_several_nests:
        return labels
    prefix = builder.scope.label(op.name.removeprefix("linalg."))
    return [f"{prefix}.{label}" for label in labels]


def _is_overwritten(op: Any, operand: int, map: AffineMap, extents: Index) -> bool:
    """Whether nothing of an output's old contents is read or left."""
    is_read = any(argument.uses for argument in op.body.block.args[operand : operand + 1])
    loops = [AffineDimExpr(loop) for loop in range(len(extents))]
    return not is_read and len(map.results) == len(loops) and set(map.results) == set(loops)


@PATTERNS.of(*STRUCTURED)
def structured_op(op: Any, builder: NestBuilder) -> None:
    maps: list[AffineMap] = [attribute.data for attribute in op.get_indexing_maps()]
    extents, first = _extents(op, builder, maps), len(op.operands) - len(op.outputs)
    operands: list[SSAValue] = list(op.operands)
    for n in range(first, first + len(op.results)):
        operands[n] = builder.writable(
            n, keeps_contents=not _is_overwritten(op, n, maps[n], extents)
        )
    inside, point = builder.grid(_labels(op, builder, len(extents)), extents)
    indices: list[Index] = [evaluate(map, map.results, point) for map in maps]
    for inner in ops_in(op, IndexOp):
        if next(x for x in ancestors(inner) if x.name in STRUCTURED) is op:
            if not 0 <= (loop := inner.dim.value.data) < len(point):
                raise error_at(inner, f"there is no loop {loop}, of {len(point)}")
            inner.result.replace_all_uses_with(inside.value(point[loop]))
            builder.rewriter.erase(inner)
    elements = [
        inside.load(view_of(x), index, argument.type) if is_buffer(x) else x
        for x, index, argument in zip(operands, indices, op.body.block.args, strict=False)
    ]
    end = inside.inline(op.body.block, elements)
    for value, output, index in zip(end.operands, operands[first:], indices[first:], strict=True):
        inside.store(value, view_of(output), index)
    builder.rewriter.erase(end)
    builder.replace(*operands[first:][: len(op.results)])


@PATTERNS.of("linalg.softmax")
def softmax(op: SoftmaxOp, builder: NestBuilder) -> None:
    for axis in range(len(view_of(op.input).shape)):
        builder.equate(*(view_of(x).shape[axis] for x in op.operands), what=f"axis {axis}")
    output = builder.writable(1, keeps_contents=False) if op.results else op.output
    x, y, axis = view_of(op.input), view_of(output), op.dimension.value.data
    if not x.element.is_float:
        raise TegulaError(f"needs floats, but has {x.element}")
    row, others = builder.points("softmax", [*x.shape[:axis], *x.shape[axis + 1 :]])
    largest, total = (view_of(row.allocate(name, (), x.element)) for name in ("largest", "total"))

    def along(prefix: str) -> tuple[NestBuilder, Index]:
        inside, (position,) = row.points(prefix, [x.shape[axis]])
        return inside, [*others[:axis], position, *others[axis:]]

    row.store(row.number(-math.inf, scalar_type(x.element)), largest, ())
    inside, index = along("max")
    inside.store(inside.load(x, index), largest, (), "max")
    row.store(row.number(0, scalar_type(x.element)), total, ())
    inside, index = along("exp")
    shifted = inside.op("arith.subf", inside.load(x, index), inside.load(largest, ()))
    inside.store(power := inside.op("math.exp", shifted), y, index)
    inside.store(inside.op("arith.addf", inside.load(total, ()), power), total, ())
    inside, index = along("divide")
    inside.store(inside.op("arith.divf", inside.load(y, index), inside.load(total, ())), y, index)
    builder.replace(*[output][: len(op.results)])
