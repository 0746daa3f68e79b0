"""Pooling over regions of interest. Their geometry is always computed in f32."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.maths.affine import Affine
from ....support.tensors.elements import F32, FLOATS, I32, Array, Shape, TensorSpec
from ...tile.dsl import Buffer, Scalar, constant, grid, loop
from ...tile.scalars import identity
from ..bases import Summing
from ..contract import Anchor, Arrays, Draw, Sample, Sink, Source, Specs, clamped, widened
from ..ops import operator
from ..requirements import require_each, require_indices, require_known, require_operand
from ..tolerance import working_type
from .indexing import checked
from .interpolation import require_pixels

_MOST_SAMPLES = 1024  # On one axis of one bin, so that no box can keep a kernel busy for hours.


def _whole(value: Scalar, most: int) -> Scalar:
    """An integer from 0 to `most`; 0 for NaN."""
    return clamped(value.to(I32), 0, most)


def _whole_array(value: Array, most: int) -> Array:
    return np.clip(np.nan_to_num(value), 0, most).astype(np.int64)


class RoiPool(Anchor):
    """Shares the rules of operators that take x [N, C, H, W] and R boxes to [R, C, *size]."""

    operands = ("x", "boxes", "batch_indices")
    elements = FLOATS
    typed_operand = 0
    size: tuple[int, ...]
    spatial_scale: float

    def infer(self, operands: Specs) -> TensorSpec:
        x, boxes, images = operands
        require_each("sizes", self.size, 2, least=1)
        if x.rank != 4:
            raise TegulaError(f"needs images [N, C, H, W], but has {x}")
        require_pixels(x)
        require_indices(images, "batch indices")
        if images.rank != 1:
            raise TegulaError(f"needs a vector of batch indices, but has {images}")
        require_operand("boxes", boxes, TensorSpec((*images.shape, 4), F32))
        return x.reshaped((*images.shape, x.shape[1], *self.size))

    def index_limits(self, operands: Specs) -> dict[int, int]:
        return {2: operands[0].shape[0]}

    @abstractmethod
    def pooled(self, image: Array, start: Array, end: Array) -> Array:
        """The reference for an image [C, H, W] and a scaled box, whose corners are (y, x)."""

    def reference(self, operands: Arrays) -> Array:
        x, boxes, images = operands
        checked(images, len(x))
        corners = (boxes.astype(np.float32) * np.float32(self.spatial_scale)).reshape(-1, 2, 2)
        return np.stack(
            [self.pooled(x[n], *box[:, ::-1]) for n, box in zip(images, corners, strict=True)]
        )

    @abstractmethod
    def fill_bin(
        self,
        accumulators: Buffer,
        at: Sequence[Affine],
        image: "_Image",
        box: Sequence[tuple[Scalar, Scalar]],
    ) -> None:
        """Write `accumulators[*at, c]` for each channel. The box has each axis's start and end."""

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (x, boxes, images), (y,) = operands, results
        (batch, channels, *extents), element = x.spec.shape, working_type(x.spec.element)
        # The channels go last, so that they are the vectors.
        pixels = Buffer.local("pixels", TensorSpec((batch, *extents, channels), element))
        for n, row, column, c in grid(["n", "y", "x", "channel"], pixels.shape):
            pixels[n, row, column, c] = widened(x[n, c, row, column])
        for r in loop("r", y.spec.shape[0]):
            image = _Image(pixels, images[r].index_into(batch))
            left, top, right, bottom = (boxes[r, n] * self.spatial_scale for n in range(4))
            accumulators = Buffer.local("totals", TensorSpec((*self.size, channels), element))
            for at in grid("ij", self.size):
                self.fill_bin(accumulators, at, image, [(top, bottom), (left, right)])
            for c, i, j in grid("cij", y.spec.shape[1:]):
                y[r, c, i, j] = accumulators[i, j, c].to(x.spec.element)

    @staticmethod
    def sample_operands(draw: Draw, count: int, special: bool = False) -> Arrays:
        boxes = draw.rng.uniform(-3, 12, (count, 4)).astype(np.float32)
        boxes[:2] = np.array([[1, 0, 9, 7], [np.nan, 0, 1, np.inf]])[:count]
        x = (draw.special if special else draw)((2, 3, 6, 7))
        return [x, boxes, draw.rng.integers(-2, 2, count)]


class _Image:
    """One of the images in a buffer [N, H, W, C]."""

    def __init__(self, pixels: Buffer, n: Affine) -> None:
        self._pixels, self._n = pixels, n
        *self.extents, self.channels = pixels.shape[1:]

    def __getitem__(self, index: Sequence[Affine]) -> Scalar:
        return self._pixels[self._n, *index]


