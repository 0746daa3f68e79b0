"""Tensors whose extents are bounded run-time values, and the few operations that rearrange them."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.creation import indices_along
from ....dialects.ccuo.operators.indexing import Gather
from ....dialects.ccuo.operators.lengths import MaskTail
from ....dialects.ccuo.operators.rearranging import as_rows, sliced
from ....dialects.ccuo.operators.scattering import DynamicUpdateSlice
from ....dialects.ccuo.operators.shape import Concat, Pad
from ....support.errors import TegulaError
from ....support.maths.shapes import with_axis
from ....support.tensors.elements import I64
from .extents import (
    Extent,
    Extents,
    alike,
    common_extents,
    contiguous_runs,
    described,
    grows,
    mismatch,
    product,
    replaced,
    simplified,
    upper_bounds,
)
from .lengths import Lengths


@dataclass(frozen=True, eq=False)
class Bounded(Tensor):
    """Its `shape` is the most that its `extents` reach. What lies past those is arbitrary.

    The methods of `Tensor` work on that whole buffer.
    """

    extents: Extents
    cache: Tensor | None = None
    """The state's buffer that this is the start of, and that has room to append."""


def extents_of(x: Tensor) -> Extents:
    return x.extents if isinstance(x, Bounded) else x.shape


def growing_axes(x: Tensor) -> list[int]:
    return [axis for axis, extent in enumerate(extents_of(x)) if not isinstance(extent, int)]


def bounded(x: Tensor, extents: Iterable[Extent]) -> Tensor:
    """The start of the buffer x, which must be no larger than these extents need."""
    extents = tuple(map(simplified, extents))
    assert x.shape == upper_bounds(extents)
    if alike(extents_of(x), extents):
        return x
    return Bounded(x.graph, x.value, extents) if any(map(grows, extents)) else buffer_of(x)


def buffer_of(x: Tensor) -> Tensor:
    return Tensor(x.graph, x.value)


def start_of(cache: Tensor, axis: int, extent: Extent) -> Bounded:
    extents = replaced(cache.shape, axis, simplified(extent))
    return Bounded(
        cache.graph, sliced(cache, axis, 0, upper_bounds(extents)[axis]).value, extents, cache
    )


def at_run_time(like: Tensor, *extents: Extent) -> Tensor:
    """These extents as a vector in the graph of `like`."""
    if not any(map(grows, extents)):
        return like.graph.constant(np.array(upper_bounds(extents), np.int64))
    return cast(Lengths, like.graph).tabulated(np.stack(np.broadcast_arrays(*extents), axis=1))


def scalar(like: Tensor, extent: Extent) -> Tensor:
    if isinstance(extent := simplified(extent), int):
        return like.graph.scalar(extent, I64)
    return cast(Lengths, like.graph).tabulated(extent)


def size_of(x: Tensor, axis: int) -> Tensor:
    return scalar(x, extents_of(x)[axis])


def require_static(x: Tensor, axes: Container[int], what: str) -> None:
    for axis in growing_axes(x):
        if axis in axes:
            shape = described(extents_of(x))
            raise TegulaError(
                f"it cannot {what} axis {axis} of {shape}, which grows with the state"
            )


def masked(x: Tensor, axes: Container[int], value: float) -> Tensor:
    """With `value` past the extents of these axes."""
    result = x
    for axis in growing_axes(x):
        if axis in axes:
            result = x.graph.apply(MaskTail(axis, float(value)), result, size_of(x, axis))
    return bounded(result, extents_of(x))


def expanded(x: Tensor, extents: Extents) -> Tensor:
    if any(np.min(extent) < 0 for extent in extents):
        raise TegulaError(f"the shape {described(extents)} is negative at some length of the state")
    extents = common_extents([extents_of(x), extents])
    return bounded(x.broadcast(upper_bounds(extents)), extents)


