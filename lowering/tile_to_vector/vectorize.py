"""A loop that is marked `vector N` becomes a loop over whole vectors, and a narrower tail.

If its length is a size, the tail is one more vector, under a mask.

Where a condition of the loop differs among lanes, a vector in which it holds for all runs as it is,
and any other under a mask. A reduction to one element keeps a partial result in each lane.
"""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import Block, Operation, Region
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects.tile.indexed import IndexedOp, variable
from ...dialects.tile.levels import is_mapped
from ...dialects.tile.loops import MAX_KERNEL_OPS, ForOp, unrolled_size
from ...dialects.tile.memory import AccessOp, StoreOp
from ...dialects.tile.ops import ApplyOp, CheckedIndexOp, CheckOp
from ...dialects.vector.memory import PrefetchOp
from ...dialects.vector.types import lane_shape
from ...dialects.vector.values import INDEX, SCALAR, ir_type
from ...passes.vector.builder import Expr, OpBuilder
from ...passes.vector.rewriting import cpu_of
from ...support.ir.ir_types import MAX_ELEMENTS, spec_of
from ...support.ir.locations import error_at
from ...support.ir.rewriting import written_name
from ...support.ir.watching import remark
from ...support.maths.affine import Affine, Var
from ...support.maths.shapes import ceil_div
from ...support.sizes import is_static
from .accesses import Elements
from .indices import LANE, Indices, lane, lanes_of
from .marks import MarkedConversion
from .prefetches import prefetch_lanes
from .ranges import range_of, runs_on_threads, undecided
from .statements import Statements, accumulator_type, facts_of, neutral, reduce_into

Partials = Sequence[Expr]


def _can_vectorize(op: Operation) -> bool:
    if isinstance(op, AccessOp | ApplyOp | CheckOp | CheckedIndexOp | PrefetchOp):
        return True
    is_scalar = not any(lane_shape(x.type) for x in (*op.operands, *op.results))
    return op.dialect_name() in ("arith", "math") and len(op.results) == 1 and is_scalar


@dataclass
class VectorizeLoop(RewritePattern):
    builder: OpBuilder
    indices: Indices
    register_lanes: int

    name, op_names = "vectorize-loop", ("tile.for",)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, loop: ForOp, rewriter: PatternRewriter, /) -> None:
        if loop.lanes == 1 or loop.instruction:
            return
        if stranger := next((op for op in loop.block.ops if not _can_vectorize(op)), None):
            reason = f"'{written_name(stranger)}' has no vector form"
            remark(loop, f"'{loop.label.data}' runs in order: {reason}")
            loop.vector = None
            rewriter.notify_op_modified(loop)
            return
        self.builder.move_to(loop)
        vectors = _VectorLoop(self, loop)
        if runs_on_threads(loop):
            vectors.on_threads()
            rewriter.notify_op_modified(loop)
        else:
            vectors.in_order()
            rewriter.erase(loop)


