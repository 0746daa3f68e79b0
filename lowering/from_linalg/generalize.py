"""xDSL has a pass of this name, which would leave Tegula's classes of the named ops alone."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from ...dialects.structured.linalg import GenericOp
from ...passes.conversion import Conversion


class _Generalize(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if isinstance(op, LinalgStructuredOperation) and not isinstance(op, GenericOp):
            loops = op.get_indexing_maps(), op.get_iterator_types()
            generic = GenericOp(op.inputs, op.outputs, op.body.clone(), *loops, op.res.types)
            rewriter.replace(op, generic)


@dataclass(frozen=True)
class GeneralizeNamedOps(Conversion):
    """Write each named op of `linalg`, but `map` and `softmax`, as a `linalg.generic`."""

    name = "linalg-generalize-named-ops"

    def patterns(self, root: Operation) -> Sequence[RewritePattern]:
        return [_Generalize()]
