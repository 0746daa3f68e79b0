"""Softmax and normalisation."""

from collections.abc import Iterator, Sequence

import numpy as np

from ....support.affine import delinearize
from ....support.elements import FLOATS, Array, TensorSpec
from ....support.errors import TegulaError
from ...tile.dsl import Accumulator, Buffer, loop, points
from ..contract import (
    Anchor,
    Arrays,
    Composite,
    Draw,
    Sample,
    Sink,
    Source,
    Specs,
    require_axis,
    widened,
)
from ..graph import Tensor
from ..ops import operator
from ..tolerance import Tolerance, working_type
from .arithmetic import Sqrt
from .reductions import ReduceMean, keeping_axes


@operator
class Softmax(Anchor):
    """exp(x - m) / sum(exp(x - m)) along `axis`, where m is the maximum along it."""

    name = "softmax"
    elements = FLOATS
    tolerance = Tolerance(relative=20, absolute=2)
    axis: int

    def infer(self, operands: Specs) -> TensorSpec:
        require_axis(self.axis, operands[0])
        return operands[0]

    def reference(self, operands: Arrays) -> Array:
        (x,) = operands
        exponentials = np.exp(x - x.max(self.axis, keepdims=True, initial=-np.inf))
        return exponentials / exponentials.sum(self.axis, keepdims=True)

    def operations(self, operands: Specs) -> int:
        return 5 * operands[0].count

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (x,), (y,), axis = operands, results, self.axis
        shape, element = x.spec.shape, working_type(x.spec.element)
        for others in points(shape[:axis] + shape[axis + 1 :]):
            before, after = others[:axis], others[axis:]
            row = Buffer.local("row", TensorSpec((shape[axis],), element))
            peak, total = Accumulator("peak", "max", element), Accumulator("total", "add", element)
            for k in loop("k", shape[axis]):
                peak.update(widened(x[*before, k, *after]))
            shift = peak.value
            for k in loop("k", shape[axis]):
                shifted = widened(x[*before, k, *after]) - shift
                row[k] = value = shifted.math("exp", approximate=True)
                total.update(value)
            scale = 1 / total.value
            for k in loop("k", shape[axis]):
                y[*before, k, *after] = (row[k] * scale).to(x.spec.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(1), [draw((3, 101))]
        yield cls(1), [draw((2, 5, 19))]
        yield cls(1), [draw.special((19, 3))]
        yield cls(0), [draw((0, 2))]


@operator
class Layernorm(Anchor, Composite):
    """(x - mean) / sqrt(variance + epsilon) * scale + bias, over the axes from `axis` on.

    Scale and bias have the shape of those axes. Statistics are kept in at least f32.
    """

    name = "layernorm"
    operands = ("x", "scale", "bias")
    elements = FLOATS
    tolerance = Tolerance(relative=20, absolute=160)
    axis: int
    epsilon: float = 1e-5

    def infer(self, operands: Specs) -> TensorSpec:
        x, scale, bias = operands
        require_axis(self.axis, x)
        if not scale == bias == (expected := x.reshaped(x.shape[self.axis :])):
            raise TegulaError(f"needs a scale and a bias of {expected}, but has {scale} and {bias}")
        return x

    def reference(self, operands: Arrays) -> Array:
        x, scale, bias = operands
        axes, terms = tuple(range(self.axis, x.ndim)), np.float64(scale.size)
        centred = x - x.sum(axes, keepdims=True) / terms
        variance = (centred**2).sum(axes, keepdims=True) / terms
        return centred / np.sqrt(variance + self.epsilon) * scale + bias

    def operations(self, operands: Specs) -> int:
        return 7 * operands[0].count

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (x, scale, bias), (y,) = operands, results
        inner, element = scale.spec, working_type(x.spec.element)
        for outer in points(x.spec.shape[: self.axis]):
            row = Buffer.local("row", TensorSpec((inner.count,), element))
            total, squares = (Accumulator(name, "add", element) for name in ("total", "squares"))
            for k in loop("k", inner.count):
                row[k] = value = widened(x[*outer, *delinearize(k, inner.shape)])
                total.update(value)
            mean = total.value / inner.count
            for k in loop("k", inner.count):
                centred = row[k] - mean
                squares.update(centred * centred)
            factor = 1 / (squares.value / inner.count + self.epsilon).math("sqrt")
            for k in loop("k", inner.count):
                at = delinearize(k, inner.shape)
                value = (row[k] - mean) * factor * widened(scale[at]) + widened(bias[at])
                y[*outer, *at] = value.to(x.spec.element)

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x, scale, bias = (operand.cast(working_type(operand.element)) for operand in operands)
        mean = ReduceMean(tuple(range(self.axis, x.spec.rank)))
        centred = x - keeping_axes(mean, x)
        deviation = (keeping_axes(mean, centred * centred) + self.epsilon).apply(Sqrt())
        return (centred / deviation * scale + bias).cast(operands[0].element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(1), [draw((3, 101)), draw((101,)), draw((101,))]
        yield cls(1, 1e-3), [draw((2, 3, 7)), draw((3, 7)), draw((3, 7))]
