"""Scans: running sums, products and extremes along an axis."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import cast

import numpy as np

from ....support.tensors.elements import FLOATS, NUMBERS, Array, Element, Shape, TensorSpec
from ...tile.dsl import Accumulator, loop
from ...tile.scalars import COMBINERS
from ..bases import AlongAxis, Summing
from ..contract import Anchor, Arrays, Contract, Draw, Sample, Sink, Source, Specs, widened
from ..ops import operator
from ..references.numbers import COMBINING, neutral
from ..requirements import require_known
from ..tolerance import Tolerance, summation_bound, working_type


class Running(Summing, AlongAxis, Anchor):
    elements = NUMBERS
    exclusive = False
    reverse = False

    @property
    @abstractmethod
    def combined_by(self) -> str: ...

    def accumulated(self, ufunc: np.ufunc, x: Array) -> Array:
        x = np.moveaxis(x, self.axis, 0)[:: -1 if self.reverse else 1]
        start = np.full((1, *x.shape[1:]), neutral(ufunc, x.dtype), x.dtype)
        totals = ufunc.accumulate(np.concatenate([start, x]), dtype=x.dtype)
        totals = totals[:-1] if self.exclusive else totals[1:]
        return np.moveaxis(totals[:: -1 if self.reverse else 1], 0, self.axis)

    def terms(self, shapes: Sequence[Shape]) -> int:
        return shapes[0][self.axis]

    def error_bound(self, operands: Arrays, expected: Array) -> Array:
        rounds = self.combined_by in ("add", "mul")
        return super().error_bound(operands, expected) if rounds else np.zeros(expected.shape)

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (x,), (y,) = operands, results
        length, element = x.spec.shape[self.axis], x.spec.element
        for line in self.lines(x.spec.shape):
            accumulator = Accumulator("total", self.combined_by, working_type(element))
            for k in loop("k", length):
                at, before = line(length - 1 - k if self.reverse else k), accumulator.value
                accumulator.value = after = before.combine(self.combined_by, widened(x[at]))
                y[at] = (before if self.exclusive else after).to(element)


@operator
class Scan(Running):
    """Each element along `axis`, combined with all before it by add, mul, max or min.

    Max and min keep NaN, integers wrap, and 16-bit floats accumulate in f32.
    """

    name = "scan"
    combiner: str
    axis: int

    @property
    def combined_by(self) -> str:
        return self.combiner

    def reference(self, operands: Arrays) -> Array:
        return self.accumulated(COMBINING[self.combiner], operands[0])

    def infer(self, operands: Specs) -> TensorSpec | tuple[TensorSpec, ...]:
        require_known(self.combiner, COMBINERS)
        return super().infer(operands)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls("add", 1), [draw((3, 19))]
        yield cls("mul", 0), [draw((5, 19))]
        yield cls("max", 0), [draw.special((5, 9))]
        yield cls("min", 1), [draw.special((5, 9))]
        yield cls("add", 1), [draw((2, 0))]


class Cumulative(Running):
    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        make = cast(Callable[..., Contract], cls)
        yield make(0), [draw((0, 2))]
        yield make(1, exclusive=True), [draw((3, 7))]
        yield make(0, reverse=True), [draw((5, 19))]
        yield make(1, exclusive=True, reverse=True), [draw((2, 5, 3))]


@operator
class Cumsum(Cumulative):
    """The sum along `axis` up to each element, from the end if `reverse`.

    If `exclusive` the element itself is left out, so the first sum is 0.
    """

    name = "cumsum"
    axis: int
    exclusive: bool = False
    reverse: bool = False

    @property
    def combined_by(self) -> str:
        return "add"

    def reference(self, operands: Arrays) -> Array:
        return self.accumulated(np.add, operands[0])


@operator
class Cumprod(Cumulative):
    """The product along `axis` up to each element, from the end if `reverse`.

    If `exclusive` the element itself is left out, so the first product is 1.
    """

    name = "cumprod"
    axis: int
    exclusive: bool = False
    reverse: bool = False

    @property
    def combined_by(self) -> str:
        return "mul"

    def reference(self, operands: Arrays) -> Array:
        return self.accumulated(np.multiply, operands[0])


@operator
class Logcumsumexp(AlongAxis, Anchor):
    """log(cumsum(exp(x))) along `axis`, without overflow, and without losing early small terms."""

    name = "logcumsumexp"
    elements = FLOATS
    tolerance = Tolerance(relative=4, absolute=8)
    axis: int

    def reference(self, operands: Arrays) -> Array:
        return np.logaddexp.accumulate(operands[0], self.axis)

    def operations(self, operands: Specs) -> int:
        return 6 * operands[0].count

    def error_bound(self, operands: Arrays, expected: Array) -> Array:
        """Each step may scale the sum by an exponential, and then adds to it."""
        roundings, element = 6 * operands[0].shape[self.axis], Element.of(expected.dtype)
        return self.tolerance.bound(expected) + summation_bound(np.ones(()), roundings, element)

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (x,), (y,) = operands, results
        element = working_type(x.spec.element)
        for line in self.lines(x.spec.shape):
            # The sum so far is accumulator * exp(peak).
            peak = Accumulator("peak", "max", element)
            accumulator = Accumulator("total", "add", element)
            for k in loop("k", x.spec.shape[self.axis]):
                value, old = widened(x[line(k)]), peak.value
                ratio = (value == old).select(0, -abs(value - old)).math("exp")
                sum = (value > old).select(accumulator.value * ratio + 1, accumulator.value + ratio)
                peak.value, accumulator.value = (new := old.combine("max", value)), sum
                y[line(k)] = (new + sum.math("log")).to(x.spec.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(1), [draw((2, 19))]
        yield cls(0), [draw.special((3, 37))]
        yield cls(0), [np.full(2, -math.inf, draw.element.dtype)]
        yield cls(0), [draw((0, 2))]
