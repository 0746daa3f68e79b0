"""The steps that the graph passes are built from."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.ccuo.graph import Graph, Tensor
from ...support.ir.rewriting import free_values


class Outlined(NamedTuple):
    """The block's arguments stand for the `inputs`. It has the `results`, but no terminator yet."""

    block: Block
    inputs: list[SSAValue]
    results: list[SSAValue]


def operands_of(x: Tensor) -> list[Tensor]:
    owner = x.value.owner
    return list(map(x.graph.tensor, owner.operands)) if isinstance(owner, Operation) else []


def graph_before(op: Operation) -> Graph:
    """Its new ops go just before `op`, and have the same origin."""
    return Graph(lambda new: Rewriter.insert_op(new, InsertPoint.before(op)), op.location)


def user_count(value: SSAValue) -> int:
    """An op that uses it twice counts once."""
    return len({use.operation for use in value.uses})


def outlined(ops: Sequence[Operation], results: Sequence[SSAValue]) -> Outlined:
    """A copy of `ops`, each given after its operands, in a block of their own."""
    inputs = free_values(ops)
    block = Block(arg_types=[value.type for value in inputs])
    inside = dict[SSAValue, SSAValue](zip(inputs, block.args, strict=True))
    block.add_ops([op.clone(inside) for op in ops])
    return Outlined(block, inputs, [inside[result] for result in results])
