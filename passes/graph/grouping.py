"""Makes a fusion of a group of operators, and takes one apart."""

import heapq
from collections.abc import Container, Sequence

from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.ccuo.bindings import Bindings
from ...dialects.ccuo.contract import Anchor, Fusion
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.ccuo.region_ops import FusionOp, YieldOp
from ...support.ir.rewriting import move, used_by
from ...support.maths.walks import post_order
from .editing import outlined
from .nests import frame_of, masked_pad


def operands_first(results: Sequence[SSAValue], members: Container[Operation]) -> list[Operation]:
    """An order that depends only on how the ops are connected, so equal groups make one kernel."""

    def makers(values: Sequence[SSAValue]) -> list[Operation]:
        return [x.owner for x in values if isinstance(x.owner, Operation) and x.owner in members]

    return list(post_order(makers(results), lambda op: makers(op.operands)))


def is_anchor(op: Operation) -> bool:
    """Whether it brings loops."""
    return isinstance(op, OperatorOp) and issubclass(op.CONTRACT, Anchor) and not masked_pad(op)


def anchors_of(ops: Sequence[Operation]) -> list[OperatorOp]:
    """The operators that bring loops, or if just one of them is a contraction, that one.

    A pad with a constant counts only if it is alone.
    """
    anchors = [op for op in ops if isinstance(op, OperatorOp) and is_anchor(op)]
    anchors = [op for op in anchors if not frame_of(op)] or anchors
    heavy = [op for op in anchors if op.CONTRACT.fusion == Fusion.CONTRACTION]
    return heavy if len(heavy) == 1 else anchors


def fusion_of(ops: Sequence[Operation], results: Sequence[SSAValue] = ()) -> FusionOp:
    """Of copies of `ops`, each given after its operands. The last gives the default results."""
    body, inputs, yielded = outlined(ops, results or ops[-1].results)
    body.add_op(YieldOp(*yielded))
    fusion = FusionOp(inputs, [result.type for result in yielded], Region(body))
    anchor, *_ = anchors_of(ops) or ops[-1:]
    fusion.location = anchor.location
    fusion.attributes.update(anchor.annotations if isinstance(anchor, OperatorOp) else {})
    return fusion


def replace_by_fusion(last: Operation, members: set[Operation], results: list[SSAValue]) -> None:
    """An op that has users elsewhere too stays."""
    ops = operands_first(results, members)
    Rewriter.insert_op(fusion := fusion_of(ops, results), InsertPoint.after(last))
    for old, new in zip(results, fusion.results, strict=True):
        new.name_hint = old.name_hint
        old.replace_all_uses_with(new)
    for op in reversed(ops):
        if not any(result.uses for result in op.results):
            Rewriter.erase_op(op)


def dissolve(fusion: FusionOp) -> list[Operation]:
    """Put the operators of its body in its place, and return them."""
    outside = dict[SSAValue, SSAValue](zip(fusion.block.args, fusion.operands, strict=True))
    ops = [op.clone(outside) for op in fusion.block.ops if not isinstance(op, YieldOp)]
    Rewriter.replace_op(fusion, ops, [outside[value] for value in fusion.yielded])
    return ops


def sort_topologically(block: Block) -> None:
    """Delay each op that stands before one of its operands, or the binding of one of its sizes."""
    ops = list(block.ops)
    position: dict[object, int] = {op: number for number, op in enumerate(ops)}
    needs = [{position[x.owner] for x in used_by(op) if x.owner in position} for op in ops]
    bindings = Bindings(ops)
    for op, needed in zip(ops, needs, strict=True):
        needed.update(position[binding] for binding in bindings.needed_by(op))
    if all(max(needed, default=-1) < number for number, needed in enumerate(needs)):
        return
    needs[-1] = set(range(len(ops) - 1))  # The terminator.
    users: list[list[int]] = [[] for _ in ops]
    for number, needed in enumerate(needs):
        for earlier in needed:
            users[earlier].append(number)
    ready = [number for number, needed in enumerate(needs) if not needed]
    while ready:
        move([ops[number := heapq.heappop(ready)]], InsertPoint.at_end(block))
        for user in users[number]:
            needs[user].remove(number)
            if not needs[user]:
                heapq.heappush(ready, user)
