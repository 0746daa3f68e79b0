"""Converts a model as far as its shapes are known, and says how to go on from there."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import onnx
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

from ...dialects.ccuo.folding import constant_source
from ...dialects.ccuo.graph import Graph, Tensor
from ...support.errors import TegulaError
from ...support.ir.ir_types import tensor_type
from ...support.ir.labels import name_hint
from ...support.ir.locations import describe, node_location
from ...support.ir.rewriting import fresh_name
from ...support.tensors.elements import Array, Shape, TensorSpec
from ..graph_breaks import GraphBreak, Subgraph
from ..importing import graph_module
from .functions import FunctionTable
from .node import Converter, Node
from .protos import name_of, names_used, opsets_of
from .reading import Stored
from .runtime_values import NeedsInputs, NeedsResult, NeedsValue, RuntimeValues
from .scope import GraphImport, Scope, usual_converter
from .unifying import ImportUnifier


@dataclass(frozen=True)
class Remainder:
    """The nodes from `start` on, and the tensors that they begin with."""

    model: onnx.ModelProto
    stored: Mapping[str, Stored]
    file: str
    inputs: Mapping[str, TensorSpec]
    unifier: ImportUnifier
    start: int = 0
    constants: Mapping[str, tuple[Array, Shape]] = field(
        default_factory=dict[str, tuple[Array, Shape]]
    )
    """Each with the shape that it is broadcast to."""
    known_values: tuple[Array, ...] = ()
    kept: str | None = None
    """The input that was computed along with the last known value."""

    def convert(self) -> Subgraph:
        proto, block = self.model.graph, self.empty_block()
        scope = self.scope(block, Graph(block.add_op), usual_converter)
        for position in range(self.start, len(proto.node)):
            try:
                scope.convert(proto.node[position], position)
            except NeedsInputs as need:
                pairs, needed = zip(self.inputs, block.args, strict=True), set(need.inputs)
                names = [name for name, argument in pairs if argument in needed]
                return Subgraph(None, self._fixing(names, self.obstacle(need, position)))
            except NeedsResult as need:
                return self._break_before(scope, block, position, need)
        try:
            results = [(output.name, scope[output.name]) for output in proto.output]
        except TegulaError as error:
            raise error.at(self.file) from None
        return Subgraph(self.module(block, results))

    def empty_block(self) -> Block:
        return Block(arg_types=map(tensor_type, self.inputs.values()))

    def scope(
        self, block: Block, graph: Graph, converter_for: Callable[[Node], Converter]
    ) -> Scope:
        """`graph` writes to `block`, whose arguments are the inputs."""
        graph.location = node_location(self.file, self.model.graph.name)
        functions, runtime_values = (
            FunctionTable(self.model.functions),
            RuntimeValues(self.known_values),
        )
        weights = {tensor.name: tensor for tensor in self.model.graph.initializer}
        conversion = GraphImport(
            self.file, functions, graph, runtime_values, converter_for, self.unifier
        )
        scope = Scope(conversion, opsets_of(self.model.opset_import), {**weights, **self.stored})
        for name, argument in zip(self.inputs, block.args, strict=True):
            argument.name_hint = name_hint(name)
            scope.tensors[name] = graph.tensor(argument)
        for name, (array, shape) in self.constants.items():
            scope.tensors[name] = graph.constant(array).broadcast(shape)
        runtime_values.kept = scope.tensors[self.kept] if self.kept else None
        return scope

    def module(self, block: Block, results: Sequence[tuple[str, Tensor]]) -> ModuleOp:
        location = node_location(self.file, self.model.graph.name)
        return graph_module(block, list(self.inputs), results, location)

    def obstacle(self, need: NeedsValue, position: int) -> TegulaError:
        node = self.model.graph.node[position]
        cause = f"{need.subject} decides a shape, but its value is known only at run time"
        location = describe(node_location(self.file, name_of(node, position)))
        return TegulaError(f"{node.op_type}: {cause}", location)

    def _fixing(self, names: Sequence[str], obstacle: TegulaError) -> GraphBreak:
        """These nodes again, with these inputs as constants."""

        def rest(values: Sequence[Array]) -> Subgraph:
            inputs = {name: spec for name, spec in self.inputs.items() if name not in names}
            fixed = {name: (x, x.shape) for name, x in zip(names, values, strict=True)}
            constants = {**self.constants, **fixed}
            return dataclasses.replace(self, inputs=inputs, constants=constants).convert()

        return GraphBreak(names, rest, obstacle)

    def _break_before(
        self, scope: Scope, block: Block, position: int, need: NeedsResult
    ) -> Subgraph:
        """A module that ends before this node, with the deciding value and all that is live."""
        proto = self.model.graph
        needed = names_used(proto.node[position:]) | {output.name for output in proto.output}
        given = self.inputs.keys() | self.constants.keys()
        needed -= scope.initializers.keys() - given
        live = {name: x for name, x in scope.tensors.items() if x and name in needed}
        kept = None
        if need.kept:
            live[kept := fresh_name(f"kept{position}", scope.tensors)] = need.kept
        constants = {n: (x.stored, x.shape) for n, x in live.items() if constant_source(x.value)}
        inputs = {name: x.spec for name, x in live.items() if name not in constants}
        deciding = fresh_name("answer", scope.tensors)
        results = [(name, live[name]) for name in inputs if name not in self.inputs]
        earlier = self.known_values if position == self.start else ()

        def rest(values: Sequence[Array]) -> Subgraph:
            known_values = (*earlier, *values)
            remainder = dataclasses.replace(
                self, inputs=inputs, start=position, constants=constants
            )
            return dataclasses.replace(remainder, known_values=known_values, kept=kept).convert()

        module = self.module(block, [*results, (deciding, need.tensor)])
        return Subgraph(module, GraphBreak([deciding], rest, self.obstacle(need, position)))
