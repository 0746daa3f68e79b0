"""Weighted sums of neighbouring elements, of which resizing and warping are made."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.ir.records import rarely_set
from ....support.maths.affine import Affine
from ....support.sizes import is_static, larger
from ....support.tensors.elements import FLOATS, I32, Array, Shape, TensorSpec
from ...tile.dsl import Buffer, Scalar, grid, loop
from ..bases import Summing
from ..contract import Anchor, Arrays, Draw, Fusion, Sample, Sink, Source, Specs, widened
from ..graph import Tensor
from ..ops import operator
from ..references.resampling import weighted
from ..requirements import require_counts, require_indices, require_same
from ..tables import Table, selected
from ..tolerance import working_type
from ..windows import spatial
from .indexing import checked

_MOST_UNROLLED = 16  # Terms that are written out; bounds a kernel's size.
_FARTHEST = 2**24  # Coordinates are clamped to this, so that their neighbours are exact in i32.
_CUBIC_A = -0.75
NEIGHBOURS = {"nearest": (0,), "linear": (0, 1), "cubic": (-1, 0, 1, 2)}


@operator
class WeightedGather(Summing, Anchor):
    """y[b, c, o, i] is the sum over t of weights[b, t, o] * x[b, c, indices[b, t, o], i].

    A term whose weight is 0 is left out, even if x is NaN or infinite there, unless `keep_zeros`.
    Indices are as for `gather`. 16-bit floats are computed in f32.
    """

    name = "weighted_gather"
    operands = ("x", "indices", "weights")
    elements = FLOATS
    fusion = Fusion.CONTRACTION
    keep_zeros: bool = rarely_set(False)

    def infer(self, operands: Specs) -> TensorSpec:
        x, indices, weights = operands
        require_same("element type", [x.element, weights.element])
        require_indices(indices)
        if (x.rank, weights.rank) != (4, 3) or not indices.shape == weights.shape == (
            x.shape[0],
            *weights.shape[1:],
        ):
            wanted = "x [B, C, P, I], and indices and weights [B, T, O]"
            raise TegulaError(f"needs {wanted}, but has {x}, {indices} and {weights}")
        return x.reshaped((*x.shape[:2], weights.shape[2], x.shape[3]))

    def index_limits(self, operands: Specs) -> dict[int, int]:
        return {1: operands[0].shape[2]}

    def reference(self, operands: Arrays) -> Array:
        x, indices, weights = operands
        checked(indices, x.shape[2])
        total = np.zeros((*x.shape[:2], weights.shape[2], x.shape[3]))
        product = np.multiply if self.keep_zeros else weighted
        for b, t in np.ndindex(weights.shape[:2]):
            total[b] += product(weights[b, t, :, None], x[b][:, indices[b, t]])
        return total

    def terms(self, shapes: Sequence[Shape]) -> int:
        return shapes[1][1]

    def operations(self, operands: Specs) -> int:
        return 2 * self.infer(operands).count * operands[1].shape[1]

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (x, indices, weights), (y,) = operands, results
        (*_, extent, inner), terms = x.spec.shape, weights.spec.shape[1]

        def tap(*at: Affine | int) -> tuple[Affine, Scalar]:
            return indices[at].index_into(extent), widened(weights[at])

        def term(value: Scalar, weight: Scalar) -> Scalar:
            product = weight * widened(value)
            return product if self.keep_zeros else weight.compare("eq", 0).select(0, product)

        def along_inner() -> Iterator[Affine]:
            """No loop of one iteration, which would keep that over o from being vectorised."""
            return loop("i", inner) if inner != 1 else iter([Affine()])

        for b, c, o in grid("bco", y.spec.shape[:3]):
            if is_static(terms) and 0 < terms <= _MOST_UNROLLED:
                taps = [tap(b, t, o) for t in range(terms)]
                for i in along_inner():
                    first, *others = (term(x[b, c, p, i], weight) for p, weight in taps)
                    y[b, c, o, i] = sum(others, first).to(y.spec.element)
                continue
            accumulators = Buffer.local(
                "totals", TensorSpec((inner,), working_type(y.spec.element))
            )
            for i in along_inner():
                accumulators[i] = 0
            for t in loop("t", terms):
                p, weight = tap(b, t, o)
                for i in along_inner():
                    accumulators.update(i, "add", term(x[b, c, p, i], weight))
            for i in along_inner():
                y[b, c, o, i] = accumulators[i].to(y.spec.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for inner, terms in ((1, 3), (19, 2), (3, 17), (1, 0), (2, 1)):
            weights = draw((2, terms, 11))
            weights[:, :1, ::2] = 0
            x = draw.special((2, 2, 5, inner)) if terms < 4 else draw((2, 2, 5, inner))
            yield cls(keep_zeros=terms == 1), [x, draw.rng.integers(-5, 5, weights.shape), weights]


def cubic_weight(distance: Table, a: float) -> Table:
    """Keys' cubic convolution kernel."""
    d = abs(distance)
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, a * (d - 1) * ((d - 2) * (d - 2))
    return selected(d >= 2, 0, selected(d < 1, near, far))


def _neighbours(coordinate: Tensor, mode: str) -> tuple[Tensor, Tensor]:
    """For coordinates [B, 1, O], the elements around each and their weights, as [B, T, O]."""
    coordinate = coordinate.op("clamp", -_FARTHEST, _FARTHEST)
    if mode == "nearest":
        return coordinate.op("round").cast(I32), coordinate * 0 + 1
    below, steps = coordinate.op("floor"), np.array(NEIGHBOURS[mode])[:, None]
    d = abs(coordinate - below - steps)
    if mode == "linear":
        return below.cast(I32) + steps, 1 - d
    near = (d * (_CUBIC_A + 2) - (_CUBIC_A + 3)) * d * d + 1
    return below.cast(I32) + steps, (d < 1).where(near, (d - 1) * (d - 2) * (d - 2) * _CUBIC_A)


def sampled(
    x: Tensor,
    coordinates: Sequence[Tensor],
    mode: str = "linear",
    padding: str = "zeros",
    corners: bool = False,
) -> Tensor:
    """x [B, C, *image] at coordinates [B, O], of which each axis has its own, as [B, C, O]."""
    (batch, channels, *image), count = x.shape, coordinates[0].shape[1]
    places, weights = x.graph.scalar(0, I32), x.graph.scalar(1, x.element)
    for axis, (coordinate, extent) in enumerate(zip(coordinates, image, strict=True)):
        at, weight = _neighbours(coordinate.reshape((batch, 1, count)), mode)
        if padding == "reflection":
            period = larger(2 * (extent - 1 if corners else extent), 1)
            mirror = period if corners else period - 1
            at = (at % period).op("minimum", mirror - at % period)
        inside, weight = at.op("clamp", 0, extent - 1), weight.cast(x.element)
        if padding == "zeros":
            weight = weight * inside.compare("eq", at).cast(x.element)
        own = batch, *(at.shape[1] if n == axis else 1 for n in range(len(image))), count
        places, weights = places * extent + inside.reshape(own), weights * weight.reshape(own)
    table = batch, math.prod(places.shape[1:-1]), count
    flat = x.reshape((batch, channels, math.prod(image), 1))
    y = x.graph.apply(WeightedGather(), flat, places.reshape(table), weights.reshape(table))
    return y.reshape(y.shape[:3])


def require_pixels(x: TensorSpec) -> None:
    pixels, most = math.prod(spatial(x)), 2**31 - 1
    require_counts(
        (pixels - 1, most - pixels), f"needs an image of 1 to {most} elements, but has {x}"
    )
