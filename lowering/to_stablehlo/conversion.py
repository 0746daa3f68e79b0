"""The pass `ccuo-to-stablehlo`.

Users' patterns and the contracts' decompositions go first, while each graph can still run. What is
left then is primitives, which Tegula's own patterns export.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, StringAttr, TensorType
from xdsl.ir import Attribute, Operation
from xdsl.pattern_rewriter import RewritePattern
from xdsl.rewriter import Rewriter
from xdsl.transforms.common_subexpression_elimination import cse
from xdsl.transforms.dead_code_elimination import is_trivially_dead
from xdsl.utils.hints import isa

from ...dialects.ccuo.bindings import BindSizeOp
from ...dialects.ccuo.kernel_call import KernelCallOp
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.ccuo.region_ops import FusionOp
from ...dialects.ccuo.size_arithmetic import only_rules_out_rounding
from ...dialects.program.module import NAME, functions, inputs_of, is_graph, outputs_of
from ...passes.conversion import Conversion, left_behind
from ...passes.graph.decompose import ExpandComposite
from ...passes.graph.grouping import dissolve
from ...passes.graph.inline import InlineCalls
from ...support.corrections.patterns import convert
from ...support.errors import TegulaError
from ...support.ir.assumptions import assumptions_of, recording_guards
from ...support.ir.ir_types import has_named_sizes
from ...support.ir.locations import error_at, source_location
from ...support.ir.rewriting import ops_in
from ...support.ir.size_attributes import retype, values_of
from ...support.ir.watching import as_one_rewrite
from .operators import is_convolution
from .patterns import patterns_for

_LEGAL_DIALECTS = "stablehlo", "chlo", "func"


@dataclass(frozen=True)
class CcuoToStablehlo(Conversion):
    """Export each graph as StableHLO, with its weights inline and its symbolic sizes as `?`.

    With `for_iree`, what IREE cannot compile is written with other ops.
    """

    name = "ccuo-to-stablehlo"
    borrows_from: ClassVar[tuple[str, ...]] = ("ccuo-to-tile",)
    for_iree: bool = False

    def roots(self, module: ModuleOp) -> list[func.FuncOp]:
        return list(filter(is_graph, functions(module)))

    def patterns(self, root: Operation) -> Sequence[RewritePattern]:
        assert isinstance(root, func.FuncOp)
        return patterns_for(root, for_iree=self.for_iree)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with as_one_rewrite():
            InlineCalls().apply(ctx, op)
            _open_fusions(op)
        with recording_guards(op):  # Here, so that none is written into the finished module.
            for graph in self.roots(op):
                if len(graph.body.blocks) != 1:
                    raise error_at(graph, "a graph must have a single block")
                convert(graph, [*self.added, ExpandComposite(self._is_decomposed)])
            kernels = {call.resolve() for call in ops_in(op, KernelCallOp)}
            with as_one_rewrite():  # Half an export cannot run.
                _open_fusions(op)  # Some decompositions make them.
                for graph in self.roots(op):
                    _erase_dead_ops(graph)
                    convert(graph, self.patterns(graph))
        _require_every_size(op)
        for finished in (*kernels, *ops_in(op, BindSizeOp)):
            Rewriter.erase_op(finished)
        if illegal := list(filter(self.lowers, op.walk())):
            raise left_behind(f"'{self.name}'", illegal, self.how_to_lower)
        for graph in self.roots(op):
            _erase_dead_ops(graph)
            cse(graph)
            if self.for_iree:
                _refuse_dynamic_loops(graph)
            _make_portable(graph)
        op.attributes = _foreign(op.attributes)

    def lowers(self, op: Operation) -> bool:
        if self.for_iree and op.name == "tensor.reshape":
            return False
        return not (isinstance(op, ModuleOp) or op.dialect_name() in _LEGAL_DIALECTS)

    def how_to_lower(self, op: Operation) -> str:
        if op.name in ("ccuo.call", "ccuo.exchange"):
            return "export the graph before it is divided among devices"
        if op.dialect_name() in ("tile", "task", "aie", "aiex"):
            return "only a graph is exported, so run this pass before 'ccuo-to-tile'"
        return super().how_to_lower(op)

    def _is_decomposed(self, op: Operation) -> bool:
        return isinstance(op, OperatorOp) and not is_convolution(op, for_iree=self.for_iree)


def _open_fusions(module: ModuleOp) -> None:
    for fusion in ops_in(module, FusionOp):
        dissolve(fusion)


def _erase_dead_ops(graph: func.FuncOp) -> None:
    for op in reversed(list(graph.body.walk())):
        if is_trivially_dead(op):
            Rewriter.erase_op(op)


def _require_every_size(module: ModuleOp) -> None:
    """Tegula compiles again for sizes that fail a guard, which another tool would not know to."""
    for guard in assumptions_of(module).guards:
        if guard.message or only_rules_out_rounding(guard):
            continue
        names = " ".join(f"--dim {name}=N" for name in sorted(guard.condition.difference.names))
        cause = f"this is right only if {guard.condition}, which StableHLO cannot check"
        if guard.pinned:  # To its typical value, which would only puzzle.
            cause = f"this needs the size '{guard.pinned}' as a number"
        place = guard.origin or source_location(module)
        raise TegulaError(cause, place, [f"export it for fixed sizes, with {names}"])


def _refuse_dynamic_loops(graph: func.FuncOp) -> None:
    for op in graph.walk():
        if op.name == "stablehlo.while" and any(map(has_named_sizes, op.result_types)):
            cause = "this is a loop over tensors of symbolic sizes, which IREE 3.14 may miscompile"
            raise error_at(op, cause, ["export it for fixed sizes, with --dim"])


def _plain(type: Attribute) -> Attribute:
    assert isa(type, TensorType)
    return TensorType(type.element_type, type.shape)


def _make_portable(graph: func.FuncOp) -> None:
    """Only the names of its inputs and outputs stay, which other tools take as annotations."""
    graph.arg_attrs = _with_names(graph.arg_attrs, inputs_of(graph))
    graph.res_attrs = _with_names(graph.res_attrs, outputs_of(graph))
    for op in graph.walk():
        op.attributes = _foreign(op.attributes)
        for value in values_of(op):
            if has_named_sizes(value.type):
                retype(value, _plain(value.type))
    graph.update_function_type()


def _with_names(
    ports: ArrayAttr[DictionaryAttr] | None, names: Iterable[str]
) -> ArrayAttr[DictionaryAttr]:
    return ArrayAttr(
        DictionaryAttr(_foreign(port.data if port else {}) | {NAME: StringAttr(name)})
        for port, name in zip_longest(ports or (), names)
    )


def _foreign(attributes: Mapping[str, Attribute]) -> dict[str, Attribute]:
    return {name: x for name, x in attributes.items() if not name.startswith("tegula.")}
