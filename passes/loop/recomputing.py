"""Moving the statements before a loop into it, and parting inner loops from the rest of a body."""

from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.rewriter import InsertPoint

from ...dialects.tile.dependence import carried, describe_access
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import BufferOp, StoreOp
from ...dialects.tile.ops import CheckedIndexOp, CheckOp
from ...support.ir.rewriting import move, ops_in
from .body import Body
from .editing import refusal, require_plain_scope, require_unmarked
from .primitive import Primitive
from .reorder import isolate

_ACTION = "recompute in"


@dataclass(frozen=True)
class Recompute(Primitive):
    """Have each iteration of `at` run for itself the statements that stand before its nest.

    They may write only buffers of their own. This is how cores without shared memory all get them.

        for k: t[k] = f(x[k])                     for j
        for j: for k: ... t[k]            ->        for k: t[k] = f(x[k])
                                                    for k: ... t[k]
    """

    name = "loop-recompute"
    at: str

    def rewrite(self, kernel: Body) -> None:
        loop, statements = kernel.loops(self.at)[0], list(kernel.function.body.ops)
        require_plain_scope(loop, _ACTION)
        count = next(n for n, op in enumerate(statements) if op.is_ancestor(loop))
        moved = [op for op in statements[:count] if not isinstance(op, arith.ConstantOp)]
        inside = {each for op in moved for each in op.walk()}
        read = {operand for op in inside for operand in op.operands}
        if any(isinstance(op, CheckOp | CheckedIndexOp) for op in inside):
            raise refusal(loop, _ACTION, "a statement before it may fail")
        for store in (op for statement in moved for op in ops_in(statement, StoreOp)):
            if not isinstance(store.buffer.owner, BufferOp):
                raise refusal(loop, _ACTION, f"{describe_access(store)} would be repeated")
        for store in ops_in(statements[count], StoreOp):
            if store.buffer in read or store.buffer.owner in inside:
                raise refusal(loop, _ACTION, f"{describe_access(store)} changes what they use")
        users = (use.operation for op in moved for result in op.results for use in result.uses)
        if not all(op in inside or (op is not loop and loop.is_ancestor(op)) for op in users):
            raise refusal(loop, _ACTION, "what they make is also used outside it")
        move(moved, InsertPoint.at_start(loop.block))


@dataclass(frozen=True)
class Isolate(Primitive):
    """Give each loop in the parallel `loop` a copy of that to itself, as the scalar ops get too.

    Unlike `distribute`, this computes nothing twice: values pass through buffers called `kept`.

        for i                                     for i: kept[i] = 1 / s[i]
          t = 1 / s[i]                    ->      for i
          for k: y[i, k] = x[i, k] * t              for k: y[i, k] = x[i, k] * kept[i]
    """

    name = "loop-isolate"
    loop: str

    def rewrite(self, kernel: Body) -> None:
        for loop in kernel.loops(self.loop):
            require_unmarked(loop, "isolate in")
            if dependence := next(iter(carried(loop)), None):
                raise refusal(loop, "isolate in", str(dependence))
            for inner in [op for op in loop.block.ops if isinstance(op, ForOp)]:
                isolate(inner)
