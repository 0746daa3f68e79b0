"""Transcendental functions in vector registers. LLVM would call libm once for each lane.

The coefficients are minimax fits for the relative error, lowest power first.
"""

import math
from collections.abc import Sequence

from .builder import Value

# (exp(r) - 1 - r) / r^2 for |r| <= ln(2) / 2; exp is then within 3.1e-9.
_EXP = (0.499999934, 0.166665206, 0.0416683879, 0.00836871545, 0.00138146021)
# ln(2) in two parts; the first is short enough that its multiples are exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = math.log(2) - _LN2_HIGH
_EXP_RANGE = (-104.0, 89.0)  # Beyond this an f32 result is 0 or infinite.
_ROUNDER = 1.5 * 2**23  # Adding it leaves an f32's nearest integer in the low bits.

# erf(x) / x as a ratio of polynomials in x^2 for |x| <= 4, within 2.5e-8.
_ERF_ABOVE = (1.12837914, 0.193545614, 0.0531018238, 0.00388336968, 0.000284566833, 1.98678243e-06)
_ERF_BELOW = (1.0, 0.50485789, 0.115350233, 0.0152073014, 0.00118557808, 3.74202252e-05)
_ERF_SATURATES = 3.92  # From here on erf rounds to 1 in f32.


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.intrinsic("fmuladd", x, coefficient)
    return total


def _clamped(x: Value, low: float, high: float) -> Value:
    """NaN stays NaN."""
    x = x.compare("olt", low).select(x.like(low), x)
    return x.compare("ogt", high).select(x.like(high), x)


def exp(x: Value) -> Value:
    """exp(x) = 2^n exp(r), where x = n ln(2) + r."""
    low, high = _EXP_RANGE
    # Masked softmax scores are far below the range, and some CPUs are slow to underflow.
    vanishes = x.compare("olt", low)
    x = vanishes.select(x.like(0), x.compare("ogt", high).select(x.like(high), x))
    shifted = x.intrinsic("fmuladd", math.log2(math.e), _ROUNDER)
    n = shifted - _ROUNDER
    r = n.intrinsic("fmuladd", -_LN2_LOW, n.intrinsic("fmuladd", -_LN2_HIGH, x))
    result = (r * r).intrinsic("fmuladd", _polynomial(r, _EXP), r) + 1.0
    # 2^n in two factors, each a normal number, so that the product may overflow or be subnormal.
    power = shifted.cast("bitcast", "i32") - x.like(_ROUNDER).cast("bitcast", "i32")
    half = power.op("ashr", 1)
    for part in (half, power - half):
        result *= (part + 127).op("shl", 23).cast("bitcast", "float")
    return vanishes.select(x.like(0), result)


def erf(x: Value) -> Value:
    square = x * x
    ratio = (x * _polynomial(square, _ERF_ABOVE)).op("fdiv", _polynomial(square, _ERF_BELOW))
    saturated = square.compare("oge", _ERF_SATURATES**2)
    return saturated.select(x.like(1).intrinsic("copysign", x), _clamped(ratio, -1, 1))


def by_lane(function: str, x: Value) -> Value:
    """Call a function of the C library on each lane."""
    builder = x.builder
    if x.lanes == 1:
        return builder.call(function, [x], x.scalar)
    result = Value(builder, "poison", x.scalar, x.lanes)
    for lane in range(x.lanes):
        value = by_lane(function, builder.emit(f"extractelement {x}, i32 {lane}", x.scalar))
        result = builder.emit(f"insertelement {result}, {value}, i32 {lane}", x.scalar, x.lanes)
    return result
