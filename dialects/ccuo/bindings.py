"""Sizes that depend on data."""

from collections.abc import Iterator

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, prop_def

from ...support.ir.ir_types import tensor_type
from ...support.ir.size_attributes import size_names
from ...support.sizes import Size
from ...support.tensors.elements import I64, TensorSpec

EXTENT = TensorSpec((), I64)


@irdl_op_definition
class BindSizeOp(IRDLOperation):
    """Gives a name to a tensor's value, as a size of the ops that follow in this block.

        ccuo.bind_size "n" = %count : tensor<i64>

    A negative value is an error at run time. In a loop's body, each iteration binds the name anew.
    """

    name = "ccuo.bind_size"
    size_name = prop_def(StringAttr)
    value = operand_def(tensor_type(EXTENT))
    assembly_format = "$size_name `=` $value attr-dict `:` type($value)"

    def __init__(self, name: str, value: SSAValue) -> None:
        super().__init__(operands=[value], properties={"size_name": StringAttr(name)})

    @property
    def size(self) -> int:
        return Size.named(self.size_name.data)


def bound_in(root: Operation | Block) -> dict[str, BindSizeOp]:
    """At any depth."""
    return {op.size_name.data: op for op in root.walk() if isinstance(op, BindSizeOp)}


class Bindings:
    """The bindings of one block, on which ops depend as they do on their operands."""

    def __init__(self, block: Block) -> None:
        self._ops = {op.size_name.data: op for op in block.ops if isinstance(op, BindSizeOp)}

    def __iter__(self) -> Iterator[BindSizeOp]:
        return iter(self._ops.values())

    def needed_by(self, op: Operation) -> list[BindSizeOp]:
        """Those of the names that it mentions."""
        names = size_names(op) if self._ops else ()
        return [self._ops[name] for name in names if name in self._ops]
