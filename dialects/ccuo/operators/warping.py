"""Sampling images at places that are found in data."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.maths.shapes import size_mismatch
from ....support.sizes import larger
from ....support.tensors.elements import F32, F64, FLOATS, Array, Shape, TensorSpec, convert
from ..bases import Summing
from ..composite import Composite
from ..contract import Arrays, Draw, Sample, Specs
from ..graph import Tensor
from ..ops import operator
from ..references import resampling, windows
from ..requirements import require_each, require_known, require_operand
from ..tables import Table, TableMaker, converted
from ..windows import SlidingWindow
from .convolution import Conv, Filter, filtered, require_groups
from .interpolation import NEIGHBOURS, require_pixels, sampled
from .rearranging import unstacked

_PADDINGS = ("zeros", "border", "reflection")


def _largest(x: Array) -> Array:
    """The greatest finite magnitude."""
    return np.abs(x[np.isfinite(x)]).max(initial=0)


@operator
class GridSample(Summing, Composite):
    """Samples x [N, C, *image] at the points of grid [N, *size, rank], giving [N, C, *size].

    A point names the image's axes from the last to the first. -1 and 1 are the image's edges, or
    with `align_corners` the centres of its outer elements. `mode` is nearest (ties go to even, and
    the coordinate is computed in f32), linear or cubic (with a = -0.75). Neighbours outside the
    image are `zeros`, repeat its `border`, or are its `reflection` about -1 and 1. A point with a
    NaN gives NaN, and one that is more than 2^24 elements away counts as that far.
    """

    name = "grid_sample"
    operands = ("x", "grid")
    elements = FLOATS
    typed_operand = 0
    mode: str = "linear"
    padding: str = "zeros"
    align_corners: bool = False

    def infer(self, operands: Specs) -> TensorSpec:
        x, places = operands
        require_known(self.mode, NEIGHBOURS)
        require_known(self.padding, _PADDINGS)
        require_pixels(x)
        ends = x.shape[0], x.rank - 2
        if (
            places.rank < 2
            or (places.shape[0], places.shape[-1]) != ends
            or places.element not in FLOATS
        ):
            message = f"needs a grid of floats [{ends[0]}, ..., {ends[1]}], but has {places}"
            raise size_mismatch(message, places.shape[:1] + places.shape[1:][-1:], ends)
        return x.reshaped((*x.shape[:2], *places.shape[1:-1]))

    def _coordinate(self, place: Tensor, extent: int) -> Tensor:
        return (
            (place + 1) / 2 * (extent - 1) if self.align_corners else ((place + 1) * extent - 1) / 2
        )

    def reference(self, operands: Arrays) -> Array:
        x, places = operands
        points = places.reshape(len(x), -1, x.ndim - 2)[..., ::-1]
        points = points.astype(np.float32 if self.mode == "nearest" else np.float64)
        extents = np.array(x.shape[2:], points.dtype)
        if self.align_corners:
            at = (points + 1) / 2 * (extents - 1)
        else:
            at = ((points + 1) * extents - 1) / 2
        coordinates = list(np.moveaxis(at, -1, 0))
        y = resampling.sample(x, coordinates, self.mode, self.padding, self.align_corners)
        return y.reshape(*x.shape[:2], *places.shape[1:-1])

    def terms(self, shapes: Sequence[Shape]) -> int:
        rank = len(shapes[0]) - 2
        return len(NEIGHBOURS[self.mode]) ** rank + 2 * rank

    def magnitudes(self, operands: Arrays) -> Array:
        """On each axis, the weights' magnitudes add up to less than 1.5."""
        gain = 0.0 if self.mode == "nearest" else 1.5 ** (operands[0].ndim - 2)
        return _largest(operands[0]) * gain

    def operations(self, operands: Specs) -> int:
        return 2 * self.infer(operands).count * len(NEIGHBOURS[self.mode]) ** (operands[0].rank - 2)

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x, places = operands
        rows = x.shape[0], math.prod(places.shape[1:-1])
        # In f32, a coordinate's whole part would take bits from its weights.
        flat = places.reshape((*rows, places.shape[-1])).cast(
            F32 if self.mode == "nearest" else F64
        )
        axes = zip(unstacked(flat, 2)[::-1], x.shape[2:], strict=True)
        coordinates = [self._coordinate(place, extent) for place, extent in axes]
        y = sampled(x.widened(), coordinates, self.mode, self.padding, self.align_corners)
        return y.cast(x.element).reshape(self.infer([x.spec, places.spec]).shape)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), [draw.special((2, 2, 4, 5)), draw.special((2, 3, 7, 2))]
        yield cls("cubic", "reflection", True), [draw((1, 2, 5)), draw((1, 19, 1))]
        yield cls("nearest", "border"), [draw((1, 2, 3, 4)), draw.special((1, 19, 2))]
        yield cls("nearest", "reflection", True), [draw((1, 1, 1, 3)), draw((1, 11, 2))]
        yield cls("linear", "reflection"), [draw((1, 1, 3)), draw((1, 0, 1))]
        for padding, corners in itertools.product(_PADDINGS, (False, True)):
            near = convert(draw.rng.uniform(-1.6, 1.6, (1, 11, 2)), draw.element)
            yield (
                cls("linear" if corners else "cubic", padding, corners),
                [draw((1, 1, 3, 4)), near],
            )


