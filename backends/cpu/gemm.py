"""The CPU's schedule for the three-loop matmul.

    pack B into panels of a few vectors' width            (at compile time, for a weight)
    for i.0, j.0 on threads                               a block of A's rows, one panel
      for i.1                                             a tile of the result, in registers
        for k: for i.2 unrolled: for j.1 as vectors       multiply and add
        whatever is fused after the matmul, and the store

A is read in place. Its block of rows stays in L2 while the panels pass by.
"""

import math

from ...passes.loop.generic import MIN_THREADED_WORK
from ...passes.loop.matmul_nest import MatmulNest
from ...passes.loop.schedule import Kernel
from ...support.devices.cpu import Cpu

_TILE_ROWS = 6  # With 2 of 16 or 4 of 32 registers to a row, this leaves room for B and an A.
_BATCH_FOR_THREADS = 8  # From this many matrices on, each thread packs and multiplies its own.


def _even_block(extent: int, most: int, unit: int) -> int:
    """The size, in `unit`s, of equal blocks that cover `extent` and are not above `most`."""
    units = math.ceil(extent / unit)
    return math.ceil(units / math.ceil(units / max(most // unit, 1)))


def schedule_gemm(kernel: Kernel, nest: MatmulNest, cpu: Cpu) -> Kernel:
    size, batch = nest.element.size, list(nest.batch)
    columns = min(cpu.vector_registers // 8 * cpu.vector_bytes // size, nest.n)
    rows = min(_TILE_ROWS, nest.m)
    tiles_in_block = _even_block(nest.m, cpu.l2_bytes // 2 // (nest.k * size), rows)
    by_matrix = math.prod(nest.batch.values()) >= _BATCH_FOR_THREADS

    kernel = kernel.tile({"i": (tiles_in_block, rows), "j": columns})
    kernel = kernel.reorder("i.0", "j.0", "i.1", "k", "i.2", "j.1")
    for operand, varying in nest.b.items():
        layout = [*([] if by_matrix else varying), "j.0", "k", "j.1"]
        kernel = kernel.stage(operand, at=batch[-1] if by_matrix else None, layout=layout)
    if math.prod(nest.batch.values()) * nest.m * nest.k * nest.n >= MIN_THREADED_WORK * rows:
        for name in batch if by_matrix else [*batch, "i.0", "j.0"]:
            kernel = kernel.bind(name, "threads")
    kernel = kernel.peel("i.2", at="i.1").peel("j.1", at="i.1")
    return kernel.vectorize("j.1").unroll("i.2")
