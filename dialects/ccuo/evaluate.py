"""Runs a graph with its contracts' references."""

from collections import ChainMap
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsTerminator

from ...support.elements import Array
from ...support.ir_types import spec_of
from ...support.locations import blaming, error_at
from ...support.rewriting import origins, used_by
from ..tile.memory import out_of_range
from .constants import ConstantOp
from .contract import Arrays, Contract
from .control import IfOp, WhileOp
from .ops import FusionOp, OperatorOp

Compute: TypeAlias = Callable[[Contract, Arrays], list[Array]]
Values: TypeAlias = ChainMap[SSAValue, Array]


def evaluate(
    block: Block, arguments: Sequence[Array], compute: Compute = Contract.evaluate
) -> list[Array]:
    """The values that `block` returns or yields. Each other value is dropped after its last use."""
    return _run(block, arguments, ChainMap(), compute)


def evaluate_constant(value: SSAValue) -> Array | None:
    """Its elements if it depends on no argument, even if they were too many to be folded."""
    ops, arguments = origins(value)
    if arguments:
        return None
    values: Values = ChainMap()
    for op in ops:
        values.update(zip(op.results, _results(op, values, Contract.evaluate), strict=True))
    return values[value]


def _run(block: Block, arguments: Arrays, outer: Values, compute: Compute) -> list[Array]:
    own = dict[SSAValue, Array](zip(block.args, arguments, strict=True))
    values, used = outer.new_child(own), {op: used_by(op) for op in block.ops}
    last_user = {value: op for op, operands in used.items() for value in operands}
    for op in block.ops:
        if op.has_trait(IsTerminator):
            return [values[operand] for operand in op.operands]
        own.update(zip(op.results, _results(op, values, compute), strict=True))
        for value in used[op]:
            if last_user[value] is op:
                own.pop(value, None)
    return []


def _results(op: Operation, values: Values, compute: Compute) -> list[Array]:
    operands = [values[operand] for operand in op.operands]
    match op:
        case ConstantOp():
            return [op.array]
        case OperatorOp():
            with blaming(op):
                return compute(op.contract, operands)
        case FusionOp():
            return evaluate(op.block, operands, compute)
        case IfOp():
            return _run((op.then if operands[0] else op.otherwise).block, [], values, compute)
        case WhileOp():
            return _repeat(op, operands, values, compute)
        case _:
            raise error_at(op, f"'{op.name}' cannot be part of a graph")


def _repeat(loop: WhileOp, state: list[Array], values: Values, compute: Compute) -> list[Array]:
    stacks = [np.zeros(spec.shape, spec.element.dtype) for spec in map(spec_of, loop.stacks)]
    turn = 0
    while state[0]:
        yielded = _run(loop.body.block, state, values, compute)
        state, rows = yielded[: len(state)], yielded[len(state) :]
        for stack, row in zip(stacks, rows, strict=True):
            if turn >= len(stack):
                raise error_at(loop, out_of_range(turn, len(stack)))
            stack[turn] = row
        turn += 1
    return [*state, *stacks]
