"""Normalisation."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ....support.maths.row_major import delinearize
from ....support.maths.shapes import size_mismatch
from ....support.tensors.elements import FLOATS, Array, Element, TensorSpec
from ...tile.dsl import Accumulator, Buffer, loop, points
from ..composite import Composite
from ..contract import Anchor, Arrays, Draw, Fusion, Sample, Sink, Source, Specs, widened
from ..graph import Tensor
from ..ops import operator
from ..requirements import require_axis, require_operand
from ..tolerance import Tolerance, summation_bound, working_type
from .arithmetic import Sqrt
from .reductions import ReduceMean, keeping_axes
from .statistics import ReduceNorm, require_norm_order


def moments(x: Tensor, axes: Iterable[int]) -> tuple[Tensor, Tensor]:
    """The mean and the variance, with `axes` left in place."""
    average = ReduceMean(tuple(axes))
    mean = keeping_axes(average, x)
    centred = x - mean
    return mean, keeping_axes(average, centred * centred)


def _centred(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    """x less its mean, and the variance."""
    terms = np.float64(math.prod(x.shape[axis] for axis in axes))
    centred = x - x.sum(axes, keepdims=True) / terms
    return centred, (centred**2).sum(axes, keepdims=True) / terms


@operator
class Layernorm(Anchor, Composite):
    """(x - mean) / sqrt(variance + epsilon) * scale + bias, over the axes from `axis` on.

    Scale and bias have the shape of those axes. Statistics are kept in at least f32.
    """

    name = "layernorm"
    fusion = Fusion.REDUCTION
    operands = ("x", "scale", "bias")
    elements = FLOATS
    tolerance = Tolerance(relative=20, absolute=160)
    axis: int
    epsilon: float = 1e-5

    def infer(self, operands: Specs) -> TensorSpec:
        x, scale, bias = operands
        require_axis(self.axis, x)
        expected = x.reshaped(x.shape[self.axis :])
        if not scale == bias == expected:
            message = f"needs a scale and a bias of {expected}, but has {scale} and {bias}"
            raise size_mismatch(
                message, (bias if scale == expected else scale).shape, expected.shape
            )
        return x

    def reference(self, operands: Arrays) -> Array:
        x, scale, bias = operands
        centred, variance = _centred(x, tuple(range(self.axis, x.ndim)))
        return centred / np.sqrt(variance + self.epsilon) * scale + bias

    def operations(self, operands: Specs) -> int:
        return 7 * operands[0].count

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (x, scale, bias), (y,) = operands, results
        inner, element = scale.spec, working_type(x.spec.element)
        for outer in points(x.spec.shape[: self.axis]):
            row = Buffer.local("row", TensorSpec((inner.count,), element))
            accumulator = Accumulator("total", "add", element)
            squares = Accumulator("squares", "add", element)
            for k in loop("k", inner.count):
                row[k] = value = widened(x[*outer, *delinearize(k, inner.shape)])
                accumulator.update(value)
            mean = accumulator.value / inner.count
            for k in loop("k", inner.count):
                centred = row[k] - mean
                squares.update(centred * centred)
            factor = 1 / (squares.value / inner.count + self.epsilon).math("sqrt")
            for k in loop("k", inner.count):
                at = delinearize(k, inner.shape)
                value = (row[k] - mean) * factor * widened(scale[at]) + widened(bias[at])
                y[*outer, *at] = value.to(x.spec.element)

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x, scale, bias = map(Tensor.widened, operands)
        mean = ReduceMean(tuple(range(self.axis, x.spec.rank)))
        centred = x - keeping_axes(mean, x)
        deviation = (keeping_axes(mean, centred * centred) + self.epsilon).apply(Sqrt())
        return (centred / deviation * scale + bias).cast(operands[0].element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(1), [draw((3, 101)), draw((101,)), draw((101,))]
        yield cls(1, 1e-3), [draw((2, 3, 7)), draw((3, 7)), draw((3, 7))]


@operator
class Rmsnorm(Anchor, Composite):
    """x / sqrt(mean(x^2) + epsilon) * scale, over the axes from `axis` on.

    The scale has the shape of those axes. The mean is kept in at least f32.
    """

    name = "rmsnorm"
    fusion = Fusion.REDUCTION
    operands = ("x", "scale")
    elements = FLOATS
    tolerance = Tolerance(relative=20)
    axis: int
    epsilon: float = 1e-5

    def infer(self, operands: Specs) -> TensorSpec:
        x, scale = operands
        require_axis(self.axis, x)
        require_operand("a scale", scale, x.reshaped(x.shape[self.axis :]))
        return x

    def reference(self, operands: Arrays) -> Array:
        x, scale = operands
        squares = (x**2).sum(tuple(range(self.axis, x.ndim)), keepdims=True)
        return x / np.sqrt(squares / scale.size + self.epsilon) * scale

    def operations(self, operands: Specs) -> int:
        return 4 * operands[0].count

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (x, scale), (y,) = operands, results
        inner, element = scale.spec, working_type(x.spec.element)
        for outer in points(x.spec.shape[: self.axis]):
            row = Buffer.local("row", TensorSpec((inner.count,), element))
            squares = Accumulator("squares", "add", element)
            for k in loop("k", inner.count):
                row[k] = value = widened(x[*outer, *delinearize(k, inner.shape)])
                squares.update(value * value)
            factor = 1 / (squares.value / inner.count + self.epsilon).math("sqrt")
            for k in loop("k", inner.count):
                at = delinearize(k, inner.shape)
                y[*outer, *at] = (row[k] * factor * widened(scale[at])).to(x.spec.element)

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x, scale = map(Tensor.widened, operands)
        mean = keeping_axes(ReduceMean(tuple(range(self.axis, x.spec.rank))), x * x)
        return (x * (mean + self.epsilon).op("rsqrt") * scale).cast(operands[0].element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(1), [draw((3, 101)), draw((101,))]
        yield cls(1, 1e-3), [draw.special((9, 1, 3)), draw((1, 3))]
        yield cls(1), [draw((0, 2)), draw((2,))]


@operator
class MeanVarianceNorm(Composite):
    """(x - mean) / (sqrt(variance) + epsilon), with the statistics taken along `axes`."""

    name = "mean_variance_norm"
    elements = FLOATS
    tolerance = Layernorm.tolerance
    axes: tuple[int, ...]
    epsilon: float = 1e-9

    def infer(self, operands: Specs) -> TensorSpec:
        ReduceMean(self.axes).infer(operands)
        return operands[0]

    def reference(self, operands: Arrays) -> Array:
        centred, variance = _centred(operands[0], self.axes)
        return centred / (np.sqrt(variance) + self.epsilon)

    def operations(self, operands: Specs) -> int:
        return 6 * operands[0].count

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x = operands[0].widened()
        mean, variance = moments(x, self.axes)
        return ((x - mean) / (variance.op("sqrt") + self.epsilon)).cast(operands[0].element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((0, 2), 0.1), [draw((2, 3, 19))]
        yield cls((1,), 0.1), [draw((0, 3))]


@operator
class LpNormalize(Composite):
    """x divided by its `reduce_norm` along `axis`. Where that is 0, so is the result."""

    name = "lp_normalize"
    elements = FLOATS
    tolerance = Tolerance(relative=4)
    axis: int
    p: int = 2

    def infer(self, operands: Specs) -> TensorSpec:
        require_axis(self.axis, operands[0])
        require_norm_order(self.p)
        return operands[0]

    def reference(self, operands: Arrays) -> Array:
        norm = np.linalg.norm(operands[0], self.p, self.axis, keepdims=True)
        return np.where(norm == 0, 0, operands[0] / norm)

    def operations(self, operands: Specs) -> int:
        return 3 * operands[0].count

    def error_bound(self, operands: Arrays, expected: Array) -> Array:
        sizes, element = np.abs(expected.astype(np.float64)), Element.of(expected.dtype)
        spread = summation_bound(sizes, expected.shape[self.axis], element)
        return self.tolerance.bound(expected) + spread

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x = operands[0].widened()
        norm = keeping_axes(ReduceNorm((self.axis,), self.p), x)
        return (x / norm.compare("eq", 0).where(math.inf, norm)).cast(operands[0].element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(1), [draw((3, 37))]
        yield cls(0, p=1), [draw.special((2, 37))]
        yield cls(0), [np.zeros(3, draw.element.dtype)]
