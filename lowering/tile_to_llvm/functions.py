"""Transcendental functions in vector registers. LLVM would call libm once for each lane.

Coefficients have the lowest power first. But for the series, they are minimax fits for the
relative error.
"""

import functools
import math
from collections.abc import Callable, Sequence

from .builder import Value, same_lanes

# (exp(r) - 1 - r) / r^2 for |r| <= ln(2) / 2; exp is then within 3.1e-9.
_EXP = (0.499999934, 0.166665206, 0.0416683879, 0.00836871545, 0.00138146021)
# ln(2) in two parts; the first is short enough that its multiples are exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = math.log(2) - _LN2_HIGH
_EXP_RANGE = (-104.0, 89.0)  # Beyond this an f32 result is 0 or infinite.
_EXP2_RANGE = (-151.0, 129.0)
_EXPM1_SATURATES = -20.0
_ROUNDER = 1.5 * 2**23  # Adding it leaves an f32's nearest integer in the low bits.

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


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.intrinsic("fmuladd", x, coefficient)
    return total


def _clamped(x: Value, low: float, high: float) -> Value:
    """NaN stays NaN."""
    x = x.compare("olt", low).select(x.like(low), x)
    return x.compare("ogt", high).select(x.like(high), x)


def _reduced(x: Value) -> tuple[Value, Value]:
    """n + `_ROUNDER` and r, where x = n ln(2) + r."""
    shifted = x.intrinsic("fmuladd", math.log2(math.e), _ROUNDER)
    n = shifted - _ROUNDER
    return shifted, n.intrinsic("fmuladd", -_LN2_LOW, n.intrinsic("fmuladd", -_LN2_HIGH, x))


def _small_expm1(r: Value) -> Value:
    return (r * r).intrinsic("fmuladd", _polynomial(r, _EXP), r)


def _integer(shifted: Value) -> Value:
    return shifted.cast("bitcast", "i32") - shifted.like(_ROUNDER).cast("bitcast", "i32")


def _two_to(power: Value) -> Value:
    return (power + 127).op("shl", 23).cast("bitcast", "float")


def _exponential(
    x: Value, low: float, high: float, reduced: Callable[[Value], tuple[Value, Value]]
) -> Value:
    """2^n exp(r), which is 0 below `low` and infinite above `high`."""
    # Masked softmax scores are far below the range, and some CPUs are slow to underflow.
    vanishes = x.compare("olt", low)
    x = vanishes.select(x.like(0), x.compare("ogt", high).select(x.like(high), x))
    shifted, r = reduced(x)
    result, power = _small_expm1(r) + 1.0, _integer(shifted)
    # 2^n in two factors, each a normal number, so that the product may overflow or be subnormal.
    half = power.op("ashr", 1)
    return vanishes.select(x.like(0), result * _two_to(half) * _two_to(power - half))


def exp(x: Value) -> Value:
    return _exponential(x, *_EXP_RANGE, _reduced)


def exp2(x: Value) -> Value:
    def reduced(x: Value) -> tuple[Value, Value]:
        shifted = x + _ROUNDER
        return shifted, (x - (shifted - _ROUNDER)) * math.log(2)

    return _exponential(x, *_EXP2_RANGE, reduced)


def expm1(x: Value) -> Value:
    """2^n expm1(r) + 2^n - 1, in halves because 2^n alone may overflow."""
    shifted, r = _reduced(_clamped(x, _EXPM1_SATURATES, _EXP_RANGE[1]))
    half = _two_to(_integer(shifted) - 1)
    result = half.intrinsic("fmuladd", _small_expm1(r), half - 0.5) * 2.0
    return x.intrinsic("fabs").compare("olt", 2.0**-25).select(x, result)


def approximate_exp(x: Value) -> Value:
    """In half the instructions: within 4 + 2 |x| roundoffs, from 2^-126.5 to 2^127.5.

    Beyond that it is 0 or infinite.
    """
    x = _clamped(x, *_APPROXIMATE_EXP_RANGE)
    shifted = x.intrinsic("fmuladd", math.log2(math.e), _ROUNDER + 127)
    r = x.intrinsic("fmuladd", math.log2(math.e), x.like(_ROUNDER + 127) - shifted)
    return _polynomial(r, _EXP2) * shifted.cast("bitcast", "i32").op("shl", 23).cast(
        "bitcast", "float"
    )


