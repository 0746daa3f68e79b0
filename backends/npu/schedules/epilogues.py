"""The steps that finish a core's tile of sums, for any family of products.

for epilogue.0                  a strip of the tile's rows
  the strip of each whole-matrix operand comes to L1
  for epilogue.1, column        the epilogue, in vectors
  the strip of each result leaves
"""

from collections.abc import Container

from ....passes.aie.costs.product_time import LANES
from ....passes.loop.schedule import Kernel
from .product_parts import argument_accesses, argument_position
from .steps import dram_order, staged_in_dram_order

_TURNED_LANES = 8  # A block of so many squared is transposed in as many shuffles.


def finish_in_strips(
    kernel: Kernel, rows: str, columns: str, strip: int, ragged: Container[int] = ()
) -> Kernel:
    """`rows` and `columns` are the labels of the epilogue's loops, which no others have.

    This stages each argument that it still touches. The loops then run whole, also in a tail. The
    arguments at the positions `ragged` have rows that are not whole words.
    """
    kernel, strips, own = kernel.tile({rows: strip}), f"{rows}.0", [f"{rows}.1", columns]
    accesses = argument_accesses(kernel.loops(strips))
    for key in dict.fromkeys(map(argument_position, accesses)):
        order, name = dram_order(kernel, key, strips), f"strip{key}"
        if order == own[::-1]:
            kernel = kernel.stage(key, at=strips, layout=own, into=name, own_loops=True)
            kernel = kernel.reorder(*(f"{name}.{loop}" for loop in order))
        else:
            kernel = staged_in_dram_order(kernel, key, strips, name)
        kernel = in_whole_rows(kernel, name) if key in ragged else kernel
        if order == own[::-1]:
            kernel = kernel.vectorize(f"{name}.{order[-1]}", _TURNED_LANES)
    return kernel.round_up(*reversed(own)).vectorize(columns, LANES)


def in_whole_rows(kernel: Kernel, staged: str) -> Kernel:
    """Ends the rows of a staged box with those of its matrix, so that the box is one run."""
    rows, row = (label for label in kernel.loop_names if label.startswith(f"{staged}."))
    return kernel.peel(row, at=rows)
