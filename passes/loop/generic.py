"""The schedule that any kernel can have: threads on the outside and vectors on the inside."""

import functools
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile

from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile.copies import perfect_nest
from ...dialects.tile.dependence import carried, is_parallel
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import AccessOp, BufferOp, LoadOp, StoreOp
from ...dialects.tile.scalars import constant_op
from ...dialects.tile.work import MIN_THREADED_WORK, work_in
from ...support.devices.cpu import Cpu
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import explain
from ...support.maths.affine import Affine, Var
from ...support.maths.shapes import ceil_div
from ...support.sizes import is_static, larger, lower_bound, names_in, smaller, typical, upper_bound
from ...support.sizes.size import common_factor
from .body import Body
from .editing import MARKS, accesses_to, capped, insert_before, is_in_range, is_plain
from .marking import MAX_LANES, bind, vector_obstacle, vectorize
from .merging import merge_rows
from .primitive import Primitive
from .reorder import isolate, make_innermost, sink
from .schedule import Kernel
from .tiling import coalesce, tile

_VECTORS_IN_FLIGHT = 2  # Independent chains, to hide the latency of each.
_ACCUMULATORS_IN_FLIGHT = 4  # For a loop that does little but accumulate.
_ENOUGH_ITEMS = 8  # Iterations of a grid, to keep a few cores busy.
_LARGE_NEST = 8 * MIN_THREADED_WORK
_BLOCK_WORK = 2 * _LARGE_NEST  # For each nest of a block, since all threads wait for its end.
_NEGLIGIBLE_PART = 64  # A nest with less than one such part of the work, like a border, is serial.
_CHUNK = 4096  # Iterations of a vector loop that a thread takes at once.
_SHORT_BODY = 6
_TERMS_IN_PART = 256  # Of a partial sum: best for its square, the pixels of a typical image.
_FEW_LANES = 4
_LEAST_RUN = 8  # Elements between seams, for a vector load to beat a gather.


