"""Chooses the loops of any nest that run on threads."""

import functools
import math
from contextlib import suppress
from itertools import takewhile

from ...dialects.tile.copies import perfect_nest
from ...dialects.tile.dependence import carried, is_parallel
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import BufferOp
from ...dialects.tile.work import MIN_THREADED_WORK, work_in
from ...support.errors import TegulaError
from ...support.ir.watching import explain
from ...support.maths.shapes import ceil_div
from ...support.sizes import is_static, larger, lower_bound, names_in, smaller, typical, upper_bound
from .editing import MARKS
from .marking import bind
from .reorder import isolate
from .tiling import coalesce, tile

_ENOUGH_ITEMS = 8  # Iterations of a grid, to keep a few cores busy.
_LARGE_NEST = 8 * MIN_THREADED_WORK
_BLOCK_WORK = 2 * _LARGE_NEST  # For each nest of a block, since all threads wait for its end.
_NEGLIGIBLE_PART = 64  # A nest with less than one such part of the work, like a border, is serial.
_CHUNK = 4096  # Iterations of a vector loop that a thread takes at once.


def is_unmarked(loop: ForOp) -> bool:
    marked = (op for op in loops_around(loop) if op.instruction)
    return not any(mark in loop.properties for mark in MARKS) and not any(marked)


def runs_whole(loop: ForOp) -> bool:
    """Whether it runs exactly as often as its extent says."""
    return not loop.conditions and lower_bound(loop.trips) >= 0


def parallelize(outermost: ForOp) -> None:
    """Bind the leading parallel loops. A vector loop is bound only if it is all that there is.

    Work that varies by call gets threads, which a call uses only if its own work is large enough.
    """
    if upper_bound(work := work_in(outermost)) < MIN_THREADED_WORK:
        small = f"it has {work} operations, and threads pay from {MIN_THREADED_WORK}"
        explain(outermost, f"the loop '{outermost.label.data}' is not threaded: {small}")
        return
    grid = _parallel_grid(outermost)
    if grid and _may_leave_threads_idle(grid):
        if nests := _large_nests(grid):
            for inner in _in_blocks(grid, nests):
                parallelize(inner)
            return
        if not is_static(*(loop.trips for loop in grid)):
            grid += _chunks(grid[-1].only_loop)
    for loop in grid:
        try:
            bind(loop, "threads")
        except TegulaError as refusal:  # Chunks can put a proof out of reach.
            explain(loop, f"the loop '{loop.label.data}' is not threaded: {refusal.message}")
            return


def _parallel_grid(outermost: ForOp) -> list[ForOp]:
    grid: list[ForOp] = []
    for loop in perfect_nest(outermost):
        is_inner = upper_bound(math.prod(outer.trips for outer in grid)) > 1
        dependence = next(carried(loop), None)
        if dependence and not is_inner:
            explain(loop, f"the loop '{loop.label.data}' is not threaded: {dependence}")
        if dependence or loop.bind or ((loop.vector or loop.unroll) and is_inner):
            break
        grid.append(loop)
    return grid


def _may_leave_threads_idle(grid: list[ForOp]) -> bool:
    """Whether it has too few iterations if its symbolic extents, such as a batch, are 1."""
    return math.prod(max(lower_bound(loop.trips), 1) for loop in grid) < _ENOUGH_ITEMS


def _large_nests(grid: list[ForOp]) -> dict[ForOp, int]:
    """Those in the grid, each with its number of parallel iterations, if most work has several."""
    if len(names_in(loop.trips for loop in grid)) > 1:  # They are seldom all small.
        return {}
    if not all(is_unmarked(loop) and runs_whole(loop) for loop in grid):
        return {}
    held = {op: work_in(op) for op in grid[-1].block.ops if isinstance(op, ForOp)}
    if upper_bound(work := sum(held.values())) < _LARGE_NEST:
        return {}
    large = [op for op in held if typical(held[op]) * _NEGLIGIBLE_PART >= typical(work)]
    items = {op: _parallel_iterations(op) for op in large}
    parallel = sum(typical(held[op]) for op in large if items[op] > 1)
    return items if 2 * parallel > typical(work) else {}


def _parallel_iterations(nest: ForOp) -> int:
    loops = takewhile(lambda loop: is_unmarked(loop) and is_parallel(loop), perfect_nest(nest))
    return max(math.prod(typical(loop.trips) for loop in loops), 1)


def _in_blocks(grid: list[ForOp], nests: dict[ForOp, int]) -> list[ForOp]:
    """Run each nest for a block of the grid's iterations, so that threads can share both.

    A block has just enough work and iterations for threads, so that its data stays in the caches:
    one large image, or many small ones. Returns the loops that take the place of the nests.

        for n to b                 for n.0
          for h: ...       ->        for n.1: for h: ...
          for c: ...                 for n.1: for c: ...
    """
    loop = functools.reduce(coalesce, grid)
    if len(nests) == 1 and not any(isinstance(op, BufferOp) for op in loop.block.ops):
        return [isolate(nest) for nest in nests]  # No data is used again, so one block will do.
    work = larger(sum(map(work_in, nests)), 1)
    for_work = ceil_div(len(nests) * _BLOCK_WORK, work)
    for_items = ceil_div(_ENOUGH_ITEMS, min(nests.values()))
    size = larger(smaller(loop.trips, larger(for_work, for_items)), 1)
    if size == 1:
        return list(nests)
    tile(loop, [size])
    return [isolate(nest) for nest in nests]


def _chunks(loop: ForOp | None) -> list[ForOp]:
    """Split a long parallel vector loop. Returns the loop over its chunks, if there is one."""
    if not (loop and loop.vector) or loop.bind or loop.unroll or not is_parallel(loop):
        return []
    if upper_bound(extent := loop.trips) < 2 * _CHUNK:
        return []
    outer, mark, loop.vector = loop.parent_op(), loop.vector, None
    assert isinstance(outer, ForOp)
    with suppress(TegulaError):
        tile(loop, [_CHUNK])
    *chunks, inner = perfect_nest(outer)[1:]
    inner.trips, inner.vector = smaller(inner.trips, extent), mark
    return chunks
