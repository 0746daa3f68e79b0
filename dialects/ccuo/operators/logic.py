"""Bits, truth values, and the classes of floats."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.tensors.elements import BOOL, FLOATS, NUMBERS, Array, TensorSpec, convert
from ...tile.dsl import Scalar
from ..bases import Ufunc
from ..contract import Arrays, Draw, Pointwise, Sample, Specs
from ..ops import operator
from ..tolerance import EXACT
from .numbers import INTEGERS_FROM_I32


class Bitwise(Ufunc):
    operands = ("a", "b")
    elements = (*INTEGERS_FROM_I32, BOOL)
    commutative = True
    tolerance = EXACT


@operator
class BitAnd(Bitwise):
    """The bits that both a and b have; for truth values, whether both hold."""

    name = "bit_and"
    ufunc = np.bitwise_and

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        return values[0] & values[1]


@operator
class BitOr(Bitwise):
    """The bits that a or b has; for truth values, whether either holds."""

    name = "bit_or"
    ufunc = np.bitwise_or

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        return values[0] | values[1]


@operator
class BitXor(Bitwise):
    """The bits in which a and b differ; for truth values, whether just one holds."""

    name = "bit_xor"
    ufunc = np.bitwise_xor

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        return values[0] ^ values[1]


@operator
class BitNot(Bitwise):
    """Every bit flipped; for a truth value, its opposite."""

    name = "bit_not"
    operands = ("x",)
    commutative = False
    ufunc = np.invert

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        return ~values[0]


class Shift(Ufunc):
    operands = ("x", "count")
    elements = INTEGERS_FROM_I32
    tolerance = EXACT

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield from super().samples(draw)
        counts = convert(np.arange(-2, draw.element.bits + 2), draw.element)
        yield cls(), [draw(counts.shape), counts]


@operator
class ShiftLeft(Shift):
    """Moves the bits of x up. A count that is negative, or the full width or more, gives 0."""

    name = "shift_left"
    ufunc = np.left_shift

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        return values[0] << values[1]


@operator
class ShiftRight(Shift):
    """Moves the bits of x down, filling with the sign bit if x is signed.

    A count that is negative, or the full width or more, leaves only the fill.
    """

    name = "shift_right"
    ufunc = np.right_shift

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        return values[0] >> values[1]


class Predicate(Ufunc):
    elements = FLOATS
    tolerance = EXACT

    def infer(self, operands: Specs) -> TensorSpec:
        return operands[0].retyped(BOOL)


@operator
class IsNan(Predicate):
    """Whether x is NaN."""

    name = "isnan"
    ufunc = np.isnan

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        return values[0] != values[0]


@operator
class IsInf(Predicate):
    """Whether x is infinite, with either sign."""

    name = "isinf"
    ufunc = np.isinf

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        return abs(values[0]) == math.inf


@operator
class IsFinite(Predicate):
    """Whether x is neither infinite nor NaN."""

    name = "isfinite"
    ufunc = np.isfinite

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        return abs(values[0]) < math.inf


@operator
class MaskedFill(Pointwise):
    """`value`, converted to the type of x, where the mask holds, and x elsewhere."""

    name = "masked_fill"
    operands = ("x", "mask")
    elements = NUMBERS
    typed_operand = 0
    tolerance = EXACT
    value: float

    def infer(self, operands: Specs) -> TensorSpec:
        x, mask = operands
        if mask != x.retyped(BOOL):
            raise TegulaError(f"needs a mask of type {x.retyped(BOOL)}, but has {mask}")
        return x

    def reference(self, operands: Arrays) -> Array:
        x, mask = operands
        return np.where(mask, convert(np.array(self.value), TensorSpec.of(x).element), x)

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        return values[1].select(self.value, values[0])

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for value, shape in ((-math.inf, (5, 19)), (2.5, (3,)), (0.0, (0,))):
            yield cls(value), [draw.special(shape), draw.rng.random(shape) < 0.5]
