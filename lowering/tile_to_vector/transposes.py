"""Loads across rows, which an unrolled loop along them lets us transpose in registers.

for i to 4 unroll                 four elements of each row are loaded at once, and shuffled
  for j vector: x[j, i]           into a small buffer that has the vectors of all four iterations
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects.tile.indexed import variable
from ...dialects.tile.levels import is_mapped
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import BufferOp, LoadOp, StoreOp
from ...passes.vector.builder import Expr, OpBuilder
from ...support.devices.cpu import NEAR_BYTES, PIECE
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import ops_in
from ...support.maths.affine import Affine
from ...support.sizes import is_static, upper_bound
from .accesses import Elements
from .bounds import unchecked_indices
from .indices import Indices, lane
from .marks import MarkedConversion


def _is_block(load: LoadOp, across: ForOp, along: ForOp) -> bool:
    copies = along.unroll.value.data if along.unroll else 1
    if not is_static(across.trips):
        return False
    if not (along.trips == PIECE <= copies and 0 < across.trips <= across.lanes):
        return False  # Their iterations would not be one straight run of code.
    step = (load.position.stride(across.index) or 0) * spec_of(load.buffer).element.size
    made = (x.owner for x in (load.buffer, *load.indices) if isinstance(x.owner, Operation))
    return (
        across.trips % PIECE == 0
        and upper_bound(step) > NEAR_BYTES
        and load.position.stride(along.index) == 1
        and not any(x.bind or x.instruction or x.conditions for x in (along, across))
        and not (load.mask or unchecked_indices(load) or any(map(along.is_ancestor, made)))
        and all(
            isinstance(x.operation, LoadOp | StoreOp)
            for x in load.buffer.uses
            if along.is_ancestor(x.operation)
        )
        and not any(store.buffer is load.buffer for store in ops_in(along, StoreOp))
    )


@dataclass
class TransposeLoad(RewritePattern):
    builder: OpBuilder
    indices: Indices

    name, op_names = "transpose-load", ("tile.load",)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, load: LoadOp, rewriter: PatternRewriter, /) -> None:
        across = load.parent_op()
        along = across.parent_op() if across else None
        if not (isinstance(across, ForOp) and isinstance(along, ForOp)):
            return
        if not _is_block(load, across, along):
            return
        builder, indices = self.builder, self.indices
        builder.move_to(along)
        builder.location = load.location
        spec = spec_of(load.buffer).reshaped([PIECE, across.trips])
        columns = builder.insert(BufferOp("columns", spec)).results[0]

        def row(number: int) -> Expr:
            at = {across.index: number, along.index: lane(PIECE)}
            index = [each.substitute(at) for each in load.expressions]
            return Elements(builder, indices, load.buffer, index).read()

        first = 0
        while first < across.trips:
            count = 1 << (across.trips - first).bit_length() - 1
            rows = [row(first + number) for number in range(count)]
            for number, column in enumerate(_transposed(rows)):
                index = Affine.of(number), lane(count) + first
                Elements(builder, indices, columns, index).write(column)
            first += count
        load.redirect(columns, [variable(along.index), variable(across.index)])
        rewriter.notify_op_modified(load)


def _transposed(rows: list[Expr]) -> list[Expr]:
    """Every fourth row side by side, and then two rounds of interleaving within the pieces."""
    a, b, c, d = (_concatenated(rows[first::PIECE]) for first in range(PIECE))

    def mixed(x: Expr, y: Expr, own: tuple[int, int], order: tuple[int, ...]) -> Expr:
        sources = *own, *(lane + x.lanes for lane in own)
        return x.shuffled((p + sources[n] for p in range(0, x.lanes, PIECE) for n in order), y)

    halves = (0, 1), (2, 3)
    pairs = [[mixed(x, y, half, (0, 2, 1, 3)) for x, y in ((a, b), (c, d))] for half in halves]
    return [mixed(x, y, half, (0, 1, 2, 3)) for x, y in pairs for half in halves]


def _concatenated(vectors: list[Expr]) -> Expr:
    """Their number is a power of two."""
    if len(vectors) == 1:
        return vectors[0]
    half = len(vectors) // 2
    low, high = _concatenated(vectors[:half]), _concatenated(vectors[half:])
    return low.shuffled(range(2 * low.lanes), high)


@dataclass(frozen=True)
class TransposeLoads(MarkedConversion):
    """Replace the gathers of four neighbouring columns by loads of rows, and shuffles."""

    name = "transpose-loads"

    def takes(self, kernel: func.FuncOp) -> bool:
        return not is_mapped(kernel)

    def kernel_patterns(self, kernel: func.FuncOp, builder: OpBuilder) -> Sequence[RewritePattern]:
        return [TransposeLoad(builder, Indices(builder))]
