"""A fragment of a graph as a source to compile, whose dimensions are PyTorch's symbols."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import fx
from xdsl.dialects.builtin import ModuleOp, StringAttr

from ...dialects.program.module import SUBGRAPH
from ...dialects.program.signature import Port
from ...lowering.from_torch.importer import FxImporter
from ...lowering.from_torch.nodes import digest_of_graph
from ...lowering.from_torch.partition import Fragment
from ...lowering.from_torch.symbols import SizeSymbols, expression_of
from ...lowering.from_torch.tensors import array_of, spec_of
from ...support.sizes import Size, evaluated
from ...support.sizes.guards import Assumptions, SizeCondition, assuming
from ...support.sizes.size import polynomial_of
from ...support.tensors.elements import BOOL, U8, Array

FILE = "<torch.compile>"

_MOST = 2**31 - 1  # Sizes are taken to fit in 32 bits.


def _is_size(node: fx.Node, value: object) -> bool:
    is_varying = expression_of(node.meta.get("val")) is not None
    return is_varying and type(value) is int and abs(value) <= _MOST


def constant_part(node: fx.Node, value: Any) -> object:
    """What a source takes an argument to keep: of a size its sign, of another number its value."""
    if isinstance(value, torch.Tensor):
        return None
    return value < 0 if _is_size(node, value) else repr(value)


class _Occurrence(NamedTuple):
    """An extent of an argument, or an argument that is a number: as it was traced, and as it is."""

    node: fx.Node
    position: str
    example: Any
    value: Any


def _occurrences(node: fx.Node, value: Any) -> Iterator[_Occurrence]:
    if not isinstance(value, torch.Tensor):
        yield _Occurrence(node, node.name, node.meta.get("val"), value)
        return
    for axis, example in enumerate(_shape(node, value)):
        yield _Occurrence(node, f"{node.name}.{axis}", example, value.shape[axis])


class FragmentSource:
    """For calls like the one that has `given` these arguments, whose sizes are the `typical` ones.

    A program learns its sizes from shapes. So an integer that is no extent of a tensor reaches it
    as the number of rows of an empty matrix.
    """

    optional = ()

    def __init__(
        self,
        fragment: Fragment,
        given: Mapping[fx.Node, Any],
        weights: Mapping[fx.Node, Array],
        subgraph: str,
    ) -> None:
        self._fragment, self._weights, self._subgraph = fragment, weights, subgraph
        self._symbols, self.typical = SizeSymbols(), dict[str, int]()
        self._minima: dict[str, int] = {}
        self._numbers = {n: x for n, x in given.items() if not isinstance(x, torch.Tensor)}
        self._tensors = [x for x in given if x not in weights and x not in self._numbers]
        self._integers = self._name_sizes(given)
        self._numbers |= {
            node: self._symbols.size(node.meta["val"])
            for node, value in self._numbers.items()
            if _is_size(node, value)
        }
        self.inputs = [self._port(node, given[node]) for node in self._tensors]
        self.inputs += [Port(x.name, (size, 0), U8) for x, size in self._integers.items()]
        self.outputs = [self._port(node, node.meta.get("val")) for node in fragment.outputs]

    def _name_sizes(self, given: Mapping[fx.Node, Any]) -> dict[fx.Node, int]:
        """Gives the magnitudes of the integer arguments that have got a name of their own."""
        found = [
            each
            for node in (*self._weights, *self._tensors, *self._numbers)
            for each in _occurrences(node, given[node])
            if expression_of(each.example) is not None
        ]
        found.sort(key=lambda each: not each.example.node.expr.is_Symbol)
        integers: dict[fx.Node, int] = {}
        for node, position, example, value in found:
            expression = example.node.expr
            if node in self._weights or not (node in self._tensors or _is_size(node, value)):
                self._symbols.sizes.setdefault(expression, value)
            elif self._symbols.exact_size(example) is None:
                name = str(expression) if expression.is_Symbol else position
                self._symbols.sizes[expression] = Size.named(name) * (-1 if value < 0 else 1)
                self.typical[name] = abs(value)
                self._minima[name] = 1 if value < 0 else _minimum(example)
                if node in self._numbers:
                    integers[node] = Size.named(name)
        return integers

    def _port(self, node: fx.Node, tensor: torch.Tensor | None) -> Port:
        if tensor is None:  # An assertion.
            return Port(node.name, (), BOOL)
        sizes = enumerate(map(self._symbols.exact_size, _shape(node, tensor)))
        shape = tuple(f"{node.name}.{axis}" if size is None else size for axis, size in sizes)
        return Port(node.name, shape, spec_of(tensor).element)

    def arrays(self, given: Mapping[fx.Node, Any]) -> dict[str, Array]:
        """The inputs for a call."""
        empty = {x.name: np.empty((abs(given[x]), 0), U8.dtype) for x in self._integers}
        return {node.name: array_of(given[node]) for node in self._tensors} | empty

    def overriding(self, names: Collection[str]) -> "FragmentSource":
        return self

    def digest(self) -> str:
        return digest_of_graph(self._fragment.nodes, {x.name: y for x, y in self._weights.items()})

    def module(self, dims: Mapping[str, int], typical: Mapping[str, int] | None = None) -> ModuleOp:
        sizes = self.typical | dict(typical or {})
        assumptions = Assumptions({name: sizes[name] for name in self.typical if name not in dims})
        conversion = FxImporter(FILE, self._symbols.given(dims))
        values = conversion.values
        with assuming(assumptions):
            for name, size in assumptions.typical.items():
                if 0 < (low := self._minima[name]) <= size:
                    assumptions.assume(SizeCondition(polynomial_of(low - Size.named(name)), "<="))
            inputs = [conversion.input(x.name, x.given(dims).spec) for x in self.inputs]
            values.update(zip(self._tensors, inputs, strict=False))
            values.update((x, conversion.graph.constant(y)) for x, y in self._weights.items())
            values.update((node, evaluated(x, dims)) for node, x in self._numbers.items())
            conversion.convert(self._fragment.nodes)
            module = conversion.module({x.name: values[x] for x in self._fragment.outputs})
        # Even a graph's only fragment may be one of many, since Dynamo breaks models into graphs.
        module.attributes[SUBGRAPH] = StringAttr(self._subgraph)
        return module


def _shape(node: fx.Node, tensor: torch.Tensor) -> tuple[Any, ...]:
    """As it was traced."""
    return tuple(node.meta.get("val", tensor).shape)


def _minimum(example: Any) -> int:
    """The least that Dynamo's own guards let through, which is usually 2."""
    return int(max(example.node.shape_env.bound_sympy(example.node.expr).lower, 0))
