"""Transcendental functions of f32 in plain arithmetic, which stays in vector registers.

Coefficients have the lowest power first. But for the series, they are minimax fits for the
relative error.
"""

import math
from collections.abc import Callable, Sequence

from ...support.tensors.elements import F32, F64, I32, I64
from .builder import Expr

# (exp(r) - 1 - r) / r^2 for |r| <= ln(2) / 2; exp is then within 3.1e-9.
_EXP = (0.499999934, 0.166665206, 0.0416683879, 0.00836871545, 0.00138146021)
# ln(2) in two parts; the first is short enough that its multiples are exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = math.log(2) - _LN2_HIGH
_EXP_RANGE = (-104.0, 89.0)  # Beyond this an f32 result is 0 or infinite.
_EXP2_RANGE = (-151.0, 129.0)
_EXPM1_SATURATES = -20.0
_ROUNDER = 1.5 * 2**23  # Adding it leaves an f32's nearest integer in the low bits.
_ROUNDER_BITS = 0x4B40_0000

# 2^r for |r| <= 1 / 2, within 9.2e-8.
_EXP2 = (1.0, 0.693146978, 0.240222421, 0.0555073374, 0.00967151279, 0.00132647273)
_APPROXIMATE_EXP_RANGE = (-88.0, 88.7)  # 2^-127 and 2^128, whose exponents spell 0 and infinity.

# erf(x) / x as a ratio of polynomials in x^2 for |x| <= 4, within 2.5e-8.
_ERF_ABOVE = (1.12837914, 0.193545614, 0.0531018238, 0.00388336968, 0.000284566833, 1.98678243e-06)
_ERF_BELOW = (1.0, 0.50485789, 0.115350233, 0.0152073014, 0.00118557808, 3.74202252e-05)
_ERF_SATURATES = 3.92  # From here on erf rounds to 1 in f32.

# (log(1 + f) - f + f^2 / 2) / f^3 for 1 + f within a factor of sqrt(2) of 1; log is within 5.9e-9.
_LOG = (
    *(0.333333317, -0.25000821, 0.200012269, -0.166233572),
    *(0.142017574, -0.131601833, 0.127615822, -0.0763450073),
)
_SQRT_HALF_BITS = 0x3F35_04F3

# (tanh(x) - x) / x^3 in x^2 for small x; tanh is then within 4.4e-9.
_TANH = (-0.333332819, 0.133314422, -0.0537397147, 0.0206390859, -0.00570498541)
_TANH_SMALL, _TANH_SATURATES = 0.625, 10.0

# (atan(t) - t) / t^3 in t^2 for t up to 1; atan is then within 1.7e-8.
_ATAN = (
    *(-0.333331527, 0.199937728, -0.142110551, 0.106660035),
    *(-0.0755221164, 0.0432118265, -0.016367905, 0.00292068604),
)

# (sin(r) - r) / r^3 in r^2 for |r| <= pi / 2; sin is then within 6.1e-9.
_SIN = (-0.166666596, 0.00833306624, -0.000198096028, 2.60578033e-06)
_SIN_RANGE = 2.0**20  # Up to here f64 keeps enough of x - n pi; beyond, the C library is called.
_PI_HIGH = math.floor(math.pi * 2**30) / 2**30
_PI_LOW = math.pi - _PI_HIGH + math.sin(math.pi)  # The sine is what math.pi lacks of pi.
_F64_ROUNDER = 1.5 * 2**52

# Taylor's series of log2((1 + s) / (1 - s)) / s in s^2, within 2e-12, and of 2^r, within 3e-10.
_LOG2_SERIES = [2 / math.log(2) / (2 * k + 1) for k in range(7)]
_EXP2_SERIES = [math.log(2) ** k / math.factorial(k) for k in range(9)]
_F64_SQRT_HALF_BITS = 0x3FE6_A09E_667F_3BCD


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """By Horner's rule."""
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result.fma(x, coefficient)
    return result


def _clamped(x: Expr, low: float, high: float) -> Expr:
    """NaN stays NaN."""
    x = x.compare("olt", low).select(low, x)
    return x.compare("ogt", high).select(high, x)


def _with_sign_of(sign: Expr, size: Expr) -> Expr:
    return size.op("math.copysign", sign)


def _reduced(x: Expr) -> tuple[Expr, Expr]:
    """n + `_ROUNDER` and r, where x = n ln(2) + r."""
    shifted = x.fma(math.log2(math.e), _ROUNDER)
    n = shifted - _ROUNDER
    return shifted, n.fma(-_LN2_LOW, n.fma(-_LN2_HIGH, x))


