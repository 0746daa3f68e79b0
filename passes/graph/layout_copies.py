"""Makes a copy of each large change of layout that would be slow as a view.

A convolution's microkernel has a few positions of many channels. In a plain image each channel is
on another cache line, and often in the same set of L1. A copy by blocks is several times faster.
"""

from collections.abc import Iterator

from xdsl.ir import BlockArgument, Operation
from xdsl.rewriter import Rewriter

from ...dialects.ccuo.contract import Fusion
from ...dialects.ccuo.operators.layouts import CHANNELS_LAST, PLAIN, TransData
from ...dialects.ccuo.operators.shape import Transpose
from ...dialects.ccuo.operators.transposed_copy import TransposedCopy
from ...dialects.ccuo.ops import OperatorOp
from ...support.ir.ir_types import spec_of
from ...support.maths.walks import post_order
from ...support.sizes import typical
from .editing import graph_before
from .nests import VIEWS, fusion_class

_LEAST_ELEMENTS = 32_768  # Fewer are about within L1.
_LEAST_SIDE = 16  # Of the blocks that are transposed in registers.


def _reached(op: Operation, through: tuple[Fusion, ...]) -> list[Operation]:
    """Its users, and theirs in turn if they are of one of these classes."""

    def users(each: Operation) -> Iterator[Operation]:
        if each is op or fusion_class(each) in through:
            yield from (use.operation for result in each.results for use in result.uses)

    return list(post_order([op], users))


def _is_better_copied(op: OperatorOp, to: str) -> bool:
    plain = spec_of(op.results[0] if to == PLAIN else op.operands[0])
    is_narrow = min(typical(plain.shape[1]), typical(plain.shape[-1])) < _LEAST_SIDE
    if is_narrow or typical(plain.count) < _LEAST_ELEMENTS:
        return False
    if to == PLAIN:  # A later transposition may undo it.
        later = _reached(op, (Fusion.POINTWISE, *VIEWS))
        return not any(isinstance(x, OperatorOp) and x.CONTRACT is Transpose for x in later)
    # Another value is converted by its producer's store, and a padded one by its pad.
    is_read_in_place = Fusion.CONTRACTION in map(fusion_class, _reached(op, VIEWS))
    return isinstance(op.operands[0], BlockArgument) and is_read_in_place


def copy_if_better(op: Operation) -> None:
    if not (isinstance(op, OperatorOp) and isinstance(change := op.contract, TransData)):
        return
    if {change.source, change.target} != {PLAIN, CHANNELS_LAST}:
        return
    if _is_better_copied(op, change.target):
        graph, last = graph_before(op), op.operand_specs[0].rank - 1
        order = (
            (0, last, *range(1, last)) if change.target == PLAIN else (0, *range(2, last + 1), 1)
        )
        copy = graph.tensor(op.operands[0]).apply(TransposedCopy(order))
        copy.value.name_hint = op.results[0].name_hint
        Rewriter.replace_op(op, [], [copy.value])
