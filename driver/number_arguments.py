"""A kernel may take numbers, but a launch and a check pass it only buffers and sizes."""

from xdsl.dialects import func
from xdsl.dialects.builtin import AnyFloat, IntegerType, MemRefType
from xdsl.ir import BlockArgument
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.utils.hints import isa

from ..dialects.tile.memory import LoadOp
from ..support.ir.ir_types import memref_type, spec_of
from ..support.ir.locations import blaming


def number_arguments(kernel: func.FuncOp) -> list[BlockArgument]:
    return [x for x in kernel.args if isa(x.type, IntegerType | AnyFloat)]


def take_numbers_as_buffers(kernel: func.FuncOp) -> None:
    """A load at each use keeps a nest of loops perfect."""
    for argument in number_arguments(kernel):
        with blaming(kernel):
            buffer = memref_type(spec_of(MemRefType(argument.type, [])))
        argument = Rewriter.replace_value_with_new_type(argument, buffer)
        for use in list(argument.uses):
            load = LoadOp(argument, [])
            load.location = use.operation.location
            Rewriter.insert_op(load, InsertPoint.before(use.operation))
            use.operation.operands[use.index] = load.result
    kernel.update_function_type()
