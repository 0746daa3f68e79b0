"""Arithmetic on extents, shapes and axes."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest

from ..errors import TegulaError
from ..sizes import Size, upper_bound
from ..tensors.elements import Shape

MAX_RANK = 32  # The most that NumPy broadcasts and iterates over.


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def round_up(number: int, multiple: int) -> int:
    return ceil_div(number, multiple) * multiple


def inverse_permutation(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(map(order.index, range(len(order))))


def with_axis(shape: Shape, axis: int, extent: int) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])


def interleaved(first: Sequence[int], second: Sequence[int]) -> Shape:
    return tuple(extent for pair in zip(first, second, strict=True) for extent in pair)


def common_shape(shapes: Sequence[Shape]) -> Shape:
    """What they broadcast to, by NumPy's rules."""
    axes = [set(extents) - {1} for extents in zip_longest(*map(reversed, shapes), fillvalue=1)]
    if any(len(extents) > 1 or _is_negative(extents) for extents in axes):
        listed = " and ".join(str(list(shape)) for shape in shapes)
        raise TegulaError(f"the shapes {listed} do not broadcast together")
    common = (min(extents, default=1) for extents in reversed(axes))
    return tuple(extent if isinstance(extent, Size) else int(extent) for extent in common)


def _is_negative(extents: Iterable[int]) -> bool:
    return any(upper_bound(extent) < 0 for extent in extents)


def normalized_axis(axis: int, rank: int) -> int:
    """Counted from the front, given one that may count from the end."""
    if not -rank <= axis < rank:
        raise TegulaError(f"axis {axis} is out of range for a tensor with {rank} axes")
    return axis % rank


def distinct_axes(axes: Sequence[int], rank: int) -> list[int]:
    normalized = [normalized_axis(axis, rank) for axis in axes]
    if len(set(normalized)) < len(axes):
        raise TegulaError(f"the axes {list(axes)} name one twice")
    return normalized