def reshaped(x: Tensor, extents: Iterable[Extent]) -> Tensor:
    """A view, unless a growing axis is joined to one before it, which closes the gaps."""
    old, new = extents_of(x), tuple(map(simplified, extents))
    if any(np.min(extent) < 0 for extent in new) or not alike([product(old)], [product(new)]):
        raise mismatch("have equally many elements", old, new)
    if alike(contiguous_runs(old), contiguous_runs(new)):
        return bounded(x.reshape(upper_bounds(new)), new)
    position = place = x.graph.scalar(0, I64)
    for axis, extent in enumerate(new):
        position = position * scalar(x, extent) + indices_along(x.graph, upper_bounds(new), axis)
    for axis, extent in reversed(list(enumerate(old))):
        size = scalar(x, np.maximum(extent, 1))
        place += position % size * product(x.shape[axis + 1 :])
        position /= size
    return bounded(x.graph.apply(Gather(0), as_rows(x, x.spec.rank), place), new)


def part_of(x: Tensor, axis: int, first: Extent, count: Extent, step: int = 1) -> Tensor:
    """`count` slices along `axis`."""
    extents = replaced(extents_of(x), axis, count)
    size = upper_bounds(extents)[axis]
    if isinstance(first, int):
        return bounded(sliced(x, axis, first, size, step if size > 1 else 1), extents)
    places = scalar(x, first) + indices_along(x.graph, (size,)) * step
    places = masked(bounded(places, [count]), [0], 0)
    return bounded(x.graph.apply(Gather(axis), x, places), extents)


def joined(parts: Sequence[Tensor], axis: int) -> Tensor:
    first, shapes = parts[0], [extents_of(part) for part in parts]
    if not any(isinstance(part, Bounded) for part in parts):
        return first.graph.apply(Concat(axis), *parts)
    rests = [replaced(shape, axis) for shape in shapes]
    if any(len(x) != len(shapes[0]) for x in shapes) or not all(alike(rests[0], x) for x in rests):
        raise mismatch(f"join along axis {axis}", *shapes)
    if not is_cached(first, axis) and not any(grows(shape[axis]) for shape in shapes[:-1]):
        extents = replaced(shapes[0], axis, sum(shape[axis] for shape in shapes))
        return bounded(first.graph.apply(Concat(axis), *parts), extents)
    for part in parts[1:]:
        first = appended(first, part, axis, size_of(first, axis))
    return first


def is_cached(x: Tensor, axis: int) -> bool:
    return isinstance(x, Bounded) and x.cache is not None and x.cache.shape[axis] > x.shape[axis]


def appended(x: Tensor, new: Tensor, axis: int, start: Tensor) -> Tensor:
    """x, longer by `new`, which is written from `start` on: into x's cache, if that has room."""
    total, room = extents_of(x)[axis] + extents_of(new)[axis], x.shape[axis] + new.shape[axis]
    update, cache = DynamicUpdateSlice(axis), x.cache if isinstance(x, Bounded) else None
    if cache and cache.shape[axis] >= room and not grows(product(replaced(extents_of(x), axis))):
        return start_of(x.graph.apply(update, cache, new, start), axis, total)
    none, extents = (0,) * x.spec.rank, replaced(extents_of(x), axis, total)
    longer = x.apply(Pad(none, with_axis(none, axis, new.shape[axis])))
    whole = x.graph.apply(update, longer, new, start)
    return bounded(sliced(whole, axis, 0, upper_bounds(extents)[axis]), extents)


def checked_indices(indices: Tensor, extents: Extents) -> Tensor:
    """From the start of these axes. One that is out of their range is out of the buffer's too."""
    sizes = at_run_time(indices, *extents).reshape(() if len(extents) == 1 else (len(extents),))
    wide = indices.cast(I64)
    wide = (wide < 0).where(wide + sizes, wide)
    checked = ((wide >= 0) & (wide < sizes)).where(wide, max(upper_bounds(extents)) + 1)
    return bounded(checked, extents_of(indices))