def _small_expm1(r: Expr) -> Expr:
    return (r * r).fma(_polynomial(r, _EXP), r)


def _integer(shifted: Expr) -> Expr:
    return shifted.reinterpreted(I32) - _ROUNDER_BITS


def _two_to(power: Expr) -> Expr:
    return (power + 127 << 23).reinterpreted(F32)


def _exponential(
    x: Expr, low: float, high: float, reduced: Callable[[Expr], tuple[Expr, Expr]]
) -> Expr:
    """2^n exp(r), which is 0 below `low` and infinite above `high`."""
    # Masked softmax scores are far below the range, and some CPUs are slow to underflow.
    vanishes = x.compare("olt", low)
    shifted, r = reduced(vanishes.select(0, x.compare("ogt", high).select(high, x)))
    result, power = _small_expm1(r) + 1.0, _integer(shifted)
    # 2^n in two factors, each a normal number, so that the product may overflow or be subnormal.
    half = power.op("shrsi", 1)
    return vanishes.select(0, result * _two_to(half) * _two_to(power - half))


def exp(x: Expr) -> Expr:
    return _exponential(x, *_EXP_RANGE, _reduced)


def exp2(x: Expr) -> Expr:
    def reduced(x: Expr) -> tuple[Expr, Expr]:
        shifted = x + _ROUNDER
        return shifted, (x - (shifted - _ROUNDER)) * math.log(2)

    return _exponential(x, *_EXP2_RANGE, reduced)


def expm1(x: Expr) -> Expr:
    """2^n expm1(r) + 2^n - 1, in halves because 2^n alone may overflow."""
    shifted, r = _reduced(_clamped(x, _EXPM1_SATURATES, _EXP_RANGE[1]))
    half = _two_to(_integer(shifted) - 1)
    result = half.fma(_small_expm1(r), half - 0.5) * 2.0
    return abs(x).compare("olt", 2.0**-25).select(x, result)


def approximate_exp(x: Expr) -> Expr:
    """In half the instructions: within 4 + 2 |x| roundoffs, from 2^-126.5 to 2^127.5.

    Beyond that it is 0 or infinite.
    """
    x = _clamped(x, *_APPROXIMATE_EXP_RANGE)
    shifted = x.fma(math.log2(math.e), _ROUNDER + 127)
    r = x.fma(math.log2(math.e), _ROUNDER + 127 - shifted)
    return _polynomial(r, _EXP2) * (shifted.reinterpreted(I32) << 23).reinterpreted(F32)


def erf(x: Expr) -> Expr:
    square = x * x
    ratio = x * _polynomial(square, _ERF_ABOVE) / _polynomial(square, _ERF_BELOW)
    saturated = square.compare("oge", _ERF_SATURATES**2)
    return saturated.select(_with_sign_of(x, x.like(1)), _clamped(ratio, -1, 1))


def _log_parts(x: Expr) -> tuple[Expr, Expr]:
    """n and f, where x = 2^n (1 + f)."""
    subnormal = x.compare("olt", 2.0**-126)
    bits = subnormal.select(x * 2.0**23, x).reinterpreted(I32)
    power = (bits - _SQRT_HALF_BITS).op("shrsi", 23)
    f = (bits - (power << 23)).reinterpreted(F32) - 1.0
    return power.cast("sitofp", F32) - subnormal.select(x.like(23), 0), f


def _with_log_edges(x: Expr, result: Expr) -> Expr:
    edge = x.compare("oeq", 0).select(x.like(-math.inf), math.nan)
    return x.compare("ole", 0).select(edge, x.compare("olt", math.inf).select(result, x))


def log(x: Expr) -> Expr:
    n, f = _log_parts(x)
    small = (f * f).fma(_polynomial(f, (-0.5, *_LOG)), n * _LN2_LOW)
    return _with_log_edges(x, n.fma(_LN2_HIGH, f + small))


def log2(x: Expr) -> Expr:
    n, f = _log_parts(x)
    natural = (f * f).fma(_polynomial(f, (-0.5, *_LOG)), f)
    return _with_log_edges(x, natural.fma(math.log2(math.e), n))


