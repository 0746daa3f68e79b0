"""Writes graphs as NumPy-style expressions, for importers, decompositions and passes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from ...support.elements import Array, Element, Shape, TensorSpec, convert
from ...support.errors import TegulaError
from ...support.ir_types import spec_of
from .constants import ConstantOp
from .contract import Contract
from .folding import fold
from .operators.arithmetic import Add, Cast, Div, Mul, Sub
from .operators.shape import Broadcast, Reshape, Transpose
from .ops import build


@dataclass(frozen=True)
class Graph:
    """Hands each new op to `insert`. Operators on constants are folded instead."""

    insert: Callable[[Operation], object]

    def tensor(self, value: SSAValue) -> Tensor:
        return Tensor(self, value)

    def constant(self, array: Array) -> Tensor:
        """Takes over `array`, which nobody may change afterwards."""
        op = ConstantOp.of(array)
        self.insert(op)
        return self.tensor(op.result)

    def scalar(self, number: Any, element: Element) -> Tensor:
        return self.constant(convert(np.array(number), element))

    def apply_all(self, contract: Contract, operands: Sequence[Tensor]) -> tuple[Tensor, ...]:
        values = [operand.value for operand in operands]
        op = build(contract, values)
        if (arrays := fold(contract, values)) is not None:
            op.erase()
            return tuple(map(self.constant, arrays))
        self.insert(op)
        return tuple(map(self.tensor, op.results))

    def apply(self, contract: Contract, *operands: Tensor) -> Tensor:
        (result,) = self.apply_all(contract, operands)
        return result

    def broadcasting(self, contract: Contract, *operands: Tensor) -> Tensor:
        """Apply `contract` to the operands, broadcast to a common shape as NumPy would."""
        shape = common_shape([operand.shape for operand in operands])
        return self.apply(contract, *(operand.broadcast(shape) for operand in operands))


def common_shape(shapes: Sequence[Shape]) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(str(list(shape)) for shape in shapes)
        raise TegulaError(f"the shapes {listed} do not broadcast together") from None


@dataclass(frozen=True)
class Tensor:
    """A value of a graph. Its methods add no op where they would change nothing."""

    graph: Graph
    value: SSAValue

    @property
    def spec(self) -> TensorSpec:
        return spec_of(self.value)

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def element(self) -> Element:
        return self.spec.element

    def apply(self, contract: Contract) -> Tensor:
        return self.graph.apply(contract, self)

    def combine(self, contract: Contract, other: Tensor | float) -> Tensor:
        """Apply a binary operator, broadcasting. A number takes this tensor's element type."""
        rhs = other if isinstance(other, Tensor) else self.graph.scalar(other, self.element)
        return self.graph.broadcasting(contract, self, rhs)

    def __add__(self, other: Tensor | float) -> Tensor:
        return self.combine(Add(), other)

    def __sub__(self, other: Tensor | float) -> Tensor:
        return self.combine(Sub(), other)

    def __mul__(self, other: Tensor | float) -> Tensor:
        return self.combine(Mul(), other)

    def __truediv__(self, other: Tensor | float) -> Tensor:
        return self.combine(Div(), other)

    def cast(self, element: Element) -> Tensor:
        return self if element == self.element else self.apply(Cast(element))

    def reshape(self, shape: Iterable[int]) -> Tensor:
        shape = tuple(shape)
        return self if shape == self.shape else self.apply(Reshape(shape))

    def broadcast(self, shape: Shape) -> Tensor:
        return self if shape == self.shape else self.apply(Broadcast(shape))

    def transpose(self, permutation: Iterable[int]) -> Tensor:
        order = tuple(permutation)
        return self if order == tuple(range(self.spec.rank)) else self.apply(Transpose(order))
