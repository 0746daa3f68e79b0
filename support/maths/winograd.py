"""Winograd's F(2x2, 3x3), and a test that it is as accurate as the direct sum, as plain maths.

A tile of 4x4 pixels d and a kernel g give 2x2 results as A (B d B' * G g G') A'. See Lavin and
Gray, "Fast Algorithms for Convolutional Neural Networks". Each result reads only its own window,
but a pixel is multiplied by other taps than its own too, in terms that then cancel. Call the sum of
the magnitudes of all that a pixel is multiplied by its `exposure`. In roundoffs, and for C
channels,

    the error is at most  E = sum of |pixel| * exposure * the roundings that its terms go through,
    and the tolerance is  T = sum of |pixel| * |tap| * 9 C.

The guard proves E <= T. What a pixel of 1 adds to T - E is its tap's margin. A channel adds at
least some level, its `surplus`, times its window's sum of magnitudes, less its `deficit`, which is
how far its margins are below that level in all, times its largest magnitude. Both sums over the
channels are products like Winograd's sixteen.
"""

import numpy as np

from ..sizes import at_most
from ..tensors.elements import Array
from .shapes import ceil_div

POINTS = 16
SURPLUS, DEFICIT = POINTS, POINTS + 1
PLANES = POINTS + 2

LEAST_CHANNELS = 128  # With 64, the guard doubts nearly all of ResNet-50's tiles.

# Two in the pixels' transform, one in the weights', the product's, and three in the results'. The
# very last rounding is that of the result itself, which any tolerance allows.
_OTHER_ROUNDINGS = 7
_USABLE = 0.999  # Of the tolerance. The rest is for errors of errors, and the guard's own rounding.

# Each channel that has a nonzero product needs a surplus of at least the product of these. That is
# over 9 * 2^-126, which pays for the rounding of its subnormal products.
LEAST_DEFICIT, LEAST_PEAK = 2.0**-80, 2.0**-38
_WEIGHT_RANGE = 2.0**100  # Within it and its inverse, no plane overflows or underflows.

_B = np.array([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]], np.float32)
_G = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]])


def is_in_range(w: Array) -> bool:
    """Whether `planes_of` can take these weights."""
    size = np.abs(w)
    return bool(((size < _WEIGHT_RANGE) & ((size > 1 / _WEIGHT_RANGE) | (size == 0))).all())


def run_of(channels: int) -> int:
    """How many are added by themselves first, so that no term goes through many roundings.

    The tolerance grows with the channels, and so more of them can have longer runs.
    """
    return 32 if at_most(2 * LEAST_CHANNELS, channels) else 16


def roundings(channels: int) -> Array:
    """For each channel, if runs are summed in order, and then their sums in order."""
    length = run_of(channels)
    run, position = np.divmod(np.arange(channels), length)
    of_runs = ceil_div(channels, length) - np.maximum(run, 1)  # The first is added to 0.
    return _OTHER_ROUNDINGS + (length - position) + of_runs


def _exposures(points: Array) -> Array:
    """From the magnitudes of the points [16, n], those of the taps [4 results, 9, n]."""
    reach = [np.abs(_B[:, n : n + 3]) * np.roll([1, 1, 1, 0], n)[:, None] for n in range(2)]
    matrices = np.array([np.kron(rows, columns).T for rows in reach for columns in reach])
    return matrices.astype(points.dtype) @ points


def planes_of(w: Array) -> Array:
    """From kernels [3, 3, C, M] to [PLANES, C, M] in f32: their points, surplus and deficit."""
    channels, filters = w.shape[2:]
    taps = w.reshape(9, channels * filters)
    points = (np.kron(_G, _G) @ taps.astype(np.float64)).astype(np.float32)
    risks = _exposures(np.abs(points)) * roundings(channels).astype(np.float32).repeat(filters)
    margins = np.float32(_USABLE * 9 * channels) * np.abs(taps) - risks
    # Any level is sound. With this one, real activations are doubted least.
    surplus = np.maximum(np.sort(margins.min(0), 0)[:2].mean(0), 0)
    deficit = np.maximum(surplus - margins, 0).sum(1).max(0) + LEAST_DEFICIT * taps.any(0)
    return np.vstack([points, surplus, deficit], dtype=np.float32).reshape(PLANES, *w.shape[2:])
