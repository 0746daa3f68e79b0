"""Rounds a matrix [K, N] to codes with a scale for each group along K, by a search on the error."""

from dataclasses import dataclass

import numpy as np

from ...support.tensors.elements import BF16, F32, U8, Array, convert
from .weight_rounding import covering_scales

# Into how many steps a group's range may be divided. More than the codes have clips its ends.
_STEPS_TRIED = {4: (15, 14, 14.5, 15.5, 16, 16.5), 8: (254, 252, 250, 248)}
_MOST_IMBALANCE = 16
_STEPS_TO_MEAN = 8  # With 4 bits, on either side of 0.
_LEAST_COLUMNS = 64  # For a nearly constant row to be no accident.
_USUAL_RATIO = 8  # To the median column's size, either way.
_ELEMENTS_AT_ONCE = 1 << 16  # So that the search runs in L2.


@dataclass(frozen=True)
class RoundedGroups:
    """A weight is (code - zero) * scale. `codes` are [N, K] of ui8, and the others [N, groups]."""

    codes: Array
    scales: Array
    zeros: Array


def _column_sizes(weight: Array) -> Array:
    """Root mean squares."""
    squares = np.einsum("kn,kn->n", weight, weight, dtype=np.float64)
    return np.sqrt(squares / len(weight))


def usual_columns(weight: Array) -> Array:
    """Whether each has about the size of most."""
    sizes = _column_sizes(weight)
    usual = np.quantile(sizes, 0.5, method="higher")
    return (sizes <= usual * _USUAL_RATIO) & (usual <= sizes * _USUAL_RATIO)


def dominant_means(weight: Array) -> Array:
    """The mean of each row that varies by less than a step of 4 bits, and 0 for the others.

    Such a row adds the same to all outputs, which a softmax ignores. So its activations may be a
    hundred times the rest, as in GPT-2's last layer, and its rounding errors would drown all else.
    """
    columns = weight.shape[1]
    means = weight.mean(1, dtype=np.float64)
    variances = _sums_of_squares(weight) / columns - means**2
    is_dominant = (variances * _STEPS_TO_MEAN**2 < means**2) & (columns >= _LEAST_COLUMNS)
    return np.where(is_dominant, means, 0).astype(np.float32)


def _sums_of_squares(weight: Array) -> Array:
    return np.einsum("kn,kn->k", weight, weight, dtype=np.float64)


def relative_sizes(weight: Array) -> Array:
    """For each row, its root mean square over that of the median row.

    A column has scales of its own, so a large one says no more about the rows than a small one.
    """
    columns = _column_sizes(weight).astype(np.float32)
    squares = _sums_of_squares(weight / np.where(columns > 0, columns, 1))
    usual = np.median(squares[squares > 0]) if squares.any() else 1
    return np.sqrt(squares / usual).clip(1 / _MOST_IMBALANCE, _MOST_IMBALANCE).astype(np.float32)


def guessed_energies(sizes: Array) -> Array:
    """The mean square of the activations that meet rows of these relative sizes, up to a factor.

    A few channels of a transformer are tens of times larger than the rest. Training gives them
    unusually small weights where they are ignored, and unusually large ones where they count.
    """
    return sizes**2 + sizes**-2


def balancing_factors(sizes: Array) -> Array:
    """Rows that are divided by these suit one scale better. None is above 1.

    Large rows are evened out only halfway, since that multiplies their errors.
    """
    factors = np.minimum(sizes, np.sqrt(sizes))
    return factors / factors.max()


def by_group(weight: Array, bits: int, size: int, energies: Array) -> RoundedGroups:
    """Each row's squared errors count by its `energies`. K is padded to a multiple of `size`.

    Codes of 8 bits have the zero point 128. Scales are in bf16, unless that would lose a tiny one.
    """
    (depth, columns), padding = weight.shape, -len(weight) % size
    energies = np.pad(energies, (0, padding)).reshape(-1, 1, size)
    codes = np.empty((columns, depth + padding), np.uint8)
    scales, zeros = (np.empty((columns, len(energies)), each) for each in (np.float32, np.uint8))
    width = max(_ELEMENTS_AT_ONCE // depth, size)
    for first in range(0, columns, width):
        part = slice(first, first + width)
        groups = np.zeros((len(energies), size, len(codes[part])), np.float32)
        groups.reshape(depth + padding, -1)[:depth] = weight[:, part]
        scale, zero = _best_grid(groups, bits, energies)
        nearest = _nearest(groups / scale, zero, bits) + zero
        codes[part] = nearest.astype(np.uint8).reshape(depth + padding, -1).T
        scales[part], zeros[part] = scale[:, 0].T, zero[:, 0].T
    narrow = convert(scales, BF16)
    return RoundedGroups(codes, narrow if (convert(narrow, F32) == scales).all() else scales, zeros)


def _nearest(steps: Array, zeros: Array, bits: int) -> Array:
    """The whole steps that a code can stand for."""
    whole = np.rint(steps)
    return np.minimum(np.maximum(whole, -zeros, out=whole), 2**bits - 1 - zeros, out=whole)


def _best_grid(groups: Array, bits: int, energies: Array) -> tuple[Array, Array]:
    """Scales and zero points for [groups, size, N]. A weight of 0 stays exact."""
    low, high = (f(groups, 1, keepdims=True, initial=0) for f in (np.min, np.max))
    if bits == U8.bits:
        high = np.maximum(high, -low)
        low = -high
    scales = np.stack([_in_bf16(covering_scales(high - low, n)) for n in _STEPS_TRIED[bits]])
    zeros = np.rint((2**bits - 1) / 2 - (high + low) / scales / 2).clip(0, 2**bits - 1)
    errors = np.square(scales / scales[0])  # In one unit for all, whose square is finite.
    for scale, zero, error in zip(scales, zeros, errors, strict=True):
        steps = groups / scale
        steps -= _nearest(steps, zero, bits)
        error *= energies @ np.square(steps, out=steps)
    best = errors.argmin(0, keepdims=True)
    return np.take_along_axis(scales, best, 0)[0], np.take_along_axis(zeros, best, 0)[0]


def _in_bf16(scales: Array) -> Array:
    """As f32. Subnormal numbers stay as they are."""
    return np.where(scales < np.finfo(np.float32).tiny, scales, convert(convert(scales, BF16), F32))
