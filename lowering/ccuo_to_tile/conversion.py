"""The pass `ccuo-to-tile`.

Users' patterns go first, while each graph is still whole, valid and able to run. Tegula's own then
bufferize what there is.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import RewritePattern

from ...dialects.ccuo.devices import CallOp
from ...dialects.program.module import functions, is_graph
from ...passes.conversion import Conversion, left_behind
from ...support.corrections.patterns import convert
from ...support.ir.locations import error_at
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import as_one_rewrite
from .bufferize import has_pattern, patterns_for
from .overriding import override
from .tasks import Bufferization


def _graphs(module: ModuleOp) -> list[func.FuncOp]:
    return list(filter(is_graph, functions(module)))


def _called(graphs: Sequence[func.FuncOp]) -> set[func.FuncOp]:
    return {call.resolve() for graph in graphs for call in ops_in(graph, CallOp)}


@dataclass(frozen=True)
class CcuoToTile(Conversion):
    """Bufferize each graph, and compose an unscheduled kernel for each fusion or operator."""

    name = "ccuo-to-tile"

    def patterns(self, root: Operation) -> Sequence[RewritePattern]:
        """They are made for the module, since its graphs share their kernels."""
        assert isinstance(root, ModuleOp)
        graphs = _graphs(root)
        return patterns_for(Bufferization(root, graphs, _called(graphs)))

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        graphs = _graphs(op)
        for graph in graphs:
            if len(graph.body.blocks) != 1:
                raise error_at(graph, "a graph must have a single block")
        if self.added:
            override(ctx, op, graphs, self.added)
        if unknown := [x for graph in graphs for x in graph.body.walk() if not has_pattern(x)]:
            raise left_behind(f"'{self.name}'", unknown, self.how_to_lower)
        called, patterns = _called(graphs), self.patterns(op)
        with as_one_rewrite():  # Half a program cannot run, so no single rewrite could be blamed.
            for graph in sorted(graphs, key=lambda graph: graph not in called):
                convert(graph, patterns)
        for graph in called:
            op.body.block.erase_op(graph)

    def lowers(self, op: Operation) -> bool:
        return op.dialect_name() == "ccuo"

    def how_to_lower(self, op: Operation) -> str:
        if op.dialect_name() == "ccuo":
            return "only a graph is lowered: a function that takes or returns tensors"
        replacement = "operators, or a kernel through tegula.kernel.replace_with_kernel"
        return f"{super().how_to_lower(op)} that replaces it with {replacement}"
