"""Converts a model's main graph to a module."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import onnx
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.transforms.dead_code_elimination import dce

from ...dialects.ccuo.bindings import drop_unused_bindings
from ...dialects.ccuo.graph import Graph, Tensor
from ...dialects.program.signature import RANDOM_STREAM
from ...support.errors import TegulaError
from ...support.ir.assumptions import set_assumptions
from ...support.ir.ir_types import tensor_type
from ...support.ir.labels import name_hint
from ...support.ir.locations import describe, node_location
from ...support.sizes.guards import Assumptions, current_assumptions
from ...support.tensors.elements import Array, TensorSpec
from ..deciding_values import NeedsValues
from ..importing import graph_module
from .functions import FunctionTable
from .protos import name_of, opsets_of
from .reading import Stored
from .runtime_values import NeedsInputs, NeedsResult, RuntimeValues
from .scope import GraphImport, Scope
from .streams import DrawSite
from .unifying import ImportUnifier
from .values import as_tensor


@dataclass(frozen=True)
class MainGraph:
    """Unless it `binds` sizes to data, it is specialised on every value that decides a shape."""

    model: onnx.ModelProto
    stored: Mapping[str, Stored]
    file: str
    inputs: Mapping[str, TensorSpec]
    names: Mapping[str, int]
    """Those in the inputs' shapes, each with the typical value that it has by default."""
    typical: Mapping[str, int]
    binds: bool
    fixed: Mapping[str, Array] = field(default_factory=dict[str, Array])
    """The inputs whose values are known."""
    answers: tuple[Array, ...] = ()
    """The values of the computed tensors that converters ask for, in that order."""

    def module(self) -> ModuleOp:
        unifier = ImportUnifier(self.names, self.typical, spare_nodes=len(self.model.graph.node))
        (block, results), assumptions = unifier.run(lambda: self._convert(unifier))
        return self._module(block, results, assumptions)

    def _convert(self, unifier: ImportUnifier) -> tuple[Block, list[tuple[str, Tensor]]]:
        proto, block = self.model.graph, Block(arg_types=map(tensor_type, self.inputs.values()))
        scope, assumptions = self._scope(block, unifier), current_assumptions() or Assumptions()
        assumptions.typical |= {k: v for k, v in self.typical.items() if k not in self.names}
        for position, node in enumerate(proto.node):
            try:
                scope.convert(node, position)
            except (NeedsInputs, NeedsResult) as need:
                raise self._obstacle(need, block, position, assumptions) from None
        try:
            names = [output.name for output in proto.output]
            return block, [(name, as_tensor(scope[name], f"output {name!r}")) for name in names]
        except TegulaError as error:
            raise error.at(self.file) from None

    def _scope(self, block: Block, unifier: ImportUnifier) -> Scope:
        graph = Graph(block.add_op, node_location(self.file, self.model.graph.name))
        functions = FunctionTable(self.model.functions)
        values = RuntimeValues(self.answers, binds=self.binds)
        weights = {tensor.name: tensor for tensor in self.model.graph.initializer}
        conversion = GraphImport(self.file, functions, graph, values, unifier)
        scope = Scope(conversion, opsets_of(self.model.opset_import), {**weights, **self.stored})
        for name, argument in zip(self.inputs, block.args, strict=True):
            argument.name_hint = name_hint(name)
            scope.tensors[name] = graph.tensor(argument)
        scope.tensors.update((name, graph.constant(array)) for name, array in self.fixed.items())
        if RANDOM_STREAM in self.inputs:
            scope.site = DrawSite(as_tensor(scope[RANDOM_STREAM], "the stream"))
        return scope

    def _module(
        self, block: Block, results: Sequence[tuple[str, Tensor]], assumptions: Assumptions
    ) -> ModuleOp:
        location = node_location(self.file, self.model.graph.name)
        module = graph_module(block, list(self.inputs), results, location)
        set_assumptions(module, assumptions)
        while drop_unused_bindings(module):
            dce(module)
        return module

    def _obstacle(
        self, need: NeedsInputs | NeedsResult, block: Block, position: int, assumptions: Assumptions
    ) -> NeedsValues:
        node = self.model.graph.node[position]
        cause = f"{need.subject} decides a shape, but its value is known only at run time"
        location = describe(node_location(self.file, name_of(node, position)))
        if isinstance(need, NeedsInputs):
            pairs = zip(self.inputs, block.args, strict=True)
            deciding, probe = [name for name, argument in pairs if argument in need.inputs], None
        else:
            deciding = [need.subject]
            probe = self._module(block, [(need.subject, need.tensor)], assumptions)

        def resume(values: Sequence[Array]) -> ModuleOp:
            if probe:
                return dataclasses.replace(self, answers=(*self.answers, *values)).module()
            fixed = {**self.fixed, **dict(zip(deciding, values, strict=True))}
            return dataclasses.replace(self, fixed=fixed, answers=()).module()

        return NeedsValues(f"{node.op_type}: {cause}", location, deciding, probe, resume)
