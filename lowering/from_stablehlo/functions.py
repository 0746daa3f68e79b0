"""Converts a module's functions: first their calls and sizes, and then each op."""

from collections.abc import Callable
from typing import cast

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import FunctionType, ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Block, Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import Rewriter
from xdsl.transforms.common_subexpression_elimination import cse
from xdsl.transforms.dead_code_elimination import region_dce

from ...dialects.ccuo.graph import Graph
from ...dialects.ccuo.operators.shape import Reshape
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.program.module import functions
from ...dialects.stablehlo import OPS, StablehloOp
from ...dialects.structured.tensor import ReshapeOp
from ...passes.graph.inline import InlineCalls
from ...support.corrections.symbols import lookup
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import blaming, error_at
from ...support.ir.rewriting import ancestors, ops_in
from ...support.ir.watching import as_one_rewrite
from ...support.python.lazy import import_all
from ...support.sizes.guards import current_assumptions
from . import converters
from .node import CONVERTERS, HloNode, converted, kind_of
from .sizes import name_arguments, solve_equalities

import_all(converters.__name__)


class _Convert(RewritePattern):
    def __init__(self, kind: str, graph: Graph) -> None:
        self.name = kind.removeprefix("stablehlo.")
        self.op_names = ["stablehlo.custom_call" if kind.startswith("@") else kind]
        self._kind, self._graph = kind, graph

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not isinstance(op, StablehloOp) or kind_of(op) != self._kind:
            return
        is_nested, guards = not isinstance(op.parent_op(), func.FuncOp), _count_guards()
        graph = Graph(rewriter.insert) if is_nested else self._graph
        graph.insert, graph.location = rewriter.insert, op.location
        results = converted(HloNode(op, graph), list(map(graph.tensor, op.operands))) or ()
        *_, module = ancestors(op)
        rewriter.replace(op, [], [x.value for x in results])
        if _count_guards() > guards:
            solve_equalities(cast(ModuleOp, module))


def _count_guards() -> int:
    return len(assumptions.guards) if (assumptions := current_assumptions()) else 0


def patterns() -> list[RewritePattern]:
    """For one function. They share a graph, which knows the sizes that it has bound to data."""
    graph = Graph(Block().add_op)
    return [_Convert(kind, graph) for kind in CONVERTERS]


def convert_functions(ctx: Context, module: ModuleOp, convert: Callable[[Operation], bool]) -> None:
    """`convert` applies the patterns."""
    with as_one_rewrite():  # Until all is converted, a type with `?` may meet one with sizes.
        for op in ops_in(module, OPS["stablehlo.composite"]):
            _open_composite(op)
        for reshape in ops_in(module, ReshapeOp):
            _as_dynamic_reshape(reshape)
        for function in functions(module):
            name_arguments(function)
        InlineCalls().apply(ctx, module)
        _take_in_reducers(module)
        _erase_unused(module)
        for function in functions(module):
            _require_supported_types(function)
            convert(function)
            _drop_renamings(function)
            end = function.get_return_op()
            results = end.operand_types if end else function.function_type.outputs.data
            function.function_type = FunctionType.from_lists(
                [x.type for x in function.args], results
            )
            region_dce(function.body)
        cse(module)  # JAX writes a norm's mean twice, and patterns ask for one value.


def _open_composite(op: StablehloOp) -> None:
    """It becomes the op of CHLO that it stands for, or else a call of its decomposition."""
    symbol = cast(SymbolRefAttr, op.properties["decomposition"])
    if not isinstance(callee := lookup(op, symbol), func.FuncOp) or callee.is_declaration:
        raise error_at(op, f"the decomposition {symbol} is no function of this module")
    signature = callee.function_type
    if (signature.inputs.data, signature.outputs.data) != (op.operand_types, op.result_types):
        raise error_at(op, f"the decomposition {symbol} has other types: {signature}")
    new: Operation = func.CallOp(symbol, op.operands, op.result_types)
    if (name := op.get("name")).startswith("chlo.") and name in CONVERTERS:
        given = op.get("composite_attributes", {})
        if given.keys() == OPS[name].PROPERTIES.keys() - {"is_stable"}:
            new = OPS[name](op.operands, op.result_types, **given)
    new.location = op.location
    Rewriter.replace_op(op, new)


def _as_dynamic_reshape(op: ReshapeOp) -> None:
    """IREE lacks `dynamic_reshape`, so what is written for it has `tensor.reshape` instead."""
    if isinstance(op.shape.owner, StablehloOp):
        new = OPS["stablehlo.dynamic_reshape"](op.operands, op.result_types)
        new.location = op.location
        Rewriter.replace_op(op, new)


def _take_in_reducers(module: ModuleOp) -> None:
    """JAX writes a `reduce_window` of symbolic sizes as a custom call that names its body."""
    reducers = set[func.FuncOp]()
    for op in ops_in(module, StablehloOp):
        if kind_of(op) == "@stablehlo.dynamic_reduce_window":
            named = [
                lookup(op, x)
                for x in op.get("called_computations", ())
                if isinstance(x, SymbolRefAttr)
            ]
            if (
                len(named) != 1
                or not isinstance(named[0], func.FuncOp)
                or len(named[0].body.blocks) != 1
            ):
                raise error_at(
                    op, "a 'dynamic_reduce_window' must name the function that is its body"
                )
            op.add_region(named[0].body.clone())
            reducers.add(named[0])
    for function in reducers:
        Rewriter.erase_op(function)


def _drop_renamings(function: func.FuncOp) -> None:
    """The reshapes between sizes that have since been given one name."""
    for op in ops_in(function, OperatorOp):
        if op.CONTRACT is Reshape and op.operand_types == op.result_types:
            Rewriter.replace_op(op, [], op.operands)


def _erase_unused(module: ModuleOp) -> None:
    """Meshes mean nothing on one device, and a private function's `?` has no size of its own."""
    used = {op.properties.get("callee") for op in module.walk()}
    for op in list(module.ops):
        if op.name == "sdy.mesh":
            Rewriter.erase_op(op)
    for function in functions(module):
        is_private = function.sym_visibility == StringAttr("private")
        if (
            is_private
            and ops_in(function, StablehloOp)
            and SymbolRefAttr(function.sym_name) not in used
        ):
            Rewriter.erase_op(function)


def _require_supported_types(function: func.FuncOp) -> None:
    """So that complex numbers are refused as such, and not for the first op on them."""
    for op in ops_in(function, StablehloOp):
        with blaming(op):
            for type in (*op.operand_types, *op.result_types):
                spec_of(type)
