"""The steps that finish a core's tile of sums, for any family of products.

for epilogue.0                  a strip of the tile's rows
  the strip of each whole-matrix operand comes to L1
  for epilogue.1, column        the epilogue, in vectors
  the strip of each result leaves
"""

from xdsl.ir import BlockArgument

from ....dialects.tile.loops import loops_around
from ....dialects.tile.memory import StoreOp
from ....passes.aie.costs.product_time import LANES
from ....passes.loop.editing import accesses_to
from ....passes.loop.schedule import Kernel
from .product_parts import argument_accesses
from .steps import dram_order, staged_in_dram_order

_TURNED_LANES = 8  # A block of so many squared is transposed in as many shuffles.


def finish_in_strips(kernel: Kernel, rows: str, columns: str, strip: int) -> Kernel:
    """`rows` and `columns` are the labels of the epilogue's loops, which no others have.

    This stages each argument that it still touches. The loops then run whole, also in a tail.
    """
    kernel, strips, own = kernel.tile({rows: strip}), f"{rows}.0", [f"{rows}.1", columns]
    accesses = argument_accesses(kernel.loops(strips))
    keys = {
        x.buffer.index: isinstance(x, StoreOp)
        for x in accesses
        if isinstance(x.buffer, BlockArgument)
    }
    for key, is_result in keys.items():
        order, name = (
            dram_order(kernel, key, strips),
            f"{'result' if is_result else 'operand'}{key}",
        )
        if order != own[::-1]:
            kernel = staged_in_dram_order(kernel, key, strips, name)
            continue
        kernel = kernel.stage(key, at=strips, level="l1", layout=own, into=name, own_loops=True)
        kernel = kernel.reorder(*(f"{name}.{loop}" for loop in order))
        kernel = kernel.vectorize(f"{name}.{order[-1]}", _TURNED_LANES)
    return kernel.round_up(*reversed(own)).vectorize(columns, LANES)


def in_whole_rows(kernel: Kernel, key: int) -> Kernel:
    """Ends the rows of an argument's box with those of its matrix, so that the box is one run."""
    (access,) = accesses_to(kernel.function.args[key], kernel.function)
    *_, rows, row = (loop.label.data for loop in loops_around(access))
    return kernel.peel(row, at=rows)
