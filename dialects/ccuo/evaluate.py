"""Runs a graph with its contracts' references."""

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsTerminator

from ...support.corrections.symbols import lookup
from ...support.errors import TegulaError, out_of_range
from ...support.ir.assumptions import assumptions_of
from ...support.ir.ir_types import MAX_ELEMENTS, spec_of
from ...support.ir.locations import blaming, error_at
from ...support.ir.rewriting import ancestors, origins, used_by, written_name
from ...support.ir.size_attributes import size_names
from ...support.sizes import evaluated
from ...support.sizes.refusals import refusal
from ...support.sizes.solving import solved
from ...support.tensors.elements import Array
from ..program.exchanges import exchange
from .bindings import BindSizeOp
from .constants import ConstantOp
from .contract import Arrays, Contract
from .devices import CallOp, ExchangeOp
from .kernel_call import KernelCallOp
from .ops import OperatorOp
from .region_ops import FusionOp, IfOp, WhileOp

Compute: TypeAlias = Callable[[Contract, Arrays], list[Array]]
Observer: TypeAlias = Callable[[SSAValue, Array], None]
Values: TypeAlias = ChainMap[SSAValue, Array]


class _Evaluation(NamedTuple):
    sizes: dict[str, int]
    compute: Compute = Contract.evaluate
    observe: Observer | None = None

    def shown(self, values: Sequence[SSAValue], arrays: Arrays) -> dict[SSAValue, Array]:
        made = dict(zip(values, arrays, strict=True))
        if self.observe:
            for value, array in made.items():
                self.observe(value, array)
        return made

    def zeros(self, values: Sequence[SSAValue]) -> list[Array]:
        return [
            np.zeros([evaluated(extent, self.sizes) for extent in spec.shape], spec.element.dtype)
            for spec in map(spec_of, values)
        ]


def evaluate(
    block: Block,
    arguments: Sequence[Array],
    compute: Compute = Contract.evaluate,
    observe: Observer | None = None,
    sizes: Mapping[str, int] | None = None,
) -> list[Array]:
    """The values that `block` returns or yields. Each other value is dropped after its last use.

    `observe` is shown every value when it is made, also in branches and loops. `sizes` is for
    the names that do not follow from the arguments' shapes.
    """
    shapes = zip(block.args, map(np.shape, arguments), strict=True)
    extents = (pair for x, shape in shapes for pair in zip(spec_of(x).shape, shape, strict=False))
    run = _Evaluation({**solved(extents), **(sizes or {})}, compute, observe)
    return _run(block, arguments, ChainMap(), run)


def evaluate_constant(value: SSAValue) -> Array | None:
    """Its elements if it depends on no argument, even if they were too many to be folded."""
    ops, arguments = origins(value)
    if arguments or any(map(size_names, ops)):
        return None
    values: Values = ChainMap()
    for op in ops:
        values.update(zip(op.results, _results(op, values, _Evaluation({})), strict=True))
    return values[value]


def _run(block: Block, arguments: Arrays, outer: Values, run: _Evaluation) -> list[Array]:
    own = run.shown(block.args, arguments)
    run = run._replace(sizes=dict(run.sizes))  # What a region binds ends with it.
    values, used = outer.new_child(own), {op: used_by(op) for op in block.ops}
    last_user = {value: op for op, operands in used.items() for value in operands}
    for op in block.ops:
        if op.has_trait(IsTerminator):
            return [values[operand] for operand in op.operands]
        own.update(run.shown(op.results, _results(op, values, run)))
        for value in used[op]:
            if last_user[value] is op:
                own.pop(value, None)
    return []


def _results(op: Operation, values: Values, run: _Evaluation) -> list[Array]:
    operands = [values[operand] for operand in op.operands]
    match op:
        case ConstantOp():
            return [op.array]
        case OperatorOp():
            with blaming(op):
                return run.compute(op.contract.at_sizes(run.sizes), operands)
        case BindSizeOp():
            _bind(op, int(operands[0]), run.sizes)
            return []
        case FusionOp():
            return _run(op.block, operands, ChainMap(), run)
        case IfOp():
            return _run((op.then if operands[0] else op.otherwise).block, [], values, run)
        case WhileOp():
            return _repeat(op, operands, values, run)
        case CallOp():
            return _run(op.resolve().body.block, operands, ChainMap(), run)
        case func.CallOp() if callee := _body_of(op):
            return _run(callee, operands, ChainMap(), run)
        case KernelCallOp():
            return _call_kernel(op, operands, run)
        case ExchangeOp():
            results = run.zeros(op.results)
            with blaming(op):
                exchange([*map(np.ascontiguousarray, operands), *results])
            return results
        case _:
            raise _without_reference(op)


def _body_of(call: func.CallOp) -> Block | None:
    callee = lookup(call, call.callee)
    has_body = isinstance(callee, func.FuncOp) and len(callee.body.blocks) == 1
    return callee.regions[0].block if callee and has_body else None


def _without_reference(op: Operation) -> TegulaError:
    note = 'only operators have a reference; lower it with register(rule, into="lower-custom-ops")'
    if isinstance(op, func.CallOp):
        note = f"{op.callee} needs a body of one block"
    return error_at(op, f"'{written_name(op)}' cannot be part of a graph", [note])


def require_references(graph: func.FuncOp) -> None:
    """So that an op which cannot run is refused before any call, and in any branch."""
    for op in graph.body.walk():
        is_call = isinstance(op, func.CallOp) and _body_of(op)
        if not (is_call or op.dialect_name() == "ccuo" or isinstance(op, func.ReturnOp)):
            raise _without_reference(op)


def _bind(op: BindSizeOp, value: int, sizes: dict[str, int]) -> None:
    name = op.size_name.data
    if value < 0:
        raise error_at(op, f"a size cannot be negative, but {name} is {value}")
    if value > MAX_ELEMENTS:
        raise error_at(op, f"a size may be {MAX_ELEMENTS} at most, but {name} is {value}")
    sizes[name] = value
    *_, outermost = op, *ancestors(op)
    guards = assumptions_of(outermost).guards
    for guard in guards:
        names = guard.condition.difference.names
        if name in names and names <= sizes.keys() and not guard.condition.holds(sizes.__getitem__):
            raise refusal(guard, guards, sizes)


def _call_kernel(call: KernelCallOp, operands: Arrays, run: _Evaluation) -> list[Array]:
    from ..tile.interpreter import interpret  # Few graphs need it.

    results = run.zeros(call.results)
    interpret(call.resolve(), [*(np.array(x, order="C") for x in operands), *results], run.sizes)
    return results


def _repeat(loop: WhileOp, state: list[Array], values: Values, run: _Evaluation) -> list[Array]:
    stacks = run.zeros(loop.stacks)
    iteration = 0
    while state[0]:
        yielded = _run(loop.body.block, state, values, run)
        state, rows = yielded[: len(state)], yielded[len(state) :]
        for stack, row in zip(stacks, rows, strict=True):
            if iteration >= len(stack):
                raise error_at(loop, out_of_range(iteration, len(stack)))
            stack[iteration] = row
        iteration += 1
    return [*state, *stacks]
