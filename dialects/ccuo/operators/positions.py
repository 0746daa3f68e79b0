"""Operators that tell attention where tokens are."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ....support.sizes import require_at_most
from ....support.tensors.elements import BOOL, FLOATS, I64, Array, TensorSpec
from ...tile.dsl import Buffer, grid, loop
from ..composite import Composite
from ..contract import Anchor, Arrays, Draw, Fusion, Sample, Sink, Source, Specs, widened
from ..graph import Tensor
from ..named_axes import extents
from ..ops import operator
from ..tolerance import ROUNDED, Tolerance, roundoff, working_type
from .creation import counting, indices_along
from .rearranging import Split
from .shape import Concat

MAX_POSITION = 2**31 - 1


def require_positions(least: int, **values: int) -> None:
    for name, value in values.items():
        refusal = f"needs '{name}' from {least} to {MAX_POSITION}, but has {value}"
        require_at_most(least, value, refusal)
        require_at_most(value, MAX_POSITION, refusal)


def _distances(offsets: Tensor, queries: int, keys: int) -> Tensor:
    """How far each key is to the right of each query: [batch, queries, keys]."""
    positions = offsets.reshape((*offsets.shape, 1, 1)) + indices_along(offsets.graph, (queries, 1))
    return counting(offsets, keys) - positions


@operator
class Rope(Anchor, Composite):
    """Rotary position embedding: rotates pairs (a, b) of x into (a cos - b sin, a sin + b cos).

    x is [batch, heads, tokens, width], and cos and sin are [batch or 1, tokens, pairs]. Pair n is
    the elements 2n and 2n + 1 if they are `interleaved`, and otherwise n and n + pairs. What the
    pairs leave of the width is unchanged.
    """

    name = "rope"
    fusion = Fusion.LIGHT
    operands = ("x", "cos", "sin")
    elements = FLOATS
    tolerance = ROUNDED
    interleaved: bool = False

    def infer(self, operands: Specs) -> TensorSpec:
        tables = ["batch? tokens pairs"] * 2
        sizes = extents(self, operands, "batch heads tokens width", *tables)
        pairs, width = sizes["pairs"], sizes["width"]
        require_at_most(2 * pairs, width, f"cannot find {pairs} pairs in a width of {width}")
        return operands[0]

    def reference(self, operands: Arrays) -> Array:
        x, cos, sin = operands[0], operands[1][:, None], operands[2][:, None]
        pairs, y = np.arange(int(cos.shape[-1])), x.copy()
        a, b = (2 * pairs, 2 * pairs + 1) if self.interleaved else (pairs, pairs + pairs.size)
        y[..., a], y[..., b] = x[..., a] * cos - x[..., b] * sin, x[..., a] * sin + x[..., b] * cos
        return y

    def operations(self, operands: Specs) -> int:
        x, cos, _ = operands
        return 6 * cos.shape[2] * math.prod(x.shape[:3])

    def error_bound(self, operands: Arrays, expected: Array) -> Array:
        x, cos, sin = (np.abs(operand.astype(np.float64)) for operand in operands)
        with np.errstate(all="ignore"):  # One of the two signs adds the products' magnitudes.
            terms = np.maximum(self.reference([x, cos, sin]), self.reference([x, cos, -sin]))
        unit = roundoff(working_type(TensorSpec.of(expected).element))
        return self.tolerance.bound(expected) + unit * np.nan_to_num(terms, posinf=0)

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (x, cos, sin), (y,) = operands, results
        (*rows, width), (tables, _, pairs) = x.spec.shape, cos.spec.shape
        for b, h, t in grid("bht", rows):
            # Stores with a stride are quick only into the kernel's own memory.
            row = Buffer.local("row", TensorSpec((2 * pairs,), working_type(x.spec.element)))
            for n in loop("n", pairs):
                i, j = (n * 2, n * 2 + 1) if self.interleaved else (n, n + pairs)
                c, s = (widened(table[b if tables != 1 else 0, t, n]) for table in (cos, sin))
                first, second = widened(x[b, h, t, i]), widened(x[b, h, t, j])
                row[i], row[j] = first * c - second * s, first * s + second * c
            for d in loop("d", 2 * pairs):
                y[b, h, t, d] = row[d].to(y.spec.element)
            for d in loop("d", width - 2 * pairs):
                y[b, h, t, d + 2 * pairs] = x[b, h, t, d + 2 * pairs]

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        x, *tables = operands
        cos, sin = (t.reshape((t.shape[0], 1, *t.shape[1:])).widened() for t in tables)
        graph, (*rows, width), pairs = x.graph, x.shape, cos.shape[3]
        rotated, rest = graph.apply_all(Split(3, (2 * pairs, width - 2 * pairs)), [x])
        axis, shape = (4, (*rows, pairs, 2)) if self.interleaved else (3, (*rows, 2, pairs))
        halves = graph.apply_all(Split(axis, (1, 1)), [rotated.reshape(shape)])
        a, b = (half.reshape((*rows, pairs)).widened() for half in halves)
        parts = [part.cast(x.element) for part in (a * cos - b * sin, a * sin + b * cos)]
        if self.interleaved:
            joined = graph.apply(Concat(4), *(part.reshape(halves[0].shape) for part in parts))
            parts = [joined.reshape(rotated.shape)]
        if width != 2 * pairs:
            parts = [*parts, rest]
        return graph.apply(Concat(3), *parts)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), [draw.special((2, 2, 3, 19)), draw((1, 3, 9)), draw((1, 3, 9))]
        yield cls(True), [draw((2, 2, 3, 10)), draw((2, 3, 5)), draw((2, 3, 5))]
        yield cls(), [draw((1, 2, 0, 4)), draw((1, 0, 2)), draw((1, 0, 2))]


@operator
class CausalMask(Composite):
    """Which keys each query may see: [batch, `queries`, `keys`].

    Query i of a sequence is at the position p = offset + i, where the offset counts the keys of
    earlier steps. It sees key j if p - `left_window` <= j <= p + `right_window`. A side of -1 has
    no bound.
    """

    name = "causal_mask"
    operands = ("offsets",)
    elements = (I64,)
    queries: int
    keys: int
    left_window: int = -1
    right_window: int = 0

    def infer(self, operands: Specs) -> TensorSpec:
        require_positions(0, queries=self.queries, keys=self.keys)
        require_positions(-1, left_window=self.left_window, right_window=self.right_window)
        return TensorSpec(
            (extents(self, operands, "batch")["batch"], self.queries, self.keys), BOOL
        )

    def reference(self, operands: Arrays) -> Array:
        positions = operands[0][:, None, None] + np.arange(self.queries)[:, None]
        keys, left, right = np.arange(self.keys), self.left_window, self.right_window
        return ((left < 0) | (keys >= positions - left)) & (
            (right < 0) | (keys <= positions + right)
        )

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        distances = _distances(operands[0], self.queries, self.keys)
        seen = distances.graph.scalar(True, BOOL).broadcast(distances.shape)
        seen = seen & (distances >= -self.left_window) if self.left_window >= 0 else seen
        return seen & (distances <= self.right_window) if self.right_window >= 0 else seen

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(3, 19), [np.array([0, 16, -2])]
        yield cls(4, 9, 2, -1), [np.array([3])]
        yield cls(0, 3, 1, 1), [np.array([3])]


@operator
class AlibiBias(Composite):
    """-slope |p - j| for each head, query position p and key j: [batch, heads, `queries`, `keys`].

    It is added to attention's scores. Query i of a sequence is at the position offset + i.
    """

    name = "alibi_bias"
    operands = ("slopes", "offsets")
    elements = FLOATS
    typed_operand = 0
    tolerance = Tolerance(relative=3)
    queries: int
    keys: int

    def infer(self, operands: Specs) -> TensorSpec:
        require_positions(0, queries=self.queries, keys=self.keys)
        sizes = extents(self, operands, "heads", "batch:i64")
        return operands[0].reshaped((sizes["batch"], sizes["heads"], self.queries, self.keys))

    def reference(self, operands: Arrays) -> Array:
        slopes, offsets = operands
        b, h, i, j = np.ogrid[: offsets.size, : slopes.size, : self.queries, : self.keys]
        return -slopes[h] * np.abs(offsets[b] + i - j)

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        slopes, offsets = operands
        falling = -slopes.widened().reshape((*slopes.shape, 1, 1))
        distances = abs(_distances(offsets.reshape((*offsets.shape, 1)), self.queries, self.keys))
        return (falling * distances.cast(falling.element)).cast(slopes.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(3, 19), [draw.special((5,)), np.array([0, 16])]
        yield cls(2, 0), [draw((2,)), np.array([1])]
