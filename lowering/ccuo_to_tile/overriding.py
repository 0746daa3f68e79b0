"""Applies users' patterns to graphs, so that it makes no difference what has been fused."""

from collections.abc import Sequence
from itertools import pairwise

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import RewritePattern
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.transforms.dead_code_elimination import is_trivially_dead

from ...dialects.ccuo.region_ops import FusionOp
from ...passes.graph.decompose import Decompose, ExpandComposite
from ...passes.graph.fuse import FuseOperators
from ...passes.graph.grouping import dissolve, fusion_of
from ...support.corrections.patterns import convert
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import as_one_rewrite


def override(
    ctx: Context,
    module: ModuleOp,
    graphs: Sequence[func.FuncOp],
    patterns: Sequence[RewritePattern],
) -> None:
    """The patterns see no fusions. Those that they leave alone are put together again."""
    fusions = {fusion: dissolve(fusion) for graph in graphs for fusion in ops_in(graph, FusionOp)}
    before = {op for graph in graphs for op in graph.walk()}
    for graph in graphs:
        convert(graph, patterns)
    is_changed = before != {op for graph in graphs for op in graph.walk()}
    expand = ExpandComposite(lambda op: op not in before and Decompose().lowers(op))
    with as_one_rewrite():
        for graph in graphs if is_changed else ():
            convert(graph, [expand])
            _erase_dead_ops(graph)
        for fusion, members in fusions.items():
            _restore(fusion, members)
        if is_changed and fusions:
            FuseOperators().apply(ctx, module)


def _erase_dead_ops(graph: func.FuncOp) -> None:
    for op in reversed(list(graph.body.walk())):
        if is_trivially_dead(op):
            Rewriter.erase_op(op)


def _restore(fusion: FusionOp, members: Sequence[Operation]) -> None:
    """Fuse the former members of `fusion`, if they still stand together."""
    made, inside = [result for op in members for result in op.results], set(members)
    results = [x for x in made if any(use.operation not in inside for use in x.uses)]
    if not results or any(first.next_op is not second for first, second in pairwise(members)):
        return
    restored = fusion_of(members, results)
    restored.attributes, restored.location = fusion.attributes, fusion.location
    Rewriter.insert_op(restored, InsertPoint.after(members[-1]))
    for old, new in zip(results, restored.results, strict=True):
        new.name_hint = old.name_hint
        old.replace_all_uses_with(new)
    for op in reversed(members):
        Rewriter.erase_op(op)
