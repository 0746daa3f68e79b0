"""The schedule of the three-loop matmul for a CPU with tile registers.

    for i.0, j.0, i.1 on threads        a block of A's rows in L2, a panel of B, and 32 of the rows
      the microkernel                   all of K, with the accumulators in tiles
      whatever is fused after the matmul, from a buffer in L1, and the store

A product of tiles outruns every cache beyond L2, so the blocks are smaller than for vectors. If
all of B stays in L2 and the rows alone can feed the threads, a block is 32 rows, and stays in L1.

A is read in place if it is whole tiles, with one stride between its rows. Otherwise it is packed,
and so are the windows of a convolution. B is packed into panels: a weight at compile time, and any
other just before its use. The packed operands have room for whole tiles, whatever the tails.
"""

import math
from collections.abc import Container
from contextlib import suppress

from ...dialects.tile.work import MIN_THREADED_WORK
from ...passes.loop.matmul_nest import MatmulNest
from ...passes.loop.schedule import Kernel
from ...support.devices.cpu import Cpu
from ...support.errors import TegulaError
from ...support.ir.watching import explain
from ...support.maths.shapes import ceil_div
from ...support.sizes import evaluated, is_static, names_in, typical, upper_bound
from .amx import SIDE, TileUnit
from .gemm_steps import (
    BUFFERS,
    bound_to_threads,
    can_prepack,
    fed_by_block,
    has_computed_rows,
    is_by_matrix,
)
from .multiplying import LEAST_RUN
from .tile_microkernel import SPAN, TileProduct, in_tiles, span_of

_A, _B, _C = BUFFERS
_MICROKERNEL = "tile"
_LEAST_ROW_ITEMS = 16  # Microkernels down the rows, with which those alone feed the threads.
_FEW_PANELS = 8  # Up to this many, the panels could not do that either.
_MOST_ROWS_FOR_A_PANEL = 256  # If each block packs its own: that costs a few percent.
_THREADED_WORK = 32 * MIN_THREADED_WORK  # Multiply-adds, which tiles do some 32 times as fast.
_PIECES_UNROLLED = 4


def schedule_tile_gemm(
    kernel: Kernel,
    nest: MatmulNest,
    unit: TileUnit,
    cpu: Cpu,
    weights: Container[int | str],
    reassociate: bool,
) -> Kernel:
    gemm = _TileGemm(kernel, nest, unit, cpu, can_prepack(nest.b[0], nest, weights))
    gemm.block()
    gemm.pack_b()
    gemm.fill_tiles()
    if gemm.by_rows and has_computed_rows(kernel, nest):
        try:
            return fed_by_block(gemm.kernel, nest, cpu, reassociate)
        except TegulaError as refusal:
            explain(kernel.function, f"this matmul's operand is computed whole: {refusal.message}")
    return gemm.kernel


def _is_in_place(nest: MatmulNest, unit: TileUnit) -> bool:
    (a,) = nest.a
    is_whole = is_static(nest.k) and nest.k % unit.depth == 0 and nest.m % SIDE == 0
    return is_whole and a.run == nest.k and a.is_contiguous and a.has_even_rows


def _goes_by_rows(nest: MatmulNest, unit: TileUnit, cpu: Cpu) -> bool:
    """Whether each 32 rows meet all of a weight before the next do."""
    least = evaluated(nest.m, dict.fromkeys(names_in([nest.m]), 1))
    rows = typical(nest.m) if nest.n <= _FEW_PANELS * SPAN else least
    is_cached = nest.k * nest.n * unit.factor.size <= cpu.l2_bytes // 2
    return is_cached and rows >= _LEAST_ROW_ITEMS * SPAN


