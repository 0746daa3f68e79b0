"""The ops of a graph that is divided among devices."""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, StringAttr, SymbolRefAttr, TensorType
from xdsl.ir import SSAValue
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
from ...support.ir.ir_types import spec_of, tensor_type
from ...support.ir.rewriting import ops_in
from ...support.tensors.elements import TensorSpec
from ..program.exchanges import check_exchange


@irdl_op_definition
class CallOp(IRDLOperation):
    """Runs a private graph on a device. Devices that do the same work share one graph."""

    name = "ccuo.call"
    callee = prop_def(SymbolRefAttr)
    device = prop_def(StringAttr)
    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    traits = traits_def(Pure())
    assembly_format = (
        "$callee `(` $inputs `)` `on` $device attr-dict `:` functional-type($inputs, $outputs)"
    )

    def __init__(self, callee: func.FuncOp, inputs: Sequence[SSAValue], device: str) -> None:
        super().__init__(
            operands=[inputs],
            result_types=[callee.function_type.outputs.data],
            properties={"callee": SymbolRefAttr(callee.sym_name), "device": StringAttr(device)},
        )

    def resolve(self) -> func.FuncOp:
        callee = lookup(self, self.callee)
        if not isinstance(callee, func.FuncOp) or len(callee.body.blocks) != 1:
            raise TegulaError(f"calls {self.callee}, which is not a graph of this module")
        return callee

    def verify_(self) -> None:
        callee = self.resolve()
        takes, gives = callee.function_type.inputs.data, callee.function_type.outputs.data
        if (takes, gives) != (tuple(self.operand_types), tuple(self.result_types)):
            raise TegulaError(f"needs the type of {self.callee}, {callee.function_type}")
        if callee.sym_visibility != StringAttr("private") or ops_in(callee, CallOp):
            raise TegulaError(f"needs {self.callee} to be private, and to call nothing")


@irdl_op_definition
class ExchangeOp(IRDLOperation):
    """Each device sends rows to each, as `program.exchanges` says. Rows that get none are zeros.

    The operands are all devices' rows, then their outgoing tables, and then their incoming ones.
    """

    name = "ccuo.exchange"
    devices = prop_def(ArrayAttr[StringAttr])
    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    traits = traits_def(Pure())
    assembly_format = "$devices `(` $inputs `)` attr-dict `:` functional-type($inputs, $outputs)"

    def __init__(
        self, devices: Sequence[str], inputs: Sequence[SSAValue], result: TensorSpec
    ) -> None:
        super().__init__(
            operands=[inputs],
            result_types=[[tensor_type(result)] * len(devices)],
            properties={"devices": ArrayAttr(map(StringAttr, devices))},
        )

    @property
    def names(self) -> list[str]:
        return [device.data for device in self.devices]

    def verify_(self) -> None:
        if len(self.outputs) != len(self.devices):
            raise TegulaError("needs one result for each device")
        check_exchange(self.names, [spec_of(x) for x in (*self.inputs, *self.outputs)])
