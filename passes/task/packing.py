"""Places buffers with known lifetimes in one arena, as plain maths."""

import bisect
from collections.abc import Sequence


def pack_buffers(buffers: Sequence[tuple[int, int, int]]) -> list[int]:
    """Offsets for `(start, end, size)` triples; a buffer is live in `range(start, end)`.

    The largest buffers go first, each into the lowest gap that holds it.
    """
    offsets = [0] * len(buffers)
    starts = sorted({start for start, _, _ in buffers})
    # Two buffers are live together if and only if both are at the start of one of them.
    live: list[list[tuple[int, int]]] = [[] for _ in starts]
    for index in sorted(range(len(buffers)), key=lambda index: -buffers[index][2]):
        start, end, size = buffers[index]
        moments = live[bisect.bisect_left(starts, start) : bisect.bisect_left(starts, end)]
        offset = 0
        for low, high in sorted({extent for placed in moments for extent in placed}):
            if offset + size <= low:
                break
            offset = max(offset, high)
        offsets[index] = offset
        for placed in moments:
            placed.append((offset, offset + size))
    return offsets
