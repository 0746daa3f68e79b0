"""Operators that make a tensor from little or nothing."""

from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.sizes import require_at_most
from ....support.tensors.elements import (
    BOOL,
    I32,
    I64,
    NUMBERS,
    ORDINARY,
    STORABLE,
    Array,
    Element,
    Shape,
    TensorSpec,
)
from ...tile.dsl import Index, Scalar, constant
from ..composite import Composite
from ..contract import Arrays, Draw, Sample, Source, Specs, View
from ..graph import Graph, Tensor
from ..ops import operator
from ..requirements import require_axis, require_counts
from ..tolerance import ROUNDED, roundoff, working_type

_UNFOLDED = (83, 101)  # A shape too large for a sample to become a constant.


class Creation(View):
    """Has no operand: each element follows from its index, so it need never be stored."""

    operands = ()
    elements = ORDINARY
    shape: Shape
    element: Element

    def infer(self, operands: Specs) -> TensorSpec:
        require_counts(self.shape, lambda: f"cannot make a tensor of the shape {list(self.shape)}")
        return TensorSpec(self.shape, self.element)


@operator
class Iota(Creation):
    """Each element is its own index along `axis`, converted to the result's type as `cast` does."""

    name = "iota"
    elements = (I64, *(element for element in NUMBERS if element != I64))
    shape: Shape
    element: Element = I64
    axis: int = 0

    def infer(self, operands: Specs) -> TensorSpec:
        require_axis(self.axis, result := super().infer(operands))
        return result

    def reference(self, operands: Arrays) -> Array:
        return np.broadcast_to(np.indices(self.shape, sparse=True)[self.axis], self.shape)

    def element_at(self, operands: Sequence[Source], index: Index) -> Scalar:
        return Scalar.of_index(index[self.axis]).to(self.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for shape, axis in (((5,), 0), ((2, 0), 0), (_UNFOLDED, 0), (_UNFOLDED, 1)):
            yield cls(shape, draw.element, axis), []


def indices_along(graph: Graph, shape: Shape, axis: int = 0) -> Tensor:
    """An iota of i64 that broadcasts to `shape`, with an extent of 1 on the other axes."""
    own = tuple(extent if n == axis else 1 for n, extent in enumerate(shape))
    return graph.apply(Iota(own, I64, axis))


def counting(like: Tensor, count: int) -> Tensor:
    """0, 1, ... in i64."""
    return indices_along(like.graph, (count,))


def zeros(like: Tensor, shape: Shape) -> Tensor:
    """In the graph and the type of `like`."""
    return like.graph.scalar(0, like.element).broadcast(shape)


@operator
class Full(Creation):
    """Every element is `value`, converted to the result's type as `cast` does."""

    name = "full"
    elements = STORABLE
    shape: Shape
    element: Element
    value: float = 0.0

    def reference(self, operands: Arrays) -> Array:
        return np.broadcast_to(np.float64(self.value), self.shape)

    def element_at(self, operands: Sequence[Source], index: Index) -> Scalar:
        return constant(float(self.value), self.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for shape, value in (((), 2.5), ((0, 2), 1.0), (_UNFOLDED, -np.inf)):
            yield cls(shape, draw.element, value), []


@operator
class Eye(Creation):
    """A matrix with ones where the column less the row is `diagonal`, and zeros elsewhere."""

    name = "eye"
    shape: Shape
    element: Element
    diagonal: int = 0

    def infer(self, operands: Specs) -> TensorSpec:
        if len(self.shape) != 2:
            raise TegulaError(f"makes a matrix, but its shape is {list(self.shape)}")
        return super().infer(operands)

    def reference(self, operands: Arrays) -> Array:
        return np.eye(self.shape[0], self.shape[1], self.diagonal, np.uint8)

    def element_at(self, operands: Sequence[Source], index: Index) -> Scalar:
        row, column = index
        return Scalar.of_index(column - row).compare("eq", self.diagonal).to(self.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for shape, diagonal in (((3, 2), -1), ((0, 2), 0), ((2, 2), 5), (_UNFOLDED, 20)):
            yield cls(shape, draw.element, diagonal), []


@operator
class Arange(Composite):
    """`count` elements, of which the one at i is start + i * step. Integers wrap.

    It is no running sum, so errors do not build up.
    """

    name = "arange"
    operands = ("start", "step")
    elements = NUMBERS
    tolerance = ROUNDED
    count: int

    def infer(self, operands: Specs) -> TensorSpec:
        start, step = operands
        if start != step or start.rank:
            raise TegulaError(f"needs two scalars of one type, but has {start} and {step}")
        require_at_most(0, self.count, f"cannot make {self.count} elements")
        return start.reshaped((self.count,))

    def reference(self, operands: Arrays) -> Array:
        start, step = operands
        return start + np.arange(self.count).astype(step.dtype) * step

    def error_bound(self, operands: Arrays, expected: Array) -> Array:
        products = np.arange(self.count) * np.abs(operands[1].astype(np.float64))
        rounding = roundoff(working_type(Element.of(expected.dtype)))
        return self.tolerance.bound(expected) + 2 * rounding * products

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        start, step = (operand.widened() for operand in operands)
        counted = start.graph.apply(Iota((self.count,), start.element))
        return (start + counted * step).cast(operands[0].element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for count in (0, 37, 2100):
            yield cls(count), [draw(()), draw(())]


@operator
class OneHot(Composite):
    """Inserts `axis`, of extent `depth`, with a one at each index and zeros elsewhere.

    A negative index counts from the end. One that is out of range gives only zeros.
    """

    name = "one_hot"
    operands = ("indices",)
    elements = (I64, I32)
    axis: int
    depth: int
    element: Element

    def infer(self, operands: Specs) -> TensorSpec:
        shape = operands[0].shape
        require_at_most(0, self.depth, f"cannot have a depth of {self.depth}")
        result = TensorSpec((*shape[: self.axis], self.depth, *shape[self.axis :]), self.element)
        require_axis(self.axis, result)
        return result

    def reference(self, operands: Arrays) -> Array:
        indices, classes = operands[0][..., None], np.arange(self.depth)
        return np.moveaxis((indices == classes) | (indices == classes - self.depth), -1, self.axis)

    def index_limits(self, operands: Specs) -> dict[int, int]:
        return {0: self.depth}

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        indices, shape = operands[0].cast(I64), self.infer([operands[0].spec]).shape
        forwards = (indices < 0).where(indices + self.depth, indices)
        forwards = forwards.reshape((*shape[: self.axis], 1, *shape[self.axis + 1 :]))
        classes = indices_along(indices.graph, shape, self.axis)
        return forwards.compare("eq", classes).cast(self.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for axis, shape, element in ((2, (2, 9), NUMBERS[0]), (0, (19,), BOOL), (0, (), I32)):
            yield cls(axis, 5, element), [draw.rng.integers(-7, 7, shape, draw.element.dtype)]
        yield cls(1, 3, I32), [draw((0,))]
