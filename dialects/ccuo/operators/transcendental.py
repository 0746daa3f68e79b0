"""Further exponentials and logarithms, and the inverse and hyperbolic functions of angles."""

import functools
import math

import numpy as np

from ....support.tensors.elements import Array
from ...tile.dsl import Scalar, constant
from ..bases import Formula, MathFunction, Ufunc
from ..contract import Arrays
from ..ops import operator
from ..tolerance import Tolerance

_HUGE = 2.0**60  # Beside this 1 is lost even in f64, and its square still fits in f32.
_ERFC_IS_ZERO = 28  # From here on, even in f64.


@operator
class Exp2(MathFunction):
    """2 to the power x, which is exact for a whole x."""

    name = "exp2"
    tolerance = Tolerance(relative=4)
    ufunc = np.exp2


@operator
class Expm1(MathFunction):
    """exp(x) - 1, accurate also near zero."""

    name = "expm1"
    tolerance = Tolerance(relative=6)
    ufunc = np.expm1


@operator
class Log2(MathFunction):
    """The logarithm to base 2, which is exact for powers of 2; -infinity at zero, and NaN below."""

    name = "log2"
    tolerance = Tolerance(relative=6)
    ufunc = np.log2


@operator
class Log1p(MathFunction):
    """log(1 + x), accurate also near zero; -infinity at -1, and NaN below."""

    name = "log1p"
    tolerance = Tolerance(relative=6)
    ufunc = np.log1p


@operator
class Atan2(MathFunction):
    """The angle of the point (x, y), from -pi to pi, with the special cases of C's `atan2`."""

    name = "atan2"
    operands = ("y", "x")
    tolerance = Tolerance(relative=6)
    ufunc = np.arctan2


@operator
class Tan(Ufunc, Formula):
    """The tangent of x radians, however large; NaN for infinity."""

    name = "tan"
    tolerance = Tolerance(relative=14)
    ufunc = np.tan

    def formula(self, x: Scalar) -> Scalar:
        return x.math("sin") / x.math("cos")


def _other_leg(x: Scalar) -> Scalar:
    """sqrt(1 - x^2), without cancellation near 1."""
    return ((1 - x) * (1 + x)).math("sqrt")


@operator
class Asin(Ufunc, Formula):
    """The angle from -pi / 2 to pi / 2 whose sine is x; NaN beyond -1 and 1."""

    name = "asin"
    tolerance = Tolerance(relative=10)
    ufunc = np.arcsin

    def formula(self, x: Scalar) -> Scalar:
        return x.binary("math.atan2", _other_leg(x))


@operator
class Acos(Ufunc, Formula):
    """The angle from 0 to pi whose cosine is x; NaN beyond -1 and 1."""

    name = "acos"
    tolerance = Tolerance(relative=10)
    ufunc = np.arccos

    def formula(self, x: Scalar) -> Scalar:
        return _other_leg(x).binary("math.atan2", x)


@operator
class Atan(Ufunc, Formula):
    """The angle from -pi / 2 to pi / 2 whose tangent is x."""

    name = "atan"
    tolerance = Tolerance(relative=6)
    ufunc = np.arctan

    def formula(self, x: Scalar) -> Scalar:
        return x.binary("math.atan2", 1)


@operator
class Sinh(Ufunc, Formula):
    """The hyperbolic sine."""

    name = "sinh"
    tolerance = Tolerance(relative=16)
    ufunc = np.sinh

    def formula(self, x: Scalar) -> Scalar:
        # 2 sinh(x / 2) cosh(x / 2), because exp(x) overflows before the result does.
        excess = (abs(x) * 0.5).math("expm1")
        inverse = 1 / (excess + 1)
        size = (excess + excess * inverse) * ((excess + 1 + inverse) * 0.5)
        return (excess == math.inf).select(excess, size).copysign(x)


@operator
class Cosh(Ufunc, Formula):
    """The hyperbolic cosine."""

    name = "cosh"
    tolerance = Tolerance(relative=12)
    ufunc = np.cosh

    def formula(self, x: Scalar) -> Scalar:
        root = (abs(x) * 0.5).math("exp")  # exp(x) overflows before the result does.
        half = root * 0.5 * root
        return half + 0.25 / half


def _log1p_or_log_of_twice(argument: Scalar, x: Scalar) -> Scalar:
    """log1p(argument), which is log(2 x) for a huge x, where `argument` may have overflowed."""
    is_huge = x > _HUGE
    doubling = is_huge.select(constant(math.log(2), x.element), 0)
    return is_huge.select(x, argument).math("log1p") + doubling


@operator
class Asinh(Ufunc, Formula):
    """The inverse of the hyperbolic sine."""

    name = "asinh"
    tolerance = Tolerance(relative=10)
    ufunc = np.arcsinh

    def formula(self, x: Scalar) -> Scalar:
        size, square = abs(x), x * x
        argument = size + square / (1 + (1 + square).math("sqrt"))
        return _log1p_or_log_of_twice(argument, size).copysign(x)


@operator
class Acosh(Ufunc, Formula):
    """The inverse of the hyperbolic cosine that is not negative; NaN below 1."""

    name = "acosh"
    tolerance = Tolerance(relative=10)
    ufunc = np.arccosh

    def formula(self, x: Scalar) -> Scalar:
        excess = x - 1
        return _log1p_or_log_of_twice(excess + (excess * abs(x + 1.0)).math("sqrt"), x)


@operator
class Atanh(Ufunc, Formula):
    """The inverse of the hyperbolic tangent; infinite at -1 and 1, and NaN beyond."""

    name = "atanh"
    tolerance = Tolerance(relative=10)
    ufunc = np.arctanh

    def formula(self, x: Scalar) -> Scalar:
        size = abs(x)
        return ((2 * size / (1 - size)).math("log1p") * 0.5).copysign(x)


@functools.cache
def _scaled_erfc_polynomial(degree: int) -> tuple[float, ...]:
    """Of exp(z^2) erfc(z) / t in 2 t - 1, with t = 2 / (2 + z), which is smooth for all z >= 0."""

    def exact(u: float) -> float:
        z = 4 / (u + 1) - 2
        if z < 1:
            return math.exp(z * z) * (1 - math.erf(z)) * (2 + z) / 2
        fraction = functools.reduce(lambda rest, k: z + k / 2 / rest, range(400, 0, -1), z)
        return (2 + z) / (2 * math.sqrt(math.pi) * fraction)

    series = np.polynomial.chebyshev.chebinterpolate(np.vectorize(exact), degree)
    return tuple(np.polynomial.chebyshev.cheb2poly(series).tolist())


@operator
class Erfc(Formula):
    """1 - erf(x), accurate also where that is tiny."""

    name = "erfc"
    tolerance = Tolerance(relative=32)

    def reference(self, operands: Arrays) -> Array:
        return np.vectorize(math.erfc, otypes=[np.float64])(operands[0])

    def formula(self, x: Scalar) -> Scalar:
        z = (abs(x) > _ERFC_IS_ZERO).select(_ERFC_IS_ZERO, abs(x))
        t = 2 / (2 + z)
        *lower, highest = _scaled_erfc_polynomial(27 if x.element.bits == 64 else 12)
        u, total = 2 * t - 1, constant(highest, x.element)
        for coefficient in reversed(lower):
            total = total * u + coefficient
        coarse = (z * 64).math("floor") / 64  # Its square is exact.
        tail = (
            total * t * ((coarse - z) * (coarse + z)).math("exp") * (-coarse * coarse).math("exp")
        )
        return (x < 0).select(2 - tail, tail)
