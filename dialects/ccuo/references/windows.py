"""Sliding windows over [N, C, *image], by the formulas of ONNX's pooling and convolution."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ....support.tensors.elements import Array, Shape


class Steps(Protocol):
    """The attributes of an operator. Empty ones mean steps of 1 and no padding."""

    @property
    def strides(self) -> Shape: ...
    @property
    def dilations(self) -> Shape: ...
    @property
    def pads(self) -> Shape: ...


class Axis(NamedTuple):
    extent: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int
    windows: int

    def element(self, window: Array, tap: Array | int) -> Array:
        """Its index in the image, so that those of the padding are out of range."""
        return window * self.stride + tap * self.dilation - self.before


def axes_of(
    image: Sequence[int], kernel: Sequence[int], steps: Steps, ceil_mode: bool = False
) -> list[Axis]:
    rank, axes = len(image), list[Axis]()
    for n, (extent, taps) in enumerate(zip(image, kernel, strict=True)):
        stride = steps.strides[n] if steps.strides else 1
        dilation = steps.dilations[n] if steps.dilations else 1
        before, after = steps.pads[n::rank] if steps.pads else (0, 0)
        moves, rest = divmod(extent + before + after - dilation * (taps - 1) - 1, stride)
        if ceil_mode:
            moves += rest > 0
            moves -= moves * stride >= before + extent  # It would start in the padding.
        axes.append(Axis(extent, taps, stride, dilation, before, after, max(moves + 1, 0)))
    return axes


def _blank(leading: Shape, axes: Sequence[Axis], fill: Array) -> tuple[Array, Array]:
    """An array with room for the image and every window, and the view of it that is the image."""
    ends = (
        max(a.before + a.extent, (a.windows - 1) * a.stride + (a.taps - 1) * a.dilation + 1)
        for a in axes
    )
    whole = np.full((*leading, *ends), fill)
    return whole, whole[..., *(slice(a.before, a.before + a.extent) for a in axes)]


def _views(whole: Array, axes: Sequence[Axis]) -> Iterator[Array]:
    def of_tap(a: Axis, tap: int) -> slice:
        return slice(tap * a.dilation, tap * a.dilation + a.windows * a.stride, a.stride)

    for taps in itertools.product(*(range(a.taps) for a in axes)):
        yield whole[..., *map(of_tap, axes, taps)]


def taps_of(x: Array, axes: Sequence[Axis], fill: float = 0) -> Iterator[Array]:
    """For each tap, in row-major order, its element of every window: [..., *windows]."""
    whole, image = _blank(x.shape[: -len(axes)], axes, np.array(fill, x.dtype))
    image[...] = x
    return _views(whole, axes)


def overlap_add(taps: Iterable[Array], leading: Shape, axes: Sequence[Axis], zero: Array) -> Array:
    """The transpose of `taps_of`: each element is added to where that takes it from."""
    whole, image = _blank(leading, axes, zero)
    for view, tap in zip(_views(whole, axes), taps, strict=True):
        view += tap.reshape(view.shape)
    return image


def counts(axes: Sequence[Axis], *, with_padding: bool) -> Array:
    """How many taps of each window fall on the image, or on that and its padding."""

    def along(a: Axis) -> Array:
        first, end = (-a.before, a.extent + a.after) if with_padding else (0, a.extent)
        indices = (a.element(np.arange(a.windows), tap) for tap in range(a.taps))
        return np.asarray(sum((first <= index) & (index < end) for index in indices))

    return functools.reduce(np.multiply.outer, map(along, axes))


def by_tap(w: Array, groups: int) -> Array:
    """Filters [A, B, *kernel] as [taps, groups, A / groups, B]."""
    grouped = w.reshape(groups, len(w) // groups, w.shape[1], math.prod(w.shape[2:]))
    return np.ascontiguousarray(np.moveaxis(grouped, -1, 0))
