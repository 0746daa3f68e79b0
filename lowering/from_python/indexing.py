"""NumPy's subscripts and the other ways to rearrange an array."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...dialects.tile.dsl import Index, Scalar
from ...support.errors import TegulaError, unknown
from ...support.maths.affine import Affine
from ...support.maths.row_major import delinearize, linearize
from ...support.maths.shapes import ceil_div
from ...support.sizes import is_static, larger, require_at_most, typical, upper_bound
from ...support.tensors.elements import BOOL, Shape, TensorSpec
from .arrays import Array, BufferView, Computed, ComputedScalar, Evaluation
from .elementwise import (
    as_affine,
    as_array,
    astype,
    broadcast_index,
    common_element,
    where,
)
from .sizes import broadcast_shape, require_same, reshaped, slice_of
from .storing import assign, checked_shape, copy, filled, intermediate
from .trace_state import state


def _parts(subscript: Any) -> list[Any]:
    return [*cast(Any, subscript)] if isinstance(subscript, tuple) else [subscript]


def _expanded(subscript: Any, rank: int) -> list[Any]:
    """With a part for every axis, besides each None."""
    parts = _parts(subscript)
    gaps = [n for n, part in enumerate(parts) if part is ...]
    given = sum(part is not None for part in parts) - len(gaps)
    if given > rank or len(gaps) > 1:
        raise TegulaError(f"there are {given + len(gaps)} indices for an array of {rank} axes")
    at = gaps[0] if gaps else len(parts)
    return [*parts[:at], *[slice(None)] * (rank - given), *parts[at + 1 :]]


def _sliced(part: slice, extent: int) -> tuple[Affine, int, int]:
    """The start, the step and the count."""
    bounds = [None if x is None else as_affine(x) for x in (part.start, part.stop, part.step)]
    start, stop, step = bounds
    if [x is None for x in bounds] != [x is None for x in (part.start, part.stop, part.step)]:
        raise TegulaError("a slice's bounds must be whole numbers, or come from loops' indices")
    if step is not None and (step.terms or not step.constant or not is_static(step.constant)):
        raise TegulaError("a slice's step must be a constant other than 0")
    stride = 1 if step is None else step.constant
    if not any(x is not None and x.terms for x in bounds):
        ends = (None if x is None else x.constant for x in (start, stop))
        first, count = slice_of(*ends, step=stride, extent=extent)
        return Affine.of(first), stride, count
    if start is None or stop is None or (stop - start).terms:
        raise TegulaError("a slice must have the same length in every iteration")
    return start, stride, larger(ceil_div((stop - start).constant, stride), 0)


def _single(part: Any, extent: int) -> Affine | Array:
    """An index that is known from the loops, or an array of those that are data."""
    if (affine := as_affine(part)) is None:
        if not (indices := as_array(part)).element.is_integer:
            hint = "; use np.where" if indices.element == BOOL else ""
            raise TegulaError(f"an index must be an integer, but is {indices.element}{hint}")
        return indices if indices.shape else state().as_index(indices.at(()), extent)
    if affine.terms:
        return affine
    # A size that is typically no index from the end needs no guard: the access is checked.
    index = affine + extent if typical(affine.constant) < 0 and affine.constant < 0 else affine
    if index.maximum() < 0 or (index - extent).minimum() >= 0:
        raise TegulaError(f"index {affine.constant} is out of range for an axis of {extent}")
    return index


@dataclass(frozen=True)
class _Selection:
    """What a subscript selects. `view` has the axes of `shape`, and then one for each gather."""

    shape: Shape
    view: Array
    gathers: list[Array]
    gathered: slice
    """The axes of `shape` that the gathers give."""

    def needs(self, index: Index) -> list[tuple[Array, Index]]:
        return [(x, broadcast_index(x.shape, index[self.gathered])) for x in self.gathers]

    def place(self, index: Index, data: Sequence[Scalar]) -> Index:
        """Where an element is in `view`, given the values that it `needs`."""
        return (*index, *map(state().as_index, data, self.view.shape[len(index) :]))


def _selection(x: Array, subscript: Any) -> _Selection:
    parts, extents = _expanded(subscript, x.ndim), iter(as_array(x).shape)
    kept: list[int] = []
    axes: list[tuple[Affine | Array, int, int]] = []  # An index, or a start, a step and an axis.
    for part in parts:
        if isinstance(part, slice):
            start, step, count = _sliced(cast(Any, part), next(extents))
            axes.append((start, step, len(kept)))
            kept.append(count)
        elif part is None:
            kept.append(1)
        else:
            axes.append((_single(part, next(extents)), 0, len(kept)))
    gathers = {n: index for n, (index, _, _) in enumerate(axes) if isinstance(index, Array)}
    inner = broadcast_shape([gather.shape for gather in gathers.values()])
    places = {place for _, step, place in axes if not step}
    first = places.pop() if len(places) == 1 else 0  # NumPy puts those that are apart in front.
    shape, end = (*kept[:first], *inner, *kept[first:]), first + len(inner)

    def source(index: Index) -> Index:
        others, data = index[:first] + index[end:], iter(index[len(shape) :])
        return tuple(
            next(data)
            if isinstance(start, Array)
            else start + (others[place] * step if step else 0)
            for start, step, place in axes
        )

    view = x.viewed((*shape, *(x.shape[axis] for axis in gathers)), source)
    return _Selection(shape, view, list(gathers.values()), slice(first, end))


def read(x: Array, subscript: Any) -> Array:
    selection = _selection(x, subscript)

    def element(index: Index) -> Evaluation:
        data: list[Scalar] = []
        for needed in selection.needs(index):
            data.append((yield needed))
        return (yield selection.view, selection.place(index, data))

    if selection.gathers:
        return Computed(selection.shape, x.element, element, [x, *selection.gathers])
    is_view = selection.shape or any(part is ... for part in _parts(subscript))
    return selection.view if is_view else ComputedScalar(selection.view.at(()))


def write(x: Array, subscript: Any, value: Any) -> None:
    if isinstance(subscript, Array) and subscript.element == BOOL and subscript.shape == x.shape:
        if (value := as_array(value, x.element)).shape:
            raise TegulaError("only a single value can be assigned through a mask; use np.where")
        assign(x, where(subscript, value.astype(x.element), x))
        return
    parts = _expanded(subscript, x.ndim)  # Indices that the assignment may change are read first.
    kept = [
        copy(y) if isinstance(y, Array) and y.buffers & x.buffers and y.shape else y for y in parts
    ]
    selection = _selection(x, tuple(kept))

    def place(index: Index) -> Index:
        return selection.place(index, [y.at(at) for y, at in selection.needs(index)])

    assign(selection.view, value, (selection.shape, place) if selection.gathers else None)


def normalized_axes(axes: Any, rank: int) -> tuple[int, ...]:
    try:
        return tuple(normalize_axis_tuple(range(rank) if axes is None else axes, rank))
    except (TypeError, ValueError):
        raise TegulaError(f"{axes!r} does not name different axes of {rank}") from None


def transpose(x: Array, axes: Sequence[int] | None = None) -> Array:
    order = normalized_axes(range(x.ndim)[::-1] if axes is None else axes, x.ndim)
    if len(order) != x.ndim:
        raise TegulaError(f"{axes} is not an order of {x.ndim} axes")
    shape = [x.shape[axis] for axis in order]
    return x.viewed(shape, lambda index: tuple(index[order.index(n)] for n in range(x.ndim)))


def swapaxes(x: Array, first: int, second: int) -> Array:
    (a,), (b,) = normalized_axes(first, x.ndim), normalized_axes(second, x.ndim)
    return transpose(x, [{a: b, b: a}.get(axis, axis) for axis in range(x.ndim)])


def reshape(x: Array, shape: Any) -> Array:
    new = reshaped(x.shape, shape)
    # A view cannot have an axis that runs across a gap in memory.
    ends = {math.prod(new[axis:]) for axis in range(len(new))}
    if isinstance(x, BufferView) and not _gaps(x) <= ends:
        x = _as_copy(x)
    old = x.shape
    return x.viewed(new, lambda index: delinearize(linearize(index, new), old))


def _gaps(x: BufferView) -> set[int]:
    """The counts of elements after which the step from one to the next changes."""
    strides = x.places.strides(x.buffer.shape)
    pairs = zip(x.shape, strides, strict=True)
    axes = [axis for axis in pairs if x.size and upper_bound(axis[0]) > 1][::-1]
    counts = accumulate((extent for extent, _ in axes), operator.mul)
    steps = zip(counts, pairwise(axes), strict=False)
    return {count for count, ((extent, inner), (_, outer)) in steps if outer != extent * inner}


def _as_copy(x: Array) -> Array:
    """For where NumPy makes a copy: no later write goes through it, or shows in it."""
    return astype(x, x.element)


def ravel(x: Array) -> Array:
    flat = reshape(x, -1)
    is_strided = isinstance(flat, BufferView) and flat.places.strides(flat.buffer.shape) != [1]
    return _as_copy(flat) if is_strided and upper_bound(flat.size) > 1 else flat


def expand_dims(x: Array, axis: Any) -> Array:
    axes, extents = normalized_axes(axis, x.ndim + np.size(axis)), iter(x.shape)
    return reshape(x, [1 if n in axes else next(extents) for n in range(x.ndim + len(axes))])


def squeeze(x: Array, axis: Any = None) -> Array:
    axes = normalized_axes(axis, x.ndim)
    return reshape(
        x, [n for at, n in enumerate(x.shape) if at not in axes or (n != 1 and axis is None)]
    )


def flip(x: Array, axis: Any = None) -> Array:
    axes = normalized_axes(axis, x.ndim)
    return x[*(slice(None, None, -1 if n in axes else 1) for n in range(x.ndim))]


def concatenate(arrays: Sequence[Any], axis: int = 0) -> Array:
    parts = list(map(as_array, arrays))
    (axis,), start = normalized_axes(axis, parts[0].ndim), 0
    message = f"cannot concatenate {' and '.join(str(x.shape) for x in parts)}"
    first, *others = ((x.ndim, *x.shape[:axis], *x.shape[axis + 1 :]) for x in parts)
    for other in others:
        require_same(first, other, message)
    shape = (*parts[0].shape[:axis], sum(x.shape[axis] for x in parts), *parts[0].shape[axis + 1 :])
    result = intermediate("joined", TensorSpec(shape, common_element(*parts)))
    for x in parts:
        result[*[slice(None)] * axis, start : start + x.shape[axis]] = x
        start += x.shape[axis]
    return filled(result)


def stack(arrays: Sequence[Any], axis: int = 0) -> Array:
    return concatenate([expand_dims(as_array(x), axis) for x in arrays], axis)


def broadcast_to(x: Array, shape: Any) -> Array:
    shape = checked_shape(shape)
    if broadcast_shape([shape, x.shape]) != shape:
        raise TegulaError(f"cannot broadcast {x.shape} to {shape}")

    def element(index: Index) -> Evaluation:
        return (yield x, broadcast_index(x.shape, index))

    view = Computed(shape, x.element, element, [x], x.is_cheap)
    view.owner = x.owner
    return view


def take(x: Array, indices: Any, axis: int | None = None) -> Array:
    x, before = (reshape(x, -1), 0) if axis is None else (x, *normalized_axes(axis, x.ndim))
    return _as_copy(x[*[slice(None)] * before, indices])


def pad(x: Array, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Array:
    """No copy is made: a `constant` border is a mask, and any other an index."""
    if mode not in (modes := ("constant", "edge", "reflect", "wrap")):
        raise unknown("mode of padding", mode, modes)
    try:
        widths = [checked_shape(list(pair)) for pair in np.broadcast_to(pad_width, (x.ndim, 2))]
    except ValueError:
        raise TegulaError(f"{pad_width!r} is not a padding for {x.ndim} axes") from None
    for extent in x.shape if mode != "constant" else ():
        require_at_most(1, extent, "an empty array has no edge")
    axes = list(zip(widths, x.shape, strict=True))
    if (fill := astype(constant_values, x.element)).shape:
        raise TegulaError("a kernel pads with a single value")

    def clamped(i: Affine, extent: int) -> Affine:
        if i.is_within(extent):
            return i
        if mode == "reflect" and (last := extent - 1):
            mirrored = (i + last) % larger(2 * last, 1) - last
            return abs(Scalar.of_index(mirrored)).index_into(extent)
        return Scalar.of_index(i).combine("max", 0).combine("min", extent - 1).index_into(extent)

    def element(index: Index) -> Evaluation:
        inner = [(i - before, n) for i, ((before, _), n) in zip(index, axes, strict=True)]
        if mode != "constant":
            return (yield x, tuple(i % n if mode == "wrap" else clamped(i, n) for i, n in inner))
        inside: Scalar | None = None
        for bound in (b for i, n in inner for b in (-i - 1, i - n) if b.maximum() >= 0):
            holds = Scalar.of_index(bound) < 0
            inside = holds if inside is None else inside & holds
        if inside is None:
            return (yield x, tuple(i for i, _ in inner))
        with state().masking(inside):
            value = yield x, tuple(i for i, _ in inner)
        return inside.select(value, fill.at(()))

    return Computed([n + sum(width) for width, n in axes], x.element, element, [x])
