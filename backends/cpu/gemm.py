"""The CPU's schedule for the three-loop matmul in vectors. `tile_gemm.py` has that for AMX.

    for i.0, j.0 on threads                         a block of A's rows, and one panel of B
      for k.0                                       as much of the panel as stays in L2
        for i.1                                     the microkernel: a tile of the result
          for k.1: for i.2: for j.1 as vectors      multiply and add, or a dot product over k.2
      whatever is fused after the matmul, and the store

A is read in place, unless it must be converted. If it is a view of an image's windows, this is a
direct convolution, and K has a loop over their rows too. B is packed into panels: each just before
its use, or all at the start if they are used again. For a weight, that start is at compile time.

Threads share the tiles of a packed weight's panel too, in strips: `i.1.0` around `i.1.1`.

If M varies by call, so does the height of a block, and the microkernel has a version for each
number of rows. If N does, the last panel is padded with zeros. Versions share what is fused after.
"""

import math
from collections.abc import Container
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

from ...dialects.tile.work import MIN_THREADED_WORK
from ...passes.loop.editing import capped
from ...passes.loop.flip_sign import OFFSETS, FlipSign
from ...passes.loop.matmul_nest import MatmulNest
from ...passes.loop.schedule import Kernel
from ...passes.loop.versioning import TAIL, WHOLE
from ...support.devices.cpu import Cpu
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.watching import explain
from ...support.sizes import is_static, lower_bound, upper_bound
from .blocking import Blocking, BlockingProblem, derived
from .gemm_steps import (
    BUFFERS,
    bound_to_threads,
    can_prepack,
    fed_by_block,
    has_computed_rows,
    is_by_matrix,
    least_matrices,
)
from .multiplying import LEAST_RUN, ProductMethod, copies_a, method_for, run_of, spare_registers

# A panel of so large a B comes from memory, in more streams than the hardware follows.
_FAR_BYTES, _PANELS_AHEAD = 16 << 20, 2
_LEAST_PREFETCHED = 8192  # Elements of a weight.
_BYTES_AHEAD = 4096  # The hardware prefetches only within a page.
_LEAST_FED = 48  # Rows that repay a pass over all of B.
_BLOCKS_PER_CORE = 4
_A, _B, _TILE = BUFFERS


def schedule_gemm(
    kernel: Kernel,
    nest: MatmulNest,
    cpu: Cpu,
    asked: Blocking,
    weights: Container[int | str],
    reassociate: bool,
) -> Kernel:
    method, matrices = method_for(nest, cpu, reassociate), math.prod(nest.batch.values())
    lanes = cpu.vector_bytes // nest.accumulator.element.size
    spare = spare_registers(method, cpu)
    has_weight = bool(nest.b) and all(can_prepack(b, nest, weights) for b in nest.b)
    problem = BlockingProblem(nest.m, nest.k, nest.n, lanes, method.element.size, spare, has_weight)
    run = run_of(nest, method)
    blocking = derived(asked, problem, cpu, run or method.group, least_matrices(nest))
    work = upper_bound(matrices * nest.m * nest.k * nest.n)
    is_threaded = work >= MIN_THREADED_WORK * blocking.rows
    by_matrix = is_by_matrix(nest, cpu, has_copies=copies_a(nest, method) or not has_weight)

    def scheduled(blocking: Blocking, *, by_panel: bool) -> Kernel:
        gemm = _Gemm(kernel, nest, method, blocking, lanes, run, is_threaded, by_matrix)
        gemm.prepare_a()
        gemm.block()
        gemm.pack_b(weights)
        gemm.fill_registers(by_panel=by_panel)
        return gemm.kernel

    if not asked.block_rows and (rows := _rows_fed_at_once(kernel, nest, method, blocking, cpu)):
        try:
            fed = scheduled(replace(blocking, block_rows=rows, strip_rows=0), by_panel=False)
            return fed_by_block(fed, nest, cpu, reassociate)
        except TegulaError as refusal:
            explain(kernel.function, f"this matmul's operand is computed whole: {refusal.message}")
    return scheduled(blocking, by_panel=True)


def _rows_fed_at_once(
    kernel: Kernel, nest: MatmulNest, method: ProductMethod, blocking: Blocking, cpu: Cpu
) -> int | None:
    """If an earlier stage computes A by rows, and it is large: as many as stay in L2 beside B."""
    if not nest.is_direct or copies_a(nest, method) or not has_computed_rows(kernel, nest):
        return None
    if not is_static(nest.m, nest.k, nest.n):  # With few rows, only panels could feed all threads.
        return None
    rows = cpu.l2_bytes // 3 // (nest.k * nest.a[0].element.size * blocking.rows) * blocking.rows
    return rows if _LEAST_FED <= rows <= nest.m // (_BLOCKS_PER_CORE * cpu.cores) else None


def _has_open_tail(extent: int, tile: int) -> bool:
    """Whether the last tile's length varies by call."""
    return not is_static(extent % tile)


