"""Bounding boxes. A box is any two opposite corners, as (a1, b1, a2, b2)."""

from collections.abc import Iterator, Sequence

import numpy as np

from ....support.affine import Affine
from ....support.elements import F32, FLOATS, I32, I64, Array, TensorSpec
from ....support.errors import TegulaError
from ...tile.dsl import Accumulator, Buffer, Scalar, constant, grid, loop
from ..contract import (
    Anchor,
    Arrays,
    Composite,
    Draw,
    Fusion,
    Sample,
    Sink,
    Source,
    Specs,
    require_same,
)
from ..graph import Tensor
from ..ops import operator
from ..tolerance import Tolerance
from .interpolation import unstacked

_GONE = -(2**31)  # Below the key of every score.


@operator
class BoxIou(Composite):
    """The intersection over the union of boxes [..., M, 4] and [..., N, 4], as [..., M, N].

    A box is two opposite corners, in either order. Boxes whose union has no area give 0.
    """

    name = "box_iou"
    operands = ("a", "b")
    elements = FLOATS
    # Each area has 3 roundings, and the union is at least a third of the three areas' sum.
    tolerance = Tolerance(relative=20)

    def infer(self, operands: Specs) -> TensorSpec:
        a, b = operands
        require_same("element type", [a.element, b.element])
        if (
            min(a.rank, b.rank) < 2
            or a.shape[:-2] != b.shape[:-2]
            or {a.shape[-1], b.shape[-1]} != {4}
        ):
            raise TegulaError(f"needs rows of 4 with equal leading axes, but has {a} and {b}")
        return a.reshaped((*a.shape[:-1], b.shape[-2]))

    def reference(self, operands: Arrays) -> Array:
        a, b = operands[0][..., :, None, :], operands[1][..., None, :, :]
        lows, highs = (
            [pick(x[..., :2], x[..., 2:]) for x in (a, b)] for pick in (np.minimum, np.maximum)
        )
        shared = np.maximum(np.minimum(*highs) - np.maximum(*lows), 0).prod(-1)
        union = (highs[0] - lows[0]).prod(-1) + (highs[1] - lows[1]).prod(-1) - shared
        return np.where(union == 0, 0, shared / union)

    def operations(self, operands: Specs) -> int:
        return 12 * self.infer(operands).count

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        def spans(boxes: Tensor, shape: Sequence[int]) -> list[tuple[Tensor, Tensor]]:
            edges = [x.reshape(shape) for x in unstacked(boxes.widened(), boxes.spec.rank - 1)]
            return [(p.op("minimum", q), p.op("maximum", q)) for p, q in (edges[::2], edges[1::2])]

        def area(box: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
            height, width = ((high - low).op("maximum", 0) for low, high in box)
            return height * width

        *batch, m, n = self.infer([operand.spec for operand in operands]).shape
        a, b = spans(operands[0], (*batch, m, 1)), spans(operands[1], (*batch, 1, n))
        pairs = zip(a, b, strict=True)
        shared = area([(p[0].op("maximum", q[0]), p[1].op("minimum", q[1])) for p, q in pairs])
        union = area(a) + area(b) - shared
        return union.compare("eq", 0).where(0, shared / union).cast(operands[0].element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        a, b = draw((2, 3, 4)), draw((2, 19, 4))
        a[0, 0], b[0, 0], b[1, 1, 2], b[1, 2, 0] = 1, 1, np.nan, np.inf
        yield cls(), [a, b]
        yield cls(), [draw((0, 4)), draw((2, 4))]


@operator
class Nms(Anchor):
    """Non-maximum suppression of boxes [B, N, 4], for each class of the scores [B, C, N].

    The best remaining box is chosen, the first among equals, and those whose `box_iou` with it is
    above the scalar `iou_threshold` are dropped, up to `limit` times. A box takes no part if its
    score is NaN or at most the scalar `score_threshold`; a threshold of NaN lets all others in.
    The results are the chosen indices [B, C, limit], followed by -1, and their numbers [B, C].
    """

    name = "nms"
    operands = ("boxes", "scores", "iou_threshold", "score_threshold")
    elements = (F32,)
    fusion = Fusion.CONTRACTION
    limit: int

    def infer(self, operands: Specs) -> tuple[TensorSpec, TensorSpec]:
        boxes, scores, *thresholds = operands
        require_same("element type", [operand.element for operand in operands])
        if scores.rank != 3 or boxes.shape != (*scores.shape[::2], 4):
            raise TegulaError(
                f"needs boxes [B, N, 4] and scores [B, C, N], but has {boxes} and {scores}"
            )
        if any(threshold.rank for threshold in thresholds):
            raise TegulaError(
                f"needs scalar thresholds, but has {thresholds[0]} and {thresholds[1]}"
            )
        if self.limit < 0:
            raise TegulaError(f"cannot choose {self.limit} boxes")
        return TensorSpec((*scores.shape[:2], self.limit), I64), TensorSpec(scores.shape[:2], I64)

    def reference(self, operands: Arrays) -> tuple[Array, Array]:
        boxes, scores, most_overlap, least_score = operands
        chosen = np.full((*scores.shape[:2], self.limit), -1)
        for b, c in np.ndindex(scores.shape[:2]):
            (left,) = np.nonzero(~(scores[b, c] <= least_score) & ~np.isnan(scores[b, c]))
            left = left[np.argsort(-scores[b, c, left], kind="stable")]
            for step in range(self.limit):
                if not left.size:
                    break
                chosen[b, c, step], left = left[0], left[1:]
                (overlaps,) = BoxIou().reference(
                    [boxes[b, chosen[b, c, step], None], boxes[b, left]]
                )
                left = left[~(overlaps > most_overlap)]
        return chosen, (chosen >= 0).sum(2)

    def operations(self, operands: Specs) -> int:
        return 12 * operands[1].count * self.limit

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        (boxes, scores, most_overlap, least_score), (chosen, counts) = operands, results
        for b, c in grid("bc", counts.spec.shape):
            picks, taken = (
                Buffer.local("picks", TensorSpec((self.limit,), I64)),
                Accumulator("taken", "add", I64),
            )
            for step in loop("clear", self.limit):
                picks[step] = -1
            if scores.spec.count and self.limit:
                field = _Candidates(boxes, scores, b, c, least_score[()])
                for step in loop("step", self.limit, field.count):
                    for _ in loop("any", 1, field.any_left()):
                        picks[step] = field.take_best(most_overlap[()])
                        taken.update(constant(1, I64))
            for step in loop("out", self.limit):
                chosen[b, c, step] = picks[step]
            counts[b, c] = taken.value

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        def thresholds(overlap: float, score: float) -> list[Array]:
            return [np.array(overlap, np.float32), np.array(score, np.float32)]

        yield cls(9), [draw((2, 37, 4)), draw((2, 2, 37)), *thresholds(0.1, 0.5)]
        yield (
            cls(19),
            [draw.special((1, 19, 4)), draw.special((1, 2, 19)), *thresholds(0.2, np.nan)],
        )
        yield cls(2), [draw((1, 0, 4)), draw((1, 2, 0)), *thresholds(0.5, 0)]


class _Candidates:
    """In a kernel: the boxes of one class that pass the threshold, side by side in their order."""

    def __init__(self, boxes: Source, scores: Source, b: Affine, c: Affine, least: Scalar) -> None:
        self._room = room = boxes.spec.shape[1]
        self._origins, self._keys = (
            Buffer.local(name, TensorSpec((room,), I32)) for name in ("origins", "keys")
        )
        self._edges = Buffer.local("edges", TensorSpec((4, room), F32))
        self._best = Buffer.local("best", TensorSpec((), I32))
        found = Accumulator("found", "add", I64)
        for n in loop("filter", room):
            score = scores[b, c, n]
            self._origins[found.value.index_into(room)] = Scalar.of_index(n).to(I32)
            found.update((~(score <= least) & score.compare("eq", score)).to(I64))
        self.count = found.value.index_into(room + 1)
        self._best[()] = _GONE
        for slot in self._slots("load"):
            n = self._origins[slot].index_into(room)
            for axis in range(2):
                one, other = boxes[b, n, axis], boxes[b, n, axis + 2]
                self._edges[axis, slot] = one.combine("min", other)
                self._edges[axis + 2, slot] = one.combine("max", other)
            bits = (scores[b, c, n] + 0).bitcast(I32)  # Adding makes -0 equal to 0.
            self._keep(slot, (bits < 0).select(bits ^ 0x7FFFFFFF, bits))

    def _slots(self, name: str) -> Iterator[Affine]:
        return loop(name, self._room, self.count)

    def _keep(self, slot: Affine, key: Scalar) -> None:
        self._keys[slot] = key
        self._best.update((), "max", key)

    def any_left(self) -> Affine:
        """1 or 0."""
        return (self._best[()] > _GONE).index_into(2)

    def take_best(self, most_overlap: Scalar) -> Scalar:
        """Its index among all boxes. It is dropped, with those that overlap it too much."""
        best, first = self._best[()], Accumulator("first", "min", I32)
        for slot in self._slots("find"):
            first.update(
                self._keys[slot]
                .compare("eq", best)
                .select(Scalar.of_index(slot).to(I32), self._room)
            )
        winner = first.value.index_into(self._room)
        own = [self._edges[n, winner] for n in range(4)]
        self._keys[winner] = self._best[()] = _GONE
        for slot in self._slots("drop"):
            overlap = _overlap(own, [self._edges[n, slot] for n in range(4)])
            self._keep(slot, (overlap > most_overlap).select(_GONE, self._keys[slot]))
        return self._origins[winner].to(I64)


def _overlap(a: Sequence[Scalar], b: Sequence[Scalar]) -> Scalar:
    """`box_iou` of boxes whose low edges come first. A NaN among them reaches it by the union."""

    def shared_length(axis: int) -> Scalar:
        low = (a[axis] > b[axis]).select(a[axis], b[axis])
        high = (a[axis + 2] < b[axis + 2]).select(a[axis + 2], b[axis + 2])
        return (high - low).combine("max", 0)

    shared = shared_length(0) * shared_length(1)
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared
    return union.compare("eq", 0).select(0, shared / union)
