"""Runs a graph with its contracts' references."""

from collections import ChainMap
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsTerminator

from ...support.errors import out_of_range
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import blaming, error_at
from ...support.ir.rewriting import origins, used_by
from ...support.tensors.elements import Array
from ..program.exchanges import exchange
from .constants import ConstantOp
from .contract import Arrays, Contract
from .devices import CallOp, ExchangeOp
from .kernel_call import KernelCallOp
from .ops import OperatorOp
from .region_ops import FusionOp, IfOp, WhileOp

Compute: TypeAlias = Callable[[Contract, Arrays], list[Array]]
Observer: TypeAlias = Callable[[SSAValue, Array], None]
Values: TypeAlias = ChainMap[SSAValue, Array]


class _Hooks(NamedTuple):
    compute: Compute = Contract.evaluate
    observe: Observer | None = None

    def shown(self, values: Sequence[SSAValue], arrays: Arrays) -> dict[SSAValue, Array]:
        made = dict(zip(values, arrays, strict=True))
        if self.observe:
            for value, array in made.items():
                self.observe(value, array)
        return made


def evaluate(
    block: Block,
    arguments: Sequence[Array],
    compute: Compute = Contract.evaluate,
    observe: Observer | None = None,
) -> list[Array]:
    """The values that `block` returns or yields. Each other value is dropped after its last use.

    `observe` is shown every value when it is made, also in branches and loops.
    """
    return _run(block, arguments, ChainMap(), _Hooks(compute, observe))


def evaluate_constant(value: SSAValue) -> Array | None:
    """Its elements if it depends on no argument, even if they were too many to be folded."""
    ops, arguments = origins(value)
    if arguments:
        return None
    values: Values = ChainMap()
    for op in ops:
        values.update(zip(op.results, _results(op, values, _Hooks()), strict=True))
    return values[value]


def _run(block: Block, arguments: Arrays, outer: Values, hooks: _Hooks) -> list[Array]:
    own = hooks.shown(block.args, arguments)
    values, used = outer.new_child(own), {op: used_by(op) for op in block.ops}
    last_user = {value: op for op, operands in used.items() for value in operands}
    for op in block.ops:
        if op.has_trait(IsTerminator):
            return [values[operand] for operand in op.operands]
        own.update(hooks.shown(op.results, _results(op, values, hooks)))
        for value in used[op]:
            if last_user[value] is op:
                own.pop(value, None)
    return []


def _results(op: Operation, values: Values, hooks: _Hooks) -> list[Array]:
    operands = [values[operand] for operand in op.operands]
    match op:
        case ConstantOp():
            return [op.array]
        case OperatorOp():
            with blaming(op):
                return hooks.compute(op.contract, operands)
        case FusionOp():
            return evaluate(op.block, operands, *hooks)
        case IfOp():
            return _run((op.then if operands[0] else op.otherwise).block, [], values, hooks)
        case WhileOp():
            return _repeat(op, operands, values, hooks)
        case CallOp():
            return evaluate(op.resolve().body.block, operands, *hooks)
        case KernelCallOp():
            return _call_kernel(op, operands)
        case ExchangeOp():
            results = [np.zeros(x.shape, x.element.dtype) for x in map(spec_of, op.results)]
            with blaming(op):
                exchange([*map(np.ascontiguousarray, operands), *results])
            return results
        case _:
            note = "only operators have a reference; replace it with those in an earlier pass"
            raise error_at(op, f"'{op.name}' cannot be part of a graph", [note])


def _call_kernel(call: KernelCallOp, operands: Arrays) -> list[Array]:
    from ..tile.interpreter import interpret  # Few graphs need it.

    results = [np.zeros(x.shape, x.element.dtype) for x in map(spec_of, call.results)]
    interpret(call.resolve(), [*(np.array(x, order="C") for x in operands), *results])
    return results


def _repeat(loop: WhileOp, state: list[Array], values: Values, hooks: _Hooks) -> list[Array]:
    stacks = [np.zeros(spec.shape, spec.element.dtype) for spec in map(spec_of, loop.stacks)]
    iteration = 0
    while state[0]:
        yielded = _run(loop.body.block, state, values, hooks)
        state, rows = yielded[: len(state)], yielded[len(state) :]
        for stack, row in zip(stacks, rows, strict=True):
            if iteration >= len(stack):
                raise error_at(loop, out_of_range(iteration, len(stack)))
            stack[iteration] = row
        iteration += 1
    return [*state, *stacks]
