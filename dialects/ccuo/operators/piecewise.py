"""Activations that are made of pieces."""

from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.tensors.elements import FLOATS, NUMBERS, Array, TensorSpec
from ...tile.dsl import Scalar
from ..bases import Formula, SimplePointwise
from ..contract import Arrays, Draw, Sample, Specs, clamped
from ..ops import operator
from ..tolerance import EXACT, Tolerance


@operator
class LeakyRelu(Formula):
    """alpha x below zero, and x elsewhere."""

    name = "leaky_relu"
    tolerance = Tolerance(relative=3)
    alpha: float = 0.01

    def reference(self, operands: Arrays) -> Array:
        (x,) = operands
        return np.where(x < 0, self.alpha * x, x)

    def formula(self, x: Scalar) -> Scalar:
        return (x < 0).select(x * self.alpha, x)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield from super().samples(draw)
        yield cls(0.3), [draw((19,))]


@operator
class Prelu(SimplePointwise):
    """slope x below zero, and x elsewhere, with a slope for each element."""

    name = "prelu"
    operands = ("x", "slope")
    elements = NUMBERS

    def reference(self, operands: Arrays) -> Array:
        x, slope = operands
        return np.where(x < 0, slope * x, x)

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        x, slope = values
        return (x < 0).select(x * slope, x)


@operator
class ThresholdedRelu(SimplePointwise):
    """x above alpha, which is rounded to the type of x, and otherwise 0, also for NaN."""

    name = "thresholded_relu"
    elements = FLOATS
    tolerance = EXACT
    alpha: float = 1.0

    def reference(self, operands: Arrays) -> Array:
        (x,) = operands
        return np.where(x > np.array(self.alpha, x.dtype), x, np.zeros_like(x))

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        return (values[0] > self.alpha).select(values[0], 0)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield from super().samples(draw)
        yield cls(-0.7), [draw((19,))]


@operator
class Shrink(Formula):
    """x - bias above `threshold`, x + bias below its negative, and otherwise 0, also for NaN.

    Both attributes are rounded to f32.
    """

    name = "shrink"
    threshold: float = 0.5
    bias: float = 0.0

    def reference(self, operands: Arrays) -> Array:
        (x,), threshold, bias = operands, np.float32(self.threshold), np.float32(self.bias)
        return np.select([x < -threshold, x > threshold], [x + bias, x - bias], 0)

    def formula(self, x: Scalar) -> Scalar:
        threshold, bias = float(np.float32(self.threshold)), float(np.float32(self.bias))
        return (x < -threshold).select(x + bias, (x > threshold).select(x - bias, 0))

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield from super().samples(draw)
        yield cls(1.0, 0.3), [draw.special((37,))]


@operator
class Elu(Formula):
    """alpha (exp(x) - 1) below zero, and x elsewhere."""

    name = "elu"
    tolerance = Tolerance(relative=8)
    alpha: float = 1.0

    def reference(self, operands: Arrays) -> Array:
        (x,) = operands
        return np.where(x < 0, self.alpha * np.expm1(x), x)

    def formula(self, x: Scalar) -> Scalar:
        return (x < 0).select(x.math("expm1") * self.alpha, x)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield from super().samples(draw)
        yield cls(1.7), [draw((19,))]


@operator
class Selu(Formula):
    """gamma elu(x, alpha). The defaults keep a mean of 0 and a variance of 1 across layers."""

    name = "selu"
    tolerance = Tolerance(relative=10)
    alpha: float = 1.6732632423543772
    gamma: float = 1.0507009873554805

    def reference(self, operands: Arrays) -> Array:
        return self.gamma * Elu(self.alpha).reference(operands)

    def formula(self, x: Scalar) -> Scalar:
        return Elu(self.alpha).formula(x) * self.gamma

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield from super().samples(draw)
        yield cls(0.7, 1.3), [draw((19,))]


@operator
class Celu(Formula):
    """alpha (exp(x / alpha) - 1) below zero, and x elsewhere. alpha is not 0."""

    name = "celu"
    tolerance = Tolerance(relative=10)
    alpha: float = 1.0

    def infer(self, operands: Specs) -> TensorSpec:
        if self.alpha == 0:
            raise TegulaError("divides by alpha, which is 0")
        return super().infer(operands)

    def reference(self, operands: Arrays) -> Array:
        (x,) = operands
        return np.where(x < 0, self.alpha * np.expm1(x / self.alpha), x)

    def formula(self, x: Scalar) -> Scalar:
        return (x < 0).select((x / self.alpha).math("expm1") * self.alpha, x)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield from super().samples(draw)
        yield cls(1.7), [draw((19,))]


@operator
class HardSigmoid(Formula):
    """alpha x + beta, kept between 0 and 1. NaN stays NaN."""

    name = "hard_sigmoid"
    tolerance = Tolerance(relative=4, absolute=4)
    alpha: float = 0.2
    beta: float = 0.5

    def reference(self, operands: Arrays) -> Array:
        return np.clip(self.alpha * operands[0] + self.beta, 0, 1)

    def formula(self, x: Scalar) -> Scalar:
        return clamped(x * self.alpha + self.beta, 0, 1)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield from super().samples(draw)
        yield cls(0.3, 0.4), [draw((19,))]


@operator
class HardSwish(Formula):
    """x hard_sigmoid(x), with an alpha of 1 / 6 and a beta of 1 / 2."""

    name = "hard_swish"
    tolerance = Tolerance(relative=6, absolute=6)

    def reference(self, operands: Arrays) -> Array:
        return operands[0] * (np.clip(operands[0] + 3, 0, 6) / 6)

    def formula(self, x: Scalar) -> Scalar:
        return x * HardSigmoid(1 / 6, 0.5).formula(x)