def erf(x: Value) -> Value:
    square = x * x
    ratio = (x * _polynomial(square, _ERF_ABOVE)).op("fdiv", _polynomial(square, _ERF_BELOW))
    saturated = square.compare("oge", _ERF_SATURATES**2)
    return saturated.select(x.like(1).intrinsic("copysign", x), _clamped(ratio, -1, 1))


def _log_parts(x: Value) -> tuple[Value, Value]:
    """n and f, where x = 2^n (1 + f)."""
    subnormal = x.compare("olt", 2.0**-126)
    bits = subnormal.select(x * 2.0**23, x).cast("bitcast", "i32")
    power = (bits - _SQRT_HALF_BITS).op("ashr", 23)
    f = (bits - power.op("shl", 23)).cast("bitcast", "float") - 1.0
    return power.cast("sitofp", "float") - subnormal.select(x.like(23), 0), f


def _with_log_edges(x: Value, result: Value) -> Value:
    edge = x.compare("oeq", 0).select(x.like(-math.inf), math.nan)
    return x.compare("ole", 0).select(edge, x.compare("olt", math.inf).select(result, x))


def log(x: Value) -> Value:
    n, f = _log_parts(x)
    small = (f * f).intrinsic("fmuladd", _polynomial(f, (-0.5, *_LOG)), n * _LN2_LOW)
    return _with_log_edges(x, n.intrinsic("fmuladd", _LN2_HIGH, f + small))


def log2(x: Value) -> Value:
    n, f = _log_parts(x)
    natural = (f * f).intrinsic("fmuladd", _polynomial(f, (-0.5, *_LOG)), f)
    return _with_log_edges(x, natural.intrinsic("fmuladd", math.log2(math.e), n))


def log1p(x: Value) -> Value:
    """log(1 + x), with a first-order term for what rounding 1 + x has lost."""
    total = x + 1.0
    lost = (x - (total - 1.0)).op("fdiv", total)
    return (log(total) + lost.compare("ord", lost).select(lost, 0)).intrinsic("copysign", x)


def atan2(y: Value, x: Value) -> Value:
    """The angle within the first octant, reflected into the point's own."""
    rise, run = y.intrinsic("fabs"), x.intrinsic("fabs")
    steep = rise.compare("ogt", run)
    t = steep.select(run, rise).op("fdiv", steep.select(rise, run))
    # Two zeros or two infinities have no quotient.
    t = rise.compare("oeq", run).select(rise.compare("oeq", 0).select(rise, 1), t)
    square = t * t
    angle = (t * square).intrinsic("fmuladd", _polynomial(square, _ATAN), t)
    angle = steep.select(x.like(math.pi / 2) - angle, angle)
    leftwards = x.cast("bitcast", "i32").compare("slt", 0)
    return leftwards.select(x.like(math.pi) - angle, angle).intrinsic("copysign", y)


def tanh(x: Value) -> Value:
    """Away from zero, 1 - 2 / (exp(2 |x|) + 1)."""
    size = _clamped(x.intrinsic("fabs"), 0, _TANH_SATURATES)
    square = size * size
    near = (size * square).intrinsic("fmuladd", _polynomial(square, _TANH), size)
    far = x.like(1) - x.like(2).op("fdiv", exp(size + size) + 1.0)
    return size.compare("olt", _TANH_SMALL).select(near, far).intrinsic("copysign", x)


