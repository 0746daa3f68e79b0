"""Winograd's F(2x2, 3x3), and a test that it is as accurate as the direct sum, as plain maths.

A tile of 4x4 pixels d and a kernel g give 2x2 results as A (B d B' * G g G') A'. See Lavin and
Gray, "Fast Algorithms for Convolutional Neural Networks". Each result reads only its own window,
but a pixel is multiplied by other taps than its own too, in terms that then cancel. Call the sum of
the magnitudes of all that a pixel is multiplied by its `exposure`. Rounding errors then scale with

    W = sum of |pixel| * exposure,   where those of the direct sum scale with
    S = sum of |pixel| * |tap|.

The guard proves W <= GROWTH * S. A tap has the margin GROWTH * |tap| - exposure. A channel with no
negative margin adds at least its least margin, the `surplus`, times its window's sum of magnitudes
to GROWTH * S - W. Any other takes away at most its negative margins, the `deficit`, times its
largest magnitude. Both sums over the channels are products like Winograd's sixteen.
"""

import numpy as np

from ..sizes import at_most
from ..tensors.elements import Array

POINTS = 16
SURPLUS, DEFICIT = POINTS, POINTS + 1
PLANES = POINTS + 2

# The contract allows 9 * channels roundoffs of S, and so this leaves 6 of W for 64 channels.
GROWTH = 96
LEAST_CHANNELS = 64

# A tile that has a nonzero product needs a surplus of at least the product of these. That is over
# GROWTH * 2^-125, which pays for the rounding of subnormal numbers.
LEAST_DEFICIT, LEAST_PEAK = 2.0**-80, 2.0**-38
_WEIGHT_RANGE = 2.0**100  # Within it and its inverse, no plane overflows or underflows.

_B = np.array([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]], np.float32)
_G = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]])


def is_in_range(w: Array) -> bool:
    """Whether `planes_of` can take these weights."""
    size = np.abs(w)
    return bool(((size < _WEIGHT_RANGE) & ((size > 1 / _WEIGHT_RANGE) | (size == 0))).all())


def repetition(w: Array) -> float:
    """Of a filter's kernels [M, C, 3, 3], the largest share that repeats another, up to signs."""
    fingerprints = np.sort(np.abs(w).reshape(*w.shape[:2], 9) @ np.exp(np.arange(9) / 9))
    repeats = (np.diff(fingerprints) == 0) & (fingerprints[:, 1:] > 0)
    return float(repeats.mean(1).max())


def run_of(channels: int) -> int:
    """How many are added by themselves first, since the errors of a sum of like terms lean one way.

    The tolerance grows with the channels, and so more of them can have longer runs.
    """
    return 32 if at_most(3 * LEAST_CHANNELS, channels) else 16


def _exposures(points: Array) -> Array:
    """From the magnitudes of the points [16, n], those of the taps [4 results, 9, n]."""
    reach = [np.abs(_B[:, n : n + 3]) * np.roll([1, 1, 1, 0], n)[:, None] for n in range(2)]
    matrices = np.array([np.kron(rows, columns).T for rows in reach for columns in reach])
    return matrices.astype(points.dtype) @ points


def planes_of(w: Array) -> Array:
    """From kernels [3, 3, ...] to [PLANES, ...] in f32: their points, surplus and deficit."""
    taps = w.reshape(9, w.size // 9)
    points = (np.kron(_G, _G) @ taps.astype(np.float64)).astype(np.float32)
    margins = GROWTH * np.abs(taps) - _exposures(np.abs(points))
    surplus = np.maximum(margins.min((0, 1)), 0)
    deficit = np.maximum(-margins, 0).sum(1).max(0) + LEAST_DEFICIT * taps.any(0)
    return np.vstack([points, surplus, deficit], dtype=np.float32).reshape(PLANES, *w.shape[2:])
