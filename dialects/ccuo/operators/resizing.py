"""Changing the size of images. Which elements meet, and their weights, follows from sizes."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from ....support.errors import TegulaError
from ....support.maths.shapes import ceil_div, with_axis
from ....support.python.frozen import frozen
from ....support.sizes import exact_quotient, is_static, larger, require_at_most, typical
from ....support.tensors.elements import (
    F32,
    F64,
    FLOATS,
    I32,
    NUMBERS,
    ORDINARY,
    Array,
    Element,
    Shape,
    TensorSpec,
    convert,
)
from ..bases import Summing
from ..composite import Composite
from ..contract import Arrays, Draw, Sample, Specs
from ..graph import Tensor
from ..ops import operator
from ..references import resampling
from ..requirements import require_axis, require_counts, require_each, require_known
from ..tables import (
    Table,
    TableMaker,
    applied,
    as_tensor,
    clipped,
    column_sums,
    converted,
    equal,
    selected,
)
from ..windows import spatial
from .indexing import Gather
from .interpolation import NEIGHBOURS, WeightedGather, cubic_weight
from .reductions import Reduce
from .shape import Slice

_TRANSFORMS = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    "asymmetric",
    "align_corners",
    "tf_crop_and_resize",
)
_ROUNDINGS: dict[str, Callable[[Table], Table]] = {
    "round_prefer_floor": lambda x: applied("ceil", x - 0.5),
    "round_prefer_ceil": lambda x: applied("floor", x + 0.5),
    "floor": lambda x: applied("floor", x),
    "ceil": lambda x: applied("ceil", x),
}


def _blended(x: Tensor, axis: int, indices: Table, weights: Table) -> Tensor:
    """With `axis` replaced by weighted sums of its slices. The tables are [terms, results]."""
    flat = x.reshape((1, math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])))
    tables = converted(indices, I32), converted(weights, x.element)
    stacked = (as_tensor(x.graph, table.reshape((1, *table.shape))) for table in tables)
    y = x.graph.apply(WeightedGather(), flat, *stacked)
    return y.reshape(with_axis(x.shape, axis, indices.shape[1]))


def _require_source(x: TensorSpec, axis: int, size: int) -> None:
    refusal = f"cannot make {size} elements of the {x.shape[axis]} on axis {axis} of {x}"
    require_at_most(0, size, refusal)
    require_at_most(1, x.shape[axis], refusal, unless_empty=[size])
    require_at_most(x.shape[axis], 2**31 - 1, refusal, unless_empty=[size])


@operator
class Resize(Summing, Composite):
    """Resamples `axis` to `size` elements. Resizing is separable, so an image takes one per axis.

    Element i is read at a coordinate of x that `transform` gives. With n elements in x, and s for
    `scale`, or for size / n if that is 0, these are:

    - half_pixel: (i + 0.5) / s - 0.5
    - half_pixel_symmetric: the same, moved by (n - size / s) / 2
    - pytorch_half_pixel: the same as half_pixel, but 0 if `size` is 1
    - tf_half_pixel_for_nn: (i + 0.5) / s
    - asymmetric: i / s
    - align_corners: even steps from 0 to n - 1
    - tf_crop_and_resize: even steps from `start` to `end` times n - 1, or their middle if `size` is
      1. Outside x the result is `extrapolation`.

    `mode` is nearest, which takes any type and rounds the coordinate to f32 and then by `rounding`
    (round_prefer_floor, round_prefer_ceil, floor or ceil), linear, or cubic with the coefficient
    `cubic_a`. `antialias` widens those two filters by 1 / s when shrinking. Neighbours outside x
    repeat its edge, or with `exclude_outside` take no part. Nor does one whose weight is 0.
    """

    name = "resize"
    elements = (*FLOATS, *(element for element in ORDINARY if element not in FLOATS))
    axis: int
    size: int
    mode: str = "nearest"
    transform: str = "half_pixel"
    scale: float = 0.0
    rounding: str = "round_prefer_floor"
    cubic_a: float = -0.75
    antialias: bool = False
    exclude_outside: bool = False
    start: float = 0.0
    end: float = 1.0
    extrapolation: float = 0.0

    def infer(self, operands: Specs) -> TensorSpec:
        (x,) = operands
        require_axis(self.axis, x)
        require_known(self.mode, NEIGHBOURS)
        require_known(self.transform, _TRANSFORMS)
        require_known(self.rounding, _ROUNDINGS)
        _require_source(x, self.axis, self.size)
        if self.mode != "nearest" and not x.element.is_float:
            raise TegulaError(f"needs floats for the mode '{self.mode}', but has {x}")
        if self.scale:
            self._require_scale(x.shape[self.axis])
        if not math.isfinite(self.start - self.end):
            raise TegulaError(f"needs a finite region, but has {self.start} to {self.end}")
        return x.reshaped(with_axis(x.shape, self.axis, self.size))

    def _require_scale(self, n: int) -> None:
        """That it takes n to within 1 of the size."""
        refusal = f"has a scale of {self.scale}, which does not take {n} elements to {self.size}"
        if is_static(n, self.size) or not math.isfinite(self.scale):
            if not abs(self.scale * typical(n) - typical(self.size)) <= 1:
                raise TegulaError(refusal)
            return
        top, bottom = Fraction(self.scale).as_integer_ratio()
        excess = top * n - bottom * self.size
        require_counts((bottom - excess, bottom + excess), refusal)

    def _coordinates(self, tables: TableMaker, n: int) -> Table:
        def unscaled(i: Table) -> Table:
            return i / self.scale if self.scale else i * n / self.size

        i, size = tables.counting(self.size, F64), tables.number(self.size, F64)
        steps = larger(self.size - 1, 1)
        match self.transform:
            case "asymmetric":
                return unscaled(i)
            case "tf_half_pixel_for_nn":
                return unscaled(i + 0.5)
            case "half_pixel_symmetric":
                return unscaled(i + 0.5) - 0.5 + (n - unscaled(size)) / 2
            case "pytorch_half_pixel":
                return selected(size > 1, unscaled(i + 0.5) - 0.5, i)
            case "align_corners":
                return i * (n - 1) / steps
            case "tf_crop_and_resize":
                fractions = selected(size > 1, i / steps, i + 0.5)
                return (self.start + fractions * (self.end - self.start)) * (n - 1)
            case _:
                return unscaled(i + 0.5) - 0.5

    def _nearest(self, at: Table, n: int) -> Table:
        rounded = _ROUNDINGS[self.rounding](converted(converted(at, F32), F64))
        return converted(clipped(rounded, 0, n - 1), I32)

    def _radius(self, n: int) -> int:
        """The neighbours on each side of a coordinate."""
        radius = len(NEIGHBOURS[self.mode]) // 2
        if not self.antialias:
            return radius
        if self.scale:
            return math.ceil(radius / min(self.scale, 1))
        return larger(ceil_div(radius * n, larger(self.size, 1)), radius)

    def _filter(self, tables: TableMaker, at: Table, n: int) -> tuple[Table, Table]:
        """The neighbours and their weights, as [terms, size]."""
        radius = self._radius(n)
        tables.require_room(2 * radius, self.size)
        steps = tables.counting(2 * radius, F64).reshape((2 * radius, 1)) + (1 - radius)
        near = applied("floor", at) + steps
        distance, inside = abs(near - at), clipped(near, 0, n - 1)
        if self.antialias:  # Shorter distances widen the filter.
            distance *= applied("minimum", self.scale or tables.number(self.size, F64) / n, 1)
        if self.mode == "linear":
            weights = applied("maximum", 1 - distance, 0)
        else:
            weights = cubic_weight(distance, self.cubic_a)
        if self.exclude_outside:
            weights *= converted(equal(near, inside), F64)
        totals = column_sums(weights)
        return inside, weights / selected(equal(totals, 0), 1, totals)

    def _shrinking(self, n: int) -> float:
        scale = self.scale or self.size / n
        return scale if self.antialias and scale < 1 else 1

    def _reference_terms(self, x: Array) -> Array:
        """What each result is the sum of, along a new first axis."""
        x, n = np.moveaxis(x, self.axis, -1), x.shape[self.axis]
        region = self.start, self.end
        at = resampling.resize_coordinates(self.transform, n, self.size, self.scale, *region)
        if self.mode == "nearest":
            terms = x[..., None, resampling.nearest(at, self.rounding, n)]
        else:
            settings = self.cubic_a, self._shrinking(n), self.exclude_outside
            terms = resampling.filter_terms(x, at, self.mode, *settings)
        if self.transform == "tf_crop_and_resize":
            rounded = at.astype(np.float32)
            is_outside = rounded != np.clip(rounded, 0, n - 1)
            terms[..., is_outside] = 0
            terms[..., 0, is_outside] = convert(np.array(self.extrapolation), Element.of(x.dtype))
        return np.moveaxis(terms, (-2, -1), (0, self.axis + 1))

    def reference(self, operands: Arrays) -> Array:
        terms = self._reference_terms(operands[0])
        return terms[0] if self.mode == "nearest" else terms.sum(0)

    def terms(self, shapes: Sequence[Shape]) -> int:
        if self.mode == "nearest" or not self.size:
            return 0
        return resampling.filter_width(self.mode, self._shrinking(shapes[0][self.axis])) + 1

    def magnitudes(self, operands: Arrays) -> Array:
        if self.mode == "nearest":
            return np.zeros(())
        return np.abs(self._reference_terms(operands[0])).sum(0)

    def operations(self, operands: Specs) -> int:
        terms = 0 if self.mode == "nearest" else self._width(operands[0].shape[self.axis])
        return 2 * self.infer(operands).count * terms

    def _width(self, n: int) -> int:
        if is_static(n, self.size) and self.size:
            return resampling.filter_width(self.mode, self._shrinking(n))
        return 2 * self._radius(n)

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        (x,), n = operands, operands[0].shape[self.axis]
        if not self.size:
            return x.apply(Slice.leading(with_axis(x.shape, self.axis, 0)))
        tables = TableMaker.over(x.graph, n, self.size)
        at = self._coordinates(tables, n)
        if self.transform != "tf_crop_and_resize":
            return self._sampled(x, tables, at)
        is_outside = (converted(at, F32) < 0) | (converted(at, F32) > n - 1)
        y = self._sampled(x, tables, at if self.mode == "nearest" else selected(is_outside, 0, at))
        if not (tables.graph or is_outside.any()):
            return y
        filler = x.graph.scalar(self.extrapolation, x.element)
        along_axis = self.size, *[1] * (x.spec.rank - self.axis - 1)
        return as_tensor(x.graph, is_outside.reshape(along_axis)).where(filler, y)

    def _sampled(self, x: Tensor, tables: TableMaker, at: Table) -> Tensor:
        n = x.shape[self.axis]
        if self.mode == "nearest":
            return x.graph.apply(Gather(self.axis), x, as_tensor(x.graph, self._nearest(at, n)))
        return _blended(x.widened(), self.axis, *self._filter(tables, at, n)).cast(x.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(1, 19), [draw.special((2, 7))]
        yield cls(0, 5, "nearest", "tf_crop_and_resize", start=0.3, end=1.4), [draw((7, 3))]
        yield cls(1, 0), [draw((2, 0))]
        for rounding in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"):
            yield cls(0, 12, "nearest", "asymmetric", rounding=rounding), [draw((3, 2))]
        yield cls(0, 4, "nearest", "tf_half_pixel_for_nn"), [draw((11, 2))]
        if draw.element.is_float:
            yield cls(0, 7, "linear", "align_corners"), [draw.special((3, 19))]
            yield (
                cls(1, 11, "cubic", scale=0.6, antialias=True, exclude_outside=True),
                [draw((2, 19))],
            )
            yield cls(0, 4, "linear", "half_pixel_symmetric", 0.7), [draw((7, 2))]
            yield cls(0, 3, "linear", antialias=True), [draw((8, 2))]
            for size in (1, 9):
                yield cls(0, size, "cubic", "pytorch_half_pixel", cubic_a=-0.5), [draw((4, 2))]
                region = {"start": -0.3, "end": 0.8, "extrapolation": 7.0}
                yield replace(cls(0, size, "linear", "tf_crop_and_resize"), **region), [draw((5,))]


@frozen
class AdaptivePool(Composite):
    """Shares the rules of operators that take [N, C, *image] to [N, C, *size]."""

    size: tuple[int, ...]

    def infer(self, operands: Specs) -> TensorSpec:
        (x,) = operands
        require_each("sizes", self.size, len(spatial(x)))
        for axis, size in enumerate(self.size, 2):
            _require_source(x, axis, size)
        return x.reshaped((*x.shape[:2], *self.size))

    def operations(self, operands: Specs) -> int:
        return operands[0].count

    def binned(self, x: Array, combine: Callable[..., Array]) -> Array:
        for axis, size in enumerate(self.size, 2):
            n = x.shape[axis]
            bins = (range(i * n // size, ceil_div((i + 1) * n, size)) for i in range(size))
            x = np.stack([combine(x.take(each, axis), axis) for each in bins], axis)
        return x

    def bins(self, tables: TableMaker, n: int, size: int) -> tuple[Table, Table]:
        """Those of an axis as [terms, size], and which terms are not there just as filling."""
        tables.require_room(n + size)  # About the terms of all bins.
        edges, divisor = tables.counting(size) * n, larger(size, 1)
        starts, ends = edges // divisor, (edges + (n + divisor - 1)) // divisor
        if tables.graph:
            terms = exact_quotient(n, divisor) or ceil_div(n, divisor) + 1
        else:
            terms = int((ends - starts).max(initial=1))
        at = starts + tables.counting(terms).reshape((terms, 1))
        return applied("minimum", at, ends - 1), at < ends

    def bins_of(self, x: Tensor) -> Iterator[tuple[int, Table, Table]]:
        """With each axis."""
        for axis, size in enumerate(self.size, 2):
            yield (
                axis,
                *self.bins(TableMaker.over(x.graph, x.shape[axis], size), x.shape[axis], size),
            )

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((3, 4)), [draw((2, 2, 7, 19))]
        yield cls((11,)), [draw.special((1, 3, 8))]
        yield cls((0,)), [draw((1, 2, 3))]


@operator
class AdaptiveAvgPool(AdaptivePool, Summing):
    """The means of `size` bins on each axis of the image in [N, C, *image].

    Of n elements, bin i has those from floor(i n / size) to before ceil((i + 1) n / size).
    """

    name = "adaptive_avg_pool"
    elements = FLOATS

    def reference(self, operands: Arrays) -> Array:
        return self.binned(operands[0], np.mean)

    def terms(self, shapes: Sequence[Shape]) -> int:
        axes = zip(shapes[0][2:], self.size, strict=True)
        return sum(len(self.bins(TableMaker(), n, size)[0]) + 1 for n, size in axes)

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x = operands[0].widened()
        for axis, at, is_own in self.bins_of(x):
            ones = converted(is_own, F64)
            x = _blended(x, axis, at, ones / column_sums(ones))
        return x.cast(operands[0].element)


@operator
class AdaptiveMaxPool(AdaptivePool):
    """The greatest element in each bin of `adaptive_avg_pool`; NaN if any is NaN."""

    name = "adaptive_max_pool"
    elements = NUMBERS

    def reference(self, operands: Arrays) -> Array:
        return self.binned(operands[0], np.max)

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        (x,) = operands
        for axis, at, _ in self.bins_of(x):
            terms = x.graph.apply(Gather(axis), x, as_tensor(x.graph, at))
            x = terms.apply(Reduce("max", (axis,)))
        return x
