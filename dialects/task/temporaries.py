"""When a program's temporaries are live, and what a `stacked` one therefore lies on."""

from collections.abc import Sequence

from xdsl.ir import Block

from ...support.maths.stream_ordering import lifetimes, moments_of
from .ops import AllocOp
from .order import tasks_of, uses_of


def lifetimes_in(block: Block, arenas: Sequence[Sequence[AllocOp]]) -> dict[AllocOp, range]:
    """Two buffers of an arena may share bytes if their ranges are apart."""
    uses = uses_of(moments_of(tasks_of(block)))
    found = {alloc: range(0) for arena in arenas for alloc in arena}
    for arena in arenas:
        used = [alloc for alloc in arena if alloc in uses]
        spans = lifetimes([uses[alloc] for alloc in used])
        found.update((alloc, range(*span)) for alloc, span in zip(used, spans, strict=True))
    return found


def supports_in(block: Block, arenas: Sequence[Sequence[AllocOp]]) -> dict[AllocOp, list[AllocOp]]:
    """For each stacked buffer, the lower ones that are live with it.

    One that is under another of those is left out. Of two at one level, the first is the lower.
    """
    lives, supports = lifetimes_in(block, arenas), dict[AllocOp, list[AllocOp]]()
    for arena in arenas:
        order = sorted(arena, key=lambda alloc: alloc.level or 0)
        spans = [(lives[alloc].start, lives[alloc].stop) for alloc in order]
        under: list[int] = []  # For each, a bit for all that it lies above, directly or not.
        for position, (start, stop) in enumerate(spans):
            own, direct = 0, list[AllocOp]()
            for lower in reversed(range(position)):
                if spans[lower][0] < stop and start < spans[lower][1] and not own >> lower & 1:
                    own |= under[lower] | 1 << lower
                    direct.append(order[lower])
            under.append(own)
            supports[order[position]] = direct
    return supports
