"""Runs a runtime sequence's loops and arithmetic, as the host does before a dispatch.

What is left is a list of commands with constant numbers.
"""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import IndexType, IntegerAttr, IntegerType
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import Rewriter

from ...dialects.aie.array import EndOp
from ...dialects.aie.foreign import TraceOp
from ...dialects.aie.numbers import Deferring, constant_of
from ...dialects.aie.reconfiguration import ReconfigureOp, RunSequenceOp
from ...dialects.aie.sequence import Command, MemcpyOp, SequenceOp
from ...dialects.aie.tasks import Configure
from ...dialects.aie.windows import WindowOp
from ...dialects.tile.scalars import evaluator
from ...support.errors import TegulaError
from ...support.ir.ir_types import element_of, is_buffer
from ...support.ir.locations import error_at, naming
from ...support.ir.rewriting import ops_in
from ...support.maths.shapes import ceil_div

MAX_STEPS = 1 << 20


def _least_steps(op: Operation) -> int:
    """Those within a loop whose bounds are constants, so that a long one is refused at once."""
    if not isinstance(op, scf.ForOp):
        return 0
    start, stop, step = map(constant_of, (op.lb, op.ub, op.step))
    if start is None or stop is None or step is None or step < 1:
        return 0
    iterations = max(ceil_div(stop - start, step), 0)
    return iterations * sum(1 + _least_steps(inner) for inner in op.body.ops)


class _Unrolling:
    """A number is kept as a constant that is in no block, until a command needs it."""

    def __init__(self) -> None:
        self.commands: list[Operation] = []
        self.values: dict[SSAValue, SSAValue] = {}
        self._steps = 0

    def define(self, value: SSAValue, number: Any) -> None:
        if not isinstance(value.type, IntegerType | IndexType):
            raise TegulaError(f"a runtime sequence computes with integers, not with {value.type}")
        type = cast(IntegerType | IndexType, value.type)
        constant = IntegerAttr(int(number), type, truncate_bits=True)
        self.values[value] = arith.ConstantOp(constant).result

    def _number(self, value: SSAValue) -> int:
        if (number := constant_of(self.values.get(value, value))) is None:
            raise TegulaError(f"needs an integer, but has a value of {value.type}")
        return number

    def _bind(self, targets: Sequence[SSAValue], sources: Sequence[SSAValue]) -> None:
        self.values.update(zip(targets, [self.values.get(x, x) for x in sources], strict=True))

    def run(self, region: Region) -> Sequence[SSAValue]:
        """What it yields."""
        for op in region.ops:
            self._steps += 1
            if self._steps + _least_steps(op) > MAX_STEPS:
                raise error_at(op, f"a runtime sequence may take {MAX_STEPS} steps")
            if isinstance(op, scf.YieldOp):
                return op.operands
            with naming(op):
                self._step(op)
        return ()

    def _step(self, op: Operation) -> None:
        match op:
            case scf.ForOp():
                index, *carried = op.body.block.args
                start, stop, step = map(self._number, (op.lb, op.ub, op.step))
                if step < 1:
                    raise TegulaError(f"has a step of {step}")
                self._bind(carried, op.iter_args)
                for number in range(start, stop, step):
                    self.define(index, number)
                    self._bind(carried, self.run(op.body))
                self._bind(op.results, carried)
            case scf.IfOp():
                taken = op.true_region if self._number(op.cond) else op.false_region
                self._bind(op.results, self.run(taken) if taken.blocks else ())
            case _ if op.dialect_name() == "arith":
                self._compute(op)
            case ReconfigureOp():
                self._nest(op)
            case _ if isinstance(op, WindowOp | RunSequenceOp):
                self._keep(op)
            case Command():
                self._command(op)
            case memref.GetGlobalOp():
                self.commands.append(op.clone(self.values))
            case _ if op.name == "memref.assume_alignment":  # A hint, which may have a result.
                self._bind(op.results, op.operands[: len(op.results)])
            case TraceOp() | EndOp():
                pass
            case _:
                raise TegulaError("is not modelled in a runtime sequence")

    def _compute(self, op: Operation) -> None:
        numbers = (np.array(self._number(x)).astype(element_of(x.type).dtype) for x in op.operands)
        with np.errstate(all="ignore"):
            self.define(op.results[0], evaluator(op)(*numbers))

    def _nest(self, op: ReconfigureOp) -> None:
        outer, self.commands = self.commands, []
        self.run(op.body)
        copy = op.clone_without_regions()
        copy.body.add_block(Block(self.commands))
        self.commands = [*outer, copy]

    def _keep(self, op: Operation) -> None:
        """Its numbers stay operands, so their constants are kept too."""
        copy = op.clone(self.values)
        for position, operand in enumerate(copy.operands):
            if isinstance(operand.owner, arith.ConstantOp):
                self.commands.append(constant := operand.owner.clone())
                copy.operands[position] = constant.result
        self.commands.append(copy)

    def _command(self, op: Command) -> None:
        copy = op.clone(self.values)
        for inner in list(copy.body.walk()) if isinstance(copy, Configure) else ():
            if inner.dialect_name() == "arith":
                self._compute(inner)
                Rewriter.replace_op(inner, [], [self.values[inner.results[0]]])
        for inner in copy.walk():
            if isinstance(inner, Deferring | MemcpyOp):
                inner.settle()
        self.commands.append(copy)


def unroll_sequence(sequence: SequenceOp, numbers: Mapping[int, int]) -> None:
    """`numbers` has the integer arguments, by position."""
    scalars = [
        argument for argument in sequence.block.args if argument.uses and not is_buffer(argument)
    ]
    is_plain = all(op.dialect_name() in ("aie", "aiex") for op in sequence.walk())
    if is_plain and not scalars and not ops_in(sequence, TraceOp):
        return
    unrolling = _Unrolling()
    for argument in scalars:
        if argument.index not in numbers:
            name = f"arg{argument.index}"
            raise error_at(sequence, f"the argument {name} is an integer, and needs a value")
        unrolling.define(argument, numbers[argument.index])
    unrolling.run(sequence.body)
    for op in reversed(list(sequence.block.ops)):
        Rewriter.erase_op(op, safe_erase=False)
    sequence.block.add_ops(unrolling.commands)
