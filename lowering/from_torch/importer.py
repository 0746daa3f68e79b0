"""Converts nodes of an FX graph, whose tensors and integers may have symbolic sizes."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, cast

import torch
from torch import fx
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import has_free_symbols
from torch.fx.node import map_aggregate, map_arg
from torch.utils._pytree import tree_leaves
from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.ir import Block
from xdsl.transforms.dead_code_elimination import dce

from ...dialects.ccuo.bindings import drop_unused_bindings
from ...dialects.ccuo.graph import Graph, Tensor
from ...dialects.ccuo.operators.shape import Slice
from ...dialects.ccuo.ops import contract_named
from ...dialects.program.module import ENTRY
from ...support.errors import TegulaError
from ...support.ir.assumptions import set_assumptions
from ...support.ir.ir_types import tensor_type
from ...support.ir.labels import name_hint
from ...support.ir.locations import describe, node_location
from ...support.maths.shapes import SizeMismatch
from ...support.python.lazy import import_all
from ...support.sizes import Size, is_static, require_equal
from ...support.sizes.guards import Assumptions, asking_for, current_assumptions
from ...support.tensors.elements import BOOL, Shape, TensorSpec
from ..importing import graph_module
from . import converters
from .arithmetic import are_equal, as_operand, computed, is_symbolic, required
from .call import CONVERTERS as CONVERTERS
from .call import Call
from .casting import cast_as_pytorch
from .logs import quietly
from .nodes import (
    arguments_of,
    depends_on_data,
    is_arithmetic,
    is_item,
    is_read_as_size,
    location_of,
    overload_of,
    qualified,
    traced,
)
from .schemas import NAMESPACE, instance_of, operands_of
from .symbols import SizeSymbols, expression_of
from .tensors import dtype_of, spec_of

Specs: TypeAlias = TensorSpec | list[TensorSpec]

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
        """It keeps the guards so far."""
        module = graph_module(self._block, self._inputs, list(outputs.items()), self._location)
        set_assumptions(module, current_assumptions() or Assumptions())
        while drop_unused_bindings(module):
            dce(module)
        return module


class FxImporter(Function):
    """`values` has a tensor, a number or a list for each node. Messages call the graph `file`."""

    def __init__(self, file: str, symbols: SizeSymbols) -> None:
        super().__init__(node_location(file, ENTRY))
        self.values: dict[fx.Node, Any] = {}
        self._file, self._symbols, self._fakes = file, symbols, FakeTensorMode()

    def convert(self, nodes: Iterable[fx.Node]) -> None:
        for node in nodes:
            self.graph.location = location_of(node, self._file)
            try:
                with asking_for(lambda: describe(self.graph.location)):
                    self.values[node] = self._value(node)
            except TegulaError as error:
                message = f"{qualified(node)}: {error.message}"
                raise TegulaError(message, describe(self.graph.location), error.notes) from None

    def _value(self, node: fx.Node) -> Any:
        if is_item(node):
            return self.values[node.all_input_nodes[0]][node.args[1]]
        if is_arithmetic(node):
            return self._number(node)
        if is_read_as_size(node):
            size = self.graph.bind_size(self.values[node.all_input_nodes[0]], node.name)
            return self._defined(node.meta["val"], size)
        operands = {x: as_operand(self.values[x]) for x in node.all_input_nodes}
        specs = self._specs(node, operands)
        results = self._converted(node, operands, specs)
        if depends_on_data(node) and isinstance(specs, TensorSpec):
            pairs = (
                zip(node.meta["val"].shape, results[0].shape, strict=False) if specs.rank else ()
            )
            for example, size in pairs:
                if self._is_new(example):
                    self._defined(example, size)
            specs = specs_of(node.meta.get("val"), self._symbols.size)
        return fitted(results, specs)

    def _is_new(self, number: Any) -> bool:
        expression = expression_of(number)
        return expression is not None and not self._symbols.knows(expression)

    def _defined(self, number: Any, size: int) -> int:
        """PyTorch may know from an assertion that a size from data equals an older one."""
        if self._is_new(number):
            self._symbols.sizes[number.node.expr] = size
        known = self._symbols.size(number)
        require_equal(size, known, "a size from data is not what the program asserts")
        return known

    def _specs(self, node: fx.Node, operands: Mapping[fx.Node, Any]) -> Specs:
        """A size that this node takes from data has a stand-in."""
        example: Any = node.meta.get("val")
        if depends_on_data(node):
            unknown = Size.named(node.name)
            return specs_of(
                example, lambda n: unknown if self._is_new(n) else self._symbols.size(n)
            )
        varies = has_free_symbols(example) or any(map(_is_resized, operands, operands.values()))
        if varies and example is not None and all(map(_is_static, operands.values())):
            # PyTorch's formulas assume that no size is 0 or 1. Its types stay as traced, whatever
            # autocast or the default type would now make them.
            now, specs = self._traced(node, operands), specs_of(example, traced)
            if isinstance(specs, TensorSpec):
                return specs.reshaped(now.shape)
            return [spec.reshaped(x.shape) for spec, x in zip(specs, now, strict=True)]
        return specs_of(example, self._symbols.size)

    def _converted(
        self, node: fx.Node, operands: Mapping[fx.Node, Any], specs: Specs
    ) -> Sequence[Tensor]:
        """Two extents that only a guard of PyTorch's makes equal must first be written alike."""
        tried: set[frozenset[int]] = set()
        while True:
            try:
                return converted(node, self.graph, operands.__getitem__, specs)
            except SizeMismatch as mismatch:
                if (pair := frozenset(mismatch.sizes)) in tried or not are_equal(*mismatch.sizes):
                    raise
                tried.add(pair)
                old, new = sorted(mismatch.sizes, key=is_static)
                operands = {key: _replacing(x, old, new) for key, x in operands.items()}

    def _number(self, node: fx.Node) -> Any:
        """Arithmetic on sizes leaves no op, and an assertion about them leaves a guard."""
        given: Any = map_arg((node.args, node.kwargs), self.values.__getitem__)
        args, kwargs = given
        match qualified(node), args:
            case "aten::sym_size.int", (x, axis):
                return x.shape[axis]
            case "aten::sym_numel", (x,):
                return x.spec.count
            case _ if not any(map(is_symbolic, tree_leaves(args, is_symbolic))):
                return self._traced(node, self.values)
            case "aten::_assert_scalar", (claim, message):
                return required(claim, message)
            case "aten::sym_constrain_range" | "aten::sym_constrain_range_for_size", (size,):
                for bound, relation in (
                    (kwargs.get("min"), operator.ge),
                    (kwargs.get("max"), operator.le),
                ):
                    if bound is not None:
                        required(computed(relation, size, bound), "a size is out of its range")
                return None
            case "sym_sum", _:
                return sum(tree_leaves(args))
            case _:
                try:
                    return computed(cast(Any, node.target), *args)
                except (ArithmeticError, ValueError) as error:
                    raise TegulaError(str(error)) from None

    def _traced(self, node: fx.Node, operands: Mapping[fx.Node, Any]) -> Any:
        """What PyTorch makes of the node at these sizes, with tensors that have no elements."""

        def fake(value: Any) -> Any:
            if not isinstance(value, Tensor):
                return value
            return torch.empty(value.shape, dtype=dtype_of(value.element), device="cpu")

        given: Any = map_arg((node.args, node.kwargs), operands.__getitem__)
        try:
            with self._fakes, quietly():
                args, kwargs = map_aggregate(given, fake)
                return cast(Any, node.target)(*args, **kwargs)
        except (RuntimeError, ArithmeticError, IndexError, ValueError, AssertionError) as error:
            raise TegulaError(str(error).partition("\n")[0]) from None


