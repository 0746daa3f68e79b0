"""Marks in IR text have no proof, and the steps that follow trust them."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...passes.loop.marking import drop_unsafe_marks
from ...passes.vector.builder import OpBuilder
from ...passes.vector.rewriting import KernelConversion
from ...support.ir.watching import remark


class DropUnsafeMarks(RewritePattern):
    name, op_names = "drop-unsafe-marks", ("func.func",)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, kernel: func.FuncOp, rewriter: PatternRewriter, /) -> None:
        for loop, message in drop_unsafe_marks(kernel):
            remark(loop, message)
            rewriter.notify_op_modified(loop)


@dataclass(frozen=True)
class ProveMarks(KernelConversion):
    """Drop each `vector` or `bind` that cannot be proved to keep the results, with a remark."""

    name = "prove-marks"

    def kernel_patterns(self, kernel: func.FuncOp, builder: OpBuilder) -> Sequence[RewritePattern]:
        return [DropUnsafeMarks()]
