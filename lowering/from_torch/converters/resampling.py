"""`interpolate`. Coordinates are computed in the types and the order of ATen's kernels for the CPU.

Their rounding decides which pixel is read, so `ccuo.resize`, which is exact, would differ.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.interpolation import WeightedGather, cubic_weight
from ....support.errors import TegulaError
from ....support.maths.shapes import with_axis
from ....support.tensors.elements import F64, Array, convert
from ..call import Call, converts
from ..nodes import traced

_NEAREST = [
    f"{kind}{n}d" for kind in ("upsample_nearest", "_upsample_nearest_exact") for n in "123"
]
_BLENDING = (
    *("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d", "upsample_bicubic2d"),
    *("_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa"),
)
# ATen's UpSampleKernel.cpp has a second kernel for small images, and for channels that come last.
_SMALL_IMAGE = 128  # The most that the result's height and width add up to.
_LEAST_CHANNELS = 4


@dataclass(frozen=True)
class _ResizedAxis:
    """`extent` elements become `size`, by the user's `scale` if there is one."""

    extent: int
    size: int
    scale: float | None
    aligned: bool = False

    def step(self, real: Any) -> Any:
        """From one element of the result to the next, in elements of the source."""
        if self.aligned:
            return real(self.extent - 1) / real(self.size - 1) if self.size > 1 else real(0)
        if self.scale and self.scale > 0:
            return real(1 / self.scale)
        return real(self.extent) / real(self.size)

    def coordinates(self, real: Any) -> Array:
        i = np.arange(self.size).astype(real)
        if self.aligned:
            return self.step(real) * i
        return ((i + 0.5).astype(np.float64) * self.step(real) - 0.5).astype(real)  # One FMA.

    def floor(self, coordinates: Array) -> Array:
        return np.minimum(np.floor(coordinates.astype(np.float32)), self.extent - 1).astype(
            np.int64
        )

    def nearest(self, real: Any, *, exact: bool, second_kernel: bool) -> Array:
        i = np.arange(self.size)
        if second_kernel and not exact and self.size in (self.extent, 2 * self.extent):
            return i // (self.size // self.extent)
        if second_kernel:
            return self.floor((i + 0.5 * exact) * np.float64(self.step(np.float32)))
        if exact:
            return self.floor(np.maximum(self.coordinates(real), 0).astype(np.float64) + 0.5)
        return self.floor(i.astype(real) * self.step(real))

    def taps(self, real: Any, *, cubic: bool) -> tuple[Array, Array]:
        """The neighbours and their weights, as [terms, size]."""
        at = self.coordinates(real) if cubic else np.maximum(self.coordinates(real), 0)
        below, steps = self.floor(at), np.array([-1, 0, 1, 2] if cubic else [0, 1])[:, None]
        distance = np.abs(np.clip(at - below, 0, 1) - steps)
        weights = cubic_weight(distance, -0.75) if cubic else 1 - distance
        return np.clip(below + steps, 0, self.extent - 1), weights

    def smoothing_taps(self, real: Any, *, cubic: bool) -> tuple[Array, Array]:
        """Like `taps`, for a filter that widens when it shrinks an image."""
        step = self.step(real)
        width = max(step, real(1))
        radius = width * (2 if cubic else 1)
        centres = ((np.arange(self.size) + 0.5) * np.float64(step)).astype(real)
        first = np.maximum(((centres - radius).astype(np.float64) + 0.5).astype(np.int64), 0)
        end = np.minimum(
            ((centres + radius).astype(np.float64) + 0.5).astype(np.int64), self.extent
        )
        near = cast(Array, first + np.arange(2 * math.ceil(radius) + 1)[:, None])
        distance = np.abs(near - centres + 0.5) / width
        weights = cubic_weight(distance, -0.5) if cubic else np.maximum(1 - distance, 0)
        weights = cast(Array, weights * (near < end))
        totals: Array = weights.sum(0)
        return np.minimum(near, self.extent - 1), weights / np.where(totals == 0, 1, totals)


def _axes(
    call: Call, x: Tensor, scales: Sequence[Any], aligned: bool = False
) -> dict[int, _ResizedAxis]:
    """`scales` has one for each axis of the image, or else a list of those or None."""
    listed = cast(list[Any], scales[0]) if isinstance(scales[0], list) else [*scales] * x.spec.rank
    pairs = zip(range(2, x.spec.rank), listed, strict=False)
    return {n: _ResizedAxis(x.shape[n], call.shape[n], scale, aligned) for n, scale in pairs}


def _takes_second_kernel(call: Call, x: Tensor) -> bool:
    if x.spec.rank == 4 and sum(call.shape[2:]) <= _SMALL_IMAGE:
        return True
    if x.spec.rank == 3 or x.shape[1] < _LEAST_CHANNELS:
        return False
    example: torch.Tensor = call.node.all_input_nodes[0].meta["val"]
    stride = 1
    for axis in (1, *range(x.spec.rank - 1, 1, -1), 0):
        extent = traced(example.shape[axis])
        if extent != 1 and traced(example.stride(axis)) != stride:
            return False
        stride *= extent
    return True


def _real(x: Tensor) -> Any:
    return np.float64 if x.element == F64 else np.float32


@converts(*_NEAREST, *(f"{name}.vec" for name in _NEAREST))
def nearest(call: Call, x: Tensor, size: object, *scales: Any) -> Tensor:
    exact, second = "exact" in call.name, _takes_second_kernel(call, x)
    for number, axis in _axes(call, x, scales).items():
        indices = axis.nearest(_real(x), exact=exact, second_kernel=second)
        if not np.array_equal(indices, np.arange(axis.extent)):
            x = x.op("gather", x.graph.constant(indices.astype(np.int32)), axis=number)
    return x


@converts(*_BLENDING, *(f"{name}.vec" for name in _BLENDING))
def blending(call: Call, x: Tensor, size: object, aligned: bool, *scales: Any) -> Tensor:
    if not x.element.is_float:
        raise TegulaError(f"interpolating {x.element} is not supported")
    x, cubic, smooths = x.widened(), "cubic" in call.name, call.name.endswith("_aa")
    for number, axis in _axes(call, x, scales, aligned).items():
        if axis.size == axis.extent and (smooths or not cubic):
            continue
        indices, weights = (axis.smoothing_taps if smooths else axis.taps)(_real(x), cubic=cubic)
        before, after = math.prod(x.shape[:number]), math.prod(x.shape[number + 1 :])
        tables = indices[None].astype(np.int32), convert(weights[None], x.element)
        y = x.graph.apply(
            WeightedGather(keep_zeros=not smooths),
            x.reshape((1, before, axis.extent, after)),
            *map(x.graph.constant, tables),
        )
        x = y.reshape(with_axis(x.shape, number, axis.size))
    return x
