"""Which cache lines a load that is marked for it asks for."""

import math
from collections.abc import Iterator
from itertools import dropwhile, takewhile

from ...dialects.tile.indexed import variable
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import LoadOp
from ...support.maths.affine import Affine, linearize
from ...support.maths.shapes import ceil_div

L1, L2 = 3, 2  # LLVM's degrees of locality.


def spread_over_turn(load: LoadOp, label: str, line: int) -> Iterator[Affine]:
    """Positions that, over one turn of the loop `label`, sweep what its next turn reads.

    They advance with the loops inside it, so memory is read at an even rate, however often each
    element is used. `line` is the number of elements in a cache line.
    """
    around = list(dropwhile(lambda loop: loop.label.data != label, loops_around(load)))
    size = load.position.stride(around[0].index) if around else None
    if not size or size < 0:
        return
    inner = list(takewhile(_has_turns, around[1:]))
    start = load.position.substitute({loop.index: 0 for loop in around[1:]}) + size
    extents = [loop.trips for loop in inner]
    pace = 1 << (ceil_div(size, max(math.prod(extents), 1)) - 1).bit_length()
    progress = linearize([variable(loop.index) for loop in inner], extents)
    for offset in range(0, pace if inner else 0, line):
        yield start + progress * pace + offset


def _has_turns(loop: ForOp) -> bool:
    is_flat = loop.unroll is not None and loop.unroll.value.data >= loop.trips
    return not (is_flat or loop.vector or loop.instruction)
