"""A kernel may take numbers, but a launch and a check pass it only buffers and sizes."""

from xdsl.dialects import arith, func
from xdsl.dialects.builtin import AnyFloat, Float64Type, IntegerType, MemRefType
from xdsl.ir import BlockArgument
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.utils.hints import isa

from ..dialects.tile.memory import LoadOp
from ..support.ir.ir_types import memref_type, spec_of
from ..support.ir.locations import blaming


def number_arguments(kernel: func.FuncOp) -> list[BlockArgument]:
    return [x for x in kernel.args if isa(x.type, IntegerType | AnyFloat)]


def narrow_doubles(kernel: func.FuncOp) -> None:
    """Take as a narrower float each f64 without axes that is only ever rounded to that.

    A Python float is traced so, and a call then rounds it instead of the device.
    """
    for argument in [x for x in kernel.args if x.type == MemRefType(Float64Type(), [])]:
        users = [use.operation for use in argument.uses]
        loads = [op for op in users if isinstance(op, LoadOp)]
        readers = [use.operation for load in loads for use in load.result.uses]
        casts = [op for op in readers if isinstance(op, arith.TruncFOp)]
        types = {cast.result.type for cast in casts}
        if loads != users or casts != readers or len(types) != 1:
            continue
        Rewriter.replace_value_with_new_type(argument, MemRefType(type := types.pop(), []))
        for load in loads:
            Rewriter.replace_value_with_new_type(load.result, type)
        for cast in casts:
            Rewriter.replace_op(cast, [], [cast.input])
    kernel.update_function_type()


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
