"""Bytes times 8-bit weights with scales by group, with each group's sum in tile registers.

    for i.0, j.0, i.1 on threads        a block of rows in L2, a panel of columns, and 32 rows
      for g                             a group with one scale on each side
        the microkernel, and then vectors that scale its integers and add them to floats

The accumulators go to memory and back for each group, so only long groups gain.
"""

from collections.abc import Mapping

from ...passes.loop.schedule import Kernel
from ...support.devices.cpu import Cpu
from ...support.maths.shapes import ceil_div
from ...support.sizes import is_static, typical
from ...support.tensors.elements import I8, I32, U8
from .amx import SIDE, UNITS
from .tile_microkernel import SPAN, TileProduct, in_tiles, span_of

BYTES, ROWS, PARTIAL = "bytes", "rows", "partial"  # A, its padded copy, and a group's sums.
_UNIT = UNITS[I8, U8, I32]
# For 32 x 32 results, a group's round trip takes up to 600 cycles: VNNI's time for 64 terms.
_LEAST_WORDS = 2 * SIDE


def groups_pay_in_tiles(cpu: Cpu, m: int, words: int) -> bool:
    """`words` are those of one group, each with four terms."""
    is_long = is_static(words) and words >= _LEAST_WORDS and words % SIDE == 0
    return is_long and typical(m) >= SIDE and _UNIT.product.form_on(cpu) is not None


def groups_in_tiles(kernel: Kernel, cpu: Cpu, weights: Mapping[int, list[str]]) -> Kernel:
    """The loops are `i`, `j`, `g`, `word` and `k`. Each weight comes with those that index it."""
    a = BYTES
    m, n, groups, words = (kernel.loops(name)[0].trips for name in ("i", "j", "g", "word"))
    most = max(cpu.l2_bytes // 2 // (SPAN * groups * words * _UNIT.group), 1)
    tiles = ceil_div(typical(m), SPAN)
    kernel = kernel.tile({"i": (ceil_div(tiles, ceil_div(tiles, most)), span_of(m))})
    kernel = kernel.tile({"j": span_of(n)}).tile({"word": SIDE})
    kernel = kernel.reorder("i.0", "j.0", "i.1", "g", "word.0", "word.1", "k", "i.2", "j.1")
    if m % SIDE != 0:
        layout = ["i.0", "i.1", "i.2", "g", "word.0", "word.1", "k"]
        kernel = kernel.stage(a, layout=layout, into=ROWS, own_loops=True, around="j.0")
        kernel, a = kernel.vectorize("rows.k").unroll("rows.word.1"), ROWS
        kernel = kernel.bind("rows.i.0").bind("rows.i.1").bind("rows.i.2")
    for position, loops in weights.items():
        panel = ["word.0", "word.1", "j.1", "k"] if "k" in loops else ["j.1"]
        layout, name = ["j.0", *(["g"] if "g" in loops else []), *panel], f"packed{position}"
        kernel = kernel.stage(position, layout=layout, into=name, own_loops=True)
    codes = next(f"packed{position}" for position, loops in weights.items() if "k" in loops)
    kernel = kernel.bind("i.0").bind("j.0").bind("i.1")
    product = TileProduct("g", "word.0", "word.1", "k", "i.2", "j.1", a, codes, PARTIAL)
    kernel = in_tiles(kernel, _UNIT, product, "tile").vectorize("j.1")
    return kernel.prefetch(codes, "j.0", spread=True) if n > SPAN else kernel
