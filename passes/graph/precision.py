"""Runs the matmuls that dominate a model, those with a weight, on bf16 operands."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects.ccuo.constants import ConstantOp
from ...dialects.ccuo.graph import Graph
from ...dialects.ccuo.operators.linear import Matmul
from ...dialects.ccuo.ops import OperatorOp, build
from ...support.elements import BF16, F16, F32
from ...support.patterns import apply_patterns
from ...support.watching import explain


def has_weight(op: OperatorOp) -> bool:
    """Whether one of `op`'s operands is a constant, or a view or conversion of one."""

    def is_weight(value: SSAValue) -> bool:
        while isinstance(value.owner, OperatorOp) and len(value.owner.operands) == 1:
            value = value.owner.operands[0]
        return isinstance(value.owner, ConstantOp)

    return any(map(is_weight, op.operands))


class NarrowMatmul(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: OperatorOp, rewriter: PatternRewriter, /) -> None:
        if op.CONTRACT is not Matmul or op.operand_specs[0].element not in (F32, F16):
            return
        if not has_weight(op):
            explain(op, "this matmul keeps its precision: neither operand is a weight")
            return
        graph = Graph(rewriter.insert)
        narrow = build(Matmul(), [graph.tensor(x).cast(BF16).value for x in op.operands])
        narrow.attributes.update(op.annotations)
        rewriter.replace(op, narrow)


@dataclass(frozen=True)
class UseBf16(ModulePass):
    """Round the operands of each matmul with a weight to bf16. It still accumulates in f32."""

    name = "use-bf16"
    lowers_precision = "bf16"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, [NarrowMatmul()])
