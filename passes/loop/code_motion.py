"""Loop-invariant code motion of scalars. `hoist` does it for a value that needs a buffer."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint

from ...dialects.tile import (
    BarrierOp,
    BufferOp,
    Dependence,
    ForOp,
    IndexedOp,
    LoadOp,
    StoreOp,
    carried,
    dependences,
    describe_access,
    is_defined_in,
    is_pure,
    loops_around,
    ops_in,
)
from .. import at_most, explain
from . import Body, Primitive, accesses_to, facts_at, is_in_range, move, refusal


@dataclass(frozen=True)
class Licm(Primitive):
    """Loop-invariant code motion, out of `loop` and the loops in it, or by default out of all.

        for j                            s = exp(scale[i])
          y[j] *= exp(scale[i])    ->    for j: y[j] *= s

    Arithmetic moves, and a load that is proved to be in bounds and to read nothing that the loop
    stores. Neither can fail, so the loop may have no iteration. Nothing leaves a `when`. If `loop`
    is given and nothing can move, that is refused.
    """

    name = "loop-licm"
    loop: str | None = None

    def rewrite(self, kernel: Body) -> None:
        roots = [kernel.function] if self.loop is None else kernel.loops(self.loop)
        loops = [loop for root in roots for loop in ops_in(root, ForOp)]
        # Inner loops go first, so that an op moves as far out as it can.
        outcomes = [outcome for loop in reversed(loops) for outcome in _hoist_invariants(loop)]
        if self.loop is not None and all(outcomes):
            reason = next(filter(None, outcomes[::-1]), "every op in it depends on the iteration")
            raise refusal(loops[0], "move anything out of", reason)


def _hoist_invariants(loop: ForOp) -> Iterator[str]:
    """For each op whose operands are invariant, why it stays. That is empty if it has moved."""
    barred = _loop_obstacle(loop)
    found = () if barred else chain(dependences({loop: "="}), carried(loop))
    overwritten: dict[Operation, Dependence] = {each.sink: each for each in found}
    for op in list(loop.block.ops):
        is_value = op.results and not isinstance(op, BufferOp)
        if not is_value or any(is_defined_in(operand, loop) for operand in op.operands):
            continue
        obstacle = barred or _obstacle(op, loop) or str(overwritten.get(op, ""))
        if obstacle:
            explain(op, f"this stays in '{loop.label.data}': {obstacle}")
        else:
            move([op], InsertPoint.before(loop))
        yield obstacle


def _loop_obstacle(loop: ForOp) -> str | None:
    label = loop.label.data
    if at_most(loop.trips, 1):
        return f"'{label}' runs at most once, so it only guards its body"
    if any(each.instruction for each in (*loops_around(loop), loop)):
        return f"'{label}' runs as an instruction, or is part of one"
    if ops_in(loop, BarrierOp):
        return f"'{label}' holds a barrier"
    return None


def _obstacle(op: Operation, loop: ForOp) -> str | None:
    if not (is_pure(op) or isinstance(op, LoadOp)):
        return f"the '{op.name}' could fail, or has an effect"
    expressions = op.expressions if isinstance(op, IndexedOp) else ()
    for divisor in (divisor for each in expressions for divisor in each.divisors()):
        if not (at_most(1, divisor) or _always_runs(loop)):
            return f"an index is divided by {divisor}, which may be 0 if there is no iteration"
    return _load_obstacle(op, loop) if isinstance(op, LoadOp) else None


def _load_obstacle(load: LoadOp, loop: ForOp) -> str | None:
    if not is_in_range(load, facts_at(loop)):
        return f"{describe_access(load)} may be out of bounds before the loop"
    sharing = (x for x in loops_around(loop) if x.bind and not is_defined_in(load.buffer, x))
    for outer in sharing:
        is_stored = any(isinstance(x, StoreOp) for x in accesses_to(load.buffer, outer))
        if is_stored and not _always_runs(loop):
            other = f"another iteration of '{outer.label.data}'"
            return f"{describe_access(load)} may not run, and could race with {other}"
    return None


def _always_runs(loop: ForOp) -> bool:
    """Whether its first iteration is proved to run."""
    facts = facts_at(loop)
    first = (condition.substitute({loop.index: 0}) for condition in loop.conditions)
    return at_most(1, loop.trips) and all(each.maximum(facts) < 0 for each in first)
