"""Algebraic rules that hold for every value, NaN and infinity included."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects.ccuo.folding import known_scalar
from ...dialects.ccuo.operators.arithmetic import Cast, Mul, Pow
from ...dialects.ccuo.operators.shape import Broadcast, Concat, Pad, Reshape
from ...dialects.ccuo.ops import OperatorOp, build
from ...support.rewriting import apply_patterns


class DropIdentity(RewritePattern):
    """An operator that the result's type describes, and that leaves the type as it is."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: OperatorOp, rewriter: PatternRewriter, /) -> None:
        described = op.CONTRACT in (Reshape, Broadcast, Cast, Pad, Concat)
        if described and op.operand_types[0] == op.result_types[0]:
            rewriter.replace(op, [], op.operands[:1])


class MergeViews(RewritePattern):
    """reshape(reshape(x)) = reshape(x), and likewise for broadcast."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: OperatorOp, rewriter: PatternRewriter, /) -> None:
        if op.CONTRACT not in (Reshape, Broadcast):
            return
        inner = op.operands[0].owner
        if isinstance(inner, OperatorOp) and inner.CONTRACT is op.CONTRACT:
            rewriter.replace(op, build(op.contract, inner.operands))


class SquareByMultiplying(RewritePattern):
    """pow(x, 2) = x * x."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: OperatorOp, rewriter: PatternRewriter, /) -> None:
        if op.CONTRACT is Pow and known_scalar(op.operands[1]) == 2:
            rewriter.replace(op, build(Mul(), [op.operands[0]] * 2))


@dataclass(frozen=True)
class Simplify(ModulePass):
    """Drop operators that do nothing, merge chains of views, and square by multiplying."""

    name = "simplify"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, [DropIdentity(), MergeViews(), SquareByMultiplying()])
