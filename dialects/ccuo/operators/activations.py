"""Activation functions."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.tensors.elements import FLOATS, NUMBERS, Array, TensorSpec
from ...tile.dsl import Scalar
from ...tile.scalars import erf
from ..bases import Formula
from ..composite import Composite
from ..contract import Arrays, Contract, Draw, Elementwise, Sample, Specs
from ..graph import Tensor
from ..ops import operator
from ..tolerance import Tolerance
from .arithmetic import Erf, Maximum

_CUBIC = 0.044715  # Of GELU's approximation, by Hendrycks and Gimpel.


@operator
class Relu(Elementwise, Composite):
    """max(x, 0). NaN stays NaN."""

    name = "relu"
    elements = NUMBERS

    def reference(self, operands: Arrays) -> Array:
        return np.maximum(operands[0], np.zeros((), operands[0].dtype))

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        return operands[0].combine(Maximum(), 0)


@operator
class Gelu(Elementwise, Composite):
    """x (1 + erf(x / sqrt 2)) / 2."""

    name = "gelu"
    elements = FLOATS
    tolerance = Tolerance(relative=16, absolute=40)

    def reference(self, operands: Arrays) -> Array:
        (x,) = operands
        return x / 2 * (1 + erf(np.asarray(x / math.sqrt(2))))

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x = operands[0].widened()
        return (x * 0.5 * ((x * math.sqrt(0.5)).apply(Erf()) + 1)).cast(operands[0].element)


def _logistic(x: Array) -> Array:
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x)))


def _gated(x: Scalar, minus_gate: Scalar) -> Scalar:
    """x sigmoid(gate). The quick exponential errs more only as the result vanishes."""
    return x / (1 + minus_gate.math("exp", approximate=True))


@operator
class Sigmoid(Formula):
    """1 / (1 + exp(-x)), accurate also far below zero."""

    name = "sigmoid"
    tolerance = Tolerance(relative=8)

    def reference(self, operands: Arrays) -> Array:
        return _logistic(operands[0])

    def formula(self, x: Scalar) -> Scalar:
        small = (-abs(x)).math("exp")
        return (x < 0).select(small, 1) / (1 + small)


@operator
class Silu(Formula):
    """x sigmoid(alpha x), also known as Swish; with an alpha of 1.702 it is QuickGELU."""

    name = "silu"
    tolerance = Tolerance(relative=16, absolute=8)
    alpha: float = 1.0

    def reference(self, operands: Arrays) -> Array:
        return operands[0] * _logistic(self.alpha * operands[0])

    def formula(self, x: Scalar) -> Scalar:
        return _gated(x, x * -self.alpha)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield from super().samples(draw)
        yield cls(1.702), [draw((19,))]


@operator
class GeluTanh(Formula):
    """x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2, which is within 0.0005 of `gelu`."""

    name = "gelu_tanh"
    tolerance = Tolerance(relative=16, absolute=8)

    def reference(self, operands: Arrays) -> Array:
        (x,) = operands
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))

    def formula(self, x: Scalar) -> Scalar:
        slope = -2 * math.sqrt(2 / math.pi)
        return _gated(x, x * (x * x * (slope * _CUBIC) + slope))


@operator
class Softplus(Formula):
    """log(1 + exp(x)), without overflow."""

    name = "softplus"
    tolerance = Tolerance(relative=10)

    def reference(self, operands: Arrays) -> Array:
        return np.logaddexp(operands[0], 0)

    def formula(self, x: Scalar) -> Scalar:
        return x.combine("max", 0) + (-abs(x)).math("exp").math("log1p")


@operator
class Softsign(Formula):
    """x / (1 + |x|); NaN for infinity."""

    name = "softsign"
    tolerance = Tolerance(relative=4)

    def reference(self, operands: Arrays) -> Array:
        return operands[0] / (1 + np.abs(operands[0]))

    def formula(self, x: Scalar) -> Scalar:
        return x / (1 + abs(x))


@operator
class Mish(Formula):
    """x tanh(softplus(x))."""

    name = "mish"
    tolerance = Tolerance(relative=14, absolute=1)

    def reference(self, operands: Arrays) -> Array:
        return operands[0] * np.tanh(np.logaddexp(operands[0], 0))

    def formula(self, x: Scalar) -> Scalar:
        # tanh(log(1 + e)) = n / (n + 2) for n = e (e + 2), which is 1 in f64 from x = 20 on.
        e = x.combine("min", 20).math("exp")
        n = e * (e + 2)
        return x * (n / (n + 2))


@operator
class Softcap(Formula):
    """cap tanh(x / cap), which keeps x smoothly between -cap and cap. The cap is above 0."""

    name = "softcap"
    tolerance = Tolerance(relative=12)
    cap: float = 30.0

    def infer(self, operands: Specs) -> TensorSpec:
        if not 0 < self.cap < math.inf:
            raise TegulaError(f"needs a finite cap above 0, but has {self.cap}")
        return super().infer(operands)

    def reference(self, operands: Arrays) -> Array:
        return self.cap * np.tanh(operands[0] / self.cap)

    def formula(self, x: Scalar) -> Scalar:
        return (x * (1 / self.cap)).math("tanh") * self.cap

    def error_bound(self, operands: Arrays, expected: Array) -> Array:
        underflow = self.cap * self.tolerance.bound(np.zeros_like(expected))  # Of x / cap.
        return self.tolerance.bound(expected) + underflow

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield from super().samples(draw)
        yield cls(1.7), [draw((19,))]


class Gated(Elementwise, Composite):
    """An activation of the gate, times the value."""

    operands = ("gate", "value")
    elements = FLOATS

    @property
    @abstractmethod
    def activation(self) -> Contract: ...

    def error_bound(self, operands: Arrays, expected: Array) -> Array:
        slack = self.activation.tolerance.bound(np.zeros_like(expected))
        size = np.nan_to_num(np.abs(operands[1].astype(np.float64)), posinf=0)
        return self.tolerance.bound(expected) + slack * size

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        gate, value = (operand.widened() for operand in operands)
        return (gate.apply(self.activation) * value).cast(operands[0].element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), [draw((0, 3)), draw((0, 3))]
        yield cls(), [draw.special((5, 19)), draw((5, 19))]


@operator
class Swiglu(Gated):
    """silu(gate, alpha) value."""

    name = "swiglu"
    tolerance = Tolerance(relative=18)
    alpha: float = 1.0

    @property
    def activation(self) -> Contract:
        return Silu(self.alpha)

    def reference(self, operands: Arrays) -> Array:
        gate, value = operands
        return gate * _logistic(self.alpha * gate) * value

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield from super().samples(draw)
        yield cls(1.702), [draw((19,)), draw((19,))]


@operator
class Geglu(Gated):
    """gelu(gate) value, or with `tanh` gelu_tanh(gate) value."""

    name = "geglu"
    tolerance = Tolerance(relative=18)
    tanh: bool = False

    @property
    def activation(self) -> Contract:
        return GeluTanh() if self.tanh else Gelu()

    def reference(self, operands: Arrays) -> Array:
        gate, value = operands
        return (GeluTanh().reference([gate]) if self.tanh else Gelu().reference([gate])) * value

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield from super().samples(draw)
        yield cls(tanh=True), [draw((19,)), draw((19,))]