def _sine(x: Value, function: str) -> Value:
    """sin(x) = (-1)^n sin(r), where x = n pi + r. A cosine has n shifted by a half."""
    wide, offset = x.cast("fpext", "double"), 0.5 * (function == "cos")
    shifted = wide.intrinsic("fmuladd", 1 / math.pi, offset) + _F64_ROUNDER
    n = shifted - _F64_ROUNDER - offset
    r = n.intrinsic("fmuladd", -_PI_LOW, n.intrinsic("fmuladd", -_PI_HIGH, wide))
    r = r.cast("fptrunc", "float")
    square = r * r
    sine = (r * square).intrinsic("fmuladd", _polynomial(square, _SIN), r).intrinsic("copysign", r)
    sign = shifted.cast("bitcast", "i64").cast("trunc", "i32").op("shl", 31)
    result = sine.cast("bitcast", "i32").op("xor", sign).cast("bitcast", "float")
    return _or_library(result, x.intrinsic("fabs").compare("ogt", _SIN_RANGE), function, wide)


def power(x: Value, y: Value) -> Value:
    """exp(y log(x)) in f64, by series. Negative numbers and the special cases go to the library."""
    base, exponent = (each.cast("fpext", "double") for each in same_lanes(x, y))
    bits = base.cast("bitcast", "i64")
    n = (bits - _F64_SQRT_HALF_BITS).op("ashr", 52)
    mantissa = (bits - n.op("shl", 52)).cast("bitcast", "double")
    s = (mantissa - 1.0).op("fdiv", mantissa + 1.0)
    n = n.cast("trunc", "i32").cast("sitofp", "double")
    logarithm = s.intrinsic("fmuladd", _polynomial(s * s, _LOG2_SERIES), n)
    product = _clamped(exponent * logarithm, *_EXP2_RANGE)
    shifted = product + (_F64_ROUNDER + 1023)
    scale = shifted.cast("bitcast", "i64").op("shl", 52).cast("bitcast", "double")
    result = _polynomial(product - (shifted - (_F64_ROUNDER + 1023)), _EXP2_SERIES) * scale
    is_special = x.compare("ule", 0).op("or", (x + y).intrinsic("fabs").compare("ueq", math.inf))
    return _or_library(result.cast("fptrunc", "float"), is_special, "pow", base, exponent)


def fmod(x: Value, y: Value) -> Value:
    """In f64 the quotient's whole part and the remainder are exact, unless the quotient is huge."""
    a, b = (each.cast("fpext", "double") for each in same_lanes(x, y))
    quotient = a.op("fdiv", b).intrinsic("trunc")
    rest = a - quotient * b
    is_huge = quotient.intrinsic("fabs").compare("uge", 2.0**24)
    result = rest.cast("fptrunc", "float").intrinsic("copysign", x)
    return _or_library(result, is_huge.op("or", rest.compare("uno", rest)), "fmod", a, b)


def _or_library(result: Value, is_hard: Value, function: str, *wide: Value) -> Value:
    """`result`, but in the hard lanes what the C library gives for operands of f64."""
    builder, slot = result.builder, result.builder.stack(result.type)
    builder.store(result, slot)
    with builder.when(is_hard.reduced("or")):
        exact = by_lane(function, *wide).cast("fptrunc", "float")
        builder.store(is_hard.select(exact, result), slot)
    return builder.load(slot, "float", result.lanes)


_IN_VECTORS: dict[str, Callable[..., Value]] = {
    **{
        each.__name__: each for each in (exp, exp2, expm1, log, log2, log1p, tanh, erf, atan2, fmod)
    },
    "pow": power,
    **{name: functools.partial(_sine, function=name) for name in ("sin", "cos")},
}


def transcendental(name: str, *operands: Value) -> Value:
    """f64 goes to the C library."""
    is_single = operands[0].scalar == "float"
    return _IN_VECTORS[name](*operands) if is_single else by_lane(name, *operands)


def by_lane(function: str, *operands: Value) -> Value:
    """Call a function of the C library on each lane."""
    x, *_ = vectors = same_lanes(*operands)
    builder = x.builder
    if x.lanes == 1:
        return builder.call(function, vectors, x.scalar)
    result = Value(builder, "poison", x.scalar, x.lanes)
    for lane in range(x.lanes):
        value = by_lane(function, *(vector.shuffled([lane]) for vector in vectors))
        result = builder.emit(f"insertelement {result}, {value}, i32 {lane}", x.scalar, x.lanes)
    return result
