"""Runs a graph with its contracts' references."""

from collections.abc import Callable, Sequence

from xdsl.ir import Block, SSAValue
from xdsl.traits import IsTerminator

from ...support.elements import Array
from ...support.locations import blaming, error_at
from .constants import ConstantOp
from .contract import Arrays, Contract
from .ops import FusionOp, OperatorOp


def evaluate(
    block: Block,
    arguments: Sequence[Array],
    compute: Callable[[Contract, Arrays], list[Array]] = Contract.evaluate,
) -> list[Array]:
    """The values that `block` returns or yields. Each other value is dropped after its last use."""
    values = dict[SSAValue, Array](zip(block.args, arguments, strict=True))
    last_user = {operand: op for op in block.ops for operand in op.operands}
    for op in block.ops:
        operands = [values[operand] for operand in op.operands]
        if op.has_trait(IsTerminator):
            return operands
        match op:
            case ConstantOp():
                results = [op.array]
            case FusionOp():
                results = evaluate(op.block, operands, compute)
            case OperatorOp():
                with blaming(op):
                    results = compute(op.contract, operands)
            case _:
                raise error_at(op, f"'{op.name}' cannot be part of a graph")
        values.update(zip(op.results, results, strict=True))
        for operand in set(op.operands):
            if last_user[operand] is op:
                del values[operand]
    return []
