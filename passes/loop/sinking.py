"""Code sinking: making a nest perfect by moving what is between its loops into the innermost."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import LoadOp, StoreOp
from ...dialects.tile.ops import CheckedIndexOp, is_pure
from ...support.ir.labels import set_label
from ...support.ir.rewriting import move, ops_in, written_name
from ...support.sizes import lower_bound
from .body import Body
from .editing import insert_before, refusal, require_free_labels, require_plain_scope
from .primitive import Primitive

_ACTION = "sink the ops of"


@dataclass(frozen=True)
class SinkOps(Primitive):
    """Move the scalar ops between `loop` and the inner loop `into` inside that.

    Conditions that they compute go along, to a loop of one iteration. If the inner loops may have
    no iteration, a copy of the outer ones, `LOOP.checks`, still makes the checks of indices.

        for t                                 for t: for i
          n = count[t]                 ->       n = count[t]
          for i where i < n: ...                for i.guard to 1 where i < n: ...
    """

    name = "loop-sink-ops"
    loop: str
    into: str

    def rewrite(self, kernel: Body) -> None:
        outers = kernel.loops(self.loop)
        nests = ([*loops_around(inner), inner] for inner in kernel.loops(self.into))
        paths = [x[x.index(outer) :] for x in nests for outer in outers if outer in x[:-1]]
        if not paths:
            raise refusal(outers[0], _ACTION, f"it does not hold '{self.into}'")
        for loops in paths:
            require_plain_scope(loops[-1], "sink ops into")
            require_free_labels(loops[0], _ACTION, [f"{self.into}.guard", f"{self.loop}.checks"])
            _sink(loops, _ops_between(loops))


def _ops_between(loops: Sequence[ForOp]) -> list[Operation]:
    written = {store.buffer for store in ops_in(loops[0], StoreOp)}
    ops = [op for outer, inner in pairwise(loops) for op in outer.block.ops if op is not inner]
    for op in ops:
        if isinstance(op, LoadOp) and op.buffer in written:
            raise refusal(loops[0], _ACTION, "the nest changes what one of them loads")
        if not (is_pure(op) or isinstance(op, LoadOp | CheckedIndexOp)):
            raise refusal(loops[0], _ACTION, f"a '{written_name(op)}' cannot be repeated")
    return ops


def _sink(loops: Sequence[ForOp], ops: Sequence[Operation]) -> None:
    innermost, results = loops[-1], [result for op in ops for result in op.results]
    late = {x: [c for c in x.conditions if any(map(c.uses, results))] for x in loops}
    depths = {op: loops.index(loops_around(op)[-1]) for op in ops}
    if any(late[loop] for loop in loops[: max(depths.values(), default=0) + 1]):
        raise refusal(loops[0], _ACTION, "some of them run only where others say so")
    holders = [depth for op, depth in depths.items() if isinstance(op, CheckedIndexOp)]
    inner = loops[min(holders, default=len(loops)) + 1 :]
    if any(lower_bound(x.trips) < 1 or len(x.conditions) > len(late[x]) for x in inner):
        _keep_checks(loops, max(holders))
    if conditions := [condition for each in late.values() for condition in each]:
        guard = ForOp(f"{innermost.label.data}.guard", 1)
        guard.conditions, guard.location = conditions, innermost.location
        move(list(innermost.block.ops), InsertPoint.at_end(guard.block))
        innermost.block.add_op(guard)
    for loop in loops:
        loop.conditions = [
            condition for condition in loop.conditions if condition not in late[loop]
        ]
    move(ops, InsertPoint.at_start(innermost.block))


def _keep_checks(loops: Sequence[ForOp], depth: int) -> None:
    insert_before(loops[0], copy := loops[0].clone())
    Rewriter.erase_op(ops_in(copy, ForOp)[depth + 1])
    set_label(copy.index, f"{copy.label.data}.checks")
