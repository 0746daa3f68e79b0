"""Signs, bounds, rounding, remainders and simple powers."""

from collections.abc import Iterator, Sequence

import numpy as np

from ....support.tensors.elements import I32, INTEGERS, NUMBERS, Array
from ...tile.dsl import Scalar, constant
from ..bases import Formula, MathFunction, SimplePointwise, Ufunc
from ..contract import Arrays, Draw, Pointwise, Sample, clamped, widened
from ..ops import operator
from ..tolerance import EXACT, Tolerance

INTEGERS_FROM_I32 = (I32, *(element for element in INTEGERS if element != I32))


@operator
class Neg(Ufunc):
    """-x. The sign of a zero flips too, and integers wrap."""

    name = "neg"
    elements = NUMBERS
    tolerance = EXACT
    ufunc = np.negative

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        return -values[0]


@operator
class Abs(Ufunc):
    """The magnitude of x. The least signed integer stays as it is."""

    name = "abs"
    elements = NUMBERS
    tolerance = EXACT
    ufunc = np.abs

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        return abs(values[0])


@operator
class Sign(Ufunc):
    """1 above zero, -1 below and 0 at zero. NaN stays NaN."""

    name = "sign"
    elements = NUMBERS
    tolerance = EXACT
    ufunc = np.sign

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        (x,) = values
        return (x > 0).select(1, (x < 0).select(-1, abs(x)))


@operator
class Minimum(Ufunc):
    """The lesser of a and b; NaN if either is NaN."""

    name = "minimum"
    operands = ("a", "b")
    elements = NUMBERS
    commutative = True
    tolerance = EXACT
    ufunc = np.minimum

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        return values[0].combine("min", values[1])


@operator
class Clamp(SimplePointwise):
    """min(max(x, low), high), so `high` wins if the bounds cross. NaN if any of them is NaN."""

    name = "clamp"
    operands = ("x", "low", "high")
    elements = NUMBERS
    tolerance = EXACT

    def reference(self, operands: Arrays) -> Array:
        x, low, high = operands
        return np.minimum(np.maximum(x, low), high)

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        return clamped(*values)


@operator
class Floor(MathFunction):
    """The greatest whole number that is not above x."""

    name = "floor"
    tolerance = EXACT
    ufunc = np.floor


@operator
class Ceil(MathFunction):
    """The least whole number that is not below x."""

    name = "ceil"
    tolerance = EXACT
    ufunc = np.ceil


@operator
class Trunc(MathFunction):
    """x without its fraction, so rounded towards zero."""

    name = "trunc"
    tolerance = EXACT
    ufunc = np.trunc


@operator
class Round(MathFunction):
    """The nearest whole number. A half goes to the even one."""

    name = "round"
    tolerance = EXACT
    ufunc = np.rint

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        return values[0].math("roundeven")

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield from super().samples(draw)
        yield cls(), [np.arange(-3, 3, 0.5).astype(draw.element.dtype)]


class Division(Ufunc):
    operands = ("a", "b")
    elements = NUMBERS


def _differ_in_sign(rest: Scalar, b: Scalar) -> Scalar:
    """Whether truncating, which left `rest`, has rounded a quotient up."""
    return (rest != 0) & ((rest < 0) != (b < 0))


@operator
class Rem(Division):
    """a - trunc(a / b) b, exactly, which has the sign of a, as C's `fmod` and `%` do.

    If b is zero it is NaN for floats and 0 for integers.
    """

    name = "rem"
    tolerance = EXACT
    ufunc = np.fmod

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        return values[0].rem(values[1])


@operator
class Mod(Division):
    """a - floor(a / b) b, which has the sign of b, as Python's `%` does.

    If b is zero it is NaN for floats and 0 for integers.
    """

    name = "mod"
    ufunc = np.mod

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        a, b = values
        rest = a.rem(b)
        result = _differ_in_sign(rest, b).select(rest + b, rest)
        return result.copysign(b) if a.element.is_float else result


@operator
class FloorDiv(Division):
    """The floor of the exact a / b, as Python's `//` gives it: 1 // 0.1 is 9.

    If b is zero it is a / b for floats and 0 for integers. An infinite a otherwise gives NaN.
    """

    name = "floor_div"
    tolerance = Tolerance(relative=8)
    ufunc = np.floor_divide

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        a, b = map(widened, values)
        rest = a.rem(b)
        excess = _differ_in_sign(rest, b).to(a.element)
        if not a.element.is_float:
            return a / b - excess
        quotient = a / b
        whole = (quotient - rest / b).math("roundeven") - excess
        return (b == 0).select(quotient, whole).to(values[0].element)


@operator
class Square(Ufunc):
    """x x. Integers wrap."""

    name = "square"
    elements = NUMBERS
    ufunc = np.square

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        return values[0] * values[0]


@operator
class Reciprocal(Ufunc, Formula):
    """1 / x."""

    name = "reciprocal"
    ufunc = np.reciprocal

    def formula(self, x: Scalar) -> Scalar:
        return 1 / x


@operator
class Rsqrt(Formula):
    """1 / sqrt(x); infinite at zero, and NaN below."""

    name = "rsqrt"
    tolerance = Tolerance(relative=4)

    def reference(self, operands: Arrays) -> Array:
        return np.power(np.sqrt(operands[0]), -1)

    def formula(self, x: Scalar) -> Scalar:
        return 1 / x.math("sqrt")


@operator
class IntPow(Pointwise):
    """An integer a to the power b, exactly, wrapping. Anything to the power 0 is 1.

    A negative power is the truncated reciprocal, so it is 0 unless a is 1 or -1.
    """

    name = "int_pow"
    operands = ("a", "b")
    elements = INTEGERS_FROM_I32

    def reference(self, operands: Arrays) -> Array:
        a, b = operands
        return np.where(b < 0, np.where(np.abs(a) == 1, a ** (b & 1), 0), a ** np.maximum(b, 0))

    def scalar(self, values: Sequence[Scalar]) -> Scalar:
        a, b = values
        result, factor = constant(1, a.element), a
        for bit in range(a.element.bits):
            result = ((b >> bit & 1) != 0).select(result * factor, result)
            factor *= factor
        return ((b < 0) & (abs(a) != 1)).select(0, result)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), [draw((0, 3)), draw((0, 3))]
        yield cls(), [draw((16,)), draw((16,)) % 7]
        yield cls(), [draw.special((64,)), draw.special((64,))]
