"""`interpolate`. Coordinates are computed in the types and the order of ATen's kernels for the CPU.

Their rounding decides which pixel is read, so `ccuo.resize`, which is exact, would differ.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.interpolation import WeightedGather, cubic_weight
from ....dialects.ccuo.tables import (
    Table,
    TableMaker,
    applied,
    as_tensor,
    clipped,
    converted,
    equal,
    selected,
)
from ....support.errors import TegulaError
from ....support.maths.shapes import with_axis
from ....support.sizes import exact_quotient, larger, smaller
from ....support.tensors.elements import F32, F64, I32, I64, Array, Element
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
_EXACT_FACTORS = 1, 2, 4, 8, 16, 32  # Nothing is rounded, so both kernels repeat each pixel.


@dataclass(frozen=True)
class _ResizedAxis:
    """`extent` elements become `size`, by the user's `scale` if there is one."""

    tables: TableMaker
    extent: int
    size: int
    scale: float | None
    aligned: bool = False

    def step(self, real: Element) -> Table:
        """From one element of the result to the next, in elements of the source."""
        number = functools.partial(self.tables.number, element=real)
        if self.aligned:
            return number((self.extent - 1) * smaller(self.size - 1, 1)) / number(
                larger(self.size - 1, 1)
            )
        if self.scale and self.scale > 0:
            return number(cast(Any, 1 / self.scale))
        return number(self.extent) / number(self.size)

    def _size_is(self, size: int) -> Table:
        return equal(self.tables.number(self.size - size, I64), 0)

    def coordinates(self, real: Element) -> Table:
        i = self.tables.counting(self.size, real)
        if self.aligned:
            return self.step(real) * i
        wide = converted(i + 0.5, F64) * converted(self.step(real), F64)
        return converted(wide - 0.5, real)  # One FMA.

    def floor(self, coordinates: Table) -> Table:
        below = converted(applied("floor", converted(coordinates, F32)), I64)
        return applied("minimum", below, self.extent - 1)

    def nearest(self, real: Element, *, exact: bool, second_kernel: Table) -> Table:
        i = self.tables.counting(self.size)
        factor = exact_quotient(self.size, self.extent)
        if factor in _EXACT_FACTORS and self.scale in (None, factor):
            return i // factor
        second = self.floor((converted(i, F64) + 0.5 * exact) * converted(self.step(F32), F64))
        if exact:
            first = self.floor(converted(applied("maximum", self.coordinates(real), 0), F64) + 0.5)
        else:
            first = self.floor(converted(i, real) * self.step(real))
            second = selected(self._size_is(2 * self.extent), i // 2, second)
            second = selected(self._size_is(self.extent), i, second)
        return selected(second_kernel, second, first)

    def taps(self, real: Element, *, cubic: bool) -> tuple[Table, Table]:
        """The neighbours and their weights, as [terms, size]."""
        at = self.coordinates(real)
        if not cubic:  # An axis that keeps its size is copied, whatever its scale.
            unchanged = self.tables.counting(self.size, real)
            at = selected(self._size_is(self.extent), unchanged, applied("maximum", at, 0))
        below, steps = self.floor(at), np.array([-1, 0, 1, 2] if cubic else [0, 1])[:, None]
        distance = abs(clipped(converted(at, F64) - converted(below, F64), 0, 1) - steps)
        weights = cubic_weight(distance, -0.75) if cubic else 1 - distance
        return clipped(below + steps, 0, self.extent - 1), weights

    def smoothing_taps(self, element: Element, *, cubic: bool) -> tuple[Array, Array]:
        """Like `taps`, for a filter that widens when it shrinks an image."""
        real = element.dtype.type
        step = real(self.step(element))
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
    extents, sizes = x.shape[2:], call.shape[2:]
    if call.name.endswith("_aa"):  # The number of terms depends on them.
        extents, sizes = tuple(map(int, extents)), tuple(map(int, sizes))
    tables = TableMaker.over(call.graph, *extents, *sizes)
    each_axis = zip(extents, sizes, listed, strict=False)
    axes = (_ResizedAxis(tables, extent, size, scale, aligned) for extent, size, scale in each_axis)
    return dict(enumerate(axes, start=2))


def _takes_second_kernel(call: Call, x: Tensor, tables: TableMaker) -> Table:
    example: torch.Tensor = call.node.all_input_nodes[0].meta["val"]
    if x.spec.rank > 3 and _has_channels_last(example) and x.shape[1] >= _LEAST_CHANNELS:
        outline = 0
    else:
        outline = sum(call.shape[2:]) if x.spec.rank == 4 else _SMALL_IMAGE + 1
    return tables.number(outline, I64) <= _SMALL_IMAGE


def _has_channels_last(example: torch.Tensor) -> bool:
    stride = 1
    for axis in (1, *range(example.dim() - 1, 1, -1), 0):
        extent = traced(example.shape[axis])
        if extent != 1 and traced(example.stride(axis)) != stride:
            return False
        stride *= extent
    return True


def _real(x: Tensor) -> Element:
    return F64 if x.element == F64 else F32


@converts(*_NEAREST, *(f"{name}.vec" for name in _NEAREST))
def nearest(call: Call, x: Tensor, size: object, *scales: Any) -> Tensor:
    exact, axes = "exact" in call.name, _axes(call, x, scales)
    second = _takes_second_kernel(call, x, axes[2].tables)
    for number, axis in axes.items():
        indices = axis.nearest(_real(x), exact=exact, second_kernel=second)
        if isinstance(indices, Tensor) or not np.array_equal(indices, np.arange(axis.extent)):
            x = x.op("gather", as_tensor(x.graph, converted(indices, I32)), axis=number)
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
        tables = converted(indices, I32), converted(weights, x.element)
        y = x.graph.apply(
            WeightedGather(keep_zeros=not smooths),
            x.reshape((1, before, x.shape[number], after)),
            *(as_tensor(x.graph, table.reshape((1, *table.shape))) for table in tables),
        )
        x = y.reshape(with_axis(x.shape, number, axis.size))
    return x
