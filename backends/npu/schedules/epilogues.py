"""The steps that finish a core's tile of sums, for any family of products.

for epilogue.0                  a strip of the tile's rows
  the strip of each whole-matrix operand comes to L1
  for epilogue.1, column        the epilogue, in vectors
  the strip of each result leaves
"""

from collections.abc import Mapping

from ....passes.aie.costs.overlay_time import LANES
from ....passes.aie.costs.product_tiles import ProductOperand
from ....passes.loop.schedule import Kernel

_TURNED_LANES = 8  # A block of so many squared is transposed in as many shuffles.


def finish_in_strips(
    kernel: Kernel, rows: str, columns: str, strip: int, matrices: Mapping[int, ProductOperand]
) -> Kernel:
    """`rows` and `columns` are the labels of the epilogue's loops, which no others have.

    This stages the `matrices`, which are by position. The loops then run whole, also in a tail.
    """
    kernel, strips, own = kernel.tile({rows: strip}), f"{rows}.0", [f"{rows}.1", columns]
    for key, operand in matrices.items():
        name, is_turned = f"strip{key}", operand.axes == "ji" and not operand.is_constant
        kernel = kernel.stage(key, at=strips, layout=own, into=name, own_loops=True)
        down, across = (f"{name}.{loop}" for loop in own)
        if is_turned:
            kernel = kernel.reorder(across, down)
        if not operand.in_words:
            kernel = in_whole_rows(kernel, name)
        if is_turned:
            kernel = kernel.vectorize(down, _TURNED_LANES)
    return kernel.round_up(*reversed(own)).vectorize(columns, LANES)


def in_whole_rows(kernel: Kernel, staged: str) -> Kernel:
    """Ends the rows of a staged box with those of its matrix, so that the box is one run."""
    rows, row = (label for label in kernel.loop_names if label.startswith(f"{staged}."))
    return kernel.peel(row, at=rows)
