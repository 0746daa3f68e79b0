"""Places buffers with known lifetimes in one arena, as plain maths."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, Literal, TypeAlias, cast

import numpy as np

from ...support.errors import TegulaError, require, unknown
from ...support.python.arguments import checks_arguments
from ...support.tensors.elements import Array, is_whole_number
from .skyline import UNBOUNDED, lowered

LiveBuffer: TypeAlias = tuple[int, int, int]
"""Its start, end and size. It is live in `range(start, end)`."""

WORK = {"low": 0, "medium": 10_000, "high": 600_000}  # In steps of the search, of some 20 us each.
_LIMIT = UNBOUNDED >> 2


@checks_arguments
def pack_buffers(
    buffers: Iterable[LiveBuffer], effort: Literal["low", "high"] = "low"
) -> list[int]:
    """An offset for each buffer, such that no two that are live together overlap.

    The same buffers always get the same offsets, which are sums of sizes. So they are aligned to
    whatever divides all the sizes.

    Args:
        buffers: `(start, end, size)` for each. It is live from `start` until just before `end`.
        effort: `low` places the largest first, each in the lowest gap that holds it. `high` then
            searches, for some seconds or until the arena is as small as the largest live total.
    """
    if effort not in ("low", "high"):
        raise unknown("effort", effort, ["low", "high"])
    require(buffers, Iterable, "buffers must be a list of (start, end, size)")
    checked = [_checked(number, buffer) for number, buffer in enumerate(buffers)]
    return packed(checked, WORK[effort])


def _checked(number: int, buffer: Any) -> LiveBuffer:
    try:
        start, end, size = buffer
    except (TypeError, ValueError):
        start = end = size = cast(Any, None)
    if not all(map(is_whole_number, (start, end, size))):
        rule = "be three whole numbers, (start, end, size)"
    elif start > end:
        rule = "not end before it starts"
    elif size < 0:
        rule = "have a size of 0 or more"
    else:
        return int(start), int(end), int(size)
    raise TegulaError(f"buffer {number} must {rule}, but is {buffer!r:.60}")


def largest_live_total(buffers: Sequence[LiveBuffer]) -> int:
    """No arena can be smaller."""
    changes = sorted(x for start, end, size in buffers for x in ((start, size), (end, -size)))
    return max(accumulate(change for _, change in changes), default=0)


def height_of(buffers: Sequence[LiveBuffer], offsets: Sequence[int]) -> int:
    return max((at + size for (_, _, size), at in zip(buffers, offsets, strict=True)), default=0)


def packed(buffers: Sequence[LiveBuffer], work: int) -> list[int]:
    """A buffer that is empty, or never live, is at 0."""
    real = [number for number, (start, end, size) in enumerate(buffers) if start < end and size]
    rows, offsets = [buffers[number] for number in real], np.zeros(len(buffers), np.int64)
    if any(max(-start, end) > _LIMIT for start, end, _ in rows) or sum(x[2] for x in rows) > _LIMIT:
        raise TegulaError(f"buffers' times, and the sum of their sizes, must be within {_LIMIT}")
    if rows:
        starts, ends, sizes = np.array(rows, np.int64).T.copy()
        unit = np.gcd.reduce(sizes)
        found = _largest_first(starts, ends, sizes // unit)
        if work and height_of(rows, (found * unit).tolist()) > largest_live_total(rows):
            found = lowered(starts, ends, sizes // unit, found, work)
        offsets[real] = found * unit
    return offsets.tolist()


def _largest_first(starts: Array, ends: Array, sizes: Array) -> Array:
    order = np.argsort(-sizes, kind="stable")
    starts, ends, sizes, offsets = starts[order], ends[order], sizes[order], np.zeros_like(sizes)
    for n, (start, end, size) in enumerate(zip(starts, ends, sizes, strict=True)):
        (live,) = np.nonzero((starts[:n] < end) & (start < ends[:n]))
        live = live[np.argsort(offsets[live])]
        floors = np.maximum.accumulate(np.append(0, offsets[live] + sizes[live]))
        offsets[n] = floors[np.argmax(np.append(offsets[live], UNBOUNDED) - floors >= size)]
    return offsets[np.argsort(order)]
