"""What a kernel computes before its product: pointwise operators, and a norm of A's rows.

A pointwise operator is inlined. For a norm, each core computes the rows of A that it keeps:

    for a.i.2.0                 a group of rows
      they come to L1 whole, are normalised there, and are laid out in blocks
"""

from contextlib import suppress
from typing import NamedTuple

from xdsl.ir import SSAValue

from ....dialects.tile.indexed import variable
from ....dialects.tile.loops import ForOp, loops_around
from ....dialects.tile.memory import BufferOp, LoadOp, StoreOp
from ....passes.aie.costs.core_cycles import cycles_of
from ....passes.aie.costs.product_tiles import ProductOperand
from ....passes.loop.coalescing import Coalesce, MergeAxes
from ....passes.loop.editing import accesses_to
from ....passes.loop.schedule import Kernel
from ....support.devices.npu import Npu
from ....support.errors import TegulaError
from ....support.ir.ir_types import spec_of
from ....support.ir.labels import label_of
from ....support.ir.rewriting import ops_in
from .product_parts import argument_accesses, argument_position, constant_arguments, described
from .steps import staged_in_dram_order, vectorized


class RowPrologue(NamedTuple):
    """It computes each row of `buffer` from that row of one argument, and from vectors."""

    buffer: str
    source: int
    operands: dict[int, ProductOperand]
    """By position."""
    cycles: float
    """For each element."""
    scratch_bytes: int


def _outer_buffers(kernel: Kernel) -> list[SSAValue]:
    return [op.result for op in kernel.function.body.ops if isinstance(op, BufferOp)]


def with_simple_prologue(kernel: Kernel) -> Kernel:
    """Without the buffers that can be inlined. Any other becomes a matrix with one loop of rows."""
    for label in filter(None, map(label_of, _outer_buffers(kernel))):
        try:
            kernel = kernel.inline(label)
        except TegulaError:
            with suppress(TegulaError):  # It is then no prologue that `row_prologue` takes.
                kernel = _as_matrix(kernel, label)
    return kernel


def _as_matrix(kernel: Kernel, label: str) -> Kernel:
    (buffer, *_) = kernel.buffers(label)
    if len(rows := loops_around(accesses_to(buffer, kernel.function)[0])[:-1]) > 1:
        kernel = kernel.apply(Coalesce(tuple(x.label.data for x in rows), f"{label}.rows"))
    count = spec_of(buffer).rank - 1
    return kernel.apply(MergeAxes(label, 0, count)) if count > 1 else kernel


def row_prologue(kernel: Kernel, read: LoadOp, npu: Npu) -> RowPrologue | None:
    """`read` is the product's load of A from a buffer. None unless one nest of rows fills that."""
    nests = [op for op in kernel.function.body.ops if isinstance(op, ForOp)]
    *batch, i, _, k = loops_around(read)
    is_whole = list(read.expressions) == [variable(i.index), variable(k.index)]
    if batch or len(nests) != 2 or _outer_buffers(kernel) != [read.buffer] or not is_whole:
        return None
    rows, operands = nests[0], dict[int, ProductOperand]()
    stores = accesses_to(read.buffer, rows)
    if rows.trips != i.trips or any(x.expressions[0] != variable(rows.index) for x in stores):
        return None
    for access in argument_accesses([rows]):
        along = loops_around(access)[-1]
        axes = {"i": rows} if along is rows else {"i": rows, "k": along}
        is_along_row = along is rows or (along.trips == k.trips and along.parent_op() is rows)
        if isinstance(access, StoreOp) or access.mask or not is_along_row:
            return None
        operand = described(access, axes, constant_arguments(kernel.function))
        if operands.setdefault(argument_position(access), operand) != operand:
            return None
    sources = [key for key, operand in operands.items() if "i" in operand.axes]
    if len(sources) != 1 or operands[sources[0]].axes != "ik" or not operands[sources[0]].in_words:
        return None
    scratch = sum(spec_of(op.result).nbytes for op in ops_in(rows, BufferOp))
    cycles = _cycles_of_prologue(kernel, npu) / (i.trips * k.trips)
    return RowPrologue(label_of(read.buffer) or "", sources[0], operands, cycles, scratch)


def _cycles_of_prologue(kernel: Kernel, npu: Npu) -> float:
    function = vectorized(kernel, npu).function
    *_, product = (op for op in function.body.ops if isinstance(op, ForOp))
    function.body.block.erase_op(product)
    return cycles_of(function, npu)


def compute_rows_in_core(kernel: Kernel, prologue: RowPrologue, rows: str, at: str) -> Kernel:
    """`rows` is the loop over groups of rows that reads them. The vectors come in the loop `at`."""
    kernel = kernel.fuse(prologue.buffer, at=rows)
    for key in prologue.operands:
        kernel = staged_in_dram_order(
            kernel, key, rows if key == prologue.source else at, f"for{key}"
        )
    return kernel
