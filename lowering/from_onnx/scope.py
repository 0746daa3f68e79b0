"""Converts the nodes of a graph, of the graphs in their attributes, and of functions."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import onnx

from ...dialects.ccuo.constants import ConstantOp, WeightAttr
from ...dialects.ccuo.graph import Graph, Tensor
from ...support.errors import TegulaError
from ...support.ir.ir_types import tensor_type
from ...support.ir.locations import describe, node_location
from ...support.sizes.guards import asking_for
from .functions import FunctionTable, instantiated
from .node import CONVERTERS, Node, Outputs
from .protos import array_of, domain_of, name_of, opsets_of, qualified, subgraphs
from .reading import Stored
from .runtime_values import RuntimeValues
from .streams import DrawSite
from .structure import check_depth
from .unifying import ImportUnifier
from .values import Value, flattened, regrouped

# Opsets in which the checker lacks an operator, and a later one that has the same signature.
_CHECKED_AS = {
    "GroupNormalization": (range(18, 21), 21),  # Its first version is withdrawn.
    "LayerNormalization": (range(17), 17),  # ONNX Runtime's optimiser writes it into any opset.
}


@dataclass
class GraphImport:
    """What all scopes of one graph share. `file` is what messages call the model."""

    file: str
    functions: FunctionTable
    graph: Graph
    runtime_values: RuntimeValues
    unifier: ImportUnifier
    nodes: int = 0
    """How many have been converted."""


@dataclass
class Scope:
    """The tensors that nodes can name. In a function, those of inputs not given are None."""

    conversion: GraphImport
    opsets: Mapping[str, int]
    initializers: Mapping[str, onnx.TensorProto | Stored]
    tensors: dict[str, Value | None] = field(default_factory=dict[str, Value | None])
    outer: Scope | None = None
    caller: str | None = None
    """The node whose standard function this is, and which takes the blame for it."""
    depth: int = 0
    site: DrawSite = field(default_factory=DrawSite)

    @property
    def graph(self) -> Graph:
        return self.conversion.graph

    @property
    def runtime_values(self) -> RuntimeValues:
        return self.conversion.runtime_values

    @property
    def converted_nodes(self) -> int:
        return self.conversion.nodes

    def are_equal(self, a: int, b: int) -> bool:
        return self.conversion.unifier.are_equal(a, b)

    def find(self, name: str) -> Value | None:
        if name not in self.tensors and name in self.initializers:
            self.tensors[name] = self._constant(self.initializers[name])
        if name in self.tensors or not name:
            return self.tensors.get(name)
        if self.outer is None:
            raise TegulaError(f"{name!r} is not an input, a weight or an earlier node's output")
        return self.outer.find(name)

    def _constant(self, initializer: onnx.TensorProto | Stored) -> Tensor:
        graph = self.conversion.graph
        if not isinstance(initializer, Stored):
            return graph.constant(array_of(initializer))
        weight, spec = initializer
        return graph.add(ConstantOp(WeightAttr(weight), tensor_type(spec)))[0]

    def __getitem__(self, name: str) -> Value:
        if (tensor := self.find(name)) is None:
            raise TegulaError(f"the output {name!r} is never computed")
        return tensor

    def convert(self, node: onnx.NodeProto, position: int) -> None:
        graph, name = self.conversion.graph, self.caller or name_of(node, position)
        graph.location = location = node_location(self.conversion.file, name)
        self.conversion.nodes += 1

        def origin() -> str:
            return describe(location) or ""

        try:
            with asking_for(origin):
                self._convert(node, name, origin)
        except TegulaError as error:
            if error.place:
                raise
            described = None if self.caller else describe(location)
            raise TegulaError(f"{node.op_type}: {error.message}", described, error.notes) from None
        except (ValueError, OverflowError, MemoryError) as error:  # From NumPy, when folding.
            message = f"{node.op_type}: its constant inputs are not valid: {error}"
            raise TegulaError(message, describe(location)) from None

    def _convert(self, proto: onnx.NodeProto, name: str, origin: Callable[[], str]) -> None:
        if not self.caller:
            self._check(proto)
        is_local = self.conversion.functions.local(proto) is not None

        values, opset = list(map(self.find, proto.input)), self.opsets.get(domain_of(proto), 0)

        def convert(tensors: Sequence[Tensor | None]) -> Outputs:
            inputs = regrouped(tensors, values)
            node = Node(proto, name, opset, inputs, self, self.site.at(proto))
            return (
                node.expanded()
                if is_local or qualified(proto) not in CONVERTERS
                else node.converted()
            )

        results = self.conversion.unifier.converted(convert, flattened(values), origin)
        for position, output in enumerate(proto.output):
            if output:
                if position >= len(results) or (results[position] is None and not is_local):
                    raise TegulaError(f"is not supported with output {position} ({output!r})")
                self.tensors[output] = results[position]

    def _check(self, node: onnx.NodeProto) -> None:
        """Against its schema."""
        if domain_of(node) or self.conversion.functions.local(node):
            return
        if not onnx.defs.has(node.op_type):  # Exporters put some operators of their own here.
            return
        if node.domain or any(subgraphs(node)):
            node = copy.deepcopy(node)
            node.domain = ""  # Of the standard domain's two names, the checker knows only this one.
            for graph in subgraphs(node):  # It would fail for the names that it takes from outside.
                graph.CopyFrom(onnx.GraphProto(name="unchecked"))
        context = onnx.checker.C.CheckerContext()
        opset = self.opsets.get("", 0)
        lacking, later = _CHECKED_AS.get(node.op_type, ((), opset))
        opset = later if opset in lacking else opset
        context.ir_version, context.opset_imports = onnx.IR_VERSION, {"": opset}
        try:
            onnx.checker.check_node(node, context)
        except onnx.checker.ValidationError as error:
            raise TegulaError(str(error).partition("\n")[0]) from None

    def inline(
        self, proto: onnx.GraphProto, arguments: Sequence[Value], site: DrawSite
    ) -> list[Value]:
        """The outputs of a graph that is an attribute of one of this scope's nodes."""
        if len(arguments) != len(proto.input):
            raise TegulaError(f"its graph takes {len(proto.input)} inputs, not {len(arguments)}")
        weights = {tensor.name: tensor for tensor in proto.initializer}
        depth = self.depth + 1
        inner = Scope(self.conversion, self.opsets, weights, {}, self, self.caller, depth, site)
        inner.tensors.update(zip((info.name for info in proto.input), arguments, strict=True))
        inner._convert_all(proto.node)
        return [inner[info.name] for info in proto.output]

    def call(self, node: Node) -> Outputs:
        """The outputs of the function that defines `node`: the model's own, or the standard's."""
        functions = self.conversion.functions
        specs = [x.spec if isinstance(x, Tensor) else None for x in node.inputs]
        local = functions.local(node.proto)
        function = local or functions.standard(node.proto, node.opset, specs)
        if local and any(node.inputs[len(local.input) :]):
            raise TegulaError(f"it takes {len(local.input)} inputs, but has {len(node.inputs)}")
        opsets = {**self.opsets, **opsets_of(function.opset_import)}
        caller = self.caller if local else node.name
        inner = Scope(self.conversion, opsets, {}, {}, None, caller, self.depth + 1, node.site)
        given = dict(zip(function.input, node.inputs, strict=False))
        inner.tensors.update(dict.fromkeys(function.input) | given)
        inner._convert_all(instantiated(function, node.proto))
        return [inner.tensors.get(name) for name in function.output]

    def _convert_all(self, nodes: Iterable[onnx.NodeProto]) -> None:
        check_depth(self.depth)
        location = self.conversion.graph.location
        try:
            for position, node in enumerate(nodes):
                self.convert(node, position)
        finally:
            self.conversion.graph.location = location
