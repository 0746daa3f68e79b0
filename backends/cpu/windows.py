"""The CPU's schedule for depthwise convolutions and pooling, on images with their channels last.

    for n, y.0, x.0, c.0 on threads                     in the order of memory
      for c.1
        for ky: for kx unrolled
          for y.1, x.1 unrolled: for c.2 as a vector    the microkernel: a tile of positions
        whatever is fused after it, and the store

Neighbouring windows overlap, so a tile loads an element once for several of them, and each weight
once for all. A tail whose length varies by call runs one position at a time.
"""

import functools
import math
from dataclasses import dataclass

from ...dialects.tile.work import MIN_THREADED_WORK, work_in
from ...passes.loop.relabeling import with_labels
from ...passes.loop.schedule import Kernel
from ...passes.loop.window_nest import WindowNest, window_nests
from ...support.devices.cpu import Cpu
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.watching import remark
from ...support.maths.shapes import ceil_div
from ...support.sizes import typical, upper_bound

TILE_ROWS = 2  # They halve what a 3x3 window reads from L2, which bounds it.
_LEAST_COLUMNS = 4
_UNROLLED_TAPS = 9
_ITEM_VECTORS = 8  # Of channels, that a thread takes at once for a tile.


@dataclass(frozen=True)
class _Tile:
    """It has an accumulator of `lanes` channels for each position."""

    rows: int
    columns: int
    lanes: int


def _tile_for(nest: WindowNest, cpu: Cpu) -> _Tile:
    # The other half holds the elements that the next tap reads again, and two are for a weight
    # and for conversions.
    accumulators = (cpu.vector_registers - 2) // 2
    has_rows = len(nest.rows) > 1 and upper_bound(nest.rows[-1].trips) >= TILE_ROWS
    rows = TILE_ROWS if has_rows and accumulators // TILE_ROWS >= _LEAST_COLUMNS else 1
    lanes = cpu.vector_bytes // max(spec_of(nest.update.buffer).element.size, 4)
    lanes = max(lanes // nest.multiplier, 1) * nest.multiplier
    columns = _even_columns(max(typical(nest.column.trips), _LEAST_COLUMNS), accumulators // rows)
    return _Tile(rows, columns, lanes)


def _even_columns(width: int, most: int) -> int:
    """A divisor spares the code of a tail."""
    divisors = (n for n in range(most, max(most // 2, _LEAST_COLUMNS - 1), -1) if width % n == 0)
    return next(divisors, ceil_div(width, ceil_div(width, most)))


def schedule_windows(kernel: Kernel, cpu: Cpu) -> Kernel:
    """Each window nest that has no schedule yet. Other nests are left as they are."""
    for number in reversed(range(len(window_nests(kernel.function)))):
        try:
            nest = window_nests(kernel.function)[number]
            kernel = schedule_window(kernel, nest, cpu, f"window{number or ''}")
        except TegulaError as refusal:  # What is fused around it may be beyond the analysis.
            message = f"this window gets only the generic schedule: {refusal.message}"
            remark(kernel.function, message)
    return kernel


def schedule_window(kernel: Kernel, nest: WindowNest, cpu: Cpu, stem: str, band: int = 0) -> Kernel:
    """Its loops get labels that start with `stem`.

    With a `band`, threads take that many rows of the image at once, in the loop `STEM.band`.
    """
    tile, x, c = _tile_for(nest, cpu), f"{stem}.x", f"{stem}.c"
    rows = [f"{stem}.d{axis}" for axis in range(len(nest.rows))]
    taps = [f"{stem}.k{axis}" for axis in range(len(nest.taps))]
    labels = zip(nest.loops, [*rows, x, c, *taps], strict=True)
    kernel = with_labels(kernel, {loop.index: label for loop, label in labels})

    batch = rows[:-1]
    if band:
        kernel = kernel.tile({rows[-1]: band})
        kernel = with_labels(kernel, {kernel.loops(f"{rows[-1]}.0")[0].index: f"{stem}.band"})
        rows[-1] += ".1"
    sizes = {rows[-1]: tile.rows, x: tile.columns} if tile.rows > 1 else {x: tile.columns}
    vectors = ceil_div(nest.channel.trips, tile.lanes)
    kernel = kernel.tile({c: (ceil_div(vectors, ceil_div(vectors, _ITEM_VECTORS)), tile.lanes)})
    kernel = kernel.tile(sizes)
    positions, lanes = [f"{loop}.1" for loop in sizes], f"{c}.2"
    kernel = kernel.reorder(f"{c}.0", f"{c}.1", *positions)

    items = [*(row for row in rows if row not in sizes), *(f"{loop}.0" for loop in (*sizes, c))]
    if band or upper_bound(work_in(nest.loops[0])) >= MIN_THREADED_WORK:
        kernel = functools.reduce(Kernel.bind, [*batch, f"{stem}.band"] if band else items, kernel)
    for loop in *positions, lanes:
        kernel = kernel.peel(loop, at=f"{c}.1")
    kernel, rolled = _with_open_tails_apart(kernel, positions)
    kernel = kernel.reorder(*rolled, *taps, *positions, lanes).vectorize(lanes)
    for loop in (name for name in positions if name in kernel.loop_names):
        kernel = kernel.unroll(loop)
    if math.prod(tap.trips for tap in nest.taps) > _UNROLLED_TAPS:
        return kernel.unroll(taps[-1], min(nest.taps[-1].trips, _UNROLLED_TAPS))
    for tap in taps:
        kernel = kernel.unroll(tap)
    return kernel


def _with_open_tails_apart(kernel: Kernel, positions: list[str]) -> tuple[Kernel, list[str]]:
    """Those of these loops that still have a condition get labels of their own."""
    loops = {loop: name for name in positions for loop in kernel.loops(name)}
    tails = {loop.index: f"{name}_tail" for loop, name in loops.items() if loop.conditions}
    return with_labels(kernel, tails), sorted(set(tails.values()))
