"""Runs a runtime sequence's loops and arithmetic, as the host does before a dispatch.

What is left is a list of commands with constant numbers.
"""

from collections.abc import Mapping
from typing import cast

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import IndexType, IntegerAttr, IntegerType
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import Rewriter

from ...dialects.aie.array import EndOp
from ...dialects.aie.foreign import TraceOp
from ...dialects.aie.numbers import Deferring
from ...dialects.aie.reconfiguration import ReconfigureOp, RunSequenceOp
from ...dialects.aie.sequence import Command, MemcpyOp, SequenceOp
from ...dialects.aie.sequence_walk import SequenceWalk
from ...dialects.aie.tasks import Configure
from ...dialects.aie.transfer import TransferOp
from ...dialects.aie.windows import WindowOp
from ...support.errors import TegulaError
from ...support.ir.ir_types import is_buffer
from ...support.ir.locations import error_at, naming
from ...support.ir.rewriting import ops_in


class _Unrolling:
    def __init__(self) -> None:
        self.commands: list[Operation] = []
        self.walk = SequenceWalk()

    def run(self, region: Region) -> None:
        for op in self.walk.commands(region.ops):
            with naming(op):
                self._step(op)

    def _step(self, op: Operation) -> None:
        match op:
            case ReconfigureOp():
                self._nest(op)
            case _ if isinstance(op, WindowOp | RunSequenceOp):
                self._keep(op)
            case TransferOp():
                self.commands += filter(None, [op.at(self.walk.number)])
            case Command():
                self._command(op)
            case memref.GetGlobalOp():
                self.commands.append(self._clone(op))
            case _ if op.name == "memref.assume_alignment":  # A hint, which may have a result.
                self.walk.bind(op.results, op.operands[: len(op.results)])
            case TraceOp() | EndOp():
                pass
            case _:
                raise TegulaError("is not modelled in a runtime sequence")

    def _current(self, value: SSAValue) -> SSAValue:
        """A number becomes a constant that is in no block."""
        if not isinstance(entry := self.walk.values.get(value, value), int):
            return entry
        type = cast(IntegerType | IndexType, value.type)
        return arith.ConstantOp(IntegerAttr(entry, type, truncate_bits=True)).result

    def _clone(self, op: Operation) -> Operation:
        copy = op.clone({x: self._current(x) for inner in op.walk() for x in inner.operands})
        self.walk.values.update(zip(op.results, copy.results, strict=True))
        return copy

    def _nest(self, op: ReconfigureOp) -> None:
        outer, self.commands = self.commands, []
        self.run(op.body)
        copy = op.clone_without_regions()
        copy.body.add_block(Block(self.commands))
        self.commands = [*outer, copy]

    def _keep(self, op: Operation) -> None:
        """Its numbers stay operands, so their constants are kept too."""
        copy = self._clone(op)
        for position, operand in enumerate(copy.operands):
            if isinstance(operand.owner, arith.ConstantOp):
                self.commands.append(constant := operand.owner.clone())
                copy.operands[position] = constant.result
        self.commands.append(copy)

    def _command(self, op: Command) -> None:
        copy = self._clone(op)
        for inner in list(copy.body.walk()) if isinstance(copy, Configure) else ():
            if inner.dialect_name() == "arith":
                self.walk.compute(inner)
                Rewriter.replace_op(inner, [], [self._current(inner.results[0])])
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
        unrolling.walk.give(argument, numbers[argument.index])
    unrolling.run(sequence.body)
    for op in reversed(list(sequence.block.ops)):
        Rewriter.erase_op(op, safe_erase=False)
    sequence.block.add_ops(unrolling.commands)