class _VectorLoop:
    def __init__(self, pattern: VectorizeLoop, loop: ForOp) -> None:
        self._builder, self._indices = pattern.builder, pattern.indices
        self._register_lanes = pattern.register_lanes
        self._loop, self._body, self._width = loop, list(loop.block.ops), loop.lanes
        self._facts = {op: facts_of(op) for op in self._body if isinstance(op, IndexedOp)}
        self._range = range_of(loop, loop.conditions)
        self._reductions: list[StoreOp] = []
        self._tail: Affine | None = None
        """Where the loop ends, while a vector is written that reaches past that."""

    def in_order(self) -> None:
        count, width = self._range.count, self._width
        if not is_static(count) or self._may_end_much_earlier():
            self._of_any_length()
            return
        (vectors, tail), start = divmod(count, width), self._range.start
        partials: Partials = self._start_reductions(tail) if count > width else []
        if vectors > 1:
            partials = self._whole_vectors(self._builder.constant(vectors, INDEX), partials)
        elif vectors:
            partials = self._iterations(Affine.of(start), width, partials)
        self._finish(self._iterations(Affine.of(start + vectors * width), tail, partials))

    def _may_end_much_earlier(self) -> bool:
        """Whether a size or data end a loop that stays rolled, such as a chunk of a long one."""
        copies = self._loop.unroll.value.data if self._loop.unroll else 1
        is_rolled = self._range.count > copies * self._width
        has_size = not all(is_static(*stop.numbers()) for stop in self._range.stops)
        return is_rolled and (has_size or self._range.may_end_far_short)

    def _of_any_length(self) -> None:
        """The conditions that end the loop early only make it shorter."""
        builder, own, width = self._builder, self._range, self._width
        stop = self._indices.tightest("minsi", builder.constant(own.stop, INDEX), own.stops)
        count = stop - own.start if own.start else stop
        self._range = dataclasses.replace(own, stops=(), bounding=own.bounding[: len(own.starts)])

        def run() -> None:
            vectors = count.op("divui", width)
            partials = self._whole_vectors(vectors, self._start_reductions(0))
            first = Affine.of(Var(vectors.value, MAX_ELEMENTS)) * width + own.start
            self._tail = Affine.of(Var(stop.value, None))
            self._finish(self._iterations(first, width, partials))

        builder.branch(count.compare("sgt", 0), run)

    def _start_reductions(self, tail: int) -> Partials:
        stores = (op for op in self._body if isinstance(op, StoreOp))
        self._reductions = list(filter(self._is_reduction, stores))
        lanes = max(self._pieces(self._width) + self._pieces(tail))
        elements = (accumulator_type(spec_of(op.buffer).element) for op in self._reductions)
        return [
            self._builder.constant(neutral(op), element, lanes)
            for op, element in zip(self._reductions, elements, strict=True)
        ]

    def on_threads(self) -> None:
        """The loop stays, as one over vectors, so that it can share a grid with those around it."""
        builder, own, width, loop = self._builder, self._range, self._width, self._loop
        vectors, tail = divmod(own.count, width)
        for op in self._body:
            op.detach()
        loop.trips, loop.vector, loop.unroll = ceil_div(own.count, width), None, None
        first = variable(loop.index) * width + own.start
        loop.set_expressions([first - stop for stop in own.stops if own.may_end_far_short])

        def whole() -> None:
            self._iterations(Affine.of(Var(loop.index, vectors)) * width + own.start, width, [])

        def last() -> None:
            self._tail = None if is_static(tail) else Affine.of(own.stop)
            lanes = tail if is_static(tail) else width
            self._iterations(Affine.of(own.start + vectors * width), lanes, [])

        with builder.at(loop.block):
            if vectors and tail:
                builder.branch(builder.of(loop.index).compare("slt", vectors), whole, last)
            elif vectors:
                whole()
            else:
                last()
        for op in reversed(self._body):
            op.erase()

    def _is_reduction(self, op: StoreOp) -> bool:
        """Whether it updates one element, which may be done even if no iteration ran."""
        if not (op.combiner and op.is_invariant_in(self._loop)):
            return False
        is_checked = isinstance(op.prev_op, CheckOp) or self._facts[op].unchecked
        if is_checked and is_mapped(self._builder.kernel):  # A failure skips only its own block.
            return False
        may_be_skipped = op.mask or self._range.bounding or self._range.others
        axes = zip(op.expressions, spec_of(op.buffer).shape, strict=True)
        is_safe = self._facts[op].is_private and all(x.is_within(extent) for x, extent in axes)
        return is_safe or not may_be_skipped

    def _finish(self, partials: Partials) -> None:
        for store, partial in zip(self._reductions, partials, strict=True):
            self._builder.location = store.location
            elements = Elements(self._builder, self._indices, store.buffer, store.expressions)
            reduce_into(elements, store, partial)

    def _whole_vectors(self, vectors: Expr, initial: Partials) -> Partials:
        builder, loop = self._builder, self._loop
        block = Block(arg_types=[ir_type(INDEX), *(x.value.type for x in initial)])
        index, *carried = block.args
        index.name_hint = loop.label.data
        bounds = builder.constant(0, INDEX), vectors
        unroll = loop.unroll.value.data if loop.unroll else 1
        op = builder.loop(bounds, unroll, Region(block), initial)
        most = self._range.count // self._width
        first = Affine.of(Var(index, most)) * self._width + self._range.start
        with builder.at(block):
            partials = self._iterations(first, self._width, list(map(builder.of, carried)))
            builder.create("scf.yield", partials)
        return list(map(builder.of, op.results))

    def _pieces(self, count: int) -> list[int]:
        """LLVM keeps a vector of several registers whole only if their number is a power of two."""
        if count < self._register_lanes:
            return [count] if count else []
        piece = 1 << count.bit_length() - 1
        return [piece, *self._pieces(count - piece)]

    def _iterations(self, first: Affine, count: int, partials: Partials) -> Partials:
        for piece in self._pieces(count):
            lanes = piece if piece > 1 else SCALAR
            self._indices.bound[self._loop.index] = first + lane(lanes)
            partials, first = self._guarded(lanes, partials), first + piece
        return partials

    def _guarded(self, lanes: int, partials: Partials) -> Partials:
        conditions = (*self._range.bounding, *self._range.others)
        if (open := undecided(map(self._indices.resolve, conditions))) is None:
            return partials
        if self._tail is not None:
            open.append(self._indices.bound[self._loop.index] - self._tail)
        open = [_without_lane(condition, {lanes, self._width}) for condition in open]
        by_lane = [condition for condition in open if lanes_of(condition)]
        uniform = [condition for condition in open if condition not in by_lane]
        if by_lane:
            body = functools.partial(self._whole_or_masked, by_lane, lanes, partials)
        else:
            body = functools.partial(self._statements, lanes, None, partials)
        if not uniform:
            return body()
        return self._builder.branch(self._indices.are_negative(uniform), body, like=partials)

    def _whole_or_masked(
        self, conditions: list[Affine], lanes: int, partials: Partials
    ) -> Partials:
        builder, indices = self._builder, self._indices

        def masked() -> Partials:
            mask = indices.are_negative(conditions)
            is_linear = len(conditions) == 1 and _lane_step(conditions[0])
            best = _at_lane(conditions[0], lanes, is_worst=False)
            is_any = indices.is_negative(best) if is_linear else mask.reduced("or")
            body = functools.partial(self._statements, lanes, mask, partials)
            return builder.branch(is_any, body, like=partials)

        worst = undecided(_at_lane(each, lanes, is_worst=True) for each in conditions)
        if not worst or self._tail is not None:
            return masked()
        whole = functools.partial(self._statements, lanes, None, partials)
        return builder.branch(indices.are_negative(worst).reduced("and"), whole, masked, partials)

    def _statements(self, lanes: int, mask: Expr | None, partials: Partials) -> Partials:
        statements = Statements(self._builder, self._indices, self._facts, {}, lanes, mask)
        updated = dict(zip(self._reductions, partials, strict=True))
        for op in self._body:
            if isinstance(op, StoreOp) and op in updated:
                updated[op] = _with_partial(statements, op, updated[op])
            elif isinstance(op, PrefetchOp):
                prefetch_lanes(self._builder, self._indices, op)
            else:
                statements.convert(op)
        return list(updated.values())


