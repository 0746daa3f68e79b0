"""Makes one kernel of two schedules of it, of which the sizes of a call pick one."""

from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile.loops import ForOp
from ...support.ir.rewriting import move
from ...support.maths.affine import Affine
from .editing import insert_before
from .schedule import Kernel
from .versioning import relabelled_copies


def joined(excess: int, first: Kernel, second: Kernel, *, into: str) -> Kernel:
    """`first` runs where the size `excess` is at most 0, and has `into` before its labels.

    Unlike `specialize`, this comes last, so each schedule sees a kernel with just its own loops.
    """
    function, other = second.function.clone(), first.function.clone()
    for own, argument in zip(other.args, function.args, strict=True):
        own.replace_all_uses_with(argument)
    *statements, _ = function.body.ops
    copies = relabelled_copies(list(other.body.ops)[:-1], into)
    other.drop_all_references()
    Rewriter.insert_op(copies, InsertPoint.at_start(function.body.block))
    for ops, condition in ((copies, excess - 1), (statements, -excess)):
        for op in ops:
            if not op.results:
                loop = _as_loop(op)
                loop.set_expressions([*loop.conditions, Affine.of(condition)])
    return Kernel(function)


def _as_loop(op: Operation) -> ForOp:
    if isinstance(op, ForOp):
        return op
    insert_before(op, loop := ForOp("once", 1))
    move([op], InsertPoint.at_end(loop.block))
    return loop
