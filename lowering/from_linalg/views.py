"""Views of buffers. `tile` has none, so each access goes to the buffer behind the view."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Operation, SSAValue

from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.maths.affine import Affine
from ...support.maths.row_major import delinearize, linearize
from ...support.tensors.elements import Element
from .indices import Index, mixed, product, size_of

RESHAPES = ("collapse_shape", "expand_shape")
VIEWS = tuple(f"memref.{name}" for name in ("subview", "cast", "reinterpret_cast", *RESHAPES))


@dataclass(frozen=True)
class MemrefView:
    buffer: SSAValue
    shape: Index
    locate: Callable[[Index], Index]
    """From an index into the view to one into the buffer."""

    @property
    def element(self) -> Element:
        return spec_of(self.buffer).element

    def layout(self) -> tuple[Affine, Index]:
        """Its offset and its strides in the buffer."""
        rank, whole = len(self.shape), spec_of(self.buffer).shape
        units = ([Affine.of(int(n == axis)) for n in range(rank)] for axis in range(-1, rank))
        offset, *next_ones = (linearize(self.locate(index), whole) for index in units)
        return offset, [position - offset for position in next_ones]

    def through(self, shape: Index, locate: Callable[[Index], Index]) -> "MemrefView":
        return MemrefView(self.buffer, shape, lambda index: self.locate(locate(index)))


def view_of(value: SSAValue) -> MemrefView:
    op = value.owner
    if not (isinstance(op, Operation) and op.name in VIEWS):
        return MemrefView(
            value, [Affine.of(extent) for extent in spec_of(value).shape], lambda x: x
        )
    source = view_of(op.operands[0])
    match op.name:
        case "memref.subview":
            return sliced(source, op, declared_shape(value))
        case "memref.reinterpret_cast":
            return _reinterpreted(view_of(source.buffer), op)
        case "memref.cast":
            return source
        case _:
            return reshaped(source, op)


def declared_shape(value: SSAValue) -> Sequence[int]:
    """With `DYNAMIC_INDEX` for each `?`."""
    type: Any = value.type
    return type.get_shape()


def _layout(op: Any) -> list[list[Affine]]:
    names = "offsets", "sizes", "strides"
    return [mixed(getattr(op, f"static_{x}").get_values(), getattr(op, x)) for x in names]


def _scaled(index: Affine, stride: Affine) -> Affine:
    if (scaled := product(index, stride)) is None:
        raise TegulaError("goes through a view whose stride depends on data or on a loop")
    return scaled


def sliced(source: MemrefView, op: Any, declared: Sequence[int]) -> MemrefView:
    """`op` has offsets, sizes and strides. The `declared` shape may leave out axes of extent 1."""
    offsets, sizes, strides = _layout(op)
    if not len(offsets) == len(sizes) == len(strides) == len(source.shape):
        raise TegulaError(f"needs an offset, a size and a stride for {len(source.shape)} axes")
    static, kept = op.static_sizes.get_values(), list[int]()
    for axis, size in enumerate(static):
        must_stay = len(static) - axis == len(declared) - len(kept)
        if size != 1 or must_stay or tuple(declared[len(kept) :][:1]) == (1,):
            kept.append(axis)
    pairs = zip((static[axis] for axis in kept), declared, strict=False)
    if len(kept) != len(declared) or any(a != b for a, b in pairs if DYNAMIC_INDEX not in (a, b)):
        raise TegulaError("has a slice whose type does not fit its sizes")

    def locate(index: Index) -> Index:
        own = dict(zip(kept, index, strict=True))
        return [x + _scaled(own.get(n, Affine()), strides[n]) for n, x in enumerate(offsets)]

    return source.through([sizes[axis] for axis in kept], locate)


def reshaped(source: MemrefView, op: Any) -> MemrefView:
    """By a `collapse_shape` or an `expand_shape`."""
    groups: list[list[int]] = [[axis.value.data for axis in group] for group in op.reassociation]
    is_expansion = op.name.endswith("expand_shape")
    wide = source.shape
    if is_expansion:
        wide = mixed(op.static_output_shape.get_values(), op.operands[1:])
    if groups and [axis for group in groups for axis in group] != list(range(len(wide))):
        raise TegulaError(f"needs groups that hold each of {len(wide)} axes once")
    # The outermost extent of a group takes no part in an index, so it may vary.
    inner = [[size_of(wide[axis]) for axis in group[1:]] for group in groups]

    def joined(index: Index) -> Index:
        pairs = zip(groups, inner, strict=True)
        return [linearize([index[n] for n in group], (1, *rest)) for group, rest in pairs]

    def split(index: Index) -> Index:
        parts = [x for pair in zip(index, inner, strict=True) for x in _digits(*pair)]
        return parts or [Affine()] * len(wide)

    if is_expansion:
        return source.through(wide, joined)
    counts = [wide[group[0]] * math.prod(rest) for group, rest in zip(groups, inner, strict=True)]
    return source.through(counts, split)


def _digits(position: Affine, inner: Sequence[int]) -> Index:
    """The first is not wrapped round, so that a position out of range stays so."""
    count = math.prod(inner) or 1
    return [position // count, *delinearize(position % count, tuple(n or 1 for n in inner))]


def _reinterpreted(whole: MemrefView, op: Operation) -> MemrefView:
    (offset,), sizes, strides = _layout(op)
    inner = [size_of(extent) for extent in whole.shape[1:]]

    def locate(index: Index) -> Index:
        position = sum(map(_scaled, index, strides), offset)
        return _digits(position, inner) if whole.shape else []

    return whole.through(sizes, locate)
