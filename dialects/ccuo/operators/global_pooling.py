"""Pooling over whole channels."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from ....support.tensors.elements import FLOATS, NUMBERS, Array, Element, Shape, TensorSpec
from ..bases import Summing
from ..composite import Composite
from ..contract import Arrays, Draw, Sample, Specs
from ..graph import Tensor
from ..ops import operator
from ..tolerance import EXACT
from ..windows import spatial
from .pooling import ROOTED, powers, require_power, root
from .reductions import Reduce, ReduceMean


class GlobalPool(Summing, Composite):
    """Shares the rules of operators that take [N, C, *image] to [N, C, 1, ...]."""

    elements = FLOATS

    def infer(self, operands: Specs) -> TensorSpec:
        (x,) = operands
        return x.reshaped((*x.shape[:2], *[1] * len(spatial(x))))

    def operations(self, operands: Specs) -> int:
        return operands[0].count

    def terms(self, shapes: Sequence[Shape]) -> int:
        return math.prod(shapes[0][2:])

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        (x,) = operands
        rows = x.reshape((*x.shape[:2], math.prod(x.shape[2:])))
        return self.of_rows(rows).cast(x.element).reshape(self.infer([x.spec]).shape)

    @abstractmethod
    def of_rows(self, rows: Tensor) -> Tensor:
        """From [N, C, elements] to [N, C]."""

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), [draw((2, 3, 5, 7))]
        yield cls(), [draw.special((2, 9, 3))]
        yield cls(), [draw((1, 2, 0))]


def _image_axes(x: Array) -> tuple[int, ...]:
    return tuple(range(2, x.ndim))


@operator
class GlobalAvgPool(GlobalPool):
    """The mean of each channel of [N, C, *image], as [N, C, 1, ...]. That of nothing is NaN."""

    name = "global_avg_pool"

    def reference(self, operands: Arrays) -> Array:
        (x,) = operands
        return x.sum(_image_axes(x), keepdims=True) / np.float64(math.prod(x.shape[2:]))

    def of_rows(self, rows: Tensor) -> Tensor:
        return rows.apply(ReduceMean((2,)))


@operator
class GlobalMaxPool(GlobalPool):
    """The greatest element of each channel of [N, C, *image], as [N, C, 1, ...].

    It is NaN if any is NaN, and the type's least value if there is none.
    """

    name = "global_max_pool"
    elements = NUMBERS
    tolerance = EXACT

    def reference(self, operands: Arrays) -> Array:
        (x,) = operands
        return x.max(_image_axes(x), keepdims=True, initial=Element.of(x.dtype).limits[0])

    def of_rows(self, rows: Tensor) -> Tensor:
        return rows.apply(Reduce("max", (2,)))


@operator
class GlobalLpPool(GlobalPool):
    """The p-norm of each channel of [N, C, *image], as [N, C, 1, ...], computed as in `lp_pool`."""

    name = "global_lp_pool"
    tolerance = ROOTED
    p: int = 2

    def infer(self, operands: Specs) -> TensorSpec:
        require_power(self.p)
        return super().infer(operands)

    def reference(self, operands: Arrays) -> Array:
        (x,) = operands
        return (np.abs(x) ** self.p).sum(_image_axes(x), keepdims=True) ** (1 / self.p)

    def of_rows(self, rows: Tensor) -> Tensor:
        return root(powers(rows, self.p).apply(Reduce("add", (2,))), self.p)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(3), [draw((2, 3, 5, 7))]
        yield cls(1), [draw.special((2, 9, 3))]
        yield cls(), [draw((1, 2, 0))]
