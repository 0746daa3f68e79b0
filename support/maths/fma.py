"""`a * b + c` with one rounding, which NumPy lacks.

After Boldo and Melquiond, "Emulation of FMA and correctly rounded sums", 2008: a sum that is
rounded to odd keeps all that a second rounding, to fewer bits, needs to know.
"""

import numpy as np

from ..tensors.elements import Array

_SPLITTER = 2.0**27 + 1  # Veltkamp's, for halves of 26 bits.


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum and its error."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _halves(x: Array) -> tuple[Array, Array]:
    scaled = x * _SPLITTER
    high = scaled - (scaled - x)
    return high, x - high


def _sum_to_odd(a: Array, b: Array) -> Array:
    total, error = map(np.asarray, _two_sum(a, b))
    moves = (np.abs(error) > 0) & (total.view(np.int64) & 1 == 0)
    return np.nextafter(total, np.copysign(np.inf, error), out=total, where=moves)


def fused_multiply_add(a: Array, b: Array, c: Array) -> Array:
    """Doubles that round to the exact result in the operands' type.

    If that is f64 it may be off by one place within 2^53 of underflow, or 2^27 of overflow.
    """
    if a.dtype != np.float64:  # Then a double holds the product exactly.
        return _sum_to_odd(a.astype(np.float64) * b.astype(np.float64), c.astype(np.float64))
    (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), a * b
    lost = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    total, error = _two_sum(c, product)
    correction = _sum_to_odd(error, lost)
    return np.where(np.isfinite(correction) & (correction != 0), total + correction, total)
