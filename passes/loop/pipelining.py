"""Software pipelining: the stages of a loop's body, run for different iterations side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile import (
    AccessOp,
    Affine,
    BufferOp,
    ForOp,
    StoreOp,
    less_than,
    loops_around,
    variable,
)
from .. import at_most, is_static, larger
from . import (
    Body,
    Primitive,
    Statement,
    clone,
    facts_at,
    fix_blocks,
    hoist_buffer,
    insert_before,
    ops_of,
    refusal,
    require_free_labels,
    require_plain_scope,
    require_unmarked,
    statement_dependences,
    statements,
)

_ACTION = "pipeline"
_MAX_STAGE = 64


@dataclass(frozen=True)
class SoftwarePipeline(Primitive):
    """Software pipelining: a statement of stage `s` runs `s` iterations behind those of stage 0.

        for i to n                     t[2]
          t = a[i]                     for i.prologue to 1: t[0] = a[0]
          b[i] = f(t)          ->      for i to n - 1: t[(i + 1) % 2] = a[i + 1]; b[i] = f(t[i % 2])
                                       for i.epilogue to 1: b[n - 1] = f(t[(n - 1) % 2])

    `stages` has a number for each statement. By default those that only fill the body's buffers
    from outside, as the copies of `stage` do, run `distance` iterations ahead of the others.
    A buffer of the body that passes between stages gets a part for each iteration in flight.
    `order` has each statement's turn in the new body. By default the stages follow each other.
    """

    name = "loop-pipeline"
    loop: str
    stages: tuple[int, ...] = ()
    distance: int = 1
    reassociate: bool = False
    order: tuple[int, ...] = ()

    def rewrite(self, kernel: Body) -> None:
        plans = {loop: self._checked_stages(loop) for loop in kernel.loops(self.loop)}
        for loop, stages in plans.items():
            _pipeline(loop, stages)

    def _checked_stages(self, loop: ForOp) -> dict[Statement, int]:
        require_unmarked(loop, _ACTION)
        require_plain_scope(loop, "pipeline inside")
        stages = self._stages(loop, statements(loop))
        if at_most(loop.trips, last := max(stages.values())):
            reason = f"stage {last} needs more than {last} iterations, but there are {loop.trips}"
            raise refusal(loop, _ACTION, reason)
        parts = ["prologue", "epilogue", *(f"stage{stage}" for stage in stages.values())]
        require_free_labels(loop, _ACTION, [f"{self.loop}.{part}" for part in parts])
        turns = self._in_turn(loop, stages)
        for source, sink, each in statement_dependences(list(stages), loop):
            commutes = each.is_reduction if self.reassociate else each.is_exact_reduction
            lead = stages[source] - stages[sink]
            least = lead + (turns.index(sink) < turns.index(source))  # Distance that is safe.
            if least > 0 and not commutes and each.distance[self.loop] < least:
                order = f"stage {stages[sink]} would overtake stage {stages[source]}"
                order = order if lead else f"{sink} would overtake {source}"
                hint = "; pass reassociate=True to allow that" if each.is_reduction else ""
                raise refusal(loop, _ACTION, f"{each}, and {order}{hint}")
        return {statement: stages[statement] for statement in turns}

    def _in_turn(self, loop: ForOp, stages: Mapping[Statement, int]) -> list[Statement]:
        """Those with the same turn stay in their order."""
        if self.order and not (len(self.order) == len(stages) and is_static(*self.order)):
            listed = ", ".join(map(str, stages))
            reason = f"the order is {list(self.order)}, but its statements are {listed}"
            raise refusal(loop, _ACTION, reason)
        turns = dict(zip(stages, self.order, strict=True)) if self.order else stages
        return sorted(stages, key=turns.__getitem__)

    def _stages(self, loop: ForOp, body: Sequence[Statement]) -> dict[Statement, int]:
        if self.stages and self.distance != 1:
            raise refusal(loop, _ACTION, "give either the stages or a distance")
        if not (is_static(self.distance) and 0 < self.distance <= _MAX_STAGE):
            reason = f"the distance must be 1 to {_MAX_STAGE}, but is {self.distance}"
            raise refusal(loop, _ACTION, reason)
        stages = list(self.stages) or [0 if _is_fill(x, loop) else self.distance for x in body]
        listed = f"its statements are {', '.join(map(str, body)) or 'none'}"
        if not self.stages and len(set(stages)) < 2:
            reason = "it needs a statement that only fills a buffer of its body, and another"
            raise refusal(loop, _ACTION, f"{reason}; use 'stage' first, or give stages: {listed}")
        if len(stages) != len(body):
            raise refusal(loop, _ACTION, f"the stages are {list(stages)}, but {listed}")
        if not (is_static(*stages) and min(stages) == 0 and 0 < max(stages) <= _MAX_STAGE):
            reason = f"the least stage must be 0 and the greatest 1 to {_MAX_STAGE}, not {stages}"
            raise refusal(loop, _ACTION, reason)
        return dict(zip(body, stages, strict=True))


def _is_fill(statement: Statement, loop: ForOp) -> bool:
    """Whether it only sets elements of the body's buffers, from what is outside the body."""

    def is_local(access: AccessOp) -> bool:
        owner = access.buffer.owner
        return isinstance(owner, BufferOp) and owner.parent is loop.block

    def only_fills(access: AccessOp) -> bool:
        if isinstance(access, StoreOp):
            return is_local(access) and access.combiner is None
        return not is_local(access)

    return any(map(is_local, statement.accesses)) and all(map(only_fills, statement.accesses))


