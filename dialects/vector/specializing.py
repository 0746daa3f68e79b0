"""Gives values to the sizes of a kernel of vector IR, which has them as text and as arguments."""

from collections.abc import Mapping

from xdsl.dialects import arith
from xdsl.dialects.builtin import ArrayAttr, IndexType, IntegerAttr, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.rewriter import InsertPoint, Rewriter

from ...support.ir.ir_types import UNNAMED, is_buffer, spec_of
from ...support.ir.records import get_text
from ...support.sizes import evaluated
from ...support.sizes.text import parse_size
from .arguments import SIZES, annotate, declared_spec, size_arguments
from .grids import GROUPS


def specialize_arguments(kernel: FuncOp, values: Mapping[str, int]) -> None:
    """Its buffers keep their `?`, which then stand for numbers."""
    for argument in filter(is_buffer, kernel.args):
        axes = zip(spec_of(argument).shape, declared_spec(argument).shape, strict=True)
        if sizes := [evaluated(size, values) for extent, size in axes if extent == UNNAMED]:
            annotate(kernel, argument, {SIZES: StringAttr(", ".join(map(str, sizes)))})
    for op in kernel.body.block.ops:
        if groups := get_text(op, GROUPS):
            op.attributes[GROUPS] = StringAttr(str(evaluated(parse_size(groups), values)))
    for name, argument in size_arguments(kernel).items():
        if name in values and kernel.arg_attrs:
            constant = arith.ConstantOp(IntegerAttr(int(values[name]), IndexType()))
            Rewriter.insert_op(constant, InsertPoint.at_start(kernel.body.block))
            argument.replace_all_uses_with(constant.result)
            entries = enumerate(kernel.arg_attrs)
            kernel.arg_attrs = ArrayAttr(entry for n, entry in entries if n != argument.index)
            kernel.body.block.erase_arg(argument)
            kernel.update_function_type()