def log1p(x: Expr) -> Expr:
    """log(1 + x), with a first-order term for what rounding 1 + x has lost."""
    rounded = x + 1.0
    lost = (x - (rounded - 1.0)) / rounded
    return _with_sign_of(x, log(rounded) + lost.compare("ord", lost).select(lost, 0))


def atan2(y: Expr, x: Expr) -> Expr:
    """The angle within the first octant, reflected into the point's own."""
    rise, run = abs(y), abs(x)
    steep = rise.compare("ogt", run)
    t = steep.select(run, rise) / steep.select(rise, run)
    # Two zeros or two infinities have no quotient.
    t = rise.compare("oeq", run).select(rise.compare("oeq", 0).select(rise, 1), t)
    square = t * t
    angle = (t * square).fma(_polynomial(square, _ATAN), t)
    angle = steep.select(math.pi / 2 - angle, angle)
    leftwards = x.reinterpreted(I32).compare("slt", 0)
    return _with_sign_of(y, leftwards.select(math.pi - angle, angle))


def tanh(x: Expr) -> Expr:
    """Away from zero, 1 - 2 / (exp(2 |x|) + 1)."""
    size = _clamped(abs(x), 0, _TANH_SATURATES)
    square = size * size
    near = (size * square).fma(_polynomial(square, _TANH), size)
    far = 1 - 2 / (exp(size + size) + 1.0)
    return _with_sign_of(x, size.compare("olt", _TANH_SMALL).select(near, far))


def sin(x: Expr) -> Expr:
    return _sine(x, 0.0, "math.sin")


def cos(x: Expr) -> Expr:
    return _sine(x, 0.5, "math.cos")


def _sine(x: Expr, offset: float, exact: str) -> Expr:
    """sin(x) = (-1)^n sin(r), where x = n pi + r. A cosine has n shifted by a half."""
    wide = x.cast("extf", F64)
    shifted = wide.fma(1 / math.pi, offset) + _F64_ROUNDER
    n = shifted - _F64_ROUNDER - offset
    r = n.fma(-_PI_LOW, n.fma(-_PI_HIGH, wide)).cast("truncf", F32)
    square = r * r
    sine = _with_sign_of(r, (r * square).fma(_polynomial(square, _SIN), r))
    sign = shifted.reinterpreted(I64).cast("trunci", I32) << 31
    result = (sine.reinterpreted(I32) ^ sign).reinterpreted(F32)
    return _or_in_f64(result, abs(x).compare("ogt", _SIN_RANGE), exact, wide)


def power(x: Expr, y: Expr) -> Expr:
    """exp(y log(x)) in f64, by series. Negative numbers and the special cases go to the library."""
    base, exponent = x.cast("extf", F64), y.cast("extf", F64)
    bits = base.reinterpreted(I64)
    n = (bits - _F64_SQRT_HALF_BITS).op("shrsi", 52)
    mantissa = (bits - (n << 52)).reinterpreted(F64)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    n = n.cast("trunci", I32).cast("sitofp", F64)
    logarithm = s.fma(_polynomial(s * s, _LOG2_SERIES), n)
    product = _clamped(exponent * logarithm, *_EXP2_RANGE)
    shifted = product + (_F64_ROUNDER + 1023)
    scale = (shifted.reinterpreted(I64) << 52).reinterpreted(F64)
    result = _polynomial(product - (shifted - (_F64_ROUNDER + 1023)), _EXP2_SERIES) * scale
    is_special = x.compare("ule", 0) | abs(x + y).compare("ueq", math.inf)
    return _or_in_f64(result.cast("truncf", F32), is_special, "math.powf", base, exponent)


def fmod(x: Expr, y: Expr) -> Expr:
    """In f64 the quotient's whole part and the remainder are exact, unless the quotient is huge."""
    a, b = x.cast("extf", F64), y.cast("extf", F64)
    quotient = (a / b).op("math.trunc")
    rest = a - quotient * b
    is_hard = abs(quotient).compare("uge", 2.0**24) | rest.compare("uno", rest)
    return _or_in_f64(_with_sign_of(x, rest.cast("truncf", F32)), is_hard, "arith.remf", a, b)


def _or_in_f64(result: Expr, is_hard: Expr, name: str, first: Expr, *others: Expr) -> Expr:
    """`result`, but in the hard lanes the op `name` on f64, which the C library computes."""

    def exact() -> list[Expr]:
        return [is_hard.select(first.op(name, *others).cast("truncf", F32), result)]

    return result.builder.branch(is_hard.reduced("or"), exact, like=[result])[0]
