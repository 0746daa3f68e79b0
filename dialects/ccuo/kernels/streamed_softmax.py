"""The online softmax for a machine whose DMA brings the keys, and cannot wait for data to decide.

All keys come once, and those that a window or a length hides are masked. There is no second attempt
after an overflow, and no need of one: the weights are divided by their sum so far, so that the
weighted sums are means all along.
"""

import functools
import math

from xdsl.dialects import arith
from xdsl.rewriter import Rewriter

from ....support.maths.affine import Affine
from ....support.sizes import is_static, larger, smaller
from ....support.tensors.elements import I32, I64
from ...tile.blocks import in_blocks, keep_tail, limit_to_band
from ...tile.dsl import Buffer, Index, Scalar, constant, current_block, grid, loop
from ...tile.ops import ApplyOp
from ...tile.scalars import constant_value
from ..contract import Sink, Source, clamped, widened
from .online_softmax import OnlineSoftmax, QueryHead, repeated


class StreamedSoftmax(OnlineSoftmax):
    """Its grid has the batch, the key heads, the heads that share one, and the blocks."""

    def write(self, y: Sink, log_sum: Sink | None = None) -> None:
        (batch, heads, *_), key_heads = y.spec.shape, self.operands[1].spec.shape[1]
        group = heads // key_heads if key_heads else 0
        for b, h, g in grid(["b", "h", "g"], [batch, key_heads, group]):
            with in_blocks("block", "queries"):
                head = _StreamedHead(self, (b, h * group + g))
                head.take_all_keys()
                head.store(y, log_sum)


def _known(source: Source, index: Affine) -> int | None:
    """An element that is an integer or a size in any call. The ops that find out do not stay."""
    (element,) = (repeated(source, index) for _ in loop("probe", 1))
    op = element.value.owner
    op = op.input.owner if isinstance(op, arith.IndexCastOp) else op
    known = int(constant_value(op)) if isinstance(op, arith.ConstantOp) else None
    if isinstance(op, ApplyOp) and not op.expressions[0].terms:
        known = op.expressions[0].constant
    probe = current_block().last_op
    assert probe is not None
    Rewriter.erase_op(probe)
    return known


class _StreamedHead(QueryHead):
    def __init__(self, kernel: OnlineSoftmax, head: Index) -> None:
        super().__init__(kernel, head)
        self._length: Buffer | None = None
        if (known := _known(self._lengths, head[0])) is not None:
            self._keys = smaller(larger(known, 0), self._keys)
        else:
            self._length = self._local("length", element=I32)
            length = repeated(self._lengths, head[0]).to(I64)
            self._length[()] = clamped(length, 0, self._keys).to(I32)

    def take_all_keys(self) -> None:
        self._note_windows()
        earlier_peak = self._local("earlier_peak", self._rows)
        for i in self._each_query():
            self._peak[i], earlier_peak[i], self._weight_sum[i] = -math.inf, -math.inf, 0
        self._filled(self._sums, 0)
        with in_blocks("keys", "keys"):
            self._note_band()
            self._finish_scores(scores := self._products(), Affine(), None)
            weights = self._means(scores, earlier_peak)
            for j in self._each_key(name="pv.step"):
                for d in loop("pv.row", self._sums.shape[0]):
                    for i in self._each_query("pv.lane"):
                        term = self._value(j, d) * widened(weights[j, i])
                        self._sums.update((d, i), "add", term)

    def _note_windows(self) -> None:
        if max(self._rules.window) < 0:
            return
        self._first = self._local("first", self._rows, element=I32)
        self._last = self._local("last", self._rows, element=I32)
        for i in self._each_query():
            self._first[i], self._last[i] = self._window_of(i, constant(self._keys, I64))

    def _note_band(self) -> None:
        """A schedule may skip the blocks that a window hides, if they are the same in each call."""
        left, right = self._rules.window
        offset = _known(self._offsets, self._head[0]) if max(left, right) >= 0 else None
        if offset is not None and is_static(offset, self._rows, self._keys):
            low = offset - left if left >= 0 else -self._rows
            high = offset + right if right >= 0 else self._keys
            limit_to_band(*(min(max(x, -self._rows), self._keys) for x in (low, high)))

    def _windowed(self, score: Scalar, i: Affine, key: Affine) -> Scalar:
        left, right = self._rules.window
        if max(left, right) < 0 and not self._length:
            return score
        position = Scalar.of_index(key).to(I32)
        tests = [position >= self._first[i]] if left >= 0 else []
        tests += [position < self._last[i]] if right >= 0 else []
        tests += [position < self._length[()]] if self._length else []
        return functools.reduce(Scalar.__and__, tests).select(score, -math.inf)

    def _products(self) -> Buffer:
        scores = self._local("scores", self._keys, self._rows)
        for j in self._each_key():
            for i in self._each_query():
                scores[j, i] = 0
        for j in self._each_key(name="qk.row"):
            for i in self._each_query("qk.lane"):
                for d in loop("qk.step", self._queries.shape[0]):
                    key = self._factor(self._k[*self._key_head, j, d])
                    scores.update((j, i), "add", key * widened(self._queries[d, i]))
        return scores

    def _means(self, scores: Buffer, earlier_peak: Buffer) -> Buffer:
        """The block's weights, as shares of all so far. The sums shrink to make room for them."""
        shift, earlier, inverse = (self._local(x, self._rows) for x in ("shift", "kept", "inverse"))
        for i in self._each_query():
            peak = self._peak[i]
            shift[i] = finite = (peak == -math.inf).select(0, peak)
            decay = self._weight(earlier_peak[i] - finite)
            earlier[i] = self._weight_sum[i] = self._weight_sum[i] * decay
            earlier_peak[i] = peak
        for j in self._each_key():
            for i in self._each_query():
                scores[j, i] = weight = self._weight(scores[j, i] - shift[i])
                self._weight_sum.update(i, "add", weight)
        for i in self._each_query():
            weight_sum = self._weight_sum[i]
            inverse[i] = share = (weight_sum == 0).select(0, 1 / weight_sum)
            earlier.update(i, "mul", share)
        self._rescale_sums(earlier)
        weights = scores
        if self._weight_type:
            weights = self._local("weights", *scores.shape, element=self._weight_type)
        for j in self._each_key():
            keep_tail()  # Nothing reads the scores of padding, so they may be junk.
            for i in self._each_query():
                weight = scores[j, i] * inverse[i]
                weight = self._reweigh(weight, (*self._head, i, j)) if self._reweigh else weight
                weights[j, i] = weight.to(weights.spec.element, may_flush=True)
        return weights

    def _value(self, j: Affine, d: Affine) -> Scalar:
        value = self._v[*self._key_head, j, d]
        if self._length:
            value = (Scalar.of_index(j).to(I32) < self._length[()]).select(value, 0)
        return self._factor(value)

    def store(self, y: Sink, log_sum: Sink | None) -> None:
        for i in self._each_query("out.lane"):
            for d in loop("out.row", self._sums.shape[0]):
                mean = self._sums[d, i]
                if self._rules.softmax == "plain":
                    mean = (self._weight_sum[i] == 0).select(math.nan, mean)
                y[*self._head, i, d] = mean.to(y.spec.element)
        self._store_log_sum(log_sum)
