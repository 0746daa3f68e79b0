"""`grid_sample`, in the steps of ATen's kernels for the CPU.

`ccuo.grid_sample` agrees with them on finite numbers, but hides a NaN under a weight of 0, treats
coordinates that are not finite otherwise, and does not round those of 16 bits.
"""

import math
from dataclasses import dataclass

import numpy as np

from ....dialects.ccuo.graph import Tensor
from ....dialects.ccuo.operators.interpolation import WeightedGather
from ....support.tensors.elements import BOOL, I32
from ..call import Call, converts
from .shaping import sliced

_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)
_CUBIC_A = -0.75


@dataclass(frozen=True)
class _SampledAxis:
    """Planes have a vectorised kernel and volumes a plain one, which differ where NaN goes."""

    extent: int
    padding: int
    aligned: bool
    is_planar: bool

    def in_pixels(self, at: Tensor) -> Tensor:
        if self.aligned:
            return (at + 1) * ((self.extent - 1) / 2)
        if self.is_planar:
            return (at + 1) * (self.extent / 2) - 0.5
        return ((at + 1) * self.extent - 1) / 2

    def brought_in(self, at: Tensor) -> Tensor:
        if self.padding == _ZEROS:
            return at
        if self.padding == _REFLECTION and self.extent > 1:
            low, period = (0, 2 * self.extent - 2) if self.aligned else (-0.5, 2 * self.extent)
            extra = abs(at - low).op("rem", period)
            at = extra.op("minimum", period - extra) + low
        last = self.extent - 1
        return at.op("isnan").where(0 if self.is_planar else last, at.op("clamp", 0, last))

    def taps(self, at: Tensor, mode: int) -> tuple[Tensor, Tensor]:
        """For coordinates [B, 1, O], the pixels around each and their weights, as [B, T, O]."""
        at = self.in_pixels(at)
        if mode == _NEAREST:
            return self.brought_in(at).op("round"), at.graph.scalar(1, at.element)
        at = at if mode == _CUBIC else self.brought_in(at)
        below, steps = (
            at.op("floor"),
            np.array([-1, 0, 1, 2] if mode == _CUBIC else [0, 1])[:, None],
        )
        d = abs(at - below - steps)
        if mode == _LINEAR:
            return below + steps, 1 - d
        near = (d * (_CUBIC_A + 2) - (_CUBIC_A + 3)) * d * d + 1
        far = ((d * _CUBIC_A - 5 * _CUBIC_A) * d + 8 * _CUBIC_A) * d - 4 * _CUBIC_A
        is_near = at.graph.constant((steps == 0) | (steps == 1))
        return self.brought_in(below + steps), is_near.where(near, far)


@converts("grid_sampler_2d", "grid_sampler_3d")
def grid_sample(
    call: Call, x: Tensor, grid: Tensor, mode: int, padding: int, aligned: bool
) -> Tensor:
    """What is outside the image reads one more pixel, which is 0."""
    x, (batch, channels, *image) = x.widened(), x.shape
    rank, count, pixels = len(image), math.prod(call.shape[2:]), math.prod(image)
    grid = grid.reshape((batch, 1, count, rank))
    places, weights, inside = call.typed(0, I32), call.typed(1, x.element), call.typed(True, BOOL)
    for n, extent in enumerate(image):
        coordinate = sliced(grid, 3, rank - 1 - n, 1).reshape(grid.shape[:3])
        at, weight = _SampledAxis(extent, padding, aligned, rank == 2).taps(coordinate, mode)
        own = batch, *(at.shape[1] if axis == n else 1 for axis in range(rank)), count
        weights *= weight.cast(x.element).broadcast(at.shape).reshape(own)
        at = at.widened().reshape(own)
        inside &= (at >= 0) & (at < extent)
        places = places * extent + at.cast(I32)
    table = batch, math.prod(places.shape[1:-1]), count
    weights = weights if rank == 2 else inside.where(weights, 0)
    flat = x.reshape((batch, channels, pixels, 1)).op("pad", before=[0] * 4, after=[0, 0, 1, 0])
    operands = flat, inside.where(places, pixels).reshape(table), weights.reshape(table)
    return x.graph.apply(WeightedGather(keep_zeros=True), *operands).reshape(call.shape)
