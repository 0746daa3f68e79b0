"""Reductions that are made of `reduce`."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar, cast

import numpy as np

from ....support.errors import TegulaError
from ....support.sizes import larger
from ....support.tensors.elements import BOOL, FLOATS, NUMBERS, U8, Array, Element, TensorSpec
from ..composite import Composite
from ..contract import Arrays, Contract, Draw, Sample, Specs
from ..graph import Tensor
from ..ops import operator
from ..references.numbers import neutral
from ..tolerance import EXACT, Tolerance, summation_bound
from .reductions import Reduce, ReduceMean, Reduction, keeping_axes


class Combining(Reduction, Composite):
    """`reduce` with one combiner, whose axes may stay in place."""

    elements = NUMBERS
    combiner: ClassVar[str]
    ufunc: ClassVar[np.ufunc]
    """The reference's counterpart of `combiner`."""
    keepdims: bool

    def infer(self, operands: Specs) -> TensorSpec:
        (x,), dropped = operands, super().infer(operands)
        kept = (1 if axis in self.axes else extent for axis, extent in enumerate(x.shape))
        return x.reshaped(kept) if self.keepdims else dropped

    def reference(self, operands: Arrays) -> Array:
        (x,) = operands
        start = neutral(self.ufunc, x.dtype)
        return self.ufunc.reduce(x, self.axes, x.dtype, keepdims=self.keepdims, initial=start)

    def error_bound(self, operands: Arrays, expected: Array) -> Array:
        plain, dropped = Reduce(self.combiner, self.axes), self.axes if self.keepdims else ()
        return plain.error_bound(operands, expected.squeeze(dropped)).reshape(expected.shape)

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        (x,) = operands
        counted = x.cast(U8) if x.element == BOOL else x
        return counted.reduce(self.combiner, self.axes, keepdims=self.keepdims).cast(x.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        make = cast(Callable[..., Contract], cls)
        yield make((0, 2), keepdims=True), [draw((2, 9, 2))]
        yield make((1,)), [draw((2, 0))]


@operator
class ReduceSum(Combining):
    """The sum along `axes`, which `keepdims` leaves with an extent of 1. It is 0 of nothing."""

    name, combiner = "reduce_sum", "add"
    ufunc = np.add
    axes: tuple[int, ...]
    keepdims: bool = False


@operator
class ReduceProd(Combining):
    """The product along `axes`, which `keepdims` leaves with an extent of 1. It is 1 of nothing."""

    name, combiner = "reduce_prod", "mul"
    ufunc = np.multiply
    axes: tuple[int, ...]
    keepdims: bool = False


@operator
class ReduceMax(Combining):
    """The greatest element along `axes`, which `keepdims` leaves with an extent of 1.

    NaN if any is NaN; of nothing, the type's least value.
    """

    name, combiner = "reduce_max", "max"
    ufunc = np.maximum
    axes: tuple[int, ...]
    keepdims: bool = False


@operator
class ReduceMin(Combining):
    """The least element along `axes`, which `keepdims` leaves with an extent of 1.

    NaN if any is NaN; of nothing, the type's greatest value.
    """

    name, combiner = "reduce_min", "min"
    ufunc = np.minimum
    axes: tuple[int, ...]
    keepdims: bool = False


@operator
class ReduceAll(Combining):
    """Whether all hold along `axes`, which `keepdims` leaves with an extent of 1; true of none."""

    name, combiner = "reduce_all", "min"
    ufunc = np.logical_and
    elements = (BOOL,)
    tolerance = EXACT
    axes: tuple[int, ...]
    keepdims: bool = False


@operator
class ReduceAny(Combining):
    """Whether any holds along `axes`, which `keepdims` leaves at an extent of 1; false of none."""

    name, combiner = "reduce_any", "max"
    ufunc = np.logical_or
    elements = (BOOL,)
    tolerance = EXACT
    axes: tuple[int, ...]
    keepdims: bool = False


@operator
class ReduceVar(Reduction, Composite):
    """The variance along `axes`, which are dropped: sum((x - mean)^2) / max(n - correction, 0).

    The mean is found first, so a large one does not cancel the variance.
    """

    name = "reduce_var"
    elements = FLOATS
    tolerance = Tolerance(relative=6)
    axes: tuple[int, ...]
    correction: int = 0

    def reference(self, operands: Arrays) -> Array:
        (x,) = operands
        n = np.float64(math.prod(x.shape[axis] for axis in self.axes))
        centred = x - x.sum(self.axes, keepdims=True) / n
        return (centred**2).sum(self.axes) / np.maximum(n - self.correction, 0)

    def operations(self, operands: Specs) -> int:
        return 4 * operands[0].count

    def error_bound(self, operands: Arrays, expected: Array) -> Array:
        terms, element = self.length(operands[0].shape), Element.of(expected.dtype)
        spread = summation_bound(np.abs(expected.astype(np.float64)), terms, element)
        drift = ReduceMean(self.axes).error_bound(operands, np.zeros_like(expected))  # The mean's.
        return self.tolerance.bound(expected) + spread + 2 * drift**2

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x = operands[0].widened()
        centred = x - keeping_axes(ReduceMean(self.axes), x)
        total = (centred * centred).reduce("add", self.axes)
        freedom = larger(self.length(x.shape) - self.correction, 0)
        return (total / freedom).cast(operands[0].element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((1,), correction=1), [draw((3, 37)) + np.array(50, draw.element.dtype)]
        yield cls((0, 1)), [draw.special((2, 2, 9))]
        yield cls((0,)), [draw((0, 2))]


def require_norm_order(p: int) -> None:
    if p not in (1, 2):
        raise TegulaError(f"knows the norms with a p of 1 and 2, but not {p}")


@operator
class ReduceNorm(Reduction, Composite):
    """Along `axes`, which are dropped, sum(|x|) if p is 1, and sqrt(sum(x^2)) if it is 2.

    The squares are formed in at least f32, where they may overflow or vanish.
    """

    name = "reduce_norm"
    elements = FLOATS
    tolerance = Tolerance(relative=4)
    axes: tuple[int, ...]
    p: int = 2

    def infer(self, operands: Specs) -> TensorSpec:
        require_norm_order(self.p)
        return super().infer(operands)

    def reference(self, operands: Arrays) -> Array:
        return (np.abs(operands[0]) ** self.p).sum(self.axes) ** (1 / self.p)

    def operations(self, operands: Specs) -> int:
        return 2 * operands[0].count

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x = operands[0].widened()
        total = (abs(x) if self.p == 1 else x * x).reduce("add", self.axes)
        return (total if self.p == 1 else total.op("sqrt")).cast(operands[0].element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((1,)), [draw((3, 37))]
        yield cls((0,), p=1), [draw.special((3, 9))]
        yield cls((0,)), [draw((0, 2))]


@operator
class Logsumexp(Reduction, Composite):
    """log(sum(exp(x))) along `axes`, which are dropped, without overflow.

    It is -infinity of nothing, and where all elements are.
    """

    name = "logsumexp"
    elements = FLOATS
    tolerance = Tolerance(relative=4, absolute=8)
    axes: tuple[int, ...]

    def reference(self, operands: Arrays) -> Array:
        (x,) = operands
        for axis in reversed(self.axes):
            x = np.logaddexp.reduce(x, axis)
        return x

    def operations(self, operands: Specs) -> int:
        return 4 * operands[0].count

    def error_bound(self, operands: Arrays, expected: Array) -> Array:
        """A sum's relative error is its logarithm's absolute error."""
        terms, element = self.length(operands[0].shape), Element.of(expected.dtype)
        return self.tolerance.bound(expected) + summation_bound(np.ones(()), terms, element)

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x = operands[0].widened()
        peak = x.reduce("max", self.axes)
        shift = peak.op("isfinite").where(peak, 0)
        total = (x - shift.reshape(x.shape_keeping(self.axes))).op("exp").reduce("add", self.axes)
        return (total.op("log") + shift).cast(operands[0].element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((0, 2)), [draw((2, 3, 19))]
        yield cls((1,)), [draw.special((37, 2))]
        yield cls((0,)), [np.full((2, 1), -math.inf, draw.element.dtype)]
        yield cls((0,)), [draw((0, 2))]
