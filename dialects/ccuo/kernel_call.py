"""The op by which a graph uses a kernel that no contract describes."""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import SymbolRefAttr, TensorType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    prop_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import Pure

from ...support.corrections.symbols import lookup
from ...support.errors import TegulaError
from ...support.ir.ir_types import memref_type, spec_of
from ..tile.memory import StoreOp


@irdl_op_definition
class KernelCallOp(IRDLOperation):
    """Runs a kernel whose arguments are buffers with the operands, and then those of the results.

    %y = ccuo.kernel.call @running_max(%x) : (tensor<8xf32>) -> tensor<8xf32>
    """

    name = "ccuo.kernel.call"  # With a dot, so that it is no name that a user's operator can have.
    callee = prop_def(SymbolRefAttr)
    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    traits = traits_def(Pure())
    assembly_format = "$callee `(` $inputs `)` attr-dict `:` functional-type($inputs, $outputs)"

    def __init__(
        self, kernel: func.FuncOp, inputs: Sequence[SSAValue], results: Sequence[Attribute]
    ) -> None:
        properties = {"callee": SymbolRefAttr(kernel.sym_name)}
        super().__init__(operands=[inputs], result_types=[results], properties=properties)

    def resolve(self) -> func.FuncOp:
        """The kernel that it runs."""
        callee = lookup(self, self.callee)
        is_function = isinstance(callee, func.FuncOp)
        if not is_function or callee.is_declaration or callee.function_type.outputs:
            raise TegulaError(f"calls {self.callee}, which is not a kernel of this module")
        return callee

    def verify_(self) -> None:
        kernel = self.resolve()
        buffers = tuple(memref_type(spec_of(x)) for x in (*self.inputs, *self.outputs))
        if buffers != kernel.function_type.inputs.data:
            needed = ", ".join(map(str, buffers))
            taken = ", ".join(map(str, kernel.function_type.inputs))
            raise TegulaError(f"needs a kernel of ({needed}), but {self.callee} takes ({taken})")
        for argument in kernel.args[: len(self.inputs)]:
            if any(isinstance(use.operation, StoreOp) for use in argument.uses):
                raise TegulaError(f"cannot let {self.callee} write to operand {argument.index}")
