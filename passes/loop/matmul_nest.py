"""Finds the parts of the three-loop matmul in a kernel, whatever has been fused around them."""

from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import BlockArgument

from ...dialects.task.ops import ANCHOR
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import BufferOp, LoadOp, StoreOp
from ...support.elements import Element
from ...support.ir_types import spec_of
from ...support.records import get_text
from ...support.rewriting import ops_in


@dataclass(frozen=True)
class MatmulNest:
    """`a` and `b` map the arguments that an operand is read from to the batch loops they use."""

    batch: dict[str, int]
    m: int
    k: int
    n: int
    a: dict[int, list[str]]
    b: dict[int, list[str]]
    accumulator: BufferOp

    @property
    def element(self) -> Element:
        return spec_of(self.accumulator.result).element


def matmul_nest(kernel: func.FuncOp) -> MatmulNest | None:
    """None if the kernel is not an unscheduled matmul, or has nothing to multiply."""
    loops = ops_in(kernel, ForOp)
    names = [loop.label.data for loop in loops]
    if get_text(kernel, ANCHOR) != "matmul" or names[-3:] != ["i", "j", "k"]:
        return None
    *batch, i, j, k = loops
    updates = [op.buffer.owner for op in k.block.ops if isinstance(op, StoreOp)]
    if loops_around(k) != loops[:-1] or any(loop.trips == 0 for loop in loops):
        return None
    if len(updates) != 1 or not isinstance(updates[0], BufferOp):
        return None

    def arguments(own: ForOp, other: ForOp) -> dict[int, list[str]]:
        return {
            read.buffer.index: [loop.label.data for loop in batch if not read.is_invariant_in(loop)]
            for read in ops_in(k, LoadOp)
            if isinstance(read.buffer, BlockArgument)
            and read.is_invariant_in(other)
            and not read.is_invariant_in(own)
        }

    extents = {loop.label.data: loop.trips for loop in batch}
    return MatmulNest(
        extents, i.trips, k.trips, j.trips, arguments(i, j), arguments(j, i), updates[0]
    )