def _tiles_in_block(nest: MatmulNest, unit: TileUnit, cpu: Cpu, has_weight: bool) -> int:
    """They take at most 5/8 of L2, and leave the rest to two panels and the results."""
    rows = 5 * cpu.l2_bytes // 8 // (max(typical(nest.k), 1) * unit.factor.size)
    most = max((rows if has_weight else min(rows, _MOST_ROWS_FOR_A_PANEL)) // SPAN, 1)
    tiles = ceil_div(max(typical(nest.m), 1), SPAN)
    return ceil_div(tiles, ceil_div(tiles, most))


class _TileGemm:
    """The steps of the schedule, each of which leaves its result in `kernel`."""

    def __init__(
        self, kernel: Kernel, nest: MatmulNest, unit: TileUnit, cpu: Cpu, has_weight: bool
    ) -> None:
        self.kernel, self._nest, self._unit, self._has_weight = kernel, nest, unit, has_weight
        self._cpu, self._packs_a = cpu, not _is_in_place(nest, unit)
        self._by_matrix = is_by_matrix(nest, cpu, has_copies=self._packs_a or not has_weight)
        self.by_rows = has_weight and _goes_by_rows(nest, unit, cpu)
        self._tiles = 1 if self.by_rows else _tiles_in_block(nest, unit, cpu, has_weight)
        work = math.prod(nest.batch.values()) * nest.m * nest.k * nest.n
        self._is_threaded = upper_bound(work) >= _THREADED_WORK
        i, j, k = nest.loops
        self._block, self._tile, self._row = (f"{i}.{level}" for level in range(3))
        self._panel, self._column = f"{j}.0", f"{j}.1"
        # A is packed in pieces of K, each of one step unless that would cut across its seams.
        self._piece, self._in_piece = f"{k}.0", f"{k}.1"
        self._step, self._word, self._group = (f"{k}.1.{level}" for level in range(3))
        self._a = nest.a[0].key

    def _bind_to_threads(self, *loops: str) -> None:
        self.kernel = bound_to_threads(self.kernel, loops if self._is_threaded else ())

    def block(self) -> None:
        nest, unit, (i, j, k), (a,) = self._nest, self._unit, self._nest.loops, self._nest.a
        has_odd_seams = a.run != nest.k and a.run >= LEAST_RUN and a.run % unit.depth != 0
        kernel = self.kernel.tile({i: (self._tiles, span_of(nest.m))}).tile({j: span_of(nest.n)})
        kernel = kernel.tile({k: nest.k if has_odd_seams else unit.depth})
        outer = self._block, self._panel, self._tile, self._piece, self._in_piece
        self.kernel = kernel.reorder(*outer, self._row, self._column)
        if self._packs_a:
            self._pack_a(has_odd_seams=has_odd_seams)
        self.kernel = self.kernel.tile({self._in_piece: (SIDE, unit.group)})

    def _pack_a(self, *, has_odd_seams: bool) -> None:
        nest, (a,) = self._nest, self._nest.a
        at, rows = self._block, [self._tile]
        if not self.by_rows:
            at = list(nest.batch)[-1] if self._by_matrix else None
            rows = [*([] if self._by_matrix else a.batch), self._block, self._tile]
        layout, along = [*rows, self._piece, self._row, self._in_piece], f"{_A}.{self._in_piece}"
        around = None if at else self._tile
        kernel = self.kernel.stage(
            a.key, at=at, layout=layout, into=_A, own_loops=True, around=around
        )
        kernel = kernel.reorder(f"{_A}.{self._row}", f"{_A}.{self._piece}")  # A row is found once.
        pieces, depth = f"{_A}.{self._piece}", self._unit.depth
        if has_odd_seams:
            kernel, pieces, along = kernel.tile({along: a.run}), f"{along}.0", f"{along}.1"
        elif a.run != nest.k and a.run > depth:
            kernel, pieces = kernel.tile({pieces: a.run // depth}), f"{pieces}.1"
        self.kernel = kernel.vectorize(along, depth).unroll(pieces, _PIECES_UNROLLED)
        self._a = _A
        if at is None:
            self._bind_to_threads(*(f"{_A}.{loop}" for loop in (*rows, self._row)))

    def pack_b(self) -> None:
        (b,), panel = self._nest.b, [self._piece, self._step, self._word, self._column, self._group]
        if self._has_weight:
            layout = [*b.batch, self._panel, *panel]
            kernel = self.kernel.stage(
                b.key, layout=layout, into=_B, own_loops=True, around=self._tile
            )
        else:
            kernel = self.kernel.stage(b.key, at=self._panel, layout=panel, into=_B, own_loops=True)
        self.kernel = kernel.vectorize(f"{_B}.{self._column}").unroll(f"{_B}.{self._group}")

    def _streamed(self) -> int | str | None:
        """If the operand of the outer loop fits L1, and the inner loop's would push it out."""
        nest, room = self._nest, 2 * self._cpu.l1_bytes // 3
        line = (
            typical(nest.k) * self._unit.factor.size
        )  # The bytes of a row of A, or a column of B.
        key, lines = (_B, nest.n) if self.by_rows else (self._a, self._tiles * SPAN)
        return key if SPAN * line <= room < (SPAN + lines) * line else None

    def fill_tiles(self) -> None:
        nest, own = self._nest, [self._block]
        if not self.by_rows:
            own += [self._panel, self._tile] if self._has_weight else [self._panel]
        self._bind_to_threads(*nest.batch, *([] if self._by_matrix else own))
        kernel, c = self.kernel, nest.accumulator.key
        if isinstance(c, int):  # The tiles are stored whole, for which an argument has no room.
            layout, c = [self._row, self._column], _C
            kernel = kernel.stage(nest.accumulator.key, at=self._tile, layout=layout, into=_C)
        loops = self._tile, self._step, self._word, self._group, self._row, self._column
        product = TileProduct(*loops, self._a, _B, c, self._streamed())
        kernel = in_tiles(kernel, self._unit, product, _MICROKERNEL)
        if self._has_weight and not self.by_rows:  # A model's weights come from memory in each run.
            with suppress(TegulaError):  # There may be no next panel.
                kernel = kernel.prefetch(_B, self._panel, spread=True)
        self.kernel = kernel.vectorize(self._column)
