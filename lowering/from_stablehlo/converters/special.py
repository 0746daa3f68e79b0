"""Special functions that have no operator, from their series in f64."""

import functools
import math
import operator
from collections.abc import Sequence

from ....dialects.ccuo.graph import Tensor
from ..node import converts
from .elementwise import in_f64

_BERNOULLI = 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510  # B2, B4, ...
_SHIFT = 10  # From here on, the terms with these numbers reach the precision of f64.
_BESSEL_SWITCH, _BESSEL_TERMS = 20, 36  # Both its series converge to f64 there, with so many terms.


def _polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """By Horner's rule, from the constant term up."""
    *lower, second, highest = coefficients
    return functools.reduce(lambda total, c: total * x + c, reversed(lower), x * highest + second)


@converts("cbrt", elementwise=True)
@in_f64
def cube_root(x: Tensor) -> Tensor:
    """A third is no float, so a step of Newton's method follows the power."""
    root = abs(x) ** (1 / 3) * x.op("sign")
    better = root - (root - x / (root * root)) / 3
    return (x.op("isfinite") & x.compare("ne", 0)).where(better, x)


def _from_nearest_integer(x: Tensor) -> Tensor:
    """pi x, less a multiple of pi, with no loss."""
    return (x - x.op("round")) * math.pi


@converts("chlo.lgamma", elementwise=True)
@in_f64
def log_gamma(x: Tensor) -> Tensor:
    """Stirling's series, after the reflection formula and the recurrence have made x large."""
    z = (x < 0.5).where(1 - x, x)
    factors = (z < _SHIFT).where(functools.reduce(operator.mul, (z + k for k in range(_SHIFT))), 1)
    far = (z < _SHIFT).where(z + _SHIFT, z)
    terms = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]
    rest = _polynomial(1 / (far * far), terms) / far + (math.log(2 * math.pi) - 1) / 2
    result = (far - 0.5) * (far.op("log") - 1) - factors.op("log") + rest
    result = (z.compare("eq", 1) | z.compare("eq", 2)).where(0, result)
    reflected = math.log(math.pi) - abs(_from_nearest_integer(x).op("sin")).op("log") - result
    return x.op("isinf").where(math.inf, (x < 0.5).where(reflected, result))


@converts("chlo.digamma", elementwise=True)
@in_f64
def digamma(x: Tensor) -> Tensor:
    """The derivative of each step of `log_gamma`. At a pole it is NaN."""
    z = (x < 0.5).where(1 - x, x)
    far, steps = z + _SHIFT, functools.reduce(operator.add, (1 / (z + k) for k in range(_SHIFT)))
    terms = [0, *(b / (2 * k) for k, b in enumerate(_BERNOULLI, 1))]
    result = far.op("log") - 0.5 / far - _polynomial(1 / (far * far), terms) - steps
    angle = _from_nearest_integer(x)
    reflected = angle.compare("eq", 0).where(math.nan, result - math.pi / angle.op("tan"))
    return (x < 0.5).where(reflected, result)


@converts("chlo.erf_inv", elementwise=True)
@in_f64
def inverse_error_function(x: Tensor) -> Tensor:
    """Winitzki's estimate is within 0.3%, and each step of Halley's method triples its digits."""
    size, a = abs(x), 0.147
    logarithm = size.op("log1p") + (-size).op("log1p")
    middle = 2 / (math.pi * a) + logarithm / 2
    square = (middle * middle - logarithm / a).op("sqrt") - middle
    y = (size < 0.01).where(size * (math.sqrt(math.pi) / 2), square.op("sqrt"))
    for _ in range(3):
        excess = (size < 0.5).where(y.op("erf") - size, (1 - size) - y.op("erfc"))
        y = y - excess / ((-y * y).op("exp") * (2 / math.sqrt(math.pi)) + y * excess)
    y = size.compare("eq", 1).where(math.inf, y)
    return x.compare("eq", 0).where(x, y * x.op("sign"))


@converts("chlo.bessel_i1e", elementwise=True)
@in_f64
def scaled_bessel_i1(x: Tensor) -> Tensor:
    """exp(-|x|) I1(x), from the power series near zero and the asymptotic one further out."""
    size, orders = abs(x), range(_BESSEL_TERMS)
    powers = [1 / (math.factorial(k) * math.factorial(k + 1)) for k in orders]
    near = _polynomial(x * x / 4, powers) * x / 2 * (-size).op("exp")
    terms = [math.prod(((2 * j + 1) ** 2 - 4) / (8 * j + 8) for j in range(k)) for k in orders]
    far = _polynomial(1 / size, terms) / size.op("sqrt") / math.sqrt(2 * math.pi)
    return (size < _BESSEL_SWITCH).where(near, far * x.op("sign"))
