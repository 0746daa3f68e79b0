"""Places buffers with known lifetimes in one arena, as plain maths."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Literal, TypeAlias

import numpy as np

Buffer: TypeAlias = tuple[int, int, int]
"""Its start, end and size. It is live in `range(start, end)`."""

WORK = {"low": 0, "medium": 2_000, "high": 200_000}
_MAX_TOTAL = 1 << 61


def pack_buffers(buffers: Iterable[Buffer], effort: Literal["low", "high"] = "low") -> list[int]:
    return packed(list(buffers), WORK[effort])


def largest_live_total(buffers: Sequence[Buffer]) -> int:
    """No arena can be smaller."""
    changes = sorted(x for start, end, size in buffers for x in ((start, size), (end, -size)))
    return max(accumulate(change for _, change in changes), default=0)


def height_of(buffers: Sequence[Buffer], offsets: Sequence[int]) -> int:
    return max((at + size for (_, _, size), at in zip(buffers, offsets, strict=True)), default=0)


def packed(buffers: Sequence[Buffer], work: int) -> list[int]:
    starts, ends, sizes = np.array(buffers, np.int64).reshape(-1, 3).T
    offsets = np.zeros(len(buffers), np.int64)
    order = np.argsort(-sizes, kind="stable")
    for n, b in enumerate(order):
        m = order[:n]
        m = m[(starts[m] < ends[b]) & (starts[b] < ends[m])]
        m = m[np.argsort(offsets[m])]
        tops = np.maximum.accumulate(np.append(0, offsets[m] + sizes[m]))
        offsets[b] = tops[np.argmax(np.append(offsets[m], _MAX_TOTAL) - tops >= sizes[b])]
    return offsets.tolist()
