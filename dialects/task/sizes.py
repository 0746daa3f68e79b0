"""Sizes that a program reads from its buffers, and the tasks that wait for them."""

from collections.abc import Collection, Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def

from ...support.errors import TegulaError
from ...support.ir.ir_types import is_buffer, memref_type, spec_of
from ...support.ir.locations import error_at
from ...support.ir.rewriting import ops_in
from ...support.ir.size_attributes import size_names
from ...support.maths.stream_ordering import HOST
from ...support.sizes import names_in
from ...support.tensors.elements import I64, TensorSpec
from .ops import AllocOp, LaunchOp, QueuedOp, ViewOp


@irdl_op_definition
class BindSizeOp(QueuedOp):
    """Gives a name the value that a buffer holds, for the tasks after it in its block."""

    name = "task.bind_size"
    size_name = prop_def(StringAttr)
    value = operand_def(memref_type(TensorSpec((), I64)))
    assembly_format = "$size_name `=` $value (`on` $on^)? attr-dict `:` type($value)"

    def __init__(self, size_name: str, value: SSAValue) -> None:
        super().__init__(operands=[value], properties={"size_name": StringAttr(size_name)})

    @property
    def reads(self) -> Sequence[SSAValue]:
        """The buffer with the value."""
        return (self.value,)

    @property
    def writes(self) -> Sequence[SSAValue]:
        """Nothing."""
        return ()

    def verify_(self) -> None:
        if self.stream != HOST:
            raise TegulaError("must be on the host's stream")


def bound_names(block: Block) -> list[str]:
    """In the order of the text, with those of inner blocks."""
    return [op.size_name.data for op in ops_in(block, BindSizeOp)]


def names_needed_by(op: Operation) -> frozenset[str]:
    """Those that place its operands, and those that its kernel mentions."""
    sizes: list[int] = []
    for buffer in filter(is_buffer, op.operands):
        while isinstance(view := buffer.owner, ViewOp):
            sizes += *spec_of(buffer).shape, view.start
            buffer = view.source
        sizes += spec_of(buffer).shape
    return names_in(sizes).union(size_names(op.resolve()) if isinstance(op, LaunchOp) else ())


def verify_bindings(function: func.FuncOp) -> None:
    if not (bound := set(bound_names(function.body.block))):
        return
    taken = set(names_in(extent for arg in function.args for extent in spec_of(arg).shape))
    for op in ops_in(function, BindSizeOp):
        if op.size_name.data in taken:
            raise error_at(op, f"the size '{op.size_name.data}' has a value already")
        taken.add(op.size_name.data)
    for alloc in ops_in(function, AllocOp):
        if alloc.start is not None and bound & names_in(
            [alloc.start, *spec_of(alloc.result).shape]
        ):
            raise error_at(alloc, "a buffer whose size comes from data can only be 'stacked'")
    _verify_scopes(function.body.block, bound)


def _verify_scopes(block: Block, unbound: Collection[str]) -> None:
    unbound = set(unbound)
    for op in block.ops:
        if not op.results and (early := unbound & names_needed_by(op)):
            raise error_at(op, f"'{op.name}' needs the size '{min(early)}' where it is not bound")
        for region in op.regions:
            _verify_scopes(region.block, unbound)
        if isinstance(op, BindSizeOp):
            unbound.remove(op.size_name.data)