@operator
class RoiAlign(RoiPool, Summing):
    """Cuts each box (x1, y1, x2, y2) into `size` bins, and averages bilinear samples in each.

    Boxes are multiplied by `spatial_scale`. If `aligned` they are then moved by -0.5, and otherwise
    made at least 1 long. A bin has `sampling_ratio` evenly spaced samples on each axis, or if that
    is 0 its length rounded up, to at most 1024. A sample that is more than 1 outside the centres
    of the outer elements is 0, and so is a bin without samples. The `mode` max takes, as in ONNX,
    the greatest of the samples' four weighted neighbours instead.
    """

    name = "roi_align"
    size: tuple[int, ...]
    spatial_scale: float = 1.0
    sampling_ratio: int = 0
    aligned: bool = True
    mode: str = "avg"

    def infer(self, operands: Specs) -> TensorSpec:
        require_known(self.mode, ("avg", "max"))
        if not 0 <= self.sampling_ratio <= _MOST_SAMPLES:
            limits = f"0 to {_MOST_SAMPLES}"
            raise TegulaError(f"needs a sampling_ratio of {limits}, but has {self.sampling_ratio}")
        return super().infer(operands)

    def _neighbours(self, start: Array, end: Array, bins: int, extent: int) -> tuple[Array, ...]:
        """On one axis, as [bins, samples, 2]: their places and weights, and which are inside."""
        start, end = start - self.aligned / 2, end - self.aligned / 2
        length = (end - start if self.aligned else np.maximum(end - start, 1)) / bins
        count = self.sampling_ratio or int(_whole_array(np.ceil(length), 1024))
        i, k = np.indices((bins, count, 1), np.float32)[:2]
        at = start + i * length + (k + 0.5) * length / count
        is_inside, at = (at >= -1) & (at <= extent), np.clip(np.nan_to_num(at), 0, extent - 1)
        places = np.minimum(at.astype(np.int64) + np.arange(2), extent - 1)
        fraction = (at - np.floor(at)).astype(np.float64)
        return places, np.concatenate([1 - fraction, fraction], 2), is_inside

    def pooled(self, image: Array, start: Array, end: Array) -> Array:
        down, across = map(self._neighbours, start, end, self.size, image.shape[1:])
        rows, weights, is_inside = (part[..., None, None, None] for part in down)
        terms = np.where(
            is_inside & across[2], image[:, rows, across[0]] * (weights * across[1]), 0
        )
        if not (count := rows.shape[1] * across[0].shape[1]):
            return np.zeros((len(image), *self.size))
        return terms.max((2, 3, 5, 6)) if self.mode == "max" else terms.sum((2, 3, 5, 6)) / count

    def terms(self, shapes: Sequence[Shape]) -> int:
        """A bin has at most two samples inside the image for each element."""
        adaptive = (min(2 * extent + 3, _MOST_SAMPLES) for extent in shapes[0][2:])
        return 8 + (self.sampling_ratio**2 or math.prod(adaptive))

    def operations(self, operands: Specs) -> int:
        return 8 * (self.sampling_ratio or 2) ** 2 * self.infer(operands).count

    def magnitudes(self, operands: Arrays) -> Array:
        return self.reference([np.abs(operands[0]), *operands[1:]])

    def _samples(
        self, name: str, i: Affine, span: tuple[Scalar, Scalar], bins: int
    ) -> tuple[Scalar, Iterator[Scalar]]:
        """On one axis of bin i: the number of samples, and a loop over their coordinates."""
        start, end = (edge - self.aligned / 2 for edge in span)
        length = (end - start if self.aligned else (end - start).combine("max", 1)) / bins
        ratio = self.sampling_ratio
        count = constant(ratio, I32) if ratio else _whole(length.math("ceil"), _MOST_SAMPLES)
        first = start + Scalar.of_index(i).to(F32) * length
        below = count.index_into(_MOST_SAMPLES + 1)
        steps = loop(name, ratio) if ratio else loop(name, _MOST_SAMPLES, below)
        return count, (
            first + (Scalar.of_index(k).to(F32) + 0.5) * length / count.to(F32) for k in steps
        )

    def fill_bin(
        self,
        accumulators: Buffer,
        at: Sequence[Affine],
        image: _Image,
        box: Sequence[tuple[Scalar, Scalar]],
    ) -> None:
        element, combiner = accumulators.spec.element, "max" if self.mode == "max" else "add"

        def neighbours(
            coordinate: Scalar, extent: int
        ) -> tuple[Scalar, list[tuple[Affine, Scalar]]]:
            inside = clamped(coordinate, 0, extent - 1)
            low = _whole(inside, extent - 1)
            high = (low + 1).combine("min", extent - 1)
            fraction = (inside - low.to(F32)).to(element)
            pair = [(low.index_into(extent), 1 - fraction), (high.index_into(extent), fraction)]
            return (coordinate >= -1) & (coordinate <= extent), pair

        (rows, down), (columns, across) = map(self._samples, ("down", "across"), at, box, self.size)
        for c in loop("start", image.channels):
            accumulators[*at, c] = identity(combiner, element)
        for y in down:
            is_within, above_and_below = neighbours(y, image.extents[0])
            for x in across:
                is_inside, beside = neighbours(x, image.extents[1])
                corners = [
                    (p, q, u * v) for (p, u), (q, v) in itertools.product(above_and_below, beside)
                ]
                for c in loop("sample", image.channels):
                    sample, *others = (image[p, q, c] * weight for p, q, weight in corners)
                    for other in others:
                        sample = sample.combine(combiner, other)
                    accumulators.update(
                        (*at, c), combiner, (is_within & is_inside).select(sample, 0)
                    )
        count = (rows * columns).to(element)
        for c in loop("end", image.channels):
            pooled = accumulators[*at, c]
            accumulators[*at, c] = (count > 0).select(
                pooled if self.mode == "max" else pooled / count, 0
            )

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        boxes = cls.sample_operands(draw, 6)
        boxes[1][1, 3] = 4  # The interpreter would take long over a thousand samples.
        yield cls((2, 3), 0.7), boxes
        yield cls((2, 2), 1.0, 2, False, "max"), cls.sample_operands(draw, 5, special=True)
        yield cls((1, 1)), cls.sample_operands(draw, 0)


