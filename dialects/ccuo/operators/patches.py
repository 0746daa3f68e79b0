"""Cutting tensors into overlapping windows, and putting those together again."""

from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.maths.shapes import ceil_div
from ....support.sizes import larger, require_at_most
from ....support.tensors.elements import NUMBERS, Array, Shape, TensorSpec
from ...tile.dsl import Index, Scalar, grid, points
from ..bases import Summing
from ..contract import (
    Anchor,
    Arrays,
    DataMovement,
    Draw,
    Fusion,
    Sample,
    Sink,
    Source,
    Specs,
    View,
    widened,
)
from ..kernels.planes import padded_reader, summing_plane
from ..ops import operator
from ..references import windows
from ..requirements import require_axis, require_counts, require_each
from ..tolerance import working_type
from ..windows import SlidingWindow, spatial


@operator
class SlidingWindows(View):
    """Replaces `axis` by two: element [t, p] of those is element `p * step + t` of x.

    There are `size` values of t, and as many of p as keep the window within x. That is none
    if the axis is empty or one element too short. Another that is too short is an error.
    """

    name = "sliding_windows"
    axis: int
    size: int
    step: int = 1

    def infer(self, operands: Specs) -> TensorSpec:
        (x,), axis = operands, self.axis
        require_axis(axis, x)
        window = f"a window of {self.size} by steps of {self.step}"
        refusal = f"cannot move {window} along axis {axis} of {x}"
        require_counts((self.step - 1, self.size - 1), refusal)
        require_at_most(self.size - 1, x.shape[axis], refusal, unless_empty=[x.shape[axis]])
        positions = larger((x.shape[axis] - self.size) // self.step + 1, 0)
        return x.reshaped((*x.shape[:axis], self.size, positions, *x.shape[axis + 1 :]))

    def reference(self, operands: Arrays) -> Array:
        (x,) = operands
        starts: Array = np.arange(int(x.shape[self.axis]) - self.size + 1)[:: self.step]
        return np.take(x, np.arange(self.size)[:, None] + starts, self.axis)

    def element_at(self, operands: Sequence[Source], index: Index) -> Scalar:
        tap, position, *after = index[self.axis :]
        return operands[0][*index[: self.axis], position * self.step + tap, *after]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(1, 3), [draw.special((2, 19))]
        yield cls(0, 2, 3), [draw((9, 5))]
        yield cls(1, 2), [draw((0, 2))]


@operator
class Unfold(DataMovement, Anchor):
    """The windows of [N, C, *image], as [N, C, *kernel, *positions]. Also known as im2col.

    On each axis, tap t at position p is element `p * stride + t * dilation - pad` of the image, or
    0 outside it. `pads` are those before each axis and then those after, and there are as many
    positions as keep the window within them. Empty lists mean steps of 1 and no padding.
    """

    name = "unfold"
    fusion = Fusion.CONTRACTION
    kernel_shape: tuple[int, ...]
    strides: tuple[int, ...] = ()
    dilations: tuple[int, ...] = ()
    pads: tuple[int, ...] = ()

    @classmethod
    def of(cls, window: SlidingWindow) -> "Unfold":
        return cls(window.kernel, window.strides, window.dilations, window.pads)

    def window(self, x: TensorSpec) -> SlidingWindow:
        steps = self.strides, self.dilations, self.pads
        return SlidingWindow.over(spatial(x), self.kernel_shape, *steps).fitting()

    def infer(self, operands: Specs) -> TensorSpec:
        (x,) = operands
        return x.reshaped((*x.shape[:2], *self.kernel_shape, *self.window(x).positions))

    def reference(self, operands: Arrays) -> Array:
        (x,) = operands
        axes = windows.axes_of(x.shape[2:], self.kernel_shape, self)
        taps = np.stack(list(windows.taps_of(x, axes)), 2)
        return taps.reshape(*x.shape[:2], *self.kernel_shape, *taps.shape[3:])

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (x,), (y,), window = operands, results, self.window(operands[0].spec)
        for channel in grid("nc", x.spec.shape[:2]):
            read = padded_reader(x, channel, window, x.spec.element, 0)
            for tap in points(window.kernel, "tap"):
                for position in points(window.positions, "out"):
                    y[*channel, *tap, *position] = read(window.at(position, tap))

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((2, 3), (1, 2), (2, 1), (1, 0, 2, 1)), [draw.special((2, 3, 5, 19))]
        yield cls((3,)), [draw((1, 2, 11))]
        yield cls((2,), pads=(1, 1)), [draw((1, 2, 0))]


@operator
class Fold(Summing, Anchor):
    """Adds windows [N, C, *kernel, *positions] into an image [N, C, *size]. Also known as col2im.

    Each element goes where `unfold` with the same attributes takes it from. What falls on the
    padding is dropped, and an element that no window covers is 0. 16-bit floats add in f32.
    """

    name = "fold"
    # It finishes a channel at a time, so a transposition in its store would pass over all of the
    # result's cache lines once for each channel.
    fusion = Fusion.REVISITING
    elements = NUMBERS
    size: tuple[int, ...]
    strides: tuple[int, ...] = ()
    dilations: tuple[int, ...] = ()
    pads: tuple[int, ...] = ()

    def window(self, shape: Sequence[int]) -> SlidingWindow:
        kernel = shape[2 : 2 + len(self.size)]
        return SlidingWindow.over(self.size, kernel, self.strides, self.dilations, self.pads)

    def infer(self, operands: Specs) -> TensorSpec:
        (x,), rank = operands, len(self.size)
        require_each("sizes", self.size, max(rank, 1), least=0)
        if x.rank != 2 + 2 * rank:
            raise TegulaError(f"needs {2 + 2 * rank} axes for an image of {rank}, but has {x}")
        if (positions := self.window(x.shape).positions) != x.shape[-rank:]:
            image = f"an image of {list(self.size)} has {list(positions)} positions"
            raise TegulaError(f"has {x}, but {image}")
        return x.reshaped((*x.shape[:2], *self.size))

    def reference(self, operands: Arrays) -> Array:
        (x,), kernel = operands, operands[0].shape[2 : -len(self.size)]
        taps = (x[:, :, *tap] for tap in np.ndindex(kernel))
        axes = windows.axes_of(self.size, kernel, self)
        return windows.overlap_add(taps, x.shape[:2], axes, np.zeros((), x.dtype))

    def operations(self, operands: Specs) -> int:
        return operands[0].count

    def terms(self, shapes: Sequence[Shape]) -> int:
        return self.window(shapes[0]).taps

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (x,), (y,), window = operands, results, self.window(operands[0].spec.shape)
        for channel in grid("nc", x.spec.shape[:2]):
            plane = summing_plane(window, working_type(x.spec.element))
            for tap in points(window.kernel, "tap"):
                for position in points(window.positions, "in"):
                    plane.update(
                        window.at(position, tap), "add", widened(x[*channel, *tap, *position])
                    )
            for row in points(self.size[:-1], "out"):
                for phase in range(plane.phases):
                    count = ceil_div(self.size[-1] - phase, plane.phases)
                    for (step,) in grid([f"phase{phase}"], [count]):
                        index = (*row, step * plane.phases + phase)
                        y[*channel, *index] = plane[window.inside(index)].to(x.spec.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((5, 19), (1, 2), (2, 1), (1, 0, 2, 1)), [draw((2, 3, 2, 3, 6, 9))]
        yield cls((12,), (3,)), [draw.special((1, 2, 2, 4))]
        yield cls((3,)), [draw((0, 2, 2, 2))]
        yield cls((2,), (3,), (2,), (4, 7)), [draw((1, 2, 4, 3))]
