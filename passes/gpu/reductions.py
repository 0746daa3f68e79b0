"""Reductions that the threads of a work-group share."""

from collections.abc import Sequence

from ...dialects.tile.loops import ForOp
from ...support.devices.gpu import THREAD
from ...support.maths.shapes import ceil_div
from ..loop.marking import unroll
from ..loop.split_reduction import split_reduction

_FAN_IN = 16  # Of the tree. Each level costs a barrier, and a few more sums cost less.


def reduce_across_threads(loops: Sequence[ForOp], threads: int) -> ForOp:
    """Give each thread every so many iterations of a perfect nest that has no `split_obstacle`.

    The partial results meet in a tree. Returns the loop over one thread's iterations.
    """
    first = level = split_reduction(loops, threads, interleave=True)
    level.parts.binding = THREAD
    while threads > _FAN_IN:
        threads = ceil_div(threads, _FAN_IN)
        level = split_reduction([level.combining], threads, interleave=True)
        level.parts.binding = THREAD
        unroll(level.steps)
    unroll(level.combining)
    return first.steps