@dataclass(frozen=True)
class Generic(Primitive):
    """Vectorize the innermost loops and thread the outermost, wherever that is allowed.

    A nest that feeds the next is first merged with it, row by row. An innermost loop is split where
    a reshape breaks its run, and if it strides through memory it is interchanged with one that does
    not. Adjacent rows of a symbolic length are coalesced. With `rest`, only the nests that have no
    mark yet are touched.
    """

    name = "loop-generic"
    vector_bytes: int = 16
    reassociate: bool = False
    rest: bool = False

    def rewrite(self, kernel: Body) -> None:
        block = kernel.function.body.block
        left = {op for op in block.ops if self.rest and not is_plain(op)}

        def nests() -> list[ForOp]:
            return [op for op in block.ops if isinstance(op, ForOp) and op not in left]

        merge_rows(block)
        for step in _split_at_seams, self._make_contiguous, _join_rows, self._vectorize:
            for loop in [loop for nest in nests() for loop in _innermost(nest)]:
                step(loop)
        for outermost in nests():
            _thread(outermost)

    def _make_contiguous(self, inner: ForOp) -> None:
        """Loops side by side, like the passes of a softmax, are interchanged only if all gain."""
        if len(ops_in(inner, ForOp)) > 1 or not _strided(inner, inner):
            return
        outer = next((x for x in reversed(loops_around(inner)) if _is_better_inside(x)), None)
        if outer is None:
            return
        try:
            if all(op.parent_op() is outer for op in ops_in(outer, ForOp)[1:]):
                sink(outer, inner, reassociate=self.reassociate)
            elif typical(outer.trips) >= self.vector_bytes // 4 and is_parallel(outer):
                self._sink_strips(outer)
        except TegulaError as refusal:
            explain(inner, f"the loop '{inner.label.data}' stays strided: {refusal.message}")

    def _sink_strips(self, loop: ForOp) -> None:
        """Move it inside a deep nest a strip at a time, which leaves the strips for threads."""
        lanes = self.vector_bytes // 4
        widest = _ACCUMULATORS_IN_FLIGHT * lanes
        even = math.gcd(loop.trips, widest) if is_static(loop.trips) else 1
        strips, strip = tile(loop, [even if even >= lanes else capped(loop.trips, widest)])
        for inner in _innermost(strip) if self.reassociate else ():
            _sum_in_parts(inner, strip)
        make_innermost(strips, strip.label.data)

    def _vectorize(self, loop: ForOp) -> None:
        sizes = [spec_of(access.buffer).element.size for access in ops_in(loop, AccessOp)]
        is_light = not any(op.dialect_name() == "math" for op in loop.block.ops)
        is_short = is_light and len(loop.block.ops) <= _SHORT_BODY and not is_parallel(loop)
        vectors = _ACCUMULATORS_IN_FLIGHT if is_short else _VECTORS_IN_FLIGHT
        if is_light and not is_short and math.isinf(upper_bound(loop.trips)):
            vectors = 1  # A row may be short, and its masked tail costs as much as a whole step.
        lanes = capped(loop.trips, min(vectors * self.vector_bytes // max([4, *sizes]), MAX_LANES))
        if obstacle := vector_obstacle(loop, lanes, reassociate=self.reassociate):
            explain(loop, f"the loop '{loop.label.data}' is not vectorized: {obstacle}")
        else:
            vectorize(loop, lanes, reassociate=self.reassociate)


def schedule_generically(kernel: Kernel, cpu: Cpu, *, reassociate: bool) -> Kernel:
    return kernel.apply(Generic(cpu.vector_bytes, reassociate))


def schedule_the_rest(kernel: Kernel, cpu: Cpu, *, reassociate: bool) -> Kernel:
    """For the stages that are fused before and after one that has a schedule of its own."""
    if not any(isinstance(op, ForOp) and is_plain(op) for op in kernel.function.body.ops):
        return kernel
    return kernel.apply(Generic(cpu.vector_bytes, reassociate, rest=True))


def _is_free(loop: ForOp) -> bool:
    marked = (op for op in loops_around(loop) if op.instruction)
    return not any(mark in loop.properties for mark in MARKS) and not any(marked)


def _is_whole(loop: ForOp) -> bool:
    """Whether it runs exactly as often as its extent says."""
    return not loop.conditions and lower_bound(loop.trips) >= 0


def _innermost(nest: ForOp) -> list[ForOp]:
    loops = (op for op in ops_in(nest, ForOp) if upper_bound(op.trips) > 1)
    return [op for op in loops if len(ops_in(op, ForOp)) == 1 and _is_free(op)]


def _split_at_seams(loop: ForOp) -> None:
    """Behind a reshape, an index runs evenly only up to each multiple of some number."""
    positions = [access.position for access in ops_in(loop, AccessOp)]
    seams = [seam for position in positions for seam in _seams(position, loop)]
    # Dividing each lane by a symbolic size costs most, so those seams go even if others stay.
    for removed in seams, [seam for seam in seams if not is_static(seam)]:
        run = functools.reduce(common_factor, removed, loop.trips)
        if upper_bound(run) >= _LEAST_RUN and run != loop.trips and not loop.conditions:
            with suppress(TegulaError):
                tile(loop, [run])
            return


def _seams(index: Affine, loop: ForOp) -> Iterator[int]:
    for atom in (atom for atom in index.terms if not isinstance(atom, Var)):
        if atom.operand.stride(loop.index) == 1:
            yield atom.divisor
        else:
            yield from (seam for seam in _seams(atom.operand, loop) if not is_static(seam))


def _join_rows(inner: ForOp) -> None:
    """A row of a symbolic length may fill only part of a vector, so make one loop of all rows."""
    outer = inner.parent_op()
    if is_static(inner.trips) or not isinstance(outer, ForOp) or outer.only_loop is not inner:
        return
    if not (loops_around(outer) and _is_free(outer) and are_rows_adjacent(outer, inner)):
        return
    _join_rows(coalesce(outer, inner))


def are_rows_adjacent(outer: ForOp, inner: ForOp) -> bool:
    """Whether each access goes on where the last row ended, and nothing else needs the indices."""
    if not (_is_whole(outer) and _is_whole(inner)):
        return False
    for user in {use.operation for loop in (outer, inner) for use in loop.index.uses}:
        if not isinstance(user, AccessOp) or not is_in_range(user):
            return False
        position = user.position
        if (position.stride(outer.index), position.stride(inner.index)) != (inner.trips, 1):
            return False
    return True


def _strided(scope: ForOp, loop: ForOp) -> bool:
    """Whether some access in `scope` is neither contiguous nor still in `loop`."""
    strides = (access.position.stride(loop.index) for access in ops_in(scope, AccessOp))
    return any(stride not in (0, 1) for stride in strides)


def _is_better_inside(outer: ForOp) -> bool:
    """Whether all the innermost loops in it stride through memory, and it would not.

    Around a loop that is too short for a vector, like one over colours, its stores may stride.
    """
    if not _is_free(outer) or typical(outer.trips) < 4:
        return False
    inner = outer.only_loop
    if inner and upper_bound(inner.trips) <= _FEW_LANES and typical(outer.trips) >= _LEAST_RUN:
        loads = (load.position.stride(outer.index) for load in ops_in(inner, LoadOp))
        if inner in _innermost(outer) and all(stride in (0, 1) for stride in loads):
            return True
    innermost = (op for op in ops_in(outer, ForOp)[1:] if len(ops_in(op, ForOp)) == 1)
    return all(_strided(op, op) and not _strided(op, outer) for op in innermost)


def _sum_in_parts(inner: ForOp, scope: ForOp) -> None:
    """A long sum that loses its lanes gets partial sums instead, which keep its rounding small."""
    terms = math.prod(loop.trips for loop in (*loops_around(inner, scope), inner))
    sums = [op for op in ops_in(inner, StoreOp) if _is_float_sum(op, inner)]
    if not sums or upper_bound(terms) <= _TERMS_IN_PART:
        return
    if upper_bound(extent := inner.trips) > _TERMS_IN_PART:
        _, inner = tile(inner, [_TERMS_IN_PART])
        inner.trips = smaller(inner.trips, extent)  # Or a short row would seem to be much work.
    for store in sums:
        part = BufferOp("part", spec := spec_of(store.buffer))
        zero, summed = constant_op(-0.0, spec.element), LoadOp(part.result, [])
        insert_before(inner, zero, part, StoreOp(zero.result, part.result, []))
        update = StoreOp(summed.result, store.buffer, [], "add")
        Rewriter.insert_op([summed, update], InsertPoint.after(inner))
        store.redirect(part.result, [])


def _is_float_sum(store: StoreOp, loop: ForOp) -> bool:
    """Whether it adds to a scalar that nothing else in the loop touches."""
    spec, is_alone = spec_of(store.buffer), accesses_to(store.buffer, loop) == [store]
    return store.combiner == "add" and spec.element.is_float and not spec.rank and is_alone


def _thread(outermost: ForOp) -> None:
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
                _thread(inner)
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
    if not all(_is_free(loop) and _is_whole(loop) for loop in grid):
        return {}
    held = {op: work_in(op) for op in grid[-1].block.ops if isinstance(op, ForOp)}
    if upper_bound(work := sum(held.values())) < _LARGE_NEST:
        return {}
    large = [op for op in held if typical(held[op]) * _NEGLIGIBLE_PART >= typical(work)]
    items = {op: _parallel_iterations(op) for op in large}
    parallel = sum(typical(held[op]) for op in large if items[op] > 1)
    return items if 2 * parallel > typical(work) else {}


def _parallel_iterations(nest: ForOp) -> int:
    loops = takewhile(lambda loop: _is_free(loop) and is_parallel(loop), perfect_nest(nest))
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
