"""Arithmetic on extents, shapes and axes."""

import math
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from ..errors import TegulaError
from ..sizes import Size, is_static, upper_bound
from ..tensors.elements import Shape

MAX_RANK = 32  # The most that NumPy broadcasts and iterates over.


class SizeMismatch(TegulaError):
    """Two sizes that must be the same, or with `may_broadcast` 1, and that are for some values."""

    sizes: tuple[int, int]
    may_broadcast: bool


def size_mismatch(
    message: str, a: Sequence[int], b: Sequence[int], *, may_broadcast: bool = False
) -> TegulaError:
    """The error for two shapes that differ. An importer can mend it if they may yet be equal."""
    pairs = [(x, y) for x, y in zip(a, b, strict=False) if x != y]
    if len(a) != len(b) or not pairs or any(is_static(*pair) for pair in pairs):
        return TegulaError(message)
    error = SizeMismatch(message)
    error.sizes, error.may_broadcast = pairs[0], may_broadcast
    return error


def require_shape(actual: Sequence[int], expected: Sequence[int], message: str) -> None:
    if tuple(actual) != tuple(expected):
        raise size_mismatch(message, actual, expected)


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
        message = f"the shapes {listed} do not broadcast together"
        clashing = next((sorted(extents, key=str) for extents in axes if len(extents) > 1), [0, 0])
        raise size_mismatch(message, clashing[:1], clashing[1:2], may_broadcast=True)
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


def row_major(shape: Shape) -> Shape:
    """The strides of a dense array, in elements."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
