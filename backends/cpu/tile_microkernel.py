"""A microkernel in tile registers, for a product of any schedule's.

    zero or load 2 x 2 tiles of accumulators
    for each step of K: load 2 tiles of A and 2 of B, each just before its first product
    store the accumulators

That takes all eight registers. They are not renamed, so a load waits for the last product that
reads its register, and is best placed between the others. Every tile is whole. A tail of K
runs on zeros, and further rows and columns give results that nothing reads.
"""

from typing import NamedTuple

from xdsl.ir import SSAValue

from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import LoadOp, StoreOp
from ...passes.loop.editing import capped, stores_zero
from ...passes.loop.relabeling import with_labels
from ...passes.loop.schedule import Kernel
from ...support.ir.rewriting import ops_in
from ...support.maths.shapes import round_up
from .amx import SIDE, TILES, TileUnit

SPAN = 2 * SIDE  # The rows, and the columns, of a microkernel.


class TileProduct(NamedTuple):
    """The labels of a nest `scope`, ..., `step`, `word`, `group`, `row`, `column`, and its buffers.

    A step takes 16 words of K. A is contiguous in the words and groups, and B in the columns and
    groups. Where a loop has a tail, the operands that it indexes are local buffers.
    """

    scope: str
    step: str
    word: str
    group: str
    row: str
    column: str
    a: int | str
    b: int | str
    c: int | str
    streamed: int | str | None = None
    """The one of A and B, if any, that passes through L1 while the other stays there."""


def span_of(extent: int) -> int:
    """How many of so many rows or columns a microkernel takes."""
    return round_up(capped(extent, SPAN), SIDE)


def _own_loops(kernel: Kernel, product: TileProduct, name: str) -> dict[SSAValue, str]:
    """New labels for the rows and columns of the sum, and of the zeroing just before it."""
    (scope,), (step,) = kernel.loops(product.scope), kernel.loops(product.step)
    nests = [[*loops_around(step, scope), step][0]]
    before = nests[0].prev_op
    if isinstance(before, ForOp) and not ops_in(before, LoadOp):
        stores, accumulators = ops_in(before, StoreOp), kernel.buffers(product.c)
        if all(stores_zero(op) and op.buffer in accumulators for op in stores):
            nests.append(before)
    labels = {product.row: f"{name}.i", product.column: f"{name}.j"}
    loops = (loop for nest in nests for loop in ops_in(nest, ForOp))
    return {loop.index: labels[loop.label.data] for loop in loops if loop.label.data in labels}


def in_tiles(kernel: Kernel, unit: TileUnit, product: TileProduct, name: str) -> Kernel:
    """The new loops and buffers have labels that start with `name`."""
    a, b, c = (f"{name}.{operand}" for operand in "abc")
    kernel = with_labels(kernel, _own_loops(kernel, product, name), [a, b, c])
    kernel = kernel.tile({f"{name}.i": SIDE, f"{name}.j": SIDE})
    down, across, i, j = (f"{name}.{loop}" for loop in ("i.0", "j.0", "i.1", "j.1"))
    word, group, is_zeroed = product.word, product.group, len(kernel.loops(i)) > 1
    kernel = kernel.round_up(i).round_up(j).pad_with_zeros(group)
    kernel = kernel.reorder(down, across, word, group, i, j)

    def staged(key: int | str, at: str, layout: list[str], into: str, **options: str) -> Kernel:
        where = {"level": TILES.name, "into": into, **options}
        return kernel.stage(key, at=at, layout=layout, own_loops=True, copies=1, **where)

    kernel = staged(product.c, product.scope, [down, across, i, j], c, only=i)
    kernel = staged(product.a, product.step, [down, i, word, group], a, fill_at=down)
    kernel = staged(product.b, product.step, [across, word, j, group], b, fill_at=across)
    for key, copy in (product.a, f"{a}.{i}"), (product.b, f"{b}.{word}"):
        load = unit.stream_factor if key == product.streamed else unit.load_factor
        kernel = kernel.tensorize(copy, load)
    start, instruction = (i, unit.zero) if is_zeroed else (f"{c}.{i}", unit.load)
    kernel = kernel.tensorize(start, instruction)
    kernel = kernel.tensorize(word, unit.product).tensorize(f"{c}.{i}", unit.store)
    for loop in down, across, f"{c}.{down}", f"{c}.{across}":
        kernel = kernel.unroll(loop)
    return kernel
