"""Removes barriers by loop distribution.

    for t bind threads                      for t bind threads: A
      A                                     for k
      for k                       ->          for t bind threads: B
        B; barrier; C; barrier                for t bind threads: C

The end of a loop does what the barrier did. Each iteration's buffers and values that live across a
barrier go into buffers with an axis for the loop.
"""

from collections.abc import Iterator
from itertools import groupby

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.transforms.dead_code_elimination import is_trivially_dead

from ...dialects.tile.barrier import barriers_of, holds_barrier
from ...dialects.tile.indexed import variable
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import BufferOp, LoadOp, StoreOp
from ...dialects.tile.races import require_no_race
from ...support.ir.ir_types import element_of
from ...support.ir.locations import inherit_location
from ...support.ir.rewriting import move, ops_in
from ...support.tensors.elements import TensorSpec
from .editing import hoist_buffer, insert_before, substitute


class _Distribution:
    """Of one loop, inside which no other waits at a barrier any more."""

    def __init__(self, loop: ForOp) -> None:
        self._loop, self._phases = loop, list[ForOp]()

    def run(self) -> None:
        loop, barriers = self._loop, barriers_of(self._loop)
        self._wrap_phases(loop.block)
        for phase in reversed(self._phases):
            for op in reversed(list(phase.block.ops)):  # An op that is repeated passes on its uses.
                self._pass_on(op, phase)
        for phase in self._phases:
            substitute(phase, {loop.index: variable(phase.index)})
            if not phase.block.ops:
                Rewriter.erase_op(phase)
        move(loop.block.ops, InsertPoint.before(loop))
        Rewriter.erase_op(loop)
        for barrier in barriers:
            barrier.bindings = [outer.binding or "" for outer in barrier.waiting]
            if not barrier.bindings:
                Rewriter.erase_op(barrier)

    def _wrap_phases(self, block: Block) -> None:
        """Put each run of statements without a barrier into a copy of the loop."""
        for is_cut, run in [(key, list(ops)) for key, ops in groupby(block.ops, holds_barrier)]:
            if is_cut:
                for inner in (op for op in run if isinstance(op, ForOp)):
                    self._wrap_phases(inner.block)
                continue
            loop = self._loop
            phase = ForOp(loop.label.data, loop.trips)
            phase.location = loop.location
            phase.properties.update(loop.properties)
            phase.attributes.update(loop.attributes)
            own = {loop.index: variable(phase.index)}
            phase.set_expressions([condition.substitute(own) for condition in loop.conditions])
            insert_before(run[0], phase)
            move(run, InsertPoint.at_end(phase.block))
            self._phases.append(phase)

    def _pass_on(self, op: Operation, home: ForOp) -> None:
        """Make what `op` defines available to the later phases that use it."""
        for value in op.results:
            later = [x for x in dict.fromkeys(self._phases_using(value)) if x is not home]
            if not later:
                continue
            if isinstance(op, BufferOp):
                hoist_buffer(op, self._loop)
                return
            # Memory holds no indices, and a constant is not worth it.
            is_repeated = isinstance(value.type, IndexType) or not op.operands
            source = op if is_repeated else self._spill(value, op)
            for phase in later:
                copy = source.clone()
                copy.results[0].name_hint = value.name_hint
                Rewriter.insert_op(copy, InsertPoint.at_start(phase.block))
                value.replace_uses_with_if(
                    copy.results[0], lambda use, phase=phase: phase.is_ancestor(use.operation)
                )
            if source is not op or is_trivially_dead(op):
                Rewriter.erase_op(source)

    def _phases_using(self, value: SSAValue) -> Iterator[ForOp]:
        for use in value.uses:
            yield from (x for x in self._phases if x.is_ancestor(use.operation))

    def _spill(self, value: SSAValue, op: Operation) -> LoadOp:
        """Store each iteration's value in an array. Gives a load of it, to copy and then erase."""
        spec = TensorSpec((self._loop.trips,), element_of(value.type))
        array, index = BufferOp("kept", spec), [variable(self._loop.index)]
        insert_before(self._loop, array)
        store, load = StoreOp(value, array.result, index), LoadOp(array.result, index)
        for new in store, load:
            inherit_location(new, op.location)
        Rewriter.insert_op([store, load], InsertPoint.after(op))
        return load


def distribute_at_barriers(scope: Operation) -> None:
    """All the loops in it that wait, from the inside out. A race is an error."""
    waiting = [loop for loop in ops_in(scope, ForOp) if barriers_of(loop)]
    for loop in waiting:
        require_no_race(loop)
    for loop in sorted(waiting, key=lambda loop: -len(loops_around(loop))):
        _Distribution(loop).run()