def _lane_step(condition: Affine) -> int:
    """0 unless it rises or falls evenly, by a number."""
    step = condition.stride(LANE)
    return step if step and is_static(step) else 0


def _without_lane(condition: Affine, widths: Iterable[int]) -> Affine:
    """As its first lane has it, if no vector straddles its bound, as when that is a multiple."""
    step = abs(_lane_step(condition))
    if not step or all(lanes_of(condition // (step * width)) for width in widths):
        return condition
    return condition.substitute({LANE: 0})


def _at_lane(condition: Affine, lanes: int, *, is_worst: bool) -> Affine:
    """In the lane where it is least or most likely to hold, if it rises or falls evenly."""
    if not (step := _lane_step(condition)):
        return condition
    return condition.substitute({LANE: lanes - 1 if (step > 0) == is_worst else 0})


def _with_partial(statements: Statements, store: StoreOp, partial: Expr) -> Expr:
    """A narrower vector updates the first lanes."""
    statements.builder.location = store.location
    statements.check(store)
    lanes = range(statements.lanes or 1)
    accumulator = partial.shuffled(lanes) if statements.lanes else partial.lane(0)
    updated = statements.combined(store, accumulator)
    if (mask := statements.live_lanes(store)) is not None:
        updated = mask.select(updated, accumulator)
    return partial.overlaid(updated.broadcast(len(lanes)), lanes)


@dataclass(frozen=True)
class VectorizeLoops(MarkedConversion):
    """Carry out `vector N`, with vector types, masks, shuffles, gathers and reductions."""

    name = "vectorize-loops"
    leaves_dead_ops = True

    def kernel_patterns(self, kernel: func.FuncOp, builder: OpBuilder) -> Sequence[RewritePattern]:
        if (size := unrolled_size(kernel.body.block)) > MAX_KERNEL_OPS:
            message = f"this unrolls to {size} ops, but a kernel may have {MAX_KERNEL_OPS}"
            raise error_at(kernel, message)
        register_lanes = cpu.vector_bytes // 4 if (cpu := cpu_of(kernel)) else 1
        return [VectorizeLoop(builder, Indices(builder), register_lanes)]
