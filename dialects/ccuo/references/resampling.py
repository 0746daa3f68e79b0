"""Reading arrays between their elements, as ONNX defines it for Resize and GridSample."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from ....support.tensors.elements import Array
from ..requirements import require_table

_HALF_WIDTHS = {"linear": 1, "cubic": 2}  # In elements. Further out, a filter's weight is 0.


def weighted(weights: Array, values: Array) -> Array:
    """Their product, in which a weight of 0 hides even NaN and infinity."""
    return np.where(weights == 0, 0, weights * values)


def _filter(mode: str, distance: Array, a: float) -> Array:
    """The triangle, or Keys' cubic with the coefficient `a`."""
    d = np.abs(distance)
    if mode == "linear":
        return np.where(d >= 1, 0, 1 - d)
    outer, inner = a * (d - 1) * (d - 2) ** 2, np.polyval([a + 2, -(a + 3), 0, 1], d)
    return np.select([d >= 2, d >= 1], [0, outer], inner)


def resize_coordinates(
    transform: str, extent: int, size: int, scale: float, start: float, end: float
) -> Array:
    """Where each of `size` results is read, on an axis of `extent` elements."""
    require_table(size)
    i = np.arange(float(size))
    # As a fraction, so that a coordinate that is whole comes out whole.
    new, old = (scale, 1) if scale else (size, extent)
    if transform == "tf_crop_and_resize":
        progress = i / (size - 1) if size > 1 else np.array([0.5])
        return (start + progress * (end - start)) * (extent - 1)
    if size == 1 and transform in ("align_corners", "pytorch_half_pixel"):
        return np.zeros(1)
    if transform == "align_corners":
        return i * (extent - 1) / (size - 1)
    if transform == "asymmetric":
        return i * old / new
    centres = (i + 0.5) * old / new
    if transform == "tf_half_pixel_for_nn":
        return centres
    if transform == "half_pixel_symmetric":
        return centres - 0.5 + (extent - size * old / new) / 2
    return centres - 0.5


def nearest(coordinates: Array, rounding: str, extent: int) -> Array:
    """The index of the element that stands for each coordinate."""
    below, fraction = np.divmod(coordinates.astype(np.float32).astype(np.float64), 1)
    goes_up = {
        "floor": False,
        "ceil": fraction > 0,
        "round_prefer_floor": fraction > 0.5,
        "round_prefer_ceil": fraction >= 0.5,
    }[rounding]
    return np.clip(below + goes_up, 0, extent - 1).astype(np.int64)


def filter_width(mode: str, shrinking: float) -> int:
    """How many elements a filter may reach, if it is stretched by 1 / `shrinking`."""
    return 2 * math.ceil(_HALF_WIDTHS[mode] / shrinking)


def filter_terms(
    x: Array, coordinates: Array, mode: str, a: float, shrinking: float, exclude_outside: bool
) -> Array:
    """The weighted neighbours of each coordinate on x's last axis, as [..., neighbours, size]."""
    width, last = filter_width(mode, shrinking), x.shape[-1] - 1
    require_table(width, len(coordinates))
    neighbours = np.add.outer(np.arange(width) - width // 2 + 1, np.floor(coordinates))
    weights = _filter(mode, (neighbours - coordinates) * shrinking, a)
    if exclude_outside:
        weights[(neighbours < 0) | (neighbours > last)] = 0
    totals = weights.sum(0)
    np.divide(weights, totals, out=weights, where=totals != 0)
    return weighted(weights, x[..., np.clip(neighbours, 0, last).astype(np.int64)])


def _mirrored(index: Array, extent: int, align_corners: bool) -> Array:
    """Reflected about the outer elements' centres, or else about their far edges."""
    if extent == 1:
        return np.zeros_like(index)
    low, high = (0, extent - 1) if align_corners else (-0.5, extent - 0.5)
    flips, beyond = np.divmod(index - low, high - low)
    return np.where(flips % 2, high - beyond, low + beyond)


def _neighbours(
    coordinates: Array, extent: int, mode: str, padding: str, align_corners: bool
) -> list[tuple[Array, Array]]:
    """On one axis, the indices and the weights of each neighbour. NaN has NaN for its weights."""
    coordinates = np.clip(coordinates, -(2**24), 2**24)
    if mode == "nearest":
        found = [(np.rint(coordinates), np.where(np.isnan(coordinates), np.nan, 1))]
    else:
        steps = range(1 - _HALF_WIDTHS[mode], 1 + _HALF_WIDTHS[mode])
        indices = [np.floor(coordinates) + step for step in steps]
        found = [(index, _filter(mode, index - coordinates, -0.75)) for index in indices]
    neighbours: list[tuple[Array, Array]] = []
    for index, weight in found:
        index = np.nan_to_num(index).astype(np.float64)
        if padding == "reflection":
            index = _mirrored(index, extent, align_corners)
        elif padding == "zeros":
            weight = weight * ((index >= 0) & (index < extent))
        neighbours.append((np.clip(index, 0, extent - 1).astype(np.int64), weight))
    return neighbours


def sample(
    x: Array,
    coordinates: Sequence[Array],
    mode: str = "linear",
    padding: str = "zeros",
    align_corners: bool = False,
) -> Array:
    """x [N, C, *image] at coordinates [N, P], of which each axis has its own, as [N, C, P]."""
    axes = [
        _neighbours(along, extent, mode, padding, align_corners)
        for along, extent in zip(coordinates, x.shape[2:], strict=True)
    ]
    pixels, images = np.moveaxis(x, 1, -1), np.arange(len(x))[:, None]
    total = np.zeros((*coordinates[0].shape, x.shape[1]))
    for corner in itertools.product(*axes):
        indices, weights = zip(*corner, strict=True)
        total += weighted(np.prod(weights, axis=0)[..., None], pixels[images, *indices])
    return total.swapaxes(1, 2)
