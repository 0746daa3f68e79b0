"""One call of an ATen operator as its converter sees it, and the table of converters."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

import numpy as np
from torch import fx

from ...dialects.ccuo.folding import known_array
from ...dialects.ccuo.graph import Graph, Tensor
from ...dialects.ccuo.operators.assertions import Check
from ...dialects.ccuo.tolerance import working_type
from ...support.sizes import Size
from ...support.tensors.elements import BOOL, I32, I64, Element, Shape, TensorSpec
from .casting import cast_as_pytorch

TensorOrNumber: TypeAlias = Tensor | float
Tensors: TypeAlias = Sequence[Tensor]
"""Those that are not wanted may be left off the end."""


@dataclass(frozen=True)
class Call:
    """`name` is the operator's, without its overload. PyTorch says what its `results` are."""

    node: fx.Node
    name: str
    graph: Graph
    results: Sequence[TensorSpec]
    wanted: Container[int]

    @property
    def shape(self) -> Shape:
        return self.results[0].shape

    @property
    def element(self) -> Element:
        return self.results[0].element

    def typed(self, value: TensorOrNumber, element: Element | None = None) -> Tensor:
        """A tensor or a number in this type, which by default is the result's."""
        if isinstance(value, Size):
            value = self.graph.scalar(value, I64)
        tensor = value if isinstance(value, Tensor) else self.graph.constant(np.array(value))
        return cast_as_pytorch(tensor, element or self.element)

    def working(self, value: TensorOrNumber) -> Tensor:
        """In the type in which the result is computed, which ATen calls opmath."""
        return self.typed(value, I32 if self.element == BOOL else working_type(self.element))

    def promoted(self, value: TensorOrNumber) -> Tensor:
        """Like `working`, but rounded to the result's type first, as most operands are."""
        return self.working(self.typed(value))

    def filled(self, value: TensorOrNumber, shape: Shape) -> Tensor:
        return self.typed(value).broadcast(shape)


def checked(x: Tensor, condition: Tensor, message: str) -> Tensor:
    """x, in a program that fails with this message unless the condition holds everywhere."""
    known = known_array(condition.value)
    return x if known is not None and known.all() else x.graph.apply(Check(message), x, condition)


def along(x: Tensor, dim: int) -> tuple[Tensor, int]:
    """x and its axis `dim`, counted from the front. To PyTorch, a scalar has one axis too."""
    x = x.reshape(x.shape or (1,))
    return x, dim % x.spec.rank


Converter: TypeAlias = Callable[..., Tensor | Tensors]
"""Takes the call, and then every argument of the operator's schema, in order.

The importer casts what it gives to the results' types, and adds or drops axes of extent 1.
"""

ConverterT = TypeVar("ConverterT", bound=Converter)
CONVERTERS: dict[str, Converter] = {}


def converts(*names: str) -> Callable[[ConverterT], ConverterT]:
    """A name is such as `relu` for the default overload, `add.Tensor`, or `prims::iota`."""

    def register(converter: ConverterT) -> ConverterT:
        CONVERTERS.update({name if "::" in name else f"aten::{name}": converter for name in names})
        return converter

    return register


def overloads(names: str | Sequence[str], *suffixes: str) -> list[str]:
    """Each of these overloads of each operator."""
    listed = [names] if isinstance(names, str) else names
    return [f"{name}.{suffix}" for name in listed for suffix in suffixes]
