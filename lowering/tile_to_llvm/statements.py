"""Emits the statements of a kernel, carrying out the marks on its loops."""

import math
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import takewhile

from xdsl.dialects import arith, func
from xdsl.ir import Operation

from ...dialects.tile.copies import perfect_nest
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import MAX_STACK_BYTES, BufferOp, LoadOp, StoreOp
from ...dialects.tile.ops import ApplyOp, CheckedIndexOp
from ...support.affine import Affine, Var, delinearize
from ...support.elements import F32, F64
from ...support.ir_types import spec_of
from ...support.locations import error_at
from ...support.rewriting import free_values
from .arithmetic import combine, combine_lanes, emit_scalar_op, neutral
from .builder import Value
from .formats import memory_type, register_type
from .frame import LANE, Frame, Unit
from .team import PARALLEL


class Statements:
    """Writes one LLVM function. `team` is null where loops may not be handed to other threads."""

    def __init__(self, unit: Unit, team: str | None) -> None:
        self.frame = Frame(unit)
        self.builder = self.frame.builder
        self._team = team
        self._buffers: dict[BufferOp, Value] = {}
        self._partials: dict[StoreOp, Value] = {}

    def emit(self, ops: Iterable[Operation]) -> None:
        frame = self.frame
        for op in ops:
            match op:
                case ForOp() if op.binding == "threads" and self._team:
                    self._parallel(op)
                case ForOp():
                    self._loop(op)
                case BufferOp():
                    frame.values[op.result] = self._buffer(op)
                case LoadOp():
                    frame.values[op.result] = frame.load(op, *frame.address(op))
                case StoreOp(combiner=str(combiner)):
                    self._accumulate(op, combiner)
                case StoreOp():
                    frame.store(op, frame.values[op.value], *frame.address(op))
                case ApplyOp():
                    frame.indices[op.result] = frame.resolve(frame.unit.expressions(op)[0])
                case CheckedIndexOp():
                    given, extent = frame.values[op.value].cast("sext", "i64"), op.extent.value.data
                    index = given.compare("slt", 0).select(given + extent, given)
                    frame.check(op, index, extent, shown=given)
                    frame.values[op.result] = index
                case func.ReturnOp():
                    return
                case _:
                    result = emit_scalar_op(self.builder, op, map(frame.value, op.operands))
                    frame.values[op.results[0]] = result

    def _buffer(self, op: BufferOp) -> Value:
        """The copies that unrolling makes of a buffer are never live together, so they are one."""
        if op not in self._buffers:
            spec = spec_of(op.result)
            total = spec.nbytes + sum(spec_of(other.result).nbytes for other in self._buffers)
            if total > MAX_STACK_BYTES:
                sizes = f"{total} bytes of stack, of {MAX_STACK_BYTES}"
                raise error_at(
                    op, f"this buffer makes {sizes}; 'hoist-scratch' passes it in instead"
                )
            self._buffers[op] = self.builder.stack(f"[{spec.count} x {memory_type(spec.element)}]")
        return self._buffers[op]

    def _loop(self, loop: ForOp) -> None:
        """Whole turns of `copies` vectors, then the whole vectors left over, then the tail."""
        width = _width(loop)
        vectors, tail = divmod(loop.trips, width)
        copies = loop.unroll.value.data if loop.unroll else 1
        turns = vectors // copies if vectors >= 2 * copies else 0
        reductions = self._start_partials(loop, width) if vectors > 1 and width > 1 else []
        if turns:
            with self.builder.loop(*(self.builder.literal(n, "i64") for n in (0, turns))) as turn:
                for copy in range(copies):
                    self._iteration(
                        loop, (Affine.of(Var(turn, turns)) * copies + copy) * width, width
                    )
        for vector in range(turns * copies, vectors):
            self._iteration(loop, Affine.of(vector * width), width)
        for store in reductions:
            self._finish_partial(store, width)
        if tail:
            self._iteration(loop, Affine.of(vectors * width), tail)

    def _enter(self, loop: ForOp, first: Affine, lanes: int, scope: ExitStack) -> None:
        """Bind the loop's index and apply its conditions, until `scope` is closed."""
        frame = self.frame
        frame.lanes = lanes
        frame.indices[loop.index] = first + Affine.of(Var(LANE, lanes)) if lanes > 1 else first
        for condition in map(frame.resolve, frame.unit.expressions(loop)):
            if condition.maximum() >= 0:
                holds = frame.compute(condition).compare("slt", 0)
                if holds.lanes > 1:
                    holds = frame.mask = holds.op("and", frame.mask or 1)
                scope.enter_context(self.builder.when(holds.reduced("or")))

    def _iteration(self, loop: ForOp, first: Affine, lanes: int) -> None:
        with ExitStack() as scope:
            self._enter(loop, first, lanes, scope)
            self.emit(loop.block.ops)
        self.frame.lanes, self.frame.mask = 1, None

    def _start_partials(self, loop: ForOp, width: int) -> list[StoreOp]:
        """Give each reduction to one element a vector of partial results."""
        stores = [op for op in loop.block.ops if isinstance(op, StoreOp) and not loop.conditions]
        reductions = [store for store in stores if store.combiner and store.is_invariant_in(loop)]
        for store in reductions:
            start = neutral(self.builder, store.combiner or "", spec_of(store.buffer).element)
            self._partials[store] = self.builder.stack(start.widened(width).type)
            self.builder.store(start.widened(width), self._partials[store])
        return reductions

    def _finish_partial(self, store: StoreOp, width: int) -> None:
        scalar = register_type(spec_of(store.buffer).element)
        partial = self.builder.load(self._partials.pop(store), scalar, width)
        self._combine_into(store, partial, *self.frame.address(store))

    def _accumulate(self, store: StoreOp, combiner: str) -> None:
        frame, element = self.frame, spec_of(store.buffer).element
        if partial := self._partials.get(store):
            total = self.builder.load(partial, register_type(element), frame.lanes)
            self.builder.store(self._updated(store, total), partial)
            return
        address, lanes = frame.address(store)
        if lanes == frame.lanes:
            total = frame.load(store, address, lanes)
            frame.store(store, self._updated(store, total), address, lanes)
            return
        value = frame.values[store.value].widened(frame.lanes)
        if frame.mask:
            value = frame.mask.select(value, neutral(self.builder, combiner, element))
        self._combine_into(store, value, address, lanes)

    def _combine_into(self, store: StoreOp, vector: Value, address: Value, lanes: int) -> None:
        combiner, element = store.combiner or "", spec_of(store.buffer).element
        total = self.frame.load(store, address, lanes)
        total = combine(combiner, element, total, combine_lanes(combiner, element, vector))
        self.frame.store(store, total, address, lanes)

    def _updated(self, store: StoreOp, total: Value) -> Value:
        """`total` with the store's value combined in. A product is added without being rounded."""
        values, element, source = (
            self.frame.values,
            spec_of(store.buffer).element,
            store.value.owner,
        )
        if store.combiner == "add" and isinstance(source, arith.MulfOp) and element in (F32, F64):
            return values[source.lhs].intrinsic("fmuladd", values[source.rhs], total)
        return combine(store.combiner or "", element, total, values[store.value])

    def _parallel(self, outermost: ForOp) -> None:
        """Hand the team a function that runs a range of the bound loops' iterations."""
        loops = list(takewhile(lambda loop: loop.binding == "threads", perfect_nest(outermost)))
        counts = [-(-loop.trips // _width(loop)) for loop in loops]
        if 0 in counts:
            return
        inputs = {value: self.frame.value(value) for value in free_values([outermost])}
        context = self.builder.stack(f"[{len(inputs)} x i64]")
        worker = Statements(self.frame.unit, team=None)
        its_context, begin, end = (
            Value(worker.builder, name, type)
            for name, type in (("%context", "ptr"), ("%begin", "i64"), ("%end", "i64"))
        )
        for slot, (value, ours) in enumerate(inputs.items()):
            theirs = Value(worker.builder, ours.text, ours.scalar)
            if not ours.is_literal:
                self.builder.store(ours, self.builder.slot(context, slot))
                theirs = worker.builder.load(worker.builder.slot(its_context, slot), ours.scalar)
            worker.frame.values[value] = theirs
        with worker.builder.loop(begin, end) as item:
            worker._work_item(loops, delinearize(Affine.of(Var(item, math.prod(counts))), counts))

        definitions = self.frame.unit.definitions
        name = f"@range.{len(definitions)}"
        definitions.append(
            worker.builder.define(f"internal i64 {name}({its_context}, {begin}, {end})")
        )
        arguments = f"ptr {self._team}, ptr {name}, {context}, i64 {math.prod(counts)}"
        status = self.builder.emit(f"call i64 @{PARALLEL}({arguments})", "i64")
        self.builder.return_if(status.compare("ne", 0), lambda: status)

    def _work_item(self, loops: list[ForOp], position: tuple[Affine, ...]) -> None:
        """One iteration of each outer loop, and one vector of the innermost."""
        loop, width = loops[-1], _width(loops[-1])
        vectors, tail = divmod(loop.trips, width)
        with ExitStack() as scope:
            for outer, index in zip(loops[:-1], position, strict=False):
                self._enter(outer, index, 1, scope)
            if not tail:
                self._iteration(loop, position[-1] * width, width)
                return
            vector = self.frame.compute(position[-1])
            with self.builder.when(vector.compare("slt", vectors)):
                self._iteration(loop, position[-1] * width, width)
            with self.builder.when(vector.compare("eq", vectors)):
                self._iteration(loop, Affine.of(vectors * width), tail)


def _width(loop: ForOp) -> int:
    return loop.vector.value.data if loop.vector else 1
