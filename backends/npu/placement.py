"""Decides which operators run on the array."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.passes import ModulePass

from ...dialects.ccuo.operators.linear import Matmul
from ...dialects.ccuo.ops import FusionOp, OperatorOp
from ...passes.graph.precision import has_weight
from ...support.programs import DEVICE, target_npu
from ...support.rewriting import ops_in
from ...support.watching import explain

NPU = StringAttr("npu")


@dataclass(frozen=True)
class NpuPlace(ModulePass):
    """Put on the NPU each matmul with a weight, if the cores have an instruction for its type."""

    name = "npu-place"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        npu = target_npu(op)
        for matmul in ops_in(op, OperatorOp):
            if matmul.CONTRACT is not Matmul or isinstance(matmul.parent_op(), FusionOp):
                continue
            a, b = matmul.operand_specs
            if DEVICE in matmul.attributes:
                continue
            if not has_weight(matmul):
                explain(matmul, "this matmul stays on the host: neither operand is a weight")
            elif not npu.instruction_for(a.element) or a.element != b.element:
                types = " by ".join(dict.fromkeys([a.element.name, b.element.name]))
                explain(
                    matmul, f"this matmul stays on the host: {npu.name} cannot multiply {types}"
                )
            elif a.count and b.count:
                matmul.attributes[DEVICE] = NPU
