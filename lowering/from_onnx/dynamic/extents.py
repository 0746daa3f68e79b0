"""Arithmetic on shapes whose extents depend on the state's length."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ....support.errors import TegulaError
from ....support.tensors.elements import Array, Shape

Extent: TypeAlias = int | Array
"""A number, or a table with one for each length."""
Extents: TypeAlias = tuple[Extent, ...]

_OPEN_DIMENSION = "if an input's axis counts the old and the new positions, give it a capacity too"
_SHORT_TABLE = "an extent stops growing: the capacity may be more than the model has positions for"


def simplified(extent: Any) -> Extent:
    """A number, unless it does depend on the length."""
    table = np.asarray(extent, np.int64)
    return int(table.flat[0]) if (table == table.flat[0]).all() else table


def grows(extent: Extent) -> bool:
    return not isinstance(simplified(extent), int)


def same(a: Extent, b: Extent) -> bool:
    return a is b or bool(np.all(a == b))


def alike(a: Sequence[Extent], b: Sequence[Extent]) -> bool:
    return len(a) == len(b) and all(map(same, a, b))


def upper_bounds(extents: Iterable[Extent]) -> Shape:
    """The shape of a buffer that has room at every length."""
    return tuple(int(np.max(extent)) for extent in extents)


def product(extents: Iterable[Any]) -> Extent:
    return simplified(math.prod(extents))


def replaced(extents: Extents, axis: int, *new: Extent) -> Extents:
    return *extents[:axis], *new, *extents[axis + 1 :]


def described(extents: Iterable[Extent]) -> str:
    """Such as `[1, 2 length + 3]`."""

    def one(extent: Extent) -> str:
        if isinstance(extent, int):
            return str(extent)
        if grows(slope := simplified(np.diff(extent))):
            return f"{extent.min()} to {extent.max()}"
        sign = "-" if extent[0] < 0 else "+"
        rest = f" {sign} {abs(extent[0])}" if extent[0] else ""
        return f"{slope} length".removeprefix("1 ") + rest

    return f"[{', '.join(one(simplified(extent)) for extent in extents)}]"


def mismatch(verb: str, *shapes: Extents) -> TegulaError:
    listed = " and ".join(map(described, shapes))
    message = f"the shapes {listed} do not {verb} at every length of the state"
    extents = (np.asarray(extent) for shape in shapes for extent in shape if grows(extent))
    is_clamped = any(extent[-1] == extent[-2] for extent in extents)
    return TegulaError(message, notes=[_SHORT_TABLE if is_clamped else _OPEN_DIMENSION])


def common_extents(shapes: Sequence[Extents]) -> Extents:
    """What they broadcast to. An axis is repeated only if it has one element at every length."""
    result: list[Extent] = []
    for column in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        first, *others = [extent for extent in column if not same(extent, 1)] or [1]
        if not all(same(first, other) for other in others):
            raise mismatch("broadcast together", *shapes)
        result.append(first)
    return tuple(reversed(result))


def contiguous_runs(extents: Extents) -> list[Extent]:
    """The axes, with each that is static joined to the one before it.

    Elements lie at the same places in the buffers of two shapes that agree in this.
    """
    starts = [0, *(axis for axis, extent in enumerate(extents) if grows(extent)), len(extents)]
    return [product(extents[start:end]) for start, end in itertools.pairwise(starts)]


def slice_bounds(extent: Extent, start: Extent, end: Extent, step: int) -> tuple[Extent, Extent]:
    """The first element of ONNX's slice of an axis, and how many there are."""
    start, end = (np.where(np.less(x, 0), np.minimum(x, 0) + extent, x) for x in (start, end))
    if step > 0:
        start, end = np.clip(start, 0, extent), np.clip(end, 0, extent)
    else:
        start, end = np.clip(start, 0, extent - 1), np.clip(end, -1, extent - 1)
    count = np.maximum(-((start - end) // step), 0)
    return _where_it_matters(start, count > 0), simplified(count)


def quotient(whole: Extent, part: Extent) -> Extent:
    """For the extent that a reshape leaves open."""
    return _where_it_matters(whole // np.maximum(part, 1), np.greater(part, 0))


def _where_it_matters(values: Any, matters: Any) -> Extent:
    """The values, as one number if they are that wherever it `matters`."""
    values, matters = np.broadcast_arrays(values, matters)
    if not matters.any():
        return 0
    return simplified(values if grows(values[matters]) else values[matters])
