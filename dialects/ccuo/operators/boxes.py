"""Bounding boxes. A box is any two opposite corners, as (a1, b1, a2, b2)."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.maths.affine import Affine
from ....support.maths.shapes import ceil_div
from ....support.sizes import require_at_most
from ....support.tensors.elements import F32, FLOATS, I32, I64, Array, TensorSpec
from ...tile.dsl import Accumulator, Buffer, Scalar, grid, loop, when
from ..composite import Composite
from ..contract import Anchor, Arrays, Draw, Fusion, Sample, Sink, Source, Specs
from ..graph import Tensor
from ..ops import operator
from ..requirements import require_same
from ..tolerance import Tolerance
from .rearranging import unstacked

_GONE = -(2**31)  # Below the key of every score.
_BLOCK = 64  # Scores or boxes that are searched together.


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
        require_at_most(0, self.limit, f"cannot choose {self.limit} boxes")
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
            winners = _Winners(self.limit)
            if room := scores.spec.shape[2] if self.limit else 0:
                queue = _Queue(room, lambda n, b=b, c=c: scores[b, c, n], least_score[()])
                for _ in loop("turn", room, queue.length):
                    with when("wanted", winners.count < self.limit):
                        n = queue.pop()
                        winners.offer(n, [boxes[b, n, k] for k in range(4)], most_overlap[()])
            for place in loop("out", self.limit):
                chosen[b, c, place] = winners.indices[place]
            counts[b, c] = winners.count

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        def thresholds(overlap: float, score: float) -> list[Array]:
            return [np.array(overlap, np.float32), np.array(score, np.float32)]

        yield cls(9), [draw((2, 70, 4)), draw((2, 2, 70)), *thresholds(0.1, 0.5)]
        yield (
            cls(19),
            [draw.special((1, 19, 4)), draw.special((1, 2, 19)), *thresholds(0.2, np.nan)],
        )
        yield cls(2), [draw((1, 0, 4)), draw((1, 2, 0)), *thresholds(0.5, 0)]


def _greatest(name: str, extent: int, value: Callable[[Affine], Scalar]) -> Scalar:
    accumulator = Accumulator("greatest", "max", I32)
    for i in loop(name, extent):
        accumulator.update(value(i))
    return accumulator.value


def _first(name: str, extent: int, holds: Callable[[Affine], Scalar]) -> Affine:
    last = _greatest(name, extent, lambda i: holds(i).select(-Scalar.of_index(i).to(I32), _GONE))
    return (-last).index_into(extent)


class _Queue:
    """In a kernel: scores from the best down. Each block knows its best, so few are searched."""

    def __init__(self, room: int, score_at: Callable[[Affine], Scalar], least: Scalar) -> None:
        self._room, self._blocks = room, ceil_div(room, _BLOCK)
        self._keys = Buffer.local("keys", TensorSpec((self._blocks * _BLOCK,), I32))
        self._peaks = Buffer.local("peaks", TensorSpec((self._blocks,), I32))
        length = Accumulator("length", "add", I32)
        for n in loop("score", room):
            score = score_at(n) + 0  # Which makes -0 equal to 0.
            bits, passes = score.bitcast(I32), ~(score <= least) & score.compare("eq", score)
            self._keys[n] = passes.select((bits < 0).select(bits ^ ~_GONE, bits), _GONE)
            length.update(passes.to(I32))
        for n in loop("rest", -room % _BLOCK):
            self._keys[room + n] = _GONE
        for block in loop("block", self._blocks):
            self._survey(block)
        self.length = length.value.index_into(room + 1)

    def _survey(self, block: Affine) -> None:
        self._peaks[block] = _greatest("survey", _BLOCK, lambda i: self._keys[block * _BLOCK + i])

    def pop(self) -> Affine:
        """The index of the first best score, which leaves the queue."""
        keys, peaks = self._keys, self._peaks
        best = _greatest("best", self._blocks, lambda i: peaks[i])
        block = _first("which", self._blocks, lambda i: peaks[i] >= best)
        n = block * _BLOCK + _first("where", _BLOCK, lambda i: keys[block * _BLOCK + i] >= best)
        keys[n] = _GONE
        self._survey(block)
        return Scalar.of_index(n).index_into(self._room)


class _Winners:
    """In a kernel: the boxes that have been chosen."""

    def __init__(self, limit: int) -> None:
        self._limit, self._blocks = limit, ceil_div(limit, _BLOCK)
        self._edges = Buffer.local("edges", TensorSpec((4, self._blocks * _BLOCK), F32))
        self._count = Accumulator("count", "add", I64)
        self.indices = Buffer.local("indices", TensorSpec((limit,), I64))
        for place in loop("clear", limit):
            self.indices[place] = -1

    @property
    def count(self) -> Scalar:
        return self._count.value

    def offer(self, n: Affine, box: Sequence[Scalar], most_overlap: Scalar) -> None:
        """Choose box n, unless it overlaps a chosen one too much. There must be room."""
        own = [box[k].combine(side, box[k + 2]) for side in ("min", "max") for k in range(2)]
        count, clashes = self.count.index_into(self._limit), Accumulator("clashes", "add", I32)
        for block in loop("rivals", self._blocks, (count + _BLOCK - 1) // _BLOCK):
            with when("open", clashes.value.compare("eq", 0)):
                for i in loop("rival", _BLOCK, count - block * _BLOCK):
                    rival = [self._edges[k, block * _BLOCK + i] for k in range(4)]
                    clashes.update((_overlap(own, rival) > most_overlap).to(I32))
        wins = clashes.value.compare("eq", 0)
        for k, edge in enumerate(own):
            self._edges[k, count] = edge
        self.indices[count] = wins.select(Scalar.of_index(n), -1)
        self._count.update(wins.to(I64))


def _overlap(a: Sequence[Scalar], b: Sequence[Scalar]) -> Scalar:
    """`box_iou` of boxes whose low edges come first. A NaN among them reaches it by the union."""

    def shared_length(axis: int) -> Scalar:
        low = (a[axis] > b[axis]).select(a[axis], b[axis])
        high = (a[axis + 2] < b[axis + 2]).select(a[axis + 2], b[axis + 2])
        return (high - low).combine("max", 0)

    shared = shared_length(0) * shared_length(1)
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared
    return union.compare("eq", 0).select(0, shared / union)
