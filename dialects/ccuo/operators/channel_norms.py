"""Normalisation of tensors whose axis 0 is the batch and whose axis 1 holds the channels."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.maths.shapes import with_axis
from ....support.sizes import larger, upper_bound
from ....support.tensors.elements import FLOATS, Array, Shape, TensorSpec
from ..bases import Summing
from ..composite import Composite
from ..contract import Arrays, Draw, Sample, Specs
from ..graph import Tensor
from ..ops import operator
from ..requirements import require_divisible, require_operand, require_written_out
from ..tolerance import Tolerance
from .borders import Pad
from .norms import Layernorm, moments
from .shape import Slice


def per_channel(rank: int, channels: int) -> tuple[int, ...]:
    """The shape in which one value for each channel broadcasts."""
    return (channels, *[1] * (rank - 2))


class ChannelNorm(Composite):
    """Each operand after the first has one element for each channel."""

    elements = FLOATS

    def infer(self, operands: Specs) -> TensorSpec:
        x, *vectors = operands
        if x.rank < 2:
            raise TegulaError(f"needs a batch and channels, but has {x}")
        for name, vector in zip(self.operands[1:], vectors, strict=True):
            require_operand(f"a {name}", vector, x.reshaped(x.shape[1:2]))
        return x

    @staticmethod
    def aligned(operands: Arrays) -> list[Array]:
        x, *vectors = operands
        return [x, *(np.expand_dims(vector, (0, *range(2, x.ndim))) for vector in vectors)]


@operator
class Batchnorm(Summing, ChannelNorm):
    """(x - mean) / sqrt(variance + epsilon) * scale + bias, with given statistics for axis 1.

    Where all but x are constants it costs one multiplication and one addition.
    """

    name = "batchnorm"
    operands = ("x", "scale", "bias", "mean", "variance")
    epsilon: float = 1e-5

    def reference(self, operands: Arrays) -> Array:
        x, scale, bias, mean, variance = self.aligned(operands)
        return (x - mean) / np.sqrt(variance + self.epsilon) * scale + bias

    def operations(self, operands: Specs) -> int:
        return 2 * operands[0].count

    def terms(self, shapes: Sequence[Shape]) -> int:
        """The three terms may cancel, and each is rounded up to seven times."""
        return 6

    def magnitudes(self, operands: Arrays) -> Array:
        x, scale, bias, mean, variance = map(np.abs, operands)
        return self.reference([x, scale, bias, -mean, variance])

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x, scale, bias, mean, variance = map(Tensor.widened, operands)
        shape = per_channel(x.spec.rank, x.shape[1])
        factor = scale / (variance + self.epsilon).op("sqrt")
        offset = bias - mean * factor
        return (x * factor.reshape(shape) + offset.reshape(shape)).cast(operands[0].element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for x in (draw.special((2, 3, 19)), draw((0, 3))):
            yield cls(1e-3), [x, draw((3,)), draw((3,)), draw((3,)), np.abs(draw((3,)))]


@operator
class Groupnorm(ChannelNorm):
    """(x - mean) / sqrt(variance + epsilon) * scale + bias, with a scale and a bias for axis 1.

    Its channels form `groups` runs of equal length. The statistics are those of one run in one
    item of the batch, and are kept in at least f32.
    """

    name = "groupnorm"
    operands = ("x", "scale", "bias")
    tolerance = Layernorm.tolerance
    groups: int
    epsilon: float = 1e-5

    def infer(self, operands: Specs) -> TensorSpec:
        x = super().infer(operands)
        refusal = f"cannot divide {x.shape[1]} channels into {self.groups} groups"
        require_divisible(x.shape[1], self.groups, refusal)
        return x

    def reference(self, operands: Arrays) -> Array:
        x, scale, bias = self.aligned(operands)
        rows = x.reshape(len(x), self.groups, -1)
        mean, variance = rows.mean(2, keepdims=True), rows.var(2, keepdims=True)
        return ((rows - mean) / np.sqrt(variance + self.epsilon)).reshape(x.shape) * scale + bias

    def operations(self, operands: Specs) -> int:
        return 7 * operands[0].count

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x, scale, bias = map(Tensor.widened, operands)
        batch, channels, *rest = x.shape
        grouped = (batch, self.groups, channels // self.groups)
        shape = per_channel(x.spec.rank, channels)
        mean, variance = moments(x.reshape((*grouped, math.prod(rest))), (2, 3))

        def of_channels(statistic: Tensor) -> Tensor:
            return statistic.broadcast((*grouped, 1)).reshape((batch, *shape))

        factor = of_channels((variance + self.epsilon).op("rsqrt")) * scale.reshape(shape)
        return ((x - of_channels(mean)) * factor + bias.reshape(shape)).cast(operands[0].element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(2, 0.1), [draw((2, 6, 3, 7)), draw((6,)), draw((6,))]
        yield cls(1, 1e-3), [draw((0, 3)), draw((3,)), draw((3,))]


@operator
class Instancenorm(ChannelNorm):
    """(x - mean) / sqrt(variance + epsilon) * scale + bias, with a scale and a bias for axis 1.

    The statistics are those of one channel in one item of the batch, and are kept in at least f32.
    """

    name = "instancenorm"
    operands = ("x", "scale", "bias")
    tolerance = Layernorm.tolerance
    epsilon: float = 1e-5

    def reference(self, operands: Arrays) -> Array:
        x, scale, bias = self.aligned(operands)
        axes = tuple(range(2, x.ndim))
        mean, variance = x.mean(axes, keepdims=True), x.var(axes, keepdims=True)
        return (x - mean) / np.sqrt(variance + self.epsilon) * scale + bias

    def operations(self, operands: Specs) -> int:
        return 7 * operands[0].count

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x = operands[0]
        return x.graph.apply(Groupnorm(larger(x.shape[1], 1), self.epsilon), *operands)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(0.1), [draw((2, 3, 19)), draw((3,)), draw((3,))]


@operator
class Lrn(ChannelNorm):
    """Local response normalisation: x / (bias + alpha / size * sum(x^2)) ^ beta.

    The sum is over a window of `size` channels on axis 1, of which (size - 1) // 2 come before the
    element's own. Channels beyond the ends count as 0.
    """

    name = "lrn"
    tolerance = Tolerance(relative=16)
    size: int
    alpha: float = 1e-4
    beta: float = 0.75
    bias: float = 1.0

    def infer(self, operands: Specs) -> TensorSpec:
        if self.size < 1:
            raise TegulaError(f"needs a size of at least 1, but has {self.size}")
        return super().infer(operands)

    def reference(self, operands: Arrays) -> Array:
        (x,) = operands
        before, after = (self.size - 1) // 2, self.size // 2
        windows = (slice(max(c - before, 0), c + after + 1) for c in range(x.shape[1]))
        squares = np.stack([(x[:, window] ** 2).sum(1) for window in windows], 1)
        return x / (self.bias + self.alpha / self.size * squares) ** self.beta

    def operations(self, operands: Specs) -> int:
        return (2 * self.size + 4) * operands[0].count

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x = operands[0].widened()
        channels = upper_bound(x.shape[1])
        zeros, ones = (0,) * x.spec.rank, (1,) * x.spec.rank
        before, after = (int(min(n // 2, channels)) for n in (self.size - 1, self.size))
        require_written_out("channels in a window", before + after + 1)
        squares = (x * x).apply(Pad(with_axis(zeros, 1, before), with_axis(zeros, 1, after)))
        starts = (with_axis(zeros, 1, start) for start in range(before + after + 1))
        first, *others = (squares.apply(Slice(x.shape, start, ones)) for start in starts)
        base = sum(others, first) * (self.alpha / self.size) + self.bias
        return (x / base**self.beta).cast(operands[0].element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(3, 0.1), [draw((2, 5, 19))]
        yield cls(4, 0.5, 0.5, 2.0), [draw.special((19, 3))]
