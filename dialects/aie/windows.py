"""Views of a runtime sequence's arguments. Each is a window: contiguous bytes of one argument."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import BlockArgument, SSAValue
from xdsl.utils.hints import isa

from ...support.errors import TegulaError
from ...support.ir.ir_types import element_of
from ...support.ir.locations import naming
from ...support.maths.shapes import row_major
from ...support.tensors.elements import Shape, TensorSpec
from .numbers import constant_of

WindowOp: TypeAlias = memref.SubviewOp | memref.ReinterpretCastOp | memref.ViewOp | memref.CastOp


class ArgumentWindow(NamedTuple):
    argument: BlockArgument
    start: int
    """In bytes."""


def viewed_argument(value: SSAValue) -> BlockArgument | None:
    """The argument that `value` is, or is a view of."""
    while isinstance(value.owner, WindowOp):
        value = value.owner.operands[0]
    return value if isinstance(value, BlockArgument) else None


def window_spec(value: SSAValue) -> TensorSpec:
    """The shape and element of a memref, whatever its layout."""
    if not isa(type := value.type, MemRefType) or DYNAMIC_INDEX in type.get_shape():
        raise TegulaError(f"needs a memref of static shape, but has {type}")
    return TensorSpec(type.get_shape(), element_of(type.element_type))


def window_of(value: SSAValue) -> ArgumentWindow:
    """Of an argument or a view of one, once the view's numbers are constants."""
    if isinstance(value, BlockArgument):
        return ArgumentWindow(value, 0)
    if not isinstance(op := value.owner, WindowOp):
        raise TegulaError("needs an argument of the runtime sequence, or a view of one")
    argument, base = window_of(op.operands[0])
    with naming(op):
        start, size = base + _shift(op, base), window_spec(argument).nbytes
        stop = start + window_spec(value).nbytes
        if start < 0 or stop > size:
            raise TegulaError(f"has bytes {start} to {stop - 1} of an argument of {size}")
    return ArgumentWindow(argument, start)


def _shift(op: WindowOp, base: int) -> int:
    """The bytes from the start of its source, which is at `base`, to its own."""
    source, numbers = window_spec(op.operands[0]), _constants(op.operands[1:])
    if isinstance(op, memref.CastOp):
        return 0
    if isinstance(op, memref.ViewOp):
        return next(numbers)
    offsets, sizes, strides = (
        tuple(next(numbers) if n == DYNAMIC_INDEX else n for n in part.get_values())
        for part in (op.static_offsets, op.static_sizes, op.static_strides)
    )
    if isinstance(op, memref.ReinterpretCastOp):
        _require_contiguous(sizes, strides)
        # mlir-aie keeps the source's start, whatever the offset, and designs write 0 for that.
        if offsets[0] * source.element.size not in (0, base):
            notes = ["take a 'memref.subview' first, and give the cast an offset of 0"]
            raise TegulaError(f"has an offset of {offsets[0]}, which mlir-aie ignores", notes=notes)
        return 0
    pitches = row_major(source.shape)
    for offset, size, stride, extent in zip(offsets, sizes, strides, source.shape, strict=True):
        last = offset + (size - 1) * stride
        if offset < 0 or last >= extent:
            raise TegulaError(f"has elements {offset} to {last} of an axis of {extent}")
    _require_contiguous(sizes, tuple(a * b for a, b in zip(strides, pitches, strict=True)))
    return source.element.size * sum(a * b for a, b in zip(offsets, pitches, strict=True))


def _constants(values: Iterable[SSAValue]) -> Iterator[int]:
    for number in map(constant_of, values):
        if number is None:
            raise TegulaError("needs constants for its numbers")
        yield number


def _require_contiguous(sizes: Shape, strides: Shape) -> None:
    axes = zip(sizes, strides, row_major(sizes), strict=True)
    if any(size > 1 and stride != pitch for size, stride, pitch in axes):
        notes = ["a BD's own strides can skip elements"]
        problem = f"sizes {list(sizes)} at strides {list(strides)}"
        raise TegulaError(f"must be contiguous in a sequence, but has {problem}", notes=notes)
