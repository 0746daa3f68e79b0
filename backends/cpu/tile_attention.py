"""Attention's two products in tile registers, for operands in bf16.

The keys, and the transposed values, are A. The queries and the weights are B, with a column for
each query, and are packed in pairs of rows: the queries once for a block, the weights each time.
"""

from ...passes.loop.schedule import Kernel
from ...support.devices.cpu import Cpu
from ...support.maths.shapes import ceil_div
from ...support.sizes import is_static, typical
from ...support.tensors.elements import BF16, F32
from .amx import SIDE, UNITS
from .tile_microkernel import TileProduct, in_tiles, span_of

_UNIT = UNITS[BF16, BF16, F32]
_MOST_QUERIES = 128  # They share the packing of keys and values, which tiles make the larger part.
_MOST_KEYS = 96
_MOST_WIDTH = 512  # Of a head, so that a block's buffers stay on the stack.


def pays_in_tiles(cpu: Cpu, queries: int, keys: int, width: int) -> bool:
    """Whether a product fills at least one tile on each side."""
    is_large = min(typical(queries), typical(keys), typical(width)) >= SIDE
    is_fixed = is_static(width) and width <= _MOST_WIDTH
    return is_large and is_fixed and _UNIT.product.form_on(cpu) is not None


def tile_block_sizes(queries: int, keys: int) -> tuple[int, int]:
    """Equal blocks of whole tiles, at the typical sizes."""

    def even(extent: int, most: int, unit: int) -> int:
        units = ceil_div(typical(extent), unit)
        return unit * ceil_div(units, ceil_div(units, most // unit))

    most = _MOST_QUERIES if is_static(queries) else _MOST_QUERIES // 2  # A call may have few.
    return even(queries, most, SIDE), even(keys, _MOST_KEYS, _UNIT.depth)


def product_in_tiles(kernel: Kernel, name: str, a: str, b: str, c: str, *, b_at: str) -> Kernel:
    """`name` is the prefix of its loops, and B is packed in each iteration of `b_at`."""
    row, lane, step = (f"{name}.{loop}" for loop in ("row", "lane", "step"))
    for loop in row, lane:
        kernel = kernel.tile({loop: span_of(kernel.loops(loop)[0].trips)})
    kernel = kernel.tile({step: (SIDE, _UNIT.group)})
    steps, packed = [f"{step}.{level}" for level in range(3)], f"{b}.packed"
    kernel = kernel.reorder(f"{lane}.0", f"{row}.0", *steps, f"{row}.1", f"{lane}.1")
    layout = [f"{lane}.0", *steps[:2], f"{lane}.1", steps[2]]
    kernel = kernel.stage(b, at=b_at, only=steps[0], layout=layout, into=packed, own_loops=True)
    kernel = kernel.peel(f"{packed}.{steps[2]}", at=f"{packed}.{steps[1]}")
    kernel = kernel.vectorize(f"{packed}.{lane}.1").unroll(f"{packed}.{steps[2]}")
    loops = f"{row}.0", steps[0], steps[1], steps[2], f"{row}.1", f"{lane}.1"
    return in_tiles(kernel, _UNIT, TileProduct(*loops, a, packed, c), f"{name}.tile")