def _is_static(value: Any) -> bool:
    return value.spec.is_static if isinstance(value, Tensor) else is_static(value)


def _is_resized(node: fx.Node, value: Any) -> bool:
    """Whether it is a tensor of another shape than it was traced with."""
    example: Any = node.meta.get("val")
    if not (isinstance(value, Tensor) and isinstance(example, torch.Tensor)):
        return False
    return has_free_symbols(example) or value.shape != traced_spec(example).shape


def _with_shape(x: Tensor, shape: Shape) -> Tensor:
    """The guards must make it equal to x's own."""
    return x if shape == x.shape else x.apply(Slice.leading(shape))


def _replacing(x: Any, old: int, new: int) -> Any:
    if not isinstance(x, Tensor):
        return x
    return _with_shape(x, tuple(new if extent == old else extent for extent in x.shape))


def has_converter(node: fx.Node) -> bool:
    return (name := qualified(node)) in CONVERTERS or name.startswith(f"{NAMESPACE}::")


def traced_spec(tensor: torch.Tensor) -> TensorSpec:
    """With numbers for its sizes. Even one that tracing has since fixed may still be a `SymInt`."""
    return spec_of(tensor).reshaped(map(traced, tensor.shape))


def specs_of(
    example: torch.Tensor | Sequence[torch.Tensor] | None, size_of: Callable[[Any], int]
) -> Specs:
    def spec(tensor: torch.Tensor) -> TensorSpec:
        return spec_of(tensor).reshaped(map(size_of, tensor.shape))

    if example is None:  # An assertion.
        return TensorSpec((), BOOL)
    return spec(example) if isinstance(example, torch.Tensor) else [*map(spec, example)]


def converted(
    node: fx.Node, graph: Graph, value_of: Callable[[fx.Node], Any], expected: Specs
) -> Sequence[Tensor]:
    """The node's results as its converter gives them."""
    overload = cast(Any, overload_of(node))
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
    return results


def fitted(results: Sequence[Tensor], expected: Specs) -> Tensor | Sequence[Tensor | None]:
    """In PyTorch's types. In a list, those that nothing uses may be None."""
    if isinstance(expected, TensorSpec):
        return _fitted(results[0], expected)
    made = [_fitted(*pair) for pair in zip(results, expected, strict=False)]
    return [*made, *[None] * (len(expected) - len(made))]


def _fitted(x: Tensor, spec: TensorSpec) -> Tensor:
    """A guard keeps out the sizes at which PyTorch's formula for the shape is wrong."""
    ours, theirs = x.shape, spec.shape
    if len(ours) != len(theirs) or is_static(*ours, *theirs):
        ours, theirs = (tuple(n for n in shape if n != 1) for shape in (ours, theirs))
    if len(ours) != len(theirs) or not all(map(are_equal, ours, theirs)):
        raise TegulaError(f"it would give {x.spec} here, where PyTorch gives {spec}")
    if ours != theirs:
        x = _with_shape(x.reshape(ours), theirs)
    return cast_as_pytorch(x, spec.element).reshape(spec.shape)
