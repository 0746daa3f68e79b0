"""Emits the statements of a kernel, carrying out the marks on its loops."""

import functools
import math
from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from itertools import takewhile

from xdsl.dialects import func
from xdsl.ir import Operation

from ...dialects.tile.copies import perfect_nest
from ...dialects.tile.instructions.op import InstructionOp
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import MAX_STACK_BYTES, BufferOp, LoadOp, StoreOp
from ...dialects.tile.ops import ApplyOp, CheckedIndexOp
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import error_at
from ...support.ir.rewriting import free_values
from ...support.maths.affine import Affine, Var, delinearize
from ...support.maths.shapes import ceil_div
from .arithmetic import emit_scalar_op
from .builder import Value
from .formats import memory_type
from .frame import LANE, SLACK, Frame, Unit
from .instructions import emit_instruction
from .reductions import Reductions
from .transposes import TransposedLoads
from .work_stealing import PARALLEL


class Statements:
    """Writes one LLVM function. `team` is null where loops may not be handed to other threads."""

    def __init__(self, unit: Unit, team: str | None) -> None:
        self.frame = Frame(unit)
        self.builder = self.frame.builder
        self._team = team
        self._buffers: dict[BufferOp, Value] = {}
        self._reductions, self._transposes = Reductions(self.frame), TransposedLoads(self.frame)

    def emit(self, ops: Iterable[Operation]) -> None:
        frame = self.frame
        for op in ops:
            match op:
                case ForOp() if op.binding == "threads" and self._team:
                    self._parallel(op)
                case InstructionOp():
                    emit_instruction(self.builder, op, list(map(frame.value, op.operands)))
                case ForOp():
                    self._loop(op)
                case BufferOp():
                    frame.values[op.result] = self._buffer(op)
                case LoadOp() if column := self._transposes.load(op):
                    frame.values[op.result] = column
                case LoadOp():
                    with frame.masked(op):
                        frame.values[op.result] = frame.load(frame.place(op))
                case StoreOp(combiner=str()):
                    with frame.masked(op):
                        self._reductions.accumulate(op)
                case StoreOp():
                    with frame.masked(op):
                        frame.store(frame.place(op), frame.values[op.value])
                case ApplyOp():
                    frame.indices[op.result] = frame.resolve(frame.unit.expressions(op)[0])
                case CheckedIndexOp():
                    given, extent = frame.values[op.value].cast("sext", "i64"), op.extent.value.data
                    index = given
                    if not op.nonnegative:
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
            self._buffers[op] = self.builder.stack(
                f"[{spec.count + SLACK} x {memory_type(spec.element)}]"
            )
            self.frame.private.add(op.result)
        return self._buffers[op]

    def _loop(self, loop: ForOp) -> None:
        """Whole turns of `copies` vectors, then the whole vectors left over, then the tail."""
        width, copies = loop.lanes, loop.unroll.value.data if loop.unroll else 1
        begins, ends, others = self._bounds(loop)
        begin = max(int(bound.minimum()) for bound in begins if math.isfinite(bound.minimum()))
        end = min(int(bound.maximum()) for bound in ends if math.isfinite(bound.maximum()))
        begins = [bound for bound in begins if bound.maximum() > begin]
        ends = [bound for bound in ends if bound.minimum() < end]
        if width == copies == 1 and end - begin > 1 and (begins or ends):
            self._bounded_loop(loop, range(begin, end), begins, ends, others)
            return
        vectors, tail = divmod(max(end - begin, 0), width)
        turns = vectors // copies if vectors >= 2 * copies else 0
        with self._reductions.in_lanes(loop, width if end - begin > width else 1):
            if turns:
                limits = (self.builder.literal(n, "i64") for n in (0, turns))
                with self.builder.loop(*limits) as turn:
                    for copy in range(copies):
                        first = (Affine.of(Var(turn, turns)) * copies + copy) * width + begin
                        self._iteration(loop, first, width)
            for vector in range(turns * copies, vectors):
                self._iteration(loop, Affine.of(vector * width + begin), width)
            self._iteration(loop, Affine.of(vectors * width + begin), tail)

    def _bounds(self, loop: ForOp) -> tuple[list[Affine], list[Affine], list[Affine]]:
        """Where the loop's conditions have it begin and end, and those that say neither."""
        begins, ends, others = [Affine()], [Affine.of(loop.trips)], list[Affine]()
        for condition in self.frame.unit.expressions(loop):
            if step := condition.stride(loop.index):
                rest = self.frame.resolve(condition.substitute({loop.index: 0}))
                bound = rest // -step + 1 if step < 0 else (step - 1 - rest) // step
                (begins if step < 0 else ends).append(bound)
            else:
                others.append(condition)
        return begins, ends, others

    def _bounded_loop(
        self,
        loop: ForOp,
        most: range,
        begins: list[Affine],
        ends: list[Affine],
        conditions: list[Affine],
    ) -> None:
        """A plain loop that skips no iteration, but starts late or stops early."""
        begin, end = (self.builder.literal(n, "i64") for n in (most.start, most.stop))
        for bound in begins:
            begin = begin.intrinsic("smax", self.frame.compute(bound))
        for bound in ends:
            end = end.intrinsic("smin", self.frame.compute(bound))
        with self.builder.when(begin.compare("slt", end)), self.builder.loop(begin, end) as index:
            self.frame.indices[loop.index] = Affine.of(Var(index, most.stop))
            self._guarded(loop, conditions)

    def _iteration(self, loop: ForOp, first: Affine, lanes: int) -> None:
        """LLVM keeps a vector of several registers whole only if their number is a power of two."""
        frame, register = self.frame, self.frame.unit.cpu.vector_bytes // 4
        while lanes:
            frame.lanes = count = lanes if lanes < register else 1 << lanes.bit_length() - 1
            frame.indices[loop.index] = first + Affine.of(Var(LANE, count)) if count > 1 else first
            self._guarded(loop, frame.unit.expressions(loop))
            first, lanes = first + count, lanes - count
        frame.lanes = 1

    def _guarded(self, loop: ForOp, conditions: Iterable[Affine]) -> None:
        """The body under its conditions. A vector in which all of them hold runs with no mask."""
        frame = self.frame
        open = [each for each in map(frame.resolve, conditions) if each.maximum() >= 0]
        if any(condition.minimum() >= 0 for condition in open):
            return
        by_lane = [condition for condition in open if condition.uses(LANE)]
        with self._when([condition for condition in open if condition not in by_lane]):
            if not by_lane:
                self.emit(loop.block.ops)
                return
            for is_whole in self.builder.branches(self._all(map(self._worst_lane, by_lane))):
                with ExitStack() as scope:
                    if not is_whole:
                        frame.mask = self._holds(by_lane)
                        scope.enter_context(self.builder.when(frame.mask.reduced("or")))
                    self.emit(loop.block.ops)
            frame.mask = None

    def _worst_lane(self, condition: Affine) -> Affine:
        step = condition.stride(LANE)
        lane = self.frame.lanes - 1 if step and step > 0 else 0
        return condition if step is None else condition.substitute({LANE: lane})

    def _holds(self, conditions: Iterable[Affine]) -> Value:
        tests = (self.frame.compute(condition).compare("slt", 0) for condition in conditions)
        return functools.reduce(lambda a, b: a.op("and", b), tests)

    def _all(self, conditions: Iterable[Affine]) -> Value:
        return self._holds(conditions).reduced("and")

    def _when(self, conditions: list[Affine]) -> AbstractContextManager[None]:
        return self.builder.when(self._holds(conditions)) if conditions else nullcontext()

    def _parallel(self, outermost: ForOp) -> None:
        """Hand the team a function that runs a range of the bound loops' iterations."""
        loops = list(takewhile(lambda loop: loop.binding == "threads", perfect_nest(outermost)))
        counts = [ceil_div(loop.trips, loop.lanes) for loop in loops]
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
            position = delinearize(Affine.of(Var(item, math.prod(counts))), counts)
            worker._work_item(loops, list(map(worker._opaque, position, counts)))

        definitions = self.frame.unit.definitions
        name = f"@range.{len(definitions)}"
        definitions.append(
            worker.builder.define(f"internal i64 {name}({its_context}, {begin}, {end})")
        )
        arguments = f"ptr {self._team}, ptr {name}, {context}, i64 {math.prod(counts)}"
        status = self.builder.emit(f"call i64 @{PARALLEL}({arguments})", "i64")
        self.builder.return_if(status.compare("ne", 0), lambda: status)

    def _opaque(self, index: Affine, extent: int) -> Affine:
        """An index that LLVM cannot see into, or it would take a remainder apart in inner loops."""
        if extent == 1:
            return Affine()
        self.builder.store(self.frame.compute(index), slot := self.builder.stack("i64"))
        return Affine.of(Var(self.builder.emit(f"load volatile i64, {slot}", "i64"), extent))

    def _work_item(self, loops: list[ForOp], position: list[Affine]) -> None:
        """One iteration of each outer loop, and one vector of the innermost."""
        loop, width = loops[-1], loops[-1].lanes
        vectors, tail = divmod(loop.trips, width)
        with ExitStack() as scope:
            for outer, index in zip(loops[:-1], position, strict=False):
                self.frame.indices[outer.index] = index
                conditions = map(self.frame.resolve, self.frame.unit.expressions(outer))
                scope.enter_context(self._when([c for c in conditions if c.maximum() >= 0]))
            if not tail:
                self._iteration(loop, position[-1] * width, width)
                return
            vector = self.frame.compute(position[-1])
            with self.builder.when(vector.compare("slt", vectors)):
                self._iteration(loop, position[-1] * width, width)
            with self.builder.when(vector.compare("eq", vectors)):
                self._iteration(loop, Affine.of(vectors * width), tail)
