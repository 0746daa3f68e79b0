"""Primitives that give a work-group to each iteration of some loops."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from ...dialects.tile.copies import perfect_nest
from ...dialects.tile.dependence import is_parallel
from ...dialects.tile.loops import ForOp, loops_around
from ...support.devices.gpu import THREAD, WORKGROUP
from ...support.ir.records import to_attribute
from ..loop import marking
from ..loop.body import Body
from ..loop.editing import is_plain, refusal
from ..loop.primitive import Primitive
from .phases import THREADS
from .sharing import group_for_each, lanes_for, shares_in


@dataclass(frozen=True)
class OnWorkGroups(Primitive):
    """Bind `loops` to work-groups of so many `threads`, which share the nests that are left."""

    name = "loop-on-work-groups"
    loops: tuple[str, ...]
    threads: int

    def rewrite(self, kernel: Body) -> None:
        grid = [loop for name in self.loops for loop in kernel.loops(name)]
        for outermost in list(_plain_nests(grid[-1])):
            for loop in list(takewhile(is_parallel, perfect_nest(outermost))):
                loop.binding = THREAD
        for loop in grid:
            marking.bind(loop, WORKGROUP)
        grid[0].attributes[THREADS] = to_attribute(self.threads)


def _plain_nests(outer: ForOp) -> Iterator[ForOp]:
    for loop in (op for op in outer.block.ops if isinstance(op, ForOp) and not op.binding):
        yield from [loop] if is_plain(loop) else _plain_nests(loop)


@dataclass(frozen=True)
class GroupPerRow(Primitive):
    """Bind `loop` and those around it to work-groups, whose `threads` share the loops inside.

    A thread takes up to `lanes` neighbouring iterations at once. Reductions end in a tree.
    """

    name = "loop-group-per-row"
    loop: str
    threads: int
    lanes: int = 1
    reassociate: bool = False

    def rewrite(self, kernel: Body) -> None:
        for rows in kernel.loops(self.loop):
            if min(self.threads, self.lanes) < 1 or not is_plain(rows):
                reason = "it needs loops without marks, and positive threads and lanes"
                raise refusal(rows, "give work-groups to", reason)
            for loop in (band := [*loops_around(rows), rows]):
                marking.bind(loop, WORKGROUP)
            shares = list(shares_in(rows.block.ops, least=2, reassociate=self.reassociate))
            lanes = math.gcd(self.lanes, *(lanes_for(share.loops[-1]) for share in shares))
            group_for_each(band, shares, self.threads, lanes)
