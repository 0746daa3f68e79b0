"""A 3x3 convolution by Winograd's algorithm, with the direct sum where that could be less exact."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias, TypeVar

import numpy as np

from ....support.errors import TegulaError
from ....support.maths.affine import Affine
from ....support.maths.row_major import delinearize
from ....support.maths.shapes import ceil_div
from ....support.maths.winograd import (
    DEFICIT,
    LEAST_PEAK,
    PLANES,
    POINTS,
    SURPLUS,
    planes_of,
    run_of,
)
from ....support.sizes import require_at_most
from ....support.tensors.elements import F32, I32, Array, Shape, TensorSpec
from ...tile.dsl import Accumulator, Buffer, Index, Scalar, constant, grid, loop, when
from ..bases import Summing
from ..contract import Anchor, Arrays, Draw, Fusion, Sample, Sink, Source, Specs
from ..ops import operator
from ..requirements import require_counts, require_each, require_operand
from .convolution import Conv

_T = TypeVar("_T")
_Line: TypeAlias = Sequence[Scalar]
_Window: TypeAlias = Callable[[Affine | int, Affine | int, Affine], Scalar]
"""A tile's pixel, by row, column and channel."""

ROWS = 6  # Tiles in a microkernel. A block that may be cut short should have whole ones.


@operator
class WinogradConv(Summing, Anchor):
    """Correlates x [N, C, H, W] with 3x3 filters, giving the first `size` positions [N, M, *size].

    The filters are w [panels, 3, 3, C, M / panels]. The result and its tolerance are those of
    `conv`, provided that `planes` [panels, 18, C, M / panels] are what the pass `winograd` makes of
    w. Results are computed in tiles of 2x2, which x must cover, and `block` tiles at a time.
    With `channels_last`, x and the result are in NHWC.
    """

    name = "winograd_conv"
    operands = ("x", "w", "planes")
    elements = (F32,)
    fusion = Fusion.CONTRACTION
    size: tuple[int, ...]
    block: int
    channels_last: bool = False

    def _stored(self, n: _T, channel: _T, row: _T, column: _T) -> tuple[_T, ...]:
        return (n, row, column, channel) if self.channels_last else (n, channel, row, column)

    def _plain(self, stored: Shape) -> Shape:
        return (stored[0], stored[3], *stored[1:3]) if self.channels_last else stored

    def infer(self, operands: Specs) -> TensorSpec:
        x, w, planes = operands
        if (x.rank, w.rank) != (4, 5):
            raise TegulaError(f"needs x of 4 axes and w of 5, but has {x} and {w}")
        require_each("sizes", self.size, 2, least=0)
        require_counts([self.block - 1], f"needs at least 1 tile in a block, not {self.block}")
        (batch, channels, *image), (panels, *_, width) = self._plain(x.shape), w.shape
        require_operand("filters", w, x.reshaped((panels, 3, 3, channels, width)))
        require_operand("planes", planes, x.reshaped((panels, PLANES, channels, width)))
        refusal = f"needs pixels for whole tiles of {list(self.size)} positions, but has {x}"
        for positions, extent in zip(self.size, image, strict=True):
            require_at_most(covered(positions), extent, refusal)
        return x.reshaped(self._stored(batch, panels * width, *self.size))

    def terms(self, shapes: Sequence[Shape]) -> int:
        return 9 * shapes[1][3]

    def operations(self, operands: Specs) -> int:
        """Those of the direct sum, so that rates can be compared."""
        return 2 * self.infer(operands).count * self.terms([x.shape for x in operands])

    def reference(self, operands: Arrays) -> Array:
        x, w, _ = operands
        axis, (rows, columns) = -1 if self.channels_last else 1, self.size
        image = np.moveaxis(x, axis, 1)[:, :, : rows + 2, : columns + 2]
        filters = np.concatenate(w.transpose(0, 4, 3, 1, 2))
        return np.moveaxis(Conv().reference([image, filters]), 1, axis)

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (x, w, planes), (y,) = operands, results
        panels, _, channels, width = planes.spec.shape
        tiles = x.spec.shape[0], *(ceil_div(positions, 2) for positions in self.size)
        count = math.prod(tiles)

        def corner_of(tile: Affine) -> Index:
            n, row, column = delinearize(tile, tiles)
            return n, row * 2, column * 2

        def window_of(tile: Affine) -> _Window:
            n, top, start = corner_of(tile)
            return lambda row, column, c: x[self._stored(n, c, top + row, start + column)]

        for block in loop("block", ceil_div(count, self.block)):
            first = block * self.block
            pixels = Buffer.local("pixels", TensorSpec((PLANES, self.block, channels), F32))
            # Other tiles follow the last one, so that its microkernel can run whole.
            for i in loop("in", self.block, below=count - first + ROWS - 1):
                _transform(window_of((first + i) % count), pixels, i)
            for panel in loop("panel", panels):
                sums = _products(pixels, planes, panel, count - first)
                for i in loop("out", self.block, below=count - first):
                    tile = Buffer.local("tile", TensorSpec((2, 2, width), F32))
                    with when("doubted", _transform_back(sums, i, tile)):
                        _sum_directly(window_of(first + i), w, panel, tile)
                    self._store(tile, y, corner_of(first + i), panel * width)

    def _store(self, tile: Buffer, y: Sink, corner: Index, first: Affine) -> None:
        n, top, start = corner
        for a in loop("row", 2, below=Affine.of(self.size[0]) - top):
            for b in loop("column", 2, below=Affine.of(self.size[1]) - start):
                for j in loop("filter", tile.shape[2]):
                    y[self._stored(n, first + j, top + a, start + b)] = tile[a, b, j]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        x, w = draw((2, 8, 8, 128)), draw((2, 3, 3, 128, 16))
        x[1, 2:, 3:, :5] = draw.special((6, 5, 5))
        yield cls((5, 6), 2 * ROWS, channels_last=True), [x, w, planes_by_panel(w)]
        w = draw((1, 3, 3, 70, 3))
        for batch in (0, 1):
            yield cls((2, 3), 1), [draw((batch, 70, 4, 7)), w, planes_by_panel(w)]


