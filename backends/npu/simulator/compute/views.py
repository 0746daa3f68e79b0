"""The `memref` ops that give another view of a buffer."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias, cast

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, MemRefType
from xdsl.ir import SSAValue

from .....support.errors import TegulaError
from .....support.ir.ir_types import element_of
from .....support.maths.shapes import row_major
from .....support.tensors.elements import Shape, TensorSpec
from ..engine.memory import MemRefView

ViewingOp: TypeAlias = (
    memref.ViewOp | memref.SubviewOp | memref.ReinterpretCastOp | memref.CastOp
    | memref.CollapseShapeOp | memref.ExpandShapeOp | memref.MemorySpaceCastOp
)  # fmt: skip


def shape_of(value: SSAValue) -> Shape:
    """With negative extents where those are known only at run time."""
    return cast(MemRefType, value.type).get_shape()


def _merged(static: Iterable[int], dynamic: Iterator[int]) -> Shape:
    return tuple(next(dynamic) if number == DYNAMIC_INDEX else number for number in static)


def viewed(op: ViewingOp, source: MemRefView, *numbers: int) -> MemRefView:
    """`numbers` are the op's other operands."""
    dynamic, memory, size = iter(numbers), source.memory, source.spec.element.size
    shape, spec = shape_of(result := op.results[0]), source.spec
    if isinstance(op, memref.CastOp | memref.MemorySpaceCastOp):
        return source
    if isinstance(op, memref.ViewOp):
        start = source.start + next(dynamic)
        element = element_of(cast(MemRefType, result.type).element_type)
        return MemRefView(memory, TensorSpec(_merged(shape, dynamic), element), start)
    if isinstance(op, memref.CollapseShapeOp | memref.ExpandShapeOp):
        if source.strides != row_major(source.shape) or min(shape, default=0) < 0:
            raise TegulaError("is modelled only for dense views of static shape")
        return MemRefView(memory, spec.reshaped(shape), source.start)
    lists: Sequence[DenseArrayBase[Any]] = op.static_offsets, op.static_sizes, op.static_strides
    offsets, sizes, strides = (_merged(part.get_values(), dynamic) for part in lists)
    if isinstance(op, memref.ReinterpretCastOp):
        return MemRefView(memory, spec.reshaped(sizes), offsets[0] * size, strides)
    start = source.start + size * sum(map(operator.mul, offsets, source.strides))
    axes = list(zip(sizes, map(operator.mul, strides, source.strides), strict=True))
    for position in range(len(shape) + 1):  # Axes of one element may be dropped.
        while len(axes) > len(shape) and axes[position][0] == 1 != (*shape, 0)[position]:
            del axes[position]
    return MemRefView(
        memory, spec.reshaped(n for n, _ in axes), start, tuple(step for _, step in axes)
    )
