"""Converts nodes of an FX graph, for given types of the tensors and values of the numbers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, cast

import torch
from torch import fx
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import has_free_symbols
from torch.fx.node import map_aggregate, map_arg
from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.ir import Block

from ...dialects.ccuo.graph import Graph, Tensor
from ...dialects.ccuo.ops import contract_named
from ...dialects.program.module import ENTRY
from ...support.errors import TegulaError
from ...support.ir.ir_types import tensor_type
from ...support.ir.labels import name_hint
from ...support.ir.locations import describe, node_location
from ...support.python.lazy import import_all
from ...support.tensors.elements import BOOL, TensorSpec
from ..importing import graph_module
from . import converters
from .call import CONVERTERS as CONVERTERS
from .call import Call
from .casting import cast_as_pytorch
from .logs import quietly
from .nodes import arguments_of, is_arithmetic, is_item, location_of, overload_of, qualified, traced
from .schemas import NAMESPACE, instance_of, operands_of
from .tensors import dtype_of, spec_of

FAMILIES = import_all(converters.__name__)


class Function:
    """A module's one function, while it is being written."""

    def __init__(self, location: LocationAttr) -> None:
        self._block, self._location, self._inputs = Block(), location, list[str]()
        self.graph = Graph(self._block.add_op, location)

    def input(self, name: str, spec: TensorSpec) -> Tensor:
        argument = self._block.insert_arg(tensor_type(spec), len(self._inputs))
        argument.name_hint = name_hint(name)
        self._inputs.append(name)
        return self.graph.tensor(argument)

    def module(self, outputs: Mapping[str, Tensor]) -> ModuleOp:
        return graph_module(self._block, self._inputs, list(outputs.items()), self._location)


class FxImporter(Function):
    """`values` has a tensor, a number or a list for each node. Messages call the graph `file`."""

    def __init__(self, file: str) -> None:
        super().__init__(node_location(file, ENTRY))
        self.values: dict[fx.Node, Any] = {}
        self._file, self._fakes = file, FakeTensorMode()

    def convert(self, nodes: Iterable[fx.Node]) -> None:
        for node in nodes:
            self.graph.location = location_of(node, self._file)
            try:
                self.values[node] = self._value(node)
            except TegulaError as error:
                message = f"{qualified(node)}: {error.message}"
                raise TegulaError(message, describe(self.graph.location), error.notes) from None

    def _value(self, node: fx.Node) -> Any:
        if is_item(node):
            return self.values[node.all_input_nodes[0]][node.args[1]]
        if is_arithmetic(node):
            return self._traced(node)
        example: Any = node.meta.get("val")
        specs = specs_of(example)
        if has_free_symbols(example):
            # Its types stay as traced, whatever autocast or the default type would now make them.
            now = self._traced(node)
            if isinstance(specs, TensorSpec):
                specs = specs.reshaped(now.shape)
            else:
                specs = [spec.reshaped(x.shape) for spec, x in zip(specs, now, strict=True)]
        return converted(node, self.graph, self.values.__getitem__, specs)

    def _traced(self, node: fx.Node) -> Any:
        """What PyTorch makes of the node at these sizes, with tensors that have no elements."""

        def fake(value: Any) -> Any:
            if not isinstance(value, Tensor):
                return value
            return torch.empty(value.shape, dtype=dtype_of(value.element), device="cpu")

        given: Any = map_arg((node.args, node.kwargs), self.values.__getitem__)
        try:
            with self._fakes, quietly():
                args, kwargs = map_aggregate(given, fake)
                return cast(Any, node.target)(*args, **kwargs)
        except (RuntimeError, ArithmeticError, IndexError, ValueError, AssertionError) as error:
            raise TegulaError(str(error).partition("\n")[0]) from None


def has_converter(node: fx.Node) -> bool:
    return (name := qualified(node)) in CONVERTERS or name.startswith(f"{NAMESPACE}::")


def traced_spec(tensor: torch.Tensor) -> TensorSpec:
    """With numbers for its sizes. Even one that tracing has since fixed may still be a `SymInt`."""
    return spec_of(tensor).reshaped(map(traced, tensor.shape))


def specs_of(
    example: torch.Tensor | Sequence[torch.Tensor] | None,
) -> TensorSpec | list[TensorSpec]:
    if example is None:  # An assertion.
        return TensorSpec((), BOOL)
    return (
        traced_spec(example) if isinstance(example, torch.Tensor) else [*map(traced_spec, example)]
    )


def converted(
    node: fx.Node,
    graph: Graph,
    value_of: Callable[[fx.Node], Any],
    expected: TensorSpec | list[TensorSpec],
) -> Tensor | Sequence[Tensor | None]:
    """The node's result, or a list in which those that nothing uses may be None."""
    overload, is_single = cast(Any, overload_of(node)), isinstance(expected, TensorSpec)
    specs = [expected] if isinstance(expected, TensorSpec) else expected
    items = [cast(int, user.args[1]) for user in node.users if is_item(user) and user.users]
    args, kwargs = cast(Any, map_arg((node.args, node.kwargs), value_of))
    arguments, name = arguments_of(overload, args, kwargs), overload.overloadpacket.__name__
    if overload.namespace == NAMESPACE:
        contract = contract_named(name)
        operands = operands_of(arguments[: len(contract.operands)])
        made = graph.apply_all(instance_of(contract, kwargs), operands)
    else:
        made = CONVERTERS[qualified(node)](Call(node, name, graph, specs, items), *arguments)
    results = [made] if isinstance(made, Tensor) else made
    if max(items, default=0) >= len(results):
        raise TegulaError(f"only the first {len(results)} of its results can be computed")
    fitted = [_fitted(*pair) for pair in zip(results, specs, strict=False)]
    return fitted[0] if is_single else [*fitted, *[None] * (len(specs) - len(fitted))]


def _fitted(x: Tensor, spec: TensorSpec) -> Tensor:
    if [n for n in x.shape if n != 1] != [n for n in spec.shape if n != 1]:
        raise TegulaError(f"it would give {x.spec} here, where PyTorch gives {spec}")
    return cast_as_pytorch(x, spec.element).reshape(spec.shape)
