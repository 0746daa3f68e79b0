"""A matmul whose result is a large image, and the window that slides over it, by bands of rows.

    for n, band on threads
      image[rows that the band's windows reach]     it stays in L2
      for y: the matmul of one row, and the row's part of the border
      for y: the windows of one row

This is `compute_at`. Rows that the windows of two bands reach are computed twice.
"""

from collections.abc import Callable
from dataclasses import dataclass

from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import MAX_STACK_BYTES, BufferOp, StoreOp
from ...passes.loop.editing import is_plain
from ...passes.loop.matmul_nest import MatmulNest, matmul_nest
from ...passes.loop.schedule import Kernel
from ...passes.loop.window_nest import WindowNest, window_nests
from ...support.devices.cpu import Cpu
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.labels import label_of
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import explain
from ...support.maths.affine import Affine, FloorDivision, Var
from ...support.maths.shapes import ceil_div
from ...support.sizes import is_static, typical
from .windows import TILE_ROWS, schedule_window

_LEAST_WIDTH = 24  # Positions in a row, to fill the tiles of a matmul of its own.
_OTHER_BUFFERS = 32 * 1024  # Bytes of the stack that the matmul may need.
_BYTES_PER_CYCLE = 4  # Between L2 and L3, as measured on a Xeon. Other cores move more.
_STEM = "window"


@dataclass(frozen=True)
class BandProblem:
    """A window makes `rows` rows in each of its `images`. A row of its input has `row_bytes`."""

    images: int
    rows: int
    stride: int
    span: int
    row_bytes: int
    row_cycles: float
    """To compute such a row."""

    def reach(self, band: int) -> int:
        return (band - 1) * self.stride + self.span


def band_height(problem: BandProblem, cpu: Cpu) -> int | None:
    """The one with which the busiest core computes the fewest rows, if bands gain anything."""
    room = min(cpu.l2_bytes // 2, MAX_STACK_BYTES - _OTHER_BUFFERS)
    whole = problem.images * problem.reach(problem.rows)
    if whole * problem.row_bytes <= room * max(cpu.cores // 2, 1):
        return None

    def rows_of_busiest(band: int) -> int:
        bands = problem.images * ceil_div(problem.rows, band)
        return ceil_div(bands, cpu.cores) * problem.reach(band)

    heights = range(TILE_ROWS, problem.rows + TILE_ROWS, TILE_ROWS)
    fitting = [band for band in heights if problem.reach(band) * problem.row_bytes <= room]
    if not (band := min(fitting, key=rows_of_busiest, default=None)):
        return None
    through_l3 = problem.row_cycles + 2 * problem.row_bytes / _BYTES_PER_CYCLE
    return (
        band
        if rows_of_busiest(band) * problem.row_cycles < whole / cpu.cores * through_l3
        else None
    )


def _problem(matmul: MatmulNest, window: WindowNest, cpu: Cpu) -> BandProblem | None:
    (images, rows), image = window.rows, spec_of(window.image.buffer)
    index = window.image.expressions[1]
    stride, dilation = (index.stride(loop.index) for loop in (rows, window.taps[0]))
    if not stride or dilation is None or min(typical(stride), typical(dilation)) < 0:
        return None
    width, channels = image.shape[2:]
    if not is_static(width, channels):  # Each band would have scratch of its own, which is cold.
        return None
    depth, lanes = typical(matmul.k), cpu.vector_bytes // 4
    if width < _LEAST_WIDTH or depth * channels * 4 > cpu.l2_bytes // 4:  # B is read for each row.
        return None
    return BandProblem(
        *map(typical, (images.trips, rows.trips, stride)),
        span=(window.taps[0].trips - 1) * typical(dilation) + 1,
        row_bytes=width * channels * image.element.size,
        row_cycles=width * channels * depth / (2 * lanes),
    )


def _period(index: Affine, loop: ForOp) -> int:
    """After how many iterations of `loop` a coordinate of the image steps on."""
    for atom in index.terms:
        if not isinstance(atom, Var) and atom.operand.uses(loop.index):
            return atom.divisor if isinstance(atom, FloorDivision) else _period(atom.operand, loop)
    return loop.trips


def schedule_in_bands(
    kernel: Kernel, cpu: Cpu, schedule_matmul: Callable[[Kernel], Kernel | None]
) -> Kernel | None:
    """None unless the kernel is such a pair, and bands pay."""
    windows = window_nests(kernel.function)
    if len(windows) != 1 or not (matmul := matmul_nest(kernel.function)):
        return None
    (window,), image = windows, windows[0].image.buffer
    if not isinstance(image.owner, BufferOp) or (spec_of(image).rank, len(window.rows)) != (4, 2):
        return None
    i = loops_around(matmul.update)[len(matmul.batch)]
    store = next((op for op in ops_in(i, StoreOp) if op.buffer is image), None)
    problem = _problem(matmul, window, cpu)
    if not (store and problem and (band := band_height(problem, cpu))):
        return None
    area, width = (_period(index, i) for index in store.expressions[:2])
    try:
        # A batch of matmuls, one for each row of each image.
        by_rows = kernel.tile({i.label.data: area}).tile({f"{i.label.data}.1": width})
        scheduled = schedule_matmul(by_rows)
        return scheduled and _computed_at_bands(scheduled, cpu, band)
    except TegulaError as refusal:
        explain(kernel.function, f"this matmul's image is computed whole: {refusal.message}")
        return None


def _computed_at_bands(kernel: Kernel, cpu: Cpu, band: int) -> Kernel:
    (window,) = window_nests(kernel.function)
    image = window.image.buffer
    stores = (op for op in ops_in(kernel.function, StoreOp) if op.buffer is image)
    borders = {loops[-1].label.data for loops in map(loops_around, stores) if is_plain(loops[0])}
    kernel = schedule_window(kernel, window, cpu, _STEM, band)
    for loop in sorted(borders):
        kernel = kernel.vectorize(loop, cpu.vector_bytes // spec_of(image).element.size)
    return kernel.fuse(label_of(image) or "", at=f"{_STEM}.band")