@operator
class MaxRoiPool(RoiPool):
    """Cuts each box (x1, y1, x2, y2) into `size` bins, and takes the greatest element in each.

    Corners are multiplied by `spatial_scale` and rounded, with halves away from zero. A box has
    both its corners, and at least one element. Bins are widened to whole elements. One that has
    none within the image gives 0, and one with a NaN gives NaN.
    """

    name = "max_roi_pool"
    size: tuple[int, ...]
    spatial_scale: float = 1.0

    def pooled(self, image: Array, start: Array, end: Array) -> Array:
        def bins(first: Array, last: Array, count: int, extent: int) -> list[slice]:
            first, last = (
                np.trunc(edge + np.copysign(np.float32(0.5), edge)) for edge in (first, last)
            )
            edges = np.arange(count + 1, dtype=np.float32) * (
                np.maximum(last - first + 1, 1) / count
            )
            ends = (
                _whole_array(first + e, extent) for e in (np.floor(edges[:-1]), np.ceil(edges[1:]))
            )
            return list(map(slice, *ends))

        parts = (
            image[:, *at]
            for at in itertools.product(*map(bins, start, end, self.size, image.shape[1:]))
        )
        peaks = [
            part.max((1, 2)) if part.size else np.zeros(len(image), image.dtype) for part in parts
        ]
        return np.stack(peaks, 1).reshape(len(image), *self.size)

    def fill_bin(
        self,
        accumulators: Buffer,
        at: Sequence[Affine],
        image: _Image,
        box: Sequence[tuple[Scalar, Scalar]],
    ) -> None:
        def span(
            i: Affine, edges: tuple[Scalar, Scalar], bins: int, extent: int
        ) -> tuple[Affine, Affine]:
            """Its first element, and their number."""
            first, last = (
                (edge + constant(0.5, F32).copysign(edge)).math("trunc") for edge in edges
            )
            length, n = (last - first + 1).combine("max", 1) / bins, Scalar.of_index(i).to(F32)
            start = _whole(first + (n * length).math("floor"), extent)
            end = _whole(first + ((n + 1) * length).math("ceil"), extent)
            return start.index_into(extent + 1), (end - start).combine("max", 0).index_into(
                extent + 1
            )

        (top, rows), (left, columns) = map(span, at, box, self.size, image.extents)
        is_empty = (Scalar.of_index(rows) * Scalar.of_index(columns)).compare("eq", 0)
        for c in loop("start", image.channels):
            accumulators[*at, c] = is_empty.select(constant(0, accumulators.spec.element), -np.inf)
        for y in loop("down", image.extents[0], rows):
            for x in loop("across", image.extents[1], columns):
                for c in loop("sample", image.channels):
                    accumulators.update((*at, c), "max", image[top + y, left + x, c])

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((2, 3), 0.7), cls.sample_operands(draw, 6, special=True)
        yield cls((1, 1)), cls.sample_operands(draw, 0)
