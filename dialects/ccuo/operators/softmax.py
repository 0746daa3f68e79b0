"""Softmax and its relatives."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import cast

import numpy as np

from ....support.errors import TegulaError
from ....support.tensors.elements import BOOL, FLOATS, Array, TensorSpec
from ...tile.dsl import Accumulator, Buffer, Index, Scalar, loop
from ..bases import AlongAxis, Line
from ..composite import Composite
from ..contract import Anchor, Arrays, Contract, Draw, Fusion, Sample, Sink, Source, Specs, widened
from ..graph import Tensor
from ..ops import operator
from ..tolerance import Tolerance, working_type
from .rearranging import padded_to
from .sorting import Argmax


class Exponential(AlongAxis, Anchor):
    fusion = Fusion.REDUCTION
    elements = FLOATS
    tolerance = Tolerance(relative=20, absolute=2)

    def operations(self, operands: Specs) -> int:
        return 5 * operands[0].count

    def peak(self, x: Source, line: Line) -> Scalar:
        peak = Accumulator("peak", "max", working_type(x.spec.element))
        for k in loop("k", x.spec.shape[self.axis]):
            peak.update(widened(x[line(k)]))
        return peak.value

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        make = cast(Callable[..., Contract], cls)
        yield make(1), [draw((3, 101))]
        yield make(1), [draw((2, 5, 19))]
        yield make(1), [draw.special((19, 3))]
        yield make(0), [draw((0, 2))]


@operator
class Softmax(Exponential):
    """exp(x - m) / sum(exp(x - m)) along `axis`, where m is the maximum along it."""

    name = "softmax"
    axis: int

    def reference(self, operands: Arrays) -> Array:
        (x,) = operands
        exponentials = np.exp(x - x.max(self.axis, keepdims=True, initial=-np.inf))
        return exponentials / exponentials.sum(self.axis, keepdims=True)

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (x,), (y,) = operands, results
        shape, element = x.spec.shape, working_type(x.spec.element)
        # Lines that lie across memory run side by side, and then a row for each would be strided.
        keeps_row = math.prod(shape[self.axis + 1 :]) == 1

        def exponential(at: Index, peak: Scalar) -> Scalar:
            return (widened(x[at]) - peak).math("exp", approximate=True)

        for line in self.lines(shape):
            row = keeps_row and Buffer.local("row", TensorSpec((shape[self.axis],), element))
            peak, accumulator = self.peak(x, line), Accumulator("total", "add", element)
            for k in loop("k", shape[self.axis]):
                accumulator.update(value := exponential(line(k), peak))
                if row:
                    row[k] = value
            scale = 1 / accumulator.value
            for k in loop("k", shape[self.axis]):
                value = row[k] if row else exponential(line(k), peak)
                y[line(k)] = (value * scale).to(x.spec.element)


@operator
class LogSoftmax(Exponential):
    """x - m - log(sum(exp(x - m))) along `axis`, where m is the maximum along it.

    A result near 0 keeps its digits, even where the probability would round to 1.
    """

    name = "log_softmax"
    axis: int

    def reference(self, operands: Arrays) -> Array:
        (x,) = operands
        if not x.size:
            return x
        shifted = x - x.max(self.axis, keepdims=True)
        terms = np.exp(shifted)
        first = shifted.argmax(self.axis, keepdims=True)
        np.put_along_axis(terms, first, np.take_along_axis(terms, first, self.axis) - 1, self.axis)
        return shifted - np.log1p(terms.sum(self.axis, keepdims=True))

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (x,), (y,) = operands, results
        length, element = x.spec.shape[self.axis], working_type(x.spec.element)
        for line in self.lines(x.spec.shape):
            # The maximum's own term of 1 stays out of the sum, where it would swamp small ones.
            peak = self.peak(x, line)
            rest, ties = (Accumulator(name, "add", element) for name in ("rest", "ties"))
            for k in loop("k", length):
                shifted = widened(x[line(k)]) - peak
                term, is_peak = shifted.math("exp", approximate=True), shifted == 0
                rest.update(is_peak.select(0, term))
                ties.update(is_peak.select(term, 0))
            logarithm = (rest.value + (ties.value - 1)).math("log1p")
            for k in loop("k", length):
                y[line(k)] = (widened(x[line(k)]) - peak - logarithm).to(x.spec.element)


@operator
class MaskedSoftmax(AlongAxis, Composite):
    """The softmax along `axis` of the elements where the mask holds, and 0 for the others.

    Those have no effect even if they are NaN, and a line that is all masked gives zeros.
    """

    name = "masked_softmax"
    operands = ("x", "mask")
    elements = FLOATS
    typed_operand = 0
    tolerance = Softmax.tolerance
    axis: int

    def infer(self, operands: Specs) -> TensorSpec | tuple[TensorSpec, ...]:
        x, mask = operands
        if mask != x.retyped(BOOL):
            raise TegulaError(f"needs a mask of type {x.retyped(BOOL)}, but has {mask}")
        return super().infer(operands)

    def reference(self, operands: Arrays) -> Array:
        x, mask = operands
        exponentials = np.exp(x - x.max(self.axis, keepdims=True, initial=-np.inf, where=mask))
        return np.where(
            mask, exponentials / exponentials.sum(self.axis, keepdims=True, where=mask), 0
        )

    def operations(self, operands: Specs) -> int:
        return 5 * operands[0].count

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x, mask = operands
        return mask.where(mask.where(x, -math.inf).apply(Softmax(self.axis)), 0)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(1), [draw((3, 37)), draw.rng.random((3, 37)) < 0.5]
        yield cls(0), [draw.special((2, 37)), draw.rng.random((2, 37)) < 0.5]


@operator
class Hardmax(AlongAxis, Composite):
    """1 at the element along `axis` that `argmax` finds, and 0 elsewhere."""

    name = "hardmax"
    elements = FLOATS
    axis: int

    def reference(self, operands: Arrays) -> Array:
        x, result = operands[0].astype(np.float64), np.zeros(operands[0].shape)
        np.put_along_axis(result, x.argmax(self.axis, keepdims=True), 1, self.axis)
        return result

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        (x,) = operands
        winners = padded_to(x, self.axis, 1).apply(Argmax(self.axis))
        return winners.op("one_hot", axis=self.axis, depth=x.shape[self.axis], element=x.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(1), [draw((3, 37))]
        yield cls(0), [draw.special((3, 19))]
        yield cls(0), [draw((0, 2))]
