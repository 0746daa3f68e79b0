"""Evaluates operators whose operands are all constants or sizes."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects.ccuo.constants import ConstantOp
from ...dialects.ccuo.contract import Pointwise
from ...dialects.ccuo.folding import constant_source, fold
from ...dialects.ccuo.graph import Graph
from ...dialects.ccuo.operators.shape import Broadcast
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.ccuo.size_folding import fold_sizes
from ...support.corrections.patterns import apply_patterns
from ...support.ir.ir_types import spec_of
from ...support.ir.size_attributes import size_names
from ...support.ir.watching import explain


class FoldOperator(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: OperatorOp, rewriter: PatternRewriter, /) -> None:
        if (folded := fold_sizes(op.contract, op.operands)) is not None:
            new_ops = [new for ops in folded for new in ops]
            rewriter.replace(op, new_ops, [ops[-1].results[0] for ops in folded])
            return
        arrays = fold(op.contract, op.operands)
        if arrays is None:
            is_known = op.CONTRACT is not Broadcast and all(map(constant_source, op.operands))
            if is_known and not size_names(op):
                explain(
                    op, f"this '{op.name}' is not folded: its result is larger than its operands"
                )
            return
        constants = [ConstantOp.of(array) for array in arrays]
        rewriter.replace(op, constants, [constant.result for constant in constants])


class FoldBeforeBroadcast(RewritePattern):
    """No constant has a symbolic shape, so a pointwise operator is folded on what is repeated.

    Weights that it would widen stay narrow, as they do at static sizes.
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: OperatorOp, rewriter: PatternRewriter, /) -> None:
        if not issubclass(op.CONTRACT, Pointwise) or (spec := spec_of(op.results[0])).is_static:
            return
        sources = [source for operand in op.operands if (source := constant_source(operand))]
        if len(sources) < len(op.operands) or not op.contract.is_static:
            return
        arrays = np.broadcast_arrays(*(source.array for source in sources))
        if arrays[0].size <= max(source.array.size for source in sources):
            (array,) = op.contract.evaluate(arrays)
            if array.size == 1 or array.itemsize <= max(each.itemsize for each in arrays):
                folded = Graph(rewriter.insert).constant(array).broadcast(spec.shape)
                rewriter.replace(op, [], [folded.value])


@dataclass(frozen=True)
class FoldConstants(ModulePass):
    """Replace operators on constants by their results, unless those would take more room."""

    name = "fold-constants"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, [FoldOperator(), FoldBeforeBroadcast()])
