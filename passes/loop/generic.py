"""The schedule that any kernel can have: threads on the outside and vectors on the inside."""

import functools
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile.dependence import is_parallel
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import AccessOp, BufferOp, LoadOp, StoreOp
from ...dialects.tile.scalars import constant_op
from ...support.devices.cpu import Cpu
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import explain
from ...support.maths.affine import Affine, Var
from ...support.sizes import is_static, smaller, typical, upper_bound
from ...support.sizes.size import common_factor
from .body import Body
from .editing import accesses_to, capped, insert_before, is_in_range, is_plain
from .marking import MAX_LANES, vector_obstacle, vectorize
from .merging import merge_rows
from .parallelizing import is_unmarked, parallelize, runs_whole
from .primitive import Primitive
from .reorder import make_innermost, sink
from .schedule import Kernel
from .tiling import coalesce, tile

_VECTORS_IN_FLIGHT = 2  # Independent chains, to hide the latency of each.
_ACCUMULATORS_IN_FLIGHT = 4  # For a loop that does little but accumulate.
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
            parallelize(outermost)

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


def _innermost(nest: ForOp) -> list[ForOp]:
    loops = (op for op in ops_in(nest, ForOp) if upper_bound(op.trips) > 1)
    return [op for op in loops if len(ops_in(op, ForOp)) == 1 and is_unmarked(op)]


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
    if not (loops_around(outer) and is_unmarked(outer) and are_rows_adjacent(outer, inner)):
        return
    _join_rows(coalesce(outer, inner))


def are_rows_adjacent(outer: ForOp, inner: ForOp) -> bool:
    """Whether each access goes on where the last row ended, and nothing else needs the indices."""
    if not (runs_whole(outer) and runs_whole(inner)):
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
    if not is_unmarked(outer) or typical(outer.trips) < 4:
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
