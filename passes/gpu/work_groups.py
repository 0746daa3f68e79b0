"""The last step of a schedule that has spread its large nests over threads itself."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from ...dialects.tile.copies import perfect_nest
from ...dialects.tile.dependence import is_parallel
from ...dialects.tile.loops import ForOp
from ...support.devices.gpu import THREAD, WORKGROUP
from ...support.ir.records import to_attribute
from ..loop import marking
from ..loop.body import Body
from ..loop.editing import is_plain
from ..loop.primitive import Primitive
from .phases import THREADS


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
