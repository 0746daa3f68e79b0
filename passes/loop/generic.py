"""The schedule that any kernel can have: threads on the outside and vectors on the inside."""

import functools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from xdsl.ir import Operation

from ...dialects.tile.copies import perfect_nest
from ...dialects.tile.dependence import carried, is_parallel
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import AccessOp
from ...support.devices.cpu import Cpu
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import explain
from ...support.maths.affine import Affine, Var
from ...support.sizes import is_static, typical, upper_bound
from ...support.sizes.size import common_factor
from .body import Body
from .editing import MARKS, capped, is_plain
from .marking import MAX_LANES, bind, vector_obstacle, vectorize
from .merging import merge_rows
from .primitive import Primitive
from .reorder import sink
from .schedule import Kernel
from .tiling import tile

# Scalar operations below which handing work to another core costs more than it saves.
MIN_THREADED_WORK = 32_768
_VECTORS_IN_FLIGHT = 2  # Independent chains, to hide the latency of each.
_ACCUMULATORS_IN_FLIGHT = 4  # For a loop that does little but accumulate.
_SHORT_BODY = 6
_LEAST_RUN = 8  # Elements between seams, for a vector load to beat a gather.


def work_in(op: Operation) -> int:
    """The number of scalar ops that one run of `op` executes, at most. It may be a size."""
    if not isinstance(op, ForOp):
        return 1
    return op.trips * sum(map(work_in, op.block.ops))


@dataclass(frozen=True)
class Generic(Primitive):
    """Vectorize the innermost loops and thread the outermost, wherever that is allowed.

    A nest that feeds the next is first merged with it, row by row. An innermost loop is split where
    a reshape breaks its run, and if it strides through memory it is interchanged with one that does
    not. With `rest`, only the nests that have no mark yet are touched.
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
        for step in _split_at_seams, self._make_contiguous, self._vectorize:
            for loop in [loop for nest in nests() for loop in _innermost(nest)]:
                step(loop)
        for outermost in nests():
            _thread(outermost)

    def _make_contiguous(self, inner: ForOp) -> None:
        """Loops side by side, like the passes of a softmax, are interchanged only if all gain."""
        outer = inner.parent_op()
        if not isinstance(outer, ForOp) or not _is_free(outer) or typical(outer.trips) < 4:
            return
        held = ops_in(outer, ForOp)[1:]
        if all(
            op.parent_op() is outer and _strided(op, op) and not _strided(op, outer) for op in held
        ):
            try:
                sink(outer, inner, reassociate=self.reassociate)
            except TegulaError as refusal:
                explain(inner, f"the loop '{inner.label.data}' stays strided: {refusal.message}")

    def _vectorize(self, loop: ForOp) -> None:
        sizes = [spec_of(access.buffer).element.size for access in ops_in(loop, AccessOp)]
        is_light = not any(op.dialect_name() == "math" for op in loop.block.ops)
        is_short = is_light and len(loop.block.ops) <= _SHORT_BODY and not is_parallel(loop)
        vectors = _ACCUMULATORS_IN_FLIGHT if is_short else _VECTORS_IN_FLIGHT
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


def _strided(scope: ForOp, loop: ForOp) -> bool:
    """Whether some access in `scope` is neither contiguous nor still in `loop`."""
    strides = (access.position.stride(loop.index) for access in ops_in(scope, AccessOp))
    return any(stride not in (0, 1) for stride in strides)


def _thread(outermost: ForOp) -> None:
    """Bind the leading parallel loops. A vector loop is bound only if it is all that there is."""
    if upper_bound(work := work_in(outermost)) < MIN_THREADED_WORK:
        small = f"it has {work} operations, and threads pay from {MIN_THREADED_WORK}"
        explain(outermost, f"the loop '{outermost.label.data}' is not threaded: {small}")
        return
    iterations = 1
    for loop in perfect_nest(outermost):
        dependence = next(carried(loop), None)
        if dependence and iterations == 1:
            explain(loop, f"the loop '{loop.label.data}' is not threaded: {dependence}")
        is_inner = upper_bound(iterations) > 1
        if dependence or loop.bind or ((loop.vector or loop.unroll) and is_inner):
            return
        bind(loop, "threads")
        iterations *= loop.trips
