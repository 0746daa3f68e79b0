"""The NPU's schedule for a matrix times a vector.

    for o.0                             the array's share of the result
      for o.1 across columns            one core in each has outputs of its own
        for k.0                         its part of the matrix, and the vector, which all get
          for o.2, k.1                  in vectors along whichever is contiguous

The matrix is read once, so it goes straight from DRAM to L1, in runs that are long enough for
DRAM's whole bandwidth. A ShimTile's channels then serve one core in each column.
"""

import math

from ...dialects.program.npu_tiling import Tiling
from ...passes.loop.matmul_nest import MatmulNest
from ...passes.loop.schedule import Kernel
from ...support.devices.npu import WORD_BYTES, Npu
from ...support.tensors.elements import Element

_RUN_BYTES = 1024  # Shorter runs that are whole pages apart leave some of DRAM's banks idle.
_TILE_BYTES = 16 * 1024
_UNROLL = 8


def _even(extent: int, most: int, unit: int) -> int:
    return unit * math.ceil(extent / math.ceil(extent / most) / unit)


def gemv_tiling(m: int, k: int, n: int, element: Element, b_layout: str, npu: Npu) -> Tiling:
    """For a product whose `m` or `n` is 1."""
    outputs, run = max(m, n), _RUN_BYTES // element.size
    is_by_output = m == 1 and b_layout == "row"
    runs = _TILE_BYTES // _RUN_BYTES
    most_own, most_depth = (run, runs) if is_by_output else (runs, run)
    own = _even(math.ceil(outputs / npu.columns), most_own, WORD_BYTES)
    depth, cores = _even(k, most_depth, 4 * WORD_BYTES), min(npu.columns, math.ceil(outputs / own))
    if m == 1:
        return Tiling(1, depth, own, along_m=1, along_n=cores, b_layout=b_layout, c_buffers=2)
    return Tiling(own, depth, 1, along_m=cores, along_n=1, b_layout=b_layout, c_buffers=2)


def schedule_gemv(kernel: Kernel, nest: MatmulNest, tiling: Tiling, npu: Npu) -> Kernel:
    (i, j, k), c = nest.loops, len(kernel.function.args) - 1
    if tiling.m == 1:
        unit, out, own, cores, (vector,), (matrix,) = i, j, tiling.n, tiling.along_n, nest.a, nest.b
    else:
        unit, out, own, cores, (vector,), (matrix,) = j, i, tiling.m, tiling.along_m, nest.b, nest.a
    block, column, output = (f"{out}.{level}" for level in range(3))
    step, term = f"{k}.0", f"{k}.1"
    tile = [output, term] if matrix.is_contiguous else [term, output]
    lanes = npu.timing.vector_bits // nest.accumulator.element.bits
    return (
        kernel.reorder(unit, out)
        .tile({out: (cores, own)})
        .tile({k: tiling.k})
        .reorder(block, column, step, *tile)
        .bind(column, "columns")
        .vectorize(tile[1], lanes, reassociate=True)
        .unroll(tile[1], _UNROLL)
        .stage(matrix.key, at=step, level="l1", copies=2, layout=tile)
        .stage(vector.key, at=step, level="l1", copies=2, layout=[term])
        .stage(c, at=column, level="l1", copies=tiling.c_buffers, layout=[output])
    )
