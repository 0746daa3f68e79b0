"""Finds the loops of rows times a matrix, whose elements may be packed codes."""

from dataclasses import dataclass
from itertools import pairwise

from xdsl.dialects import func

from ...dialects.task.ops import ANCHOR
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import BufferOp, LoadOp, StoreOp
from ...passes.loop.matmul_nest import matmul_nest
from ...support.ir.ir_types import spec_of
from ...support.ir.records import get_text
from ...support.ir.rewriting import ops_in
from ...support.sizes import is_static, typical, upper_bound
from .gemv_tiling import FEW_ROWS

PACKED_PRODUCTS = {"weight_only_matmul": 4, "int8_blockwise_matmul": 5}
"""The operators that sum group by group, and how many loops are around their products."""


@dataclass(frozen=True)
class GemvNest:
    """`depth` runs along K, within a `group` if there are scales. `word` runs within one step."""

    batch: list[ForOp]
    rows: ForOp
    columns: ForOp
    group: ForOp | None
    depth: ForOp
    word: ForOp | None
    update: StoreOp

    def _reads(self, own: ForOp) -> list[LoadOp]:
        loads = ops_in(self.depth, LoadOp)
        return [
            op for op in loads if not (op.is_invariant_in(own) or op.is_invariant_in(self.depth))
        ]

    @property
    def row_reads(self) -> list[LoadOp]:
        return [op for op in self._reads(self.rows) if op.is_invariant_in(self.columns)]

    @property
    def matrix_read(self) -> LoadOp | None:
        """The load of the elements themselves, and not of a scale."""
        reads = [op for op in ops_in(self.depth, LoadOp) if op.is_invariant_in(self.rows)]
        reads = [op for op in reads if not op.is_invariant_in(self.columns)]
        return max(reads, key=lambda op: not op.is_invariant_in(self.depth), default=None)

    @property
    def is_along_columns(self) -> bool:
        """Whether the matrix is stored as [K, N]."""
        read = self.matrix_read
        stride = read.position.stride(self.columns.index) if read else None
        return self.group is None and stride is not None and is_static(stride) and stride == 1

    @property
    def matrix_bytes(self) -> int:
        """Of one element."""
        return spec_of((self.matrix_read or self.update).buffer).element.size


def gemv_nest(kernel: func.FuncOp) -> GemvNest | None:
    """None if the kernel is no such product, or has nothing to multiply."""
    if loops := PACKED_PRODUCTS.get(get_text(kernel, ANCHOR) or ""):
        return _packed_nest(kernel, loops)
    if (nest := matmul_nest(kernel)) is None:
        return None
    *batch, i, j, k = loops = loops_around(nest.update)
    accumulator = nest.update.buffer.owner
    has_own_accumulator = isinstance(accumulator, BufferOp) and accumulator.parent is j.block
    if not (has_own_accumulator and _is_perfect(loops[:-1])) or spec_of(nest.update.buffer).rank:
        return None
    if typical(j.trips) <= FEW_ROWS < typical(i.trips):  # A matrix times few columns.
        i, j = j, i
    return GemvNest(batch, i, j, None, k, None, nest.update)


def _is_perfect(loops: list[ForOp]) -> bool:
    return all(list(outer.block.ops) == [inner] for outer, inner in pairwise(loops))


def _packed_nest(kernel: func.FuncOp, depth: int) -> GemvNest | None:
    """No stage that is fused with it has an accumulator for each group inside another one's."""
    for update in ops_in(kernel, StoreOp):
        loops = loops_around(update)
        if update.combiner != "add" or len(loops) != depth:
            continue
        i, j, group, k, *word = loops
        sums = (op for op in group.block.ops if isinstance(op, StoreOp) and op.combiner == "add")
        if update.buffer.owner.parent is group.block and any(sums):
            is_empty = any(upper_bound(loop.trips) < 1 for loop in loops)
            return (
                None if is_empty else GemvNest([], i, j, group, k, next(iter(word), None), update)
            )
    return None
