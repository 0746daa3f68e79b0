"""Base classes that several families of operators share: their samples, loops or error bounds."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar, TypeAlias

import numpy as np

from ...support.maths.affine import Affine
from ...support.tensors.elements import FLOATS, Array, Element, Shape, TensorSpec
from ..tile.dsl import Index, Scalar, points
from .contract import Arrays, Contract, Draw, Pointwise, Sample, Specs, widened
from .requirements import require_axis
from .tolerance import ROUNDED, Tolerance, in_float64, roundoff, summation_bound, working_type

_TRIALS = 3  # With which `Chain` measures its response.
_STEP = 2.0**-30  # Small enough for a linear response, and far above float64's own noise.
_MARGIN = 8  # Times the largest change that the trials show in a row.

Line: TypeAlias = Callable[[Affine], Index]
"""From a position along the axis to an index into the tensor."""


class SimplePointwise(Pointwise):
    """The loops around a pointwise operator are the same for all, so two samples are enough."""

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for shape in ((0, 3), (11, 19)):
            yield cls(), [draw.special(shape) for _ in cls.operands]


class Ufunc(SimplePointwise):
    """An operator whose reference is one of NumPy's functions."""

    ufunc: ClassVar[np.ufunc]

    def reference(self, operands: Arrays) -> Array:
        return self.ufunc(*operands)


class Formula(SimplePointwise):
    """A function of one operand that takes several steps, and rounds to 16 bits only once."""

    elements = FLOATS

    @abstractmethod
    def formula(self, x: Scalar) -> Scalar: ...

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        return self.formula(widened(values[0])).to(values[0].element)


class MathFunction(Ufunc):
    """An operator that the `math` dialect has under the same name."""

    elements = FLOATS

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        x, *others = values
        return x.binary(f"math.{self.name}", *others) if others else x.math(self.name)


class AlongAxis(Contract):
    """An operator that treats each line along one axis by itself."""

    axis: int

    def infer(self, operands: Specs) -> TensorSpec | tuple[TensorSpec, ...]:
        require_axis(self.axis, operands[0])
        return operands[0]

    def lines(self, shape: Shape) -> Iterator[Line]:
        """Loops over all the other axes."""
        for others in points(shape[: self.axis] + shape[self.axis + 1 :]):
            before, after = others[: self.axis], others[self.axis :]
            yield lambda k, before=before, after=after: (*before, k, *after)


class Summing(Contract):
    """An operator whose every result is a sum.

    Its error scales with the number of terms and with their magnitudes, not with the result.
    """

    tolerance = ROUNDED

    @abstractmethod
    def terms(self, shapes: Sequence[Shape]) -> int:
        """The most roundings on the way to one result, given the operands' shapes."""

    def magnitudes(self, operands: Arrays) -> Array:
        """For each result, a bound on the sum of its terms' magnitudes."""
        return np.asarray(
            self.reference([np.abs(x) if x.dtype.kind == "f" else x for x in operands])
        )

    def error_bound(self, operands: Arrays, expected: Array) -> Array:
        element = Element.of(expected.dtype)
        if not (element.is_float and expected.size and self.tolerance.relative):
            return np.zeros(expected.shape)
        with np.errstate(all="ignore"):
            magnitudes = self.magnitudes(list(map(in_float64, operands)))
        terms = self.terms([x.shape for x in operands])
        return summation_bound(magnitudes, terms, element) + self.tolerance.bound(expected)


class Chain(Contract):
    """An operator that is a chain of dot products and functions.

    A result may be as far off as operands that are wrong by a few roundoffs would make it.
    That follows cancellation and amplification, of which a worst-case bound knows nothing. It is
    measured by disturbing the operands at random, and a sum of n terms counts sqrt(n) roundoffs.
    """

    elements = FLOATS
    typed_operand = 0
    tolerance = Tolerance(relative=16)
    rounds_between_steps: ClassVar[bool] = False
    """Whether what one step hands to the next may be rounded to the operands' type."""

    def error_bound(self, operands: Arrays, expected: Array) -> Array:
        element = Element.of(operands[self.typed_operand].dtype)
        if not Element.of(expected.dtype).is_float or not expected.size:
            return np.zeros(expected.shape)
        terms = max(max(operand.shape, default=1) for operand in operands)
        error = roundoff(working_type(element)) * (1 + math.sqrt(terms))
        error += roundoff(element) * self.rounds_between_steps
        response = self._response(operands, expected.shape)
        return self.tolerance.bound(expected) + _MARGIN * error * response

    def _response(self, operands: Arrays, shape: tuple[int, ...]) -> Array:
        """How far each row of the results of this shape moves, per relative change of operands."""
        rng = np.random.default_rng(0)

        def results(step: float) -> Array:
            moved = [
                x.astype(np.float64) * (1 + step * rng.choice([-1, 1], x.shape))
                if Element.of(x.dtype).is_float
                else x
                for x in operands
            ]
            computed = self.reference(moved)
            arrays = computed if isinstance(computed, tuple) else (computed,)
            return np.array([array for array in arrays if array.shape == shape], np.float64)

        with np.errstate(all="ignore"):
            changes = np.abs(np.array([results(_STEP) for _ in range(_TRIALS)]) - results(0))
        largest = np.nan_to_num(changes, posinf=0).max((0, 1)) / _STEP
        return largest.max(-1, keepdims=True) if shape else largest
