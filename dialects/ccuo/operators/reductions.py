"""Operators that combine the elements along some axes."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.tensors.elements import FLOATS, NUMBERS, Array, Element, Shape, TensorSpec
from ...tile.dsl import Accumulator, points
from ...tile.scalars import COMBINERS
from ..bases import Summing
from ..composite import Composite
from ..contract import Anchor, Arrays, Draw, Fusion, Sample, Sink, Source, Specs, widened
from ..graph import Tensor
from ..ops import operator
from ..references.numbers import COMBINING, neutral
from ..requirements import require_axis, require_known
from ..tolerance import underflow_bound, working_type


class Reduction(Summing):
    """Shares the rules of operators that drop `axes`."""

    axes: tuple[int, ...]

    def infer(self, operands: Specs) -> TensorSpec:
        (x,) = operands
        for axis in self.axes:
            require_axis(axis, x)
        if list(self.axes) != sorted(set(self.axes)):
            raise TegulaError(f"needs its axes in rising order, but has {list(self.axes)}")
        return x.reshaped(extent for axis, extent in enumerate(x.shape) if axis not in self.axes)

    def operations(self, operands: Specs) -> int:
        return operands[0].count

    def length(self, shape: Sequence[int]) -> int:
        """How many elements are combined into one."""
        return math.prod(shape[axis] for axis in self.axes)

    def terms(self, shapes: Sequence[Shape]) -> int:
        return self.length(shapes[0])


@operator
class Reduce(Reduction, Anchor):
    """Combines the elements along `axes` with add, mul, max or min, in any order.

    The axes are dropped. No elements give the combiner's identity, max and min keep NaN, and
    16-bit floats accumulate in f32.
    """

    name = "reduce"
    fusion = Fusion.REDUCTION
    elements = NUMBERS
    combiner: str
    axes: tuple[int, ...]

    def infer(self, operands: Specs) -> TensorSpec:
        require_known(self.combiner, COMBINERS)
        return super().infer(operands)

    def reference(self, operands: Arrays) -> Array:
        (x,), ufunc = operands, COMBINING[self.combiner]
        return ufunc.reduce(x, self.axes, x.dtype, initial=neutral(ufunc, x.dtype))

    def error_bound(self, operands: Arrays, expected: Array) -> Array:
        if self.combiner not in ("add", "mul"):
            return np.zeros(expected.shape)
        bound, element = super().error_bound(operands, expected), Element.of(expected.dtype)
        if self.combiner == "mul" and element.is_float:
            return bound + underflow_bound(operands[0], self.axes, element)
        return bound

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (x,), (result,) = operands, results
        for kept in points(result.spec.shape):
            accumulator = Accumulator("total", self.combiner, working_type(x.spec.element))
            for dropped in points(tuple(x.spec.shape[axis] for axis in self.axes), "k"):
                index = list(kept)
                for axis, coordinate in zip(self.axes, dropped, strict=True):
                    index.insert(axis, coordinate)
                accumulator.update(widened(x[index]))
            result[kept] = accumulator.value.to(x.spec.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for combiner in COMBINERS:
            yield cls(combiner, (1,)), [draw((3, 19))]
            yield cls(combiner, (0, 2)), [draw((2, 19, 3))]
            yield cls(combiner, (1,)), [draw((2, 0))]
        for combiner in ("max", "min"):
            yield cls(combiner, (1,)), [draw.special((9, 11))]


@operator
class ReduceMean(Reduction, Composite):
    """The mean along `axes`, which are dropped. The mean of nothing is NaN."""

    name = "reduce_mean"
    elements = FLOATS
    axes: tuple[int, ...]

    def reference(self, operands: Arrays) -> Array:
        (x,) = operands
        return x.sum(self.axes) / np.float64(math.prod(x.shape[axis] for axis in self.axes))

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        (x,) = operands
        total = x.widened().apply(Reduce("add", self.axes))
        return (total / self.length(x.shape)).cast(x.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((1,)), [draw((3, 101))]
        yield cls((0, 1)), [draw.special((2, 2, 19))]
        yield cls((0,)), [draw((0, 2))]


def keeping_axes(reduction: Reduction, x: Tensor) -> Tensor:
    """Apply `reduction`, leaving its axes in place with an extent of 1."""
    return x.apply(reduction).reshape(x.shape_keeping(reduction.axes))
