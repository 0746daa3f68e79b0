"""Interprets the control code of cores and of the command processor.

That is `scf`, scalar `arith`, `memref` loads and stores, and whatever a subclass adds. Each op is
turned into a closure once, and takes one cycle.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects import arith, memref, scf
from xdsl.ir import Block, Operation, SSAValue

from ....dialects.aie.array import EndOp
from ....dialects.tile.memory import out_of_range
from ....dialects.tile.scalars import evaluator
from ....support.ir_types import element_of, is_buffer
from ....support.locations import blaming, error_at
from .events import Activity, Engine, fault
from .memory import Memory

Step: TypeAlias = Callable[[], Activity | None]
"""Does an op's work at once, or returns an activity that does."""

_MOST_CYCLES_OWED = 4096  # A loop without locks lets others run after this many.


class Control:
    """`values` holds 0-d arrays, `Memory`s and `Lock`s. None is data that a run has skipped."""

    def __init__(self, engine: Engine, values: dict[SSAValue, Any]) -> None:
        self.engine, self.values = engine, values
        self.owed = 0.0
        """Cycles of work that is done, but that the clock has not caught up with."""

    def catch_up(self) -> Activity:
        if self.owed:
            owed, self.owed = self.owed, 0.0
            yield owed

    def block(self, block: Block) -> Callable[[], Activity]:
        steps: list[Step] = []
        for op in block.ops:
            with blaming(op):
                if isinstance(op, arith.ConstantOp):
                    self.values[op.result] = evaluator(op)()
                elif not isinstance(op, EndOp | scf.YieldOp):
                    steps.append(self.step(op))

        def run() -> Activity:
            self.engine.idle_steps += len(steps) + 1
            for step in steps:
                self.owed += 1
                if (activity := step()) is not None:
                    yield from activity

        return run

    def step(self, op: Operation) -> Step:
        match op:
            case scf.ForOp():
                return self._for(op)
            case scf.IfOp():
                return self._if(op)
            case memref.LoadOp():
                return lambda: self._load(op)
            case memref.StoreOp():
                return lambda: self._store(op)
            case arith.SelectOp() if is_buffer(op.result):
                return lambda: self._choose(op)
            case _ if op.dialect_name() in ("arith", "math"):
                return self._scalar(op)
            case _:
                raise error_at(op, f"the simulator does not model '{op.name}' here")

    def integer(self, value: SSAValue, user: Operation) -> int:
        known = self.values[value]
        if known is None:
            raise error_at(user, "this depends on data, which a timing-only run does not compute")
        return int(known)

    def _assign(self, targets: Sequence[SSAValue], sources: Sequence[SSAValue]) -> None:
        self.values.update(zip(targets, [self.values[source] for source in sources], strict=True))

    def _scalar(self, op: Operation) -> Step:
        values, function = self.values, evaluator(op)
        operands, (result,) = tuple(op.operands), op.results

        def run() -> None:
            arguments = [values[operand] for operand in operands]
            values[result] = None if any(x is None for x in arguments) else function(*arguments)

        return run

    def _choose(self, op: arith.SelectOp) -> None:
        self.values[op.result] = self.values[op.lhs if self.integer(op.cond, op) else op.rhs]

    def _element(self, op: memref.LoadOp | memref.StoreOp) -> tuple[Memory, tuple[int, ...]]:
        memory: Memory = self.values[op.memref]
        index = tuple(self.integer(value, op) for value in op.indices)
        for coordinate, extent in zip(index, memory.spec.shape, strict=True):
            if not 0 <= coordinate < extent:
                raise fault(op, out_of_range(coordinate, extent))
        return memory, index

    def _load(self, op: memref.LoadOp) -> None:
        memory, index = self._element(op)
        self.values[op.res] = np.array(memory.elements[index]) if memory.is_known else None

    def _store(self, op: memref.StoreOp) -> None:
        (memory, index), value = self._element(op), self.values[op.value]
        if value is None:
            memory.is_known = False
        else:
            memory.elements[index] = value

    def _for(self, op: scf.ForOp) -> Step:
        block = op.body.block
        body, (index, *carried), dtype = self.block(block), block.args, element_of(op.lb.type).dtype
        yielded = tuple(block.last_op.operands) if block.last_op else ()

        def run() -> Activity:
            start, stop, step = (self.integer(value, op) for value in (op.lb, op.ub, op.step))
            if step < 1:
                raise fault(op, f"this loop has a step of {step}")
            self._assign(carried, op.iter_args)
            for turn in range(start, stop, step):
                self.values[index] = np.array(turn, dtype)
                yield from body()
                self.owed += 1
                if carried:
                    self._assign(carried, yielded)
                if self.owed > _MOST_CYCLES_OWED:
                    yield from self.catch_up()
            self._assign(op.results, carried)

        return run

    def _if(self, op: scf.IfOp) -> Step:
        blocks = [region.first_block for region in (op.false_region, op.true_region)]
        bodies = [self.block(block) if block else None for block in blocks]

        def run() -> Activity:
            taken = self.integer(op.cond, op)
            if (body := bodies[taken]) and (block := blocks[taken]) and block.last_op:
                yield from body()
                self._assign(op.results, block.last_op.operands)

        return run