class _Gemm:
    """The steps of the schedule, each of which leaves its result in `kernel`."""

    def __init__(
        self,
        kernel: Kernel,
        nest: MatmulNest,
        method: ProductMethod,
        blocking: Blocking,
        lanes: int,
        run: int | None,
        is_threaded: bool,
        by_matrix: bool,
    ) -> None:
        self.kernel, self._nest, self._method, self._blocking = kernel, nest, method, blocking
        self._lanes, self._is_threaded, self._by_matrix = lanes, is_threaded, by_matrix
        self._start = list(nest.batch)[-1] if self._by_matrix else None  # Of one thread's work.
        self._is_deep = blocking.depth < upper_bound(nest.k)
        self._columns = capped(nest.n, blocking.vectors * lanes)
        self._has_open_rows = _has_open_tail(nest.m, blocking.rows)
        self._has_open_columns = _has_open_tail(nest.n, self._columns)
        i, j, k = nest.loops
        self._block, self._tile, self._row = (f"{i}.{level}" for level in range(3))
        self._strips: list[str] = []
        if blocking.strip_rows:
            self._strips, self._tile = [f"{i}.1.0"], f"{i}.1.1"
        self._panel, self._column = f"{j}.0", f"{j}.1"
        # The levels of K, outermost first: blocks for the cache, runs, steps, and a dot's group.
        levels = [blocking.depth] if self._is_deep else []
        if run and run < blocking.depth:
            levels.append(run)
        if method.instruction:
            levels.append(method.group)
        self._sizes_of_k = [size // inner for size, inner in pairwise([*levels, 1])]
        ks = [f"{k}.{n}" for n in range(len(levels) + 1)] if levels else [k]
        self._depths = [ks.pop(0)] if self._is_deep else []
        self._group = [ks.pop()] if method.instruction else []
        self._steps = ks
        self._prefetched_weights: list[str] = []

    def _batch_of(self, operand: list[str]) -> list[str]:
        return [] if self._by_matrix else operand

    def _bind_to_threads(self, *loops: str) -> None:
        self.kernel = bound_to_threads(self.kernel, loops if self._is_threaded else ())

    def _staged(
        self, key: int | str, at: str | None, layout: list[str], into: str, around: str
    ) -> Kernel:
        """A copy for the whole kernel is made after any stage that computes the operand."""
        nest = None if at else around
        return self.kernel.stage(key, at=at, layout=layout, into=into, own_loops=True, around=nest)

    def prepare_a(self) -> None:
        nest, method, (i, _, k) = self._nest, self._method, self._nest.loops
        if method.flips_sign:
            self.kernel = self.kernel.reorder(*nest.loops).apply(FlipSign())
            self.kernel = self.kernel.vectorize(f"{OFFSETS}.{k}", 4 * self._lanes)
        if not copies_a(nest, method):
            return
        (a,) = nest.a
        layout, along = [*self._batch_of(a.batch), i, k], f"{_A}.{k}"
        kernel = self._staged(a.key, self._start, layout, _A, around=k)
        if a.element.bits < method.element.bits:
            kernel = kernel.widen(_A, method.element.name)
        if a.run != nest.k and a.run >= LEAST_RUN:
            kernel, along = kernel.tile({along: a.run}), f"{along}.1"
        self.kernel = kernel.vectorize(along, 4 * self._lanes)
        self._bind_to_threads(*(f"{_A}.{name}" for name in layout[:-1] if not self._by_matrix))

    def block(self) -> None:
        (i, j, k), blocking = self._nest.loops, self._blocking
        kernel = self.kernel.tile({i: (blocking.block_rows // blocking.rows, blocking.rows)})
        if self._strips:
            kernel = kernel.tile({f"{i}.1": blocking.strip_rows // blocking.rows})
        kernel = kernel.tile({j: self._columns})
        kernel = kernel.tile({k: self._sizes_of_k}) if self._sizes_of_k else kernel
        tile = self._tile, *self._steps, self._row, self._column, *self._group
        self.kernel = kernel.reorder(self._block, self._panel, *self._strips, *self._depths, *tile)

    def pack_b(self, weights: Container[int | str]) -> None:
        nest, blocking = self._nest, self._blocking
        depths, panel = self._depths, [*self._steps, self._column, *self._group]
        # Where N varies by call, rows are split only if B has few panels: each block packs its own.
        has_blocks = is_static(nest.n) and lower_bound(blocking.block_rows - nest.m) < 0
        for number, b in enumerate(nest.b):
            name, is_weight = f"{_B}{number or ''}", can_prepack(b, nest, weights)
            is_reused = has_blocks or len(b.batch) < len(nest.batch)
            at, layout = [self._panel, *depths][-1], panel
            if is_weight or is_reused:
                at, batch = (None, b.batch) if is_weight else (self._start, self._batch_of(b.batch))
                layout = [*batch, self._panel, *depths, *panel]
            kernel = self._staged(b.key, at, layout, name, around=self._tile)
            if self._method.flips_sign:
                kernel = kernel.precompute(name)
            # A weight that only one tile reads is bound by memory, so it stays narrow if it can.
            may_be_one_tile = lower_bound(nest.m) <= blocking.rows
            stays = is_weight and may_be_one_tile and not self._method.instruction
            if nest.is_direct and b.element.bits < self._method.element.bits and not stays:
                kernel = kernel.widen(name, self._method.element.name)
            is_far = lower_bound(nest.k * nest.n) * b.element.size >= _FAR_BYTES
            if is_far and not (is_weight or is_reused):
                with suppress(TegulaError):  # A view of B need not advance evenly.
                    kernel = kernel.prefetch(b.key, self._panel, _PANELS_AHEAD)
            if is_weight and nest.k * nest.n >= _LEAST_PREFETCHED:
                self._prefetched_weights.append(name)
                kernel = self._prefetched(kernel, name)
            if self._has_open_columns:
                kernel = kernel.round_up(f"{name}.{self._column}")
            kernel = kernel.vectorize(f"{name}.{self._column}")
            self.kernel = kernel.unroll(f"{name}.{self._group[0]}") if self._group else kernel
            if at is None:
                self._bind_to_threads(
                    *(f"{name}.{loop}" for loop in layout[: layout.index(self._panel) + 1])
                )

    def _prefetched(self, kernel: Kernel, name: str) -> Kernel:
        """A model's weights are too many to stay in any cache from one run to the next."""
        if upper_bound(self._nest.m) > 2 * self._blocking.rows:
            return kernel.prefetch(name, [self._panel, *self._depths][-1], spread=True)
        return self._prefetched_nearby(kernel, name, self._steps[-1])

    def _prefetched_nearby(self, kernel: Kernel, name: str, loop: str) -> Kernel:
        step_bytes = self._blocking.vectors * self._lanes * 4
        return kernel.prefetch(name, loop, _BYTES_AHEAD // step_bytes)

    def fill_registers(self, *, by_panel: bool) -> None:
        nest = self._nest
        own = [self._block, self._panel, *self._strips] if by_panel else [self._block]
        self._bind_to_threads(*nest.batch, *([] if self._by_matrix else own))
        if self._group and copies_a(nest, self._method) and is_static(nest.k):
            with suppress(TegulaError):  # The last group is then peeled, and runs as plain loops.
                self.kernel = self.kernel.pad_with_zeros(self._group[0])
        if not (self._has_open_rows or self._has_open_columns):
            if self._is_deep or spec_of(nest.update.buffer).rank:  # Else they are the tile already.
                self._stage_accumulators(self._tile, "")
            self._peel()
            self._mark("")
        else:
            self._peel()
            self._make_versions()

    def _stage_accumulators(self, at: str, prefix: str) -> None:
        key, layout = self._nest.accumulator.key, [prefix + self._row, prefix + self._column]
        self.kernel = self.kernel.stage(key, at=at, layout=layout, into=_TILE)

    def _peel(self) -> None:
        nest, kernel = self._nest, self.kernel
        kernel = kernel if self._has_open_rows else kernel.peel(self._row, at=self._tile)
        kernel = kernel if self._has_open_columns else kernel.peel(self._column, at=self._tile)
        if self._is_deep and is_static(nest.k) and nest.k % self._blocking.depth:
            kernel = kernel.peel(self._steps[-1], at=self._depths[0])
        self.kernel = kernel.peel(self._group[0], at=self._steps[-1]) if self._group else kernel

    def _make_versions(self) -> None:
        """By rows if their number varies, and else by vectors of columns."""
        loop, step = (self._row, 1) if self._has_open_rows else (self._column, self._lanes)
        self.kernel = self.kernel.multiversion(loop, around=self._steps[0], step=step)
        versions = [name for name in (WHOLE, TAIL) if name in self.kernel.loop_names]
        for version in versions:
            self._stage_accumulators(version, f"{version}.")
        # A sum into an argument has no loop over columns but those of its versions.
        shared = [self._column] if self._column in self.kernel.loop_names else []
        if self._has_open_columns:
            columns = (f"{version}.{self._column}" for version in versions)
            self.kernel = self.kernel.round_up(*shared, *columns)
        for name in self._prefetched_weights if TAIL in versions else ():
            self.kernel = self._prefetched_nearby(self.kernel, name, f"{TAIL}.{self._steps[-1]}")
        for version in versions:
            self._mark(f"{version}.", is_hot=version == WHOLE)
        for column in shared:
            self.kernel = self.kernel.vectorize(column)

    def _mark(self, prefix: str, *, is_hot: bool = True) -> None:
        """Make a microkernel of the loops whose labels have this prefix."""
        kernel, method, factor = self.kernel, self._method, self._blocking.unroll
        row, column, step = (prefix + loop for loop in (self._row, self._column, self._steps[-1]))
        if method.instruction:
            if upper_bound(self._nest.k) >= method.group:
                kernel = kernel.tensorize(column, method.instruction)
            kernel = kernel.vectorize(column, self._lanes).unroll(column)
        else:
            kernel = kernel.vectorize(column)
        kernel = kernel.unroll(row)
        self.kernel = kernel.unroll(step, factor) if is_hot and factor > 1 else kernel
