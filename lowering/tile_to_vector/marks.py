"""Marks in IR text have no proof, and none can be found once the accesses are lowered."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects.tile.levels import PROVED, is_mapped
from ...dialects.tile.loops import ForOp
from ...dialects.tile.work import WORK, work_in
from ...passes.loop.marking import drop_unsafe_marks
from ...passes.vector.builder import OpBuilder
from ...passes.vector.rewriting import KernelConversion
from ...support.corrections.patterns import convert
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import remark
from ...support.sizes import is_static
from .ranges import runs_on_threads


def _has_marks(kernel: Operation) -> bool:
    return any(loop.vector or loop.bind for loop in ops_in(kernel, ForOp))


def _note_work(kernel: Operation) -> None:
    """Later steps hide it, and a call needs it to decide whether to wake the threads."""
    for loop in filter(runs_on_threads, ops_in(kernel, ForOp)):
        if not runs_on_threads(loop.parent_op()) and not is_static(work := work_in(loop)):
            loop.attributes[WORK] = StringAttr(str(work))


class DropUnsafeMarks(RewritePattern):
    name, op_names = "drop-unsafe-marks", ("func.func",)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, kernel: func.FuncOp, rewriter: PatternRewriter, /) -> None:
        for loop, message in drop_unsafe_marks(kernel):
            remark(loop, message)
            rewriter.notify_op_modified(loop)
        if _has_marks(kernel):
            kernel.attributes[PROVED] = UnitAttr()
            _note_work(kernel)


@dataclass(frozen=True)
class ProveMarks(KernelConversion):
    """Drop each `vector` or `bind` that cannot be proved to keep the results, with a remark."""

    name = "prove-marks"

    def takes(self, kernel: func.FuncOp) -> bool:
        return not is_mapped(kernel)

    def kernel_patterns(self, kernel: func.FuncOp, builder: OpBuilder) -> Sequence[RewritePattern]:
        return [DropUnsafeMarks()]


def prove_marks_once(kernel: Operation) -> None:
    """For a step that lowers accesses, and may be run alone. A mapped kernel is trusted."""
    if PROVED not in kernel.attributes and not is_mapped(kernel) and _has_marks(kernel):
        convert(kernel, [DropUnsafeMarks()])


@dataclass(frozen=True)
class MarkedConversion(KernelConversion):
    """A step that relies on the marks, or hides accesses from their proof."""

    def convert(self, root: Operation) -> bool:
        prove_marks_once(root)
        has_changed = super().convert(root)
        if not _has_marks(root):
            root.attributes.pop(PROVED, None)
        return has_changed
