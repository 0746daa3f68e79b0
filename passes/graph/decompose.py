"""Expands composite operators, so that later passes need to know only primitives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects.ccuo.composite import Composite
from ...dialects.ccuo.graph import Graph, Tensor
from ...dialects.ccuo.ops import OperatorOp
from ...support.corrections.patterns import apply_patterns
from ...support.ir.ir_types import spec_of
from ...support.sizes import is_static
from ...support.tensors.arrays import empty
from ...support.tensors.elements import TensorSpec


def _nothing(spec: TensorSpec, graph: Graph) -> Tensor:
    """A tensor with an extent of 0."""
    stored = spec.reshaped(extent if is_static(extent) else 1 for extent in spec.shape)
    return graph.constant(empty(stored)).broadcast(spec.shape)


def decomposition_of(op: OperatorOp, graph: Graph) -> list[SSAValue]:
    """Write the parts of a composite to `graph`, and give what stands for its results."""
    specs = [spec_of(result) for result in op.results]
    if not any(spec.count for spec in specs):
        return [_nothing(spec, graph).value for spec in specs]
    made = cast(Composite, op.contract).decompose([graph.tensor(x) for x in op.operands])
    return [result.value for result in (made if isinstance(made, tuple) else (made,))]


@dataclass(frozen=True)
class ExpandComposite(RewritePattern):
    name = "expand_composite"
    is_expanded: Callable[[Operation], bool]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: OperatorOp, rewriter: PatternRewriter, /) -> None:
        if self.is_expanded(op) and isinstance(op.contract, Composite):
            rewriter.replace(op, [], decomposition_of(op, Graph(rewriter.insert)))


@dataclass(frozen=True)
class Decompose(ModulePass):
    """Replace each composite operator by its contract's decomposition.

    One that prefers a kernel of its own stays, unless `all` is set. So do those named in `keep`.
    """

    name = "decompose"
    all: bool = False
    keep: tuple[str, ...] = ()

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, [ExpandComposite(self.lowers)])

    def lowers(self, op: Operation) -> bool:
        if not (isinstance(op, OperatorOp) and issubclass(op.CONTRACT, Composite)):
            return False
        if op.CONTRACT.name in self.keep:
            return False
        return self.all or not cast(Composite, op.contract).prefers_kernel(op.operand_specs)