def _pipeline(loop: ForOp, stages: Mapping[Statement, int]) -> None:
    """At each time `t` from 0 on, each statement runs in turn, stage `s` for iteration `t - s`."""
    fix_blocks(*loops_around(loop))

    def bodies() -> list[tuple[int, list[Operation]]]:
        return [(stage, ops_of(run, loop)) for stage, run in _runs(stages, loop)]

    before = bodies()
    for buffer in [op for op in loop.block.ops if isinstance(op, BufferOp)]:
        if len(users := [stage for stage, ops in before if buffer in ops]) > 1:
            hoist_buffer(buffer, loop, parts=max(users) - min(users) + 1)

    label, count, last = loop.label.data, loop.trips, max(stages.values())
    prologue, epilogue = ForOp(f"{label}.prologue", last), ForOp(f"{label}.epilogue", last)
    steady = ForOp(label, larger(count - last, 0))
    insert_before(loop, prologue, steady, epilogue)
    filling, running = variable(prologue.index), variable(steady.index) + last
    draining = variable(epilogue.index) + count
    # With fewer iterations than stages, the prologue has done the epilogue's first steps.
    epilogue.conditions = _unproved([less_than(last - 1, draining)], epilogue)
    for stage, ops in bodies():
        _run_stage(loop, stage, ops, steady, running, [])
        if stage < last:
            started = [less_than(stage - 1, filling), less_than(filling - stage, count)]
            _run_stage(loop, stage, ops, prologue, filling, started)
        if stage > 0:
            _run_stage(loop, stage, ops, epilogue, draining, [less_than(draining - stage, count)])
    Rewriter.erase_op(loop)


def _runs(stages: Mapping[Statement, int], loop: ForOp) -> list[tuple[int, list[Statement]]]:
    """The neighbours that have one stage, and that keep the order which they have in the body."""
    position = {op: number for number, op in enumerate(loop.block.ops)}
    runs: list[tuple[int, list[Statement]]] = []
    for statement, stage in stages.items():
        previous = runs[-1][1][-1] if runs and runs[-1][0] == stage else None
        if previous and position[previous.ops[-1]] < position[statement.ops[-1]]:
            runs[-1][1].append(statement)
        else:
            runs.append((stage, [statement]))
    return runs


def _run_stage(
    loop: ForOp,
    stage: int,
    ops: Sequence[Operation],
    phase: ForOp,
    time: Affine,
    bounds: Sequence[Affine],
) -> None:
    """Add a stage of `loop` to `phase`. It runs within these bounds and the loop's conditions."""
    index, block = {loop.index: time - stage}, phase.block
    conditions = [*bounds, *(condition.substitute(index) for condition in loop.conditions)]
    if conditions := _unproved(conditions, phase):
        guard = ForOp(f"{loop.label.data}.stage{stage}", 1)
        guard.conditions, guard.location = conditions, loop.location
        block.add_op(guard)
        block = guard.block
    clone(ops, InsertPoint.at_end(block), index)


def _unproved(conditions: Sequence[Affine], phase: ForOp) -> list[Affine]:
    facts = [*facts_at(phase), *phase.conditions]
    return [condition for condition in conditions if condition.maximum(facts) >= 0]
