"""Convolutions. Like `matmul`, they give their sums in the type that they add in."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ....support.errors import TegulaError
from ....support.ir.records import rarely_set
from ....support.maths.shapes import size_mismatch, with_axis
from ....support.sizes import at_most
from ....support.tensors import bfp16
from ....support.tensors.elements import (
    BF16,
    FLOATS,
    I8,
    NUMBERS,
    U8,
    Array,
    Element,
    Shape,
    TensorSpec,
)
from ...tile.dsl import Buffer, grid, loop, points
from ..bases import Summing
from ..composite import Composite
from ..contract import Anchor, Arrays, Draw, Fusion, Sample, Sink, Source, Specs
from ..graph import Tensor
from ..kernels.planes import padded_reader, row_width, sweep_rows
from ..ops import operator
from ..references import windows
from ..requirements import require_divisible, require_operand, require_same
from ..windows import SlidingWindow, spatial
from .linear import Matmul, accumulator_for, require_bf16_factors
from .patches import SlidingWindows, Unfold
from .reductions import Reduce
from .shape import Slice


class Filter(Summing):
    """Shares the rules of operators whose every result is a sum of products of x and w."""

    operands = ("x", "w")
    elements = NUMBERS
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[int, ...]

    def accumulator_type(self, x: TensorSpec, w: TensorSpec) -> Element:
        if {x.element, w.element} != {I8, U8}:
            require_same("element type", [x.element, w.element])
        if len(spatial(x)) + 2 != w.rank:
            raise TegulaError(f"needs x and w of one rank, but has {x} and {w}")
        return accumulator_for(x.element)

    def window(self, x: Sequence[int], w: Sequence[int]) -> SlidingWindow:
        return SlidingWindow.over(
            tuple(x[2:]), w[2:], self.strides, self.dilations, self.pads
        ).fitting()

    def terms(self, shapes: Sequence[Shape]) -> int:
        return math.prod(shapes[1][1:])

    def operations(self, operands: Specs) -> int:
        return 2 * self.results(operands)[0].count * self.terms([x.shape for x in operands])


def require_groups(groups: int, **channels: int) -> None:
    for side, count in channels.items():
        refusal = f"cannot divide {count} {side} channels into {groups} groups"
        require_divisible(count, groups, refusal)


@operator
class Conv(Filter, Composite):
    """Correlates x [N, C, *image] with M filters w [M, C / groups, *kernel], giving [N, M, ...].

    The windows are those of `unfold`, so the padding is zeros. Each of the `groups` of filters sees
    its own share of the channels. Types are as for `matmul`: 16-bit floats give f32, integers of 8
    and 16 bits give i32, and bytes may differ in their sign. So is `bfp16`, whose blocks may be
    any terms of a sum; the reference takes neighbouring channels.
    """

    name = "conv"
    strides: tuple[int, ...] = ()
    dilations: tuple[int, ...] = ()
    pads: tuple[int, ...] = ()
    groups: int = 1
    bfp16: bool = rarely_set(False)

    def infer(self, operands: Specs) -> TensorSpec:
        x, w = operands
        element = self.accumulator_type(x, w)
        if self.bfp16:
            require_bf16_factors(x)
        require_groups(self.groups, input=x.shape[1], output=w.shape[0])
        if w.shape[1] * self.groups != x.shape[1]:
            channels = f"{x.shape[1] // self.groups} channels for {x} in {self.groups} groups"
            message = f"needs filters of {channels}, but has {w}"
            raise size_mismatch(message, [x.shape[1]], [w.shape[1] * self.groups])
        positions = self.window(x.shape, w.shape).positions
        return TensorSpec((x.shape[0], w.shape[0], *positions), element)

    def reference(self, operands: Arrays) -> Array:
        x, w = operands
        axes = windows.axes_of(x.shape[2:], w.shape[2:], self)
        size = [axis.windows for axis in axes]
        matrices = len(x), self.groups, w.shape[1], math.prod(size)
        taps = zip(windows.by_tap(w, self.groups), windows.taps_of(x, axes), strict=True)
        total = functools.reduce(
            np.add, (Matmul(self.bfp16).reference([a, b.reshape(matrices)]) for a, b in taps)
        )
        return total.reshape(len(x), len(w), *size)

    def error_bound(self, operands: Arrays, expected: Array) -> Array:
        if not self.bfp16:
            return super().error_bound(operands, expected)
        exact, (x, w) = replace(self, bfp16=False), operands
        axes = tuple(range(1, x.ndim))
        rounding = bfp16.rounding_bound(lambda a, b: exact.reference([a, b]), (x, axes), (w, axes))
        return exact.error_bound(operands, expected) + rounding

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x, w = operands
        window, shape = self.window(x.shape, w.shape), self.infer([x.spec, w.spec]).shape
        if self.groups > 1 and w.shape[1] == 1:
            filters = w.reshape((self.groups, w.shape[0] // self.groups, *window.kernel))
            return x.graph.apply(DepthwiseConv(self.strides, self.dilations, self.pads), x, filters)
        return filtered(_columns(x, window), w, self.groups, self.bfp16).reshape(shape)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(pads=(1, 1, 1, 1)), [draw((1, 3, 5, 7)), draw((7, 3, 3, 3))]
        yield cls((2, 1), (1, 2), (2, 0, 1, 3), 2), [draw((2, 4, 8, 5)), draw((6, 2, 3, 2))]
        yield cls(), [draw.special((1, 2, 19)), draw.special((3, 2, 1))]
        yield cls((2,), (2,), (1, 2), 3), [draw((1, 3, 9)), draw((6, 1, 2))]
        yield cls(), [draw((1, 0, 2, 2, 2)), draw((2, 0, 2, 1, 2))]
        if draw.element == BF16:
            yield cls(pads=(1, 1), bfp16=True), [draw((1, 11, 7)), draw((3, 11, 3))]
        if draw.element in (I8, U8):
            other = Draw(U8 if draw.element == I8 else I8, draw.rng)
            yield cls(pads=(1, 1)), [other.special((1, 5, 19)), draw.special((3, 5, 3))]


def filtered(columns: Tensor, w: Tensor, groups: int, in_bfp16: bool = False) -> Tensor:
    """The product of filters and unfolded windows, as [N, groups, M / groups, positions]."""
    batch, depth = (columns.shape[0], groups), math.prod(w.shape[1:])
    rows, positions = w.shape[0] // groups, math.prod(columns.shape[w.spec.rank :])
    a = w.reshape((groups, rows, depth)).broadcast((*batch, rows, depth))
    return w.graph.apply(Matmul(in_bfp16), a, columns.reshape((*batch, depth, positions)))


def _columns(x: Tensor, window: SlidingWindow) -> Tensor:
    """What `unfold` gives, with less of it stored.

    Taps that are a whole number of strides apart on the first axis see the same rows, shifted. So
    only one stride's worth of them is stored, and the others are views, in which the positions are
    still contiguous.
    """
    first, *others = window.sweeps
    if not at_most(first.stride + 1, first.taps) or not first.positions:
        return _unfolded(x, window)
    shifts = (first.span - 1) // first.stride + 1
    phases = replace(first, taps=first.stride, dilation=1).with_positions(
        first.positions + shifts - 1
    )
    stored, rows = _unfolded(x, SlidingWindow((phases, *others))), 2 + len(window.sweeps)
    shifted = stored.apply(SlidingWindows(rows, shifts))
    ordered = shifted.transpose((0, 1, rows, *range(2, rows), *range(rows + 1, shifted.spec.rank)))
    span = ordered.reshape((*x.shape[:2], shifts * first.stride, *ordered.shape[4:]))
    shape = (*x.shape[:2], *window.kernel, *window.positions)
    return span.apply(
        Slice(shape, (0,) * len(shape), with_axis((1,) * len(shape), 2, first.dilation))
    )


def _unfolded(x: Tensor, window: SlidingWindow) -> Tensor:
    if window.taps == 1 and window.positions == window.extents and not any(window.pads):
        return x.reshape((*x.shape[:2], *window.kernel, *window.extents))
    return x.apply(Unfold.of(window))


@operator
class DepthwiseConv(Filter, Anchor, Composite):
    """Correlates each channel of x [N, C, *image] with its own M filters w [C, M, *kernel].

    Filter m of channel c gives channel `c * M + m`. Windows and types are as for `conv`.
    """

    name = "depthwise_conv"
    fusion = Fusion.CONTRACTION
    strides: tuple[int, ...] = ()
    dilations: tuple[int, ...] = ()
    pads: tuple[int, ...] = ()

    def infer(self, operands: Specs) -> TensorSpec:
        x, w = operands
        element = self.accumulator_type(x, w)
        if w.shape[0] != x.shape[1]:
            raise TegulaError(f"needs filters for the {x.shape[1]} channels of {x}, but has {w}")
        positions = self.window(x.shape, w.shape).positions
        return TensorSpec((x.shape[0], w.shape[0] * w.shape[1], *positions), element)

    def terms(self, shapes: Sequence[Shape]) -> int:
        return math.prod(shapes[1][2:])

    def reference(self, operands: Arrays) -> Array:
        x, w = (a if a.dtype.kind == "f" else a.astype(np.int64) for a in operands)
        axes = windows.axes_of(x.shape[2:], w.shape[2:], self)
        taps = zip(np.ndindex(w.shape[2:]), windows.taps_of(x[:, :, None], axes), strict=True)
        total = functools.reduce(
            np.add, (w[..., *tap, *[None] * len(tap)] * at for tap, at in taps)
        )
        return total.reshape(len(x), math.prod(w.shape[:2]), *total.shape[3:])

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (x, w), (y,) = operands, results
        window, element = self.window(x.spec.shape, w.spec.shape), y.spec.element
        for n, c in grid("nc", x.spec.shape[:2]):
            read = padded_reader(x, (n, c), window, element, 0, row_width(window))
            for m in loop("m", w.spec.shape[1]):
                # A copy of its own, which no store can change, stays in registers.
                weights = Buffer.local("weights", TensorSpec(window.kernel, element))
                for tap in points(window.kernel, "weight"):
                    weights[tap] = w[c, m, *tap].to(element)
                sums = sweep_rows(window, "add", element, read, weights)
                for position in points(window.positions, "out"):
                    y[n, c * w.spec.shape[1] + m, *position] = sums[position]

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        result = self.infer([operand.spec for operand in operands])
        x, w = (operand.cast(result.element) for operand in operands)
        window = self.window(x.shape, w.shape)
        columns = x.apply(Unfold.of(window))
        columns = columns.reshape((*x.shape[:2], 1, window.taps, math.prod(window.positions)))
        products = columns * w.reshape((*w.shape[:2], window.taps, 1))
        return products.apply(Reduce("add", (3,))).reshape(result.shape)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((2, 1), (1, 2), (1, 0, 1, 2)), [draw((2, 3, 5, 13)), draw((3, 2, 3, 2))]
        yield cls(), [draw.special((1, 2, 19)), draw.special((2, 1, 2))]
        yield cls(), [draw((1, 2, 37)), draw((2, 1, 35))]
        yield cls(), [draw((0, 2, 3)), draw((2, 1, 3))]


@operator
class PatchEmbed(Summing, Composite):
    """Cuts x [N, C, *image] into patches and projects each, giving tokens [N, patches, M].

    The filters are w [M, C, *patch], and the bias is [M]. Patches are in row-major order, and what
    is left over at the end of an axis is dropped. 16-bit floats are computed in f32.
    """

    name = "patch_embed"
    operands = ("x", "w", "bias")
    elements = FLOATS

    def infer(self, operands: Specs) -> TensorSpec:
        x, w, bias = operands
        batch, filters, *positions = Conv(w.shape[2:]).infer([x, w]).shape
        require_operand("a bias", bias, x.reshaped((filters,)))
        return x.reshaped((batch, math.prod(positions), filters))

    def reference(self, operands: Arrays) -> Array:
        x, w, bias = operands
        patches = Unfold(w.shape[2:], w.shape[2:]).reference([x])
        axes = list(range(1, w.ndim))
        tokens = np.tensordot(patches, w, (axes, axes))
        return tokens.reshape(len(x), math.prod(tokens.shape[1:-1]), len(w)) + bias

    def operations(self, operands: Specs) -> int:
        return self.infer(operands).count * (2 * math.prod(operands[1].shape[1:]) + 1)

    def terms(self, shapes: Sequence[Shape]) -> int:
        return math.prod(shapes[1][1:]) + 1

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x, w, bias = operands
        batch, patches, filters = self.infer([operand.spec for operand in operands]).shape
        sums = x.graph.apply(Conv(w.shape[2:]), x, w).reshape((batch, filters, patches))
        return (sums.transpose((0, 2, 1)) + bias.cast(sums.element)).cast(x.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), [draw((2, 3, 7, 8)), draw((5, 3, 3, 2)), draw((5,))]
        yield cls(), [draw.special((1, 1, 19)), draw((2, 1, 2)), draw((2,))]
        yield cls(), [draw((0, 1, 4)), draw((2, 1, 2)), draw((2,))]