def covered(positions: int) -> int:
    """The pixels along an axis that the tiles of so many positions read."""
    return 2 * ceil_div(positions, 2) + 2


def planes_by_panel(w: Array) -> Array:
    """The operand `planes` for the operand w."""
    planes = np.empty((len(w), PLANES, *w.shape[3:]), np.float32)
    for number, panel in enumerate(w):  # One at a time, whose intermediates stay in the cache.
        planes[number] = planes_of(panel)
    return planes


def _on_both_axes(transform: Callable[[_Line], _Line], tile: Sequence[_Line]) -> list[Scalar]:
    """In row-major order."""
    columns = map(transform, zip(*tile, strict=True))
    return [value for row in zip(*columns, strict=True) for value in transform(row)]


def _points(d: _Line) -> _Line:
    return d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]


def _results(m: _Line) -> _Line:
    return m[0] + m[1] + m[2], m[1] - m[2] - m[3]


def _windows(d: _Line) -> _Line:
    shared = d[1] + d[2]
    return d[0] + shared, shared + d[3]


def _larger(a: Scalar, b: Scalar) -> Scalar:
    """One instruction, unlike a maximum that keeps NaN. A NaN shows in the results anyway."""
    return (a > b).select(a, b)


def _smaller(a: Scalar, b: Scalar) -> Scalar:
    return (a < b).select(a, b)


def _transform(x: _Window, pixels: Buffer, i: Affine) -> None:
    """A tile's points, and what the surplus and the deficit are multiplied by."""
    for c in loop("channel", pixels.shape[2]):
        tile = [[x(a, b, c) for b in range(4)] for a in range(4)]
        sizes = [[abs(pixel) for pixel in row] for row in tile]
        peak = functools.reduce(_larger, (size for row in sizes for size in row))
        pixels[SURPLUS, i, c] = functools.reduce(_smaller, _on_both_axes(_windows, sizes))
        pixels[DEFICIT, i, c] = (peak > 0).select(_larger(peak, constant(LEAST_PEAK, F32)), peak)
        for point, value in enumerate(_on_both_axes(_points, tile)):
            pixels[point, i, c] = value


def _products(pixels: Buffer, planes: Source, panel: Affine, left: Affine) -> Buffer:
    """A matmul for each plane, of the first `left` tiles. The guard counts on this order."""
    (_, block, channels), width = pixels.shape, planes.spec.shape[3]
    sums, run = Buffer.local("sums", TensorSpec((PLANES, block, width), F32)), run_of(channels)
    for plane in loop("plane", PLANES):
        for i in loop("i", block, below=left):
            for j in loop("j", width):
                total = Accumulator("total", "add", F32)
                for r in loop("run", ceil_div(channels, run)):
                    part = Accumulator("part", "add", F32)
                    for k in loop("k", run, below=Affine.of(channels) - r * run):
                        c = r * run + k
                        part.update(pixels[plane, i, c] * planes[panel, plane, c, j])
                    total.update(part.value)
                sums[plane, i, j] = total.value
    return sums


def _transform_back(sums: Buffer, i: Affine, tile: Buffer) -> Scalar:
    """Fill `tile`. Gives whether the guard doubts any of its results."""
    doubts = Accumulator("doubts", "max", I32)
    for j in loop("back", tile.shape[2]):
        points = [[sums[row + b, i, j] for b in range(4)] for row in range(0, POINTS, 4)]
        results, surplus = _on_both_axes(_results, points), sums[SURPLUS, i, j]
        for position, result in zip(np.ndindex(2, 2), results, strict=True):
            tile[*position, j] = result
        is_finite = abs(sum(results, surplus)) < math.inf
        doubts.update(1 - (is_finite & (surplus >= sums[DEFICIT, i, j])).to(I32))
    return doubts.value > 0


def _sum_directly(x: _Window, w: Source, panel: Affine, tile: Buffer) -> None:
    for a, b, j in grid(["direct.row", "direct.column", "direct.j"], tile.shape):
        total = Accumulator("direct", "add", F32)
        for down, across, c in grid(["down", "across", "direct.k"], w.spec.shape[1:4]):
            total.update(x(a + down, b + across, c) * w[panel, down, across, c, j])
        tile[a, b, j] = total.value
