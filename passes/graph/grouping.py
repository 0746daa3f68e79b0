"""Makes a fusion of a group of operators, and takes one apart."""

from collections.abc import Container, Sequence

from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import Rewriter

from ...dialects.ccuo.contract import Anchor
from ...dialects.ccuo.ops import FusionOp, OperatorOp, YieldOp
from ...support.rewriting import free_values


def operands_first(root: Operation, members: Container[Operation]) -> list[Operation]:
    """An order that depends only on how the ops are connected, so equal groups make one kernel."""
    ordered: dict[Operation, None] = {}

    def visit(op: Operation) -> None:
        for owner in (operand.owner for operand in op.operands):
            if isinstance(owner, Operation) and owner in members and owner not in ordered:
                visit(owner)
        ordered[op] = None

    visit(root)
    return list(ordered)


def fusion_of(ops: Sequence[Operation]) -> FusionOp:
    """A fusion of copies of `ops`, each given after its operands, with the results of the last."""
    root, inputs = ops[-1], free_values(ops)
    body = Block(arg_types=[value.type for value in inputs])
    inside = dict[SSAValue, SSAValue](zip(inputs, body.args, strict=True))
    body.add_ops([op.clone(inside) for op in ops])
    body.add_op(YieldOp(*(inside[result] for result in root.results)))
    fusion = FusionOp(inputs, root.result_types, Region(body))
    anchors = (op for op in ops if isinstance(op, OperatorOp) and issubclass(op.CONTRACT, Anchor))
    anchor = next(anchors, root)
    fusion.location = anchor.location
    fusion.attributes.update(anchor.annotations if isinstance(anchor, OperatorOp) else {})
    return fusion


def dissolve(fusion: FusionOp) -> None:
    """Put the operators of its body in its place."""
    outside = dict[SSAValue, SSAValue](zip(fusion.block.args, fusion.operands, strict=True))
    ops = [op.clone(outside) for op in fusion.block.ops if not isinstance(op, YieldOp)]
    Rewriter.replace_op(fusion, ops, [outside[value] for value in fusion.yielded])