@operator
class AffineGrid(Summing, Composite):
    """The grid [N, *size, rank] for `grid_sample` that the maps theta [N, rank, rank + 1] make.

    Each point is theta times (x, y, ..., 1), where x runs along the last axis of `size`. The
    coordinates are the centres of equal cells from -1 to 1, or with `align_corners` run from -1
    to 1 themselves; a single one is then -1.
    """

    name = "affine_grid"
    operands = ("theta",)
    elements = FLOATS
    size: tuple[int, ...]
    align_corners: bool = False

    def infer(self, operands: Specs) -> TensorSpec:
        (theta,), rank = operands, len(self.size)
        require_each("sizes", self.size, max(rank, 1), least=0)
        if theta.shape[1:] != (rank, rank + 1):
            raise TegulaError(
                f"needs maps [N, {rank}, {rank + 1}] for {rank} sizes, but has {theta}"
            )
        return theta.reshaped((theta.shape[0], *self.size, rank))

    def _line(self, tables: TableMaker, extent: int) -> Table:
        i = tables.counting(extent, F64)
        if self.align_corners:
            return 2 * i / larger(extent - 1, 1) - 1
        return (2 * i + 1) / larger(extent, 1) - 1

    def reference(self, operands: Arrays) -> Array:
        cells = np.moveaxis(np.indices(self.size), 0, -1)
        counts = np.array(self.size)
        if self.align_corners:
            points = 2 * cells / np.maximum(counts - 1, 1) - 1
        else:
            points = (2 * cells + 1) / counts - 1
        homogeneous = np.concatenate([points[..., ::-1], np.ones((*self.size, 1))], -1)
        return np.einsum("...k,nrk->n...r", homogeneous, operands[0])

    def terms(self, shapes: Sequence[Shape]) -> int:
        return len(self.size) + 2

    def magnitudes(self, operands: Arrays) -> Array:
        return np.expand_dims(np.abs(operands[0]).sum(2), tuple(range(1, len(self.size) + 1)))

    def operations(self, operands: Specs) -> int:
        return 2 * len(self.size) * self.infer(operands).count

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        (theta,), rank = operands, len(self.size)
        *columns, total = (
            column.reshape((theta.shape[0], *[1] * rank, rank))
            for column in unstacked(theta.widened(), 2)
        )
        for n, (column, extent) in enumerate(zip(columns, reversed(self.size), strict=True)):
            line = converted(
                self._line(TableMaker.over(theta.graph, extent), extent), column.element
            )
            total = total + column * line.reshape((extent, *[1] * (n + 1)))
        return total.cast(theta.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((3, 19)), [draw((2, 2, 3))]
        yield cls((2, 1, 4), True), [draw.special((2, 3, 4))]
        yield cls((0,)), [draw((1, 1, 2))]


def _unmoved(tables: TableMaker, window: SlidingWindow) -> Iterator[Table]:
    """For each axis, the element that each tap meets at each position, as [taps, positions]."""

    def along(axis: int, shape: Shape) -> Table:
        count, stride = math.prod(shape), larger(math.prod(shape[axis + 1 :]), 1)
        return tables.counting(count) // stride % larger(shape[axis], 1)

    for axis, sweep in enumerate(window.sweeps):
        tap = along(axis, window.kernel).reshape((window.taps, 1))
        yield converted(sweep.at(along(axis, window.positions), tap) - sweep.before, F64)


@operator
class DeformConv(Filter, Composite):
    """`conv`, with each tap at each position moved by its own offset and scaled by its own mask.

    Offsets are [N, G * taps * rank, *positions], in elements, and the mask is [N, G * taps,
    *positions]. Each of the G `offset_groups` serves its share of the channels. x is interpolated
    linearly, with zeros outside it, as in `grid_sample`. 16-bit floats give f32.
    """

    name = "deform_conv"
    operands = ("x", "w", "offsets", "mask")
    elements = FLOATS
    strides: tuple[int, ...] = ()
    dilations: tuple[int, ...] = ()
    pads: tuple[int, ...] = ()
    groups: int = 1
    offset_groups: int = 1

    def infer(self, operands: Specs) -> TensorSpec:
        x, w, offsets, mask = operands
        y = Conv(self.strides, self.dilations, self.pads, self.groups).infer([x, w])
        require_pixels(x)
        require_groups(self.offset_groups, input=x.shape[1])
        moved = self.offset_groups * math.prod(w.shape[2:])
        for name, given, each in (("offsets", offsets, x.rank - 2), ("a mask", mask, 1)):
            require_operand(f"{name}", given, x.reshaped((x.shape[0], moved * each, *y.shape[2:])))
        return y

    def reference(self, operands: Arrays) -> Array:
        x, w, offsets, mask = operands
        axes, batch = windows.axes_of(x.shape[2:], w.shape[2:], self), len(x) * self.offset_groups
        taps, positions = (np.indices(a.shape[2:]).reshape(len(axes), -1) for a in (w, mask))
        moves = offsets.reshape(batch, taps.shape[1], len(axes), -1)
        coordinates = [
            (axis.element(positions[n], taps[n, :, None]) + moves[:, :, n]).reshape(batch, -1)
            for n, axis in enumerate(axes)
        ]
        images = x.reshape(batch, x.shape[1] // self.offset_groups, *x.shape[2:])
        columns = resampling.sample(images, coordinates) * mask.reshape(batch, 1, -1)
        filters = w.reshape(self.groups, len(w) // self.groups, math.prod(w.shape[1:]))
        y = filters @ columns.reshape(len(x), self.groups, filters.shape[2], moves.shape[3])
        return y.reshape(len(x), len(w), *mask.shape[2:])

    def terms(self, shapes: Sequence[Shape]) -> int:
        return super().terms(shapes) + 2 ** len(shapes[0])

    def magnitudes(self, operands: Arrays) -> Array:
        x, w, offsets, mask = operands
        return self.reference([np.abs(x), np.abs(w), offsets, np.abs(mask)])

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x, w, offsets, mask = (operand.widened() for operand in operands)
        y = self.infer([x.spec, w.spec, offsets.spec, mask.spec])
        window, batch = self.window(x.shape, w.shape), x.shape[0] * self.offset_groups
        taps, positions = window.taps, math.prod(window.positions)
        tables = TableMaker.over(x.graph, *window.kernel, *window.positions, *window.pads)
        tables.require_room(len(window.sweeps), taps, positions)
        unmoved = list(_unmoved(tables, window))
        moves = unstacked(offsets.reshape((batch, taps, len(unmoved), positions)).cast(F64), 2)
        flat = batch, taps * positions
        coordinates = [(move + at).reshape(flat) for move, at in zip(moves, unmoved, strict=True)]
        images = x.reshape((batch, x.shape[1] // self.offset_groups, *x.shape[2:]))
        columns = sampled(images, coordinates) * mask.reshape((batch, 1, taps * positions))
        unfolded = columns.reshape((*x.shape[:2], *w.shape[2:], *y.shape[2:]))
        return filtered(unfolded, w, self.groups).reshape(y.shape)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        shapes = (2, 4, 5, 6), (6, 2, 2, 3), (2, 24, 3, 4), (2, 12, 3, 4)
        yield cls((2, 1), (1, 2), (1, 0, 1, 2), 2, 2), [draw(shape) for shape in shapes]
        yield cls(), [draw((1, 1, 12)), draw((2, 1, 2)), draw.special((1, 2, 11)), draw((1, 2, 11))]
