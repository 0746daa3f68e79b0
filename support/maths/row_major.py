"""Between the index of an element of a row-major array and its position."""

import math
from collections.abc import Iterable, Sequence

from ..sizes import upper_bound
from .affine import Affine, Var


def any_index(shape: Sequence[int]) -> tuple[Affine, ...]:
    """An index with a variable for each axis that may be longer than 1, keyed by its number."""
    return tuple(
        Affine.of(Var(axis, n) if upper_bound(n) > 1 else 0) for axis, n in enumerate(shape)
    )


def linearize(index: Iterable[Affine], shape: Sequence[int]) -> Affine:
    """The position of `index` in a row-major array."""
    position = Affine()
    for coordinate, extent in zip(index, shape, strict=True):
        position = position * extent + coordinate
    return position


def delinearize(position: Affine, shape: Sequence[int]) -> tuple[Affine, ...]:
    """The index at `position`, which must lie within the row-major array."""
    index: list[Affine] = []
    for axis in reversed(range(len(shape))):
        if upper_bound(math.prod(shape[:axis])) <= 1 or shape[axis] == 0:
            return (*[Affine()] * axis, position, *index)
        index.insert(0, position % shape[axis])
        position //= shape[axis]
    return ()
