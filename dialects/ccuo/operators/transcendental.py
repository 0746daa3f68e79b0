"""Further exponentials and logarithms, and the inverse and hyperbolic functions of angles."""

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


# Of exp(z^2) erfc(z) / t in powers of 2 t - 1, with t = 2 / (2 + z). They interpolate it at
# Chebyshev's nodes for z from 0 to 28.
_SCALED_ERFC_F32 = (
    0.510791356, 0.343580307, 0.139735801, 0.0182218493, -0.0107522498, -0.00324421221,
    0.00153114668, 0.000431839543, -0.000301946983, -3.71910086e-05, 4.33058682e-05,
)  # fmt: skip
_SCALED_ERFC_F64 = (
    0.5107913526210115, 0.34358034220690536, 0.1397360462780236, 0.018221115753430276,
    -0.01075533094452084, -0.003239592533521941, 0.0015453060244376253, 0.0004186480252833648,
    -0.00033153669034060673, -1.718566173749668e-05, 7.223492391389934e-05, -1.707477121455408e-05,
    -1.0845998080139768e-05, 8.061626648497283e-06, -5.695328911356867e-07, -1.8245577755819384e-06,
    1.016029076484496e-06, 2.5756567964739325e-09, -3.090483385124264e-07, 1.6000721639294473e-07,
    2.3120013934296395e-08, -5.604123098681145e-08, 1.2053848057593199e-08, 7.483386373386363e-09,
    -2.9492003898066746e-09,
)  # fmt: skip


@operator
class Erfc(Formula):
    """1 - erf(x), accurate also where that is tiny."""

    name = "erfc"
    tolerance = Tolerance(relative=16)

    def reference(self, operands: Arrays) -> Array:
        return np.vectorize(math.erfc, otypes=[np.float64])(operands[0])

    def formula(self, x: Scalar) -> Scalar:
        z = (abs(x) > _ERFC_IS_ZERO).select(_ERFC_IS_ZERO, abs(x))
        t = 2 / (2 + z)
        *lower, highest = _SCALED_ERFC_F64 if x.element.bits == 64 else _SCALED_ERFC_F32
        u, total = 2 * t - 1, constant(highest, x.element)
        for coefficient in reversed(lower):
            total = total * u + coefficient
        coarse = (z * 64).math("floor") / 64  # Its square is exact.
        tail = (
            total * t * ((coarse - z) * (coarse + z)).math("exp") * (-coarse * coarse).math("exp")
        )
        return (x < 0).select(2 - tail, tail)
