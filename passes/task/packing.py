"""Places buffers with known lifetimes in one arena, as plain maths."""

import bisect
from collections.abc import Sequence


def pack_buffers(buffers: Sequence[tuple[int, int, int]]) -> list[int]:
    """Offsets for `(start, end, size)` triples; a buffer is live in `range(start, end)`.

    The largest buffers go first, each into the lowest gap that holds it.
    """
    offsets = [0] * len(buffers)
    placed: list[tuple[int, int, int, int]] = []  # Offset, size, start and end, by offset.
    for index in sorted(range(len(buffers)), key=lambda index: -buffers[index][2]):
        start, end, size = buffers[index]
        offset = 0
        for other_offset, other_size, other_start, other_end in placed:
            if other_start < end and start < other_end:
                if offset + size <= other_offset:
                    break
                offset = max(offset, other_offset + other_size)
        offsets[index] = offset
        bisect.insort(placed, (offset, size, start, end))
    return offsets
