"""The kernel of attention, as an online softmax.

For each query it keeps the highest score so far, and the sums of the weights and of the weighted
values relative to that (Milakov and Gimelshein, 2018; Dao and others, 2022). So queries and keys
may both be taken in blocks of any size, which a schedule chooses with `block`, and then the scores
are never all held at once. The queries are the last axis of every buffer.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from ....support.maths.affine import Affine
from ....support.sizes import is_static, larger, upper_bound
from ....support.tensors.elements import BF16, BOOL, F32, I32, I64, Element, TensorSpec
from ...tile.blocks import in_blocks, loop_over
from ...tile.dsl import (
    Accumulator,
    Buffer,
    Index,
    Scalar,
    Subscript,
    as_index,
    constant,
    grid,
    loop,
    points,
    when,
)
from ..contract import Sink, Source, clamped, widened
from ..tolerance import working_type

_F32_EXPONENT = 0x7F800000


class Rules(Protocol):
    """How scores are made, and which count. A side of the window that is -1 has no bound."""

    @property
    def scale(self) -> float: ...
    @property
    def softcap(self) -> float: ...
    @property
    def softmax(self) -> str: ...
    @property
    def window(self) -> tuple[int, int]: ...


def repeated(source: Source, *index: Affine) -> Scalar:
    return source[[at if n != 1 else 0 for at, n in zip(index, source.spec.shape, strict=True)]]


def _power_of_two_in(number: float) -> float:
    """That which leaves a factor from 1 to 2."""
    return math.ldexp(0.5, math.frexp(number)[1])


def _power_of_half(count: int, element: Element) -> Scalar:
    """The greatest whose product with `count` is below 1."""
    if is_static(count):
        return constant(0.5 ** count.bit_length(), element)
    leading_bit = (constant(larger(count, 1), F32).bitcast(I32) & _F32_EXPONENT).bitcast(F32)
    return (0.5 / leading_bit).to(element)


@dataclass(frozen=True)
class OnlineSoftmax:
    """`reweigh` changes a weight, given its index among the scores, after it has been counted.

    `sum_type`, the `further` masks and the permissions to round are as for `attention`.
    """

    rules: Rules
    operands: Sequence[Source]
    reweigh: Callable[[Scalar, Index], Scalar] | None = None
    sum_type: Element | None = None
    further: Sequence[Source] = ()
    rounds_weights: bool = False
    rounds_factors: bool = False

    def write(self, y: Sink, log_sum: Sink | None = None) -> None:
        operands = [*self.operands[:3], self._by_key("mask", self.operands[3]), *self.operands[4:]]
        further = [
            self._by_key("kept" if x.spec.element == BOOL else "term", x) for x in self.further
        ]
        kernel = replace(self, operands=operands, further=further)
        for index in grid(["b", "h"], y.spec.shape[:2]):
            with in_blocks("block", "queries"):
                head = QueryHead(kernel, index)
                head.take_all_keys()
                head.store(y, log_sum)

    def _by_key(self, name: str, mask: Source) -> Source:
        """A mask that heads share is first transposed to [key, query], as the scores are."""
        q = self.operands[0].spec
        batch, heads, queries, keys = mask.spec.shape
        if 1 in (queries, keys) or (batch, heads) == q.shape[:2]:
            return mask
        transposed = Buffer.local(name, mask.spec.reshaped((batch, heads, keys, queries)))
        for b, h, j, i in points(transposed.shape, name):
            transposed[b, h, j, i] = mask[b, h, i, j]
        return _Transposed(mask.spec, transposed)


@dataclass(frozen=True)
class _Transposed:
    spec: TensorSpec
    buffer: Buffer

    def __getitem__(self, subscript: Subscript, /) -> Scalar:
        b, h, i, j = as_index(subscript)
        return self.buffer[b, h, j, i]


class QueryHead:
    """One head's queries, with their accumulators."""

    def __init__(self, kernel: OnlineSoftmax, head: Index) -> None:
        self._rules, self._reweigh = kernel.rules, kernel.reweigh
        self._sum_type, self._further = kernel.sum_type, kernel.further
        q, self._k, self._v, self._mask, self._offsets, self._lengths = kernel.operands[:6]
        self._head, self._rows = head, q.spec.shape[2]
        # A lone query is given only its own keys, also where a block has room for more queries.
        self._is_alone = upper_bound(self._rows) <= 1
        self._key_head = head[0], head[1] // (q.spec.shape[1] // self._k.spec.shape[1])
        self._element = working_type(q.spec.element)
        rounds = kernel.rounds_weights and q.spec.element == BF16
        rounds = rounds or (kernel.rounds_factors and self._element == F32)
        self._weight_type, self._keys = BF16 if rounds else None, self._k.spec.shape[2]

        # With rounded weights, queries stay in bf16 too, and take only the scale's power of two.
        factor = self._weight_type or self._element
        stays = factor == q.spec.element == BF16
        before = _power_of_two_in(self._rules.scale) if stays else self._rules.scale
        self._score_scale = self._rules.scale / before if stays else 1
        self._queries = self._local("queries", q.spec.shape[3], self._rows, element=factor)
        for i in self._each_query("in.lane"):
            for d in loop("in.row", q.spec.shape[3]):
                self._queries[d, i] = (widened(q[*head, i, d]) * before).to(factor)
        self._peak, self._weight_sum = (
            self._local("peak", self._rows),
            self._local("total", self._rows),
        )
        self._sums = self._local("sums", self._v.spec.shape[3], self._rows)

    def _local(self, name: str, *shape: int, element: Element | None = None) -> Buffer:
        return Buffer.local(name, TensorSpec(shape, element or self._element))

    def _each_query(self, name: str = "i") -> Iterable[Affine]:
        return loop_over("queries", name, self._rows)

    def _each_key(self, count: Affine | None = None, name: str = "j") -> Iterable[Affine]:
        return loop_over("keys", name, self._keys, count)

    def _factor(self, x: Scalar) -> Scalar:
        """An element of the keys or the values, as it is multiplied."""
        return widened(x.to(self._weight_type or x.element))

    def _filled(self, buffer: Buffer, value: float) -> Buffer:
        for index in points(buffer.shape[:-1]):
            for i in self._each_query():
                buffer[*index, i] = value
        return buffer

    def _visible_keys(self) -> tuple[Affine, Affine]:
        """Notes from where to where each query sees keys, and returns that for all of them."""
        keys = self._keys
        length = clamped(repeated(self._lengths, self._head[0]), 0, keys)
        self._first = self._local("first", self._rows, element=I32)
        self._last = self._local("last", self._rows, element=I32)
        begin, end = Accumulator("begin", "min", I32), Accumulator("end", "max", I32)
        for i in self._each_query():
            self._first[i], self._last[i] = first, last = self._window_of(i, length)
            begin.update(first)
            end.update(last)
        return begin.value.index_into(keys + 1), end.value.index_into(keys + 1)

    def _window_of(self, i: Affine, length: Scalar) -> tuple[Scalar, Scalar]:
        """The first key that a query sees, and the one after its last."""
        (left, right), first, last = self._rules.window, constant(0, I64), length
        if max(left, right) >= 0:
            position = repeated(self._offsets, self._head[0]).to(I64)
            position = position if self._is_alone else position + Scalar.of_index(i)
            first = clamped(position - left, 0, length) if left >= 0 else first
            last = clamped(position + (right + 1), 0, length) if right >= 0 else last
        return first.to(I32), last.to(I32)

    def take_all_keys(self) -> None:
        """Weights add up to as much as the number of keys, so a sum can overflow where the mean
        does not. Only then are values scaled down, for a second attempt: tiny ones would underflow.
        """
        self._value_scale = self._local("value_scale")
        begin, end = self._visible_keys()
        shrunk = _power_of_half(self._k.spec.shape[2], self._element)
        checksum = Accumulator("checksum", "add", self._element)
        for attempt in loop("attempt", 2):
            is_first = Scalar.of_index(attempt) == 0
            with when("needed", is_first | (checksum.value * 0 != 0)):
                self._value_scale[()] = is_first.select(1, shrunk)
                self._take_keys(begin, end - begin)
                by_query = self._filled(self._local("checksums", self._rows), 0)
                for d in loop("d", self._sums.shape[0]):
                    for i in self._each_query():
                        by_query.update(i, "add", self._sums[d, i])
                for i in self._each_query():
                    checksum.update(by_query[i])

    def _take_keys(self, first: Affine, count: Affine) -> None:
        for buffer, start in (self._peak, -math.inf), (self._weight_sum, 0), (self._sums, 0):
            self._filled(buffer, start)
        with in_blocks("keys", "keys"):
            scores = self._local("scores", self._k.spec.shape[2], self._rows)
            self._multiply_keys(scores, first, count)
            shift = self._raise_peak(scores, first, count)
            self._add_values(self._weights(scores, first, count, shift), first, count)

    def _multiply_keys(self, scores: Buffer, first: Affine, count: Affine) -> None:
        for j in self._each_key(count, "qk.row"):
            for i in self._each_query("qk.lane"):
                score = Accumulator("score", "add", self._element)
                for d in loop("qk.step", self._k.spec.shape[3]):
                    key = self._factor(self._k[*self._key_head, first + j, d])
                    score.update(key * widened(self._queries[d, i]))
                scores[j, i] = score.value

    def _raise_peak(self, scores: Buffer, first: Affine, count: Affine) -> Buffer:
        """Finishes the scores, and returns what to shift them by. Rescales the accumulators."""
        old, shift = self._local("old", self._rows), self._local("shift", self._rows)
        for i in self._each_query():
            old[i] = self._peak[i]
        self._finish_scores(scores, first, count)
        for i in self._each_query():
            peak = self._peak[i]
            shift[i] = finite = (peak == -math.inf).select(0, peak)
            old[i] = factor = self._weight(old[i] - finite)
            self._weight_sum.update(i, "mul", factor)
        self._rescale_sums(old)
        return shift

    def _finish_scores(self, scores: Buffer, first: Affine, count: Affine | None) -> None:
        for j in self._each_key(count):
            for i in self._each_query():
                scores[j, i] = score = self._finished(scores[j, i], i, first + j)
                self._peak.update(i, "max", score)

    def _rescale_sums(self, factors: Buffer) -> None:
        for d in loop("d", self._sums.shape[0]):
            for i in self._each_query():
                self._sums.update((d, i), "mul", factors[i])

    def _finished(self, score: Scalar, i: Affine, key: Affine) -> Scalar:
        if self._score_scale != 1:
            score = score * self._score_scale
        if cap := self._rules.softcap:
            score = (score * (1 / cap)).math("tanh") * cap
        return self._windowed(self._masked(score, (*self._head, i, key)), i, key)

    def _windowed(self, score: Scalar, i: Affine, key: Affine) -> Scalar:
        left, right = self._rules.window
        if max(left, right) >= 0 and not self._is_alone:
            position = Scalar.of_index(key).to(I32)
            score = (position >= self._first[i]).select(score, -math.inf) if left >= 0 else score
            score = (position < self._last[i]).select(score, -math.inf) if right >= 0 else score
        return score

    def _masked(self, score: Scalar, index: Index) -> Scalar:
        mask = repeated(self._mask, *index)
        if mask.element == BOOL:
            return mask.select(score, -math.inf)
        if not self._sum_type:
            return (widened(mask) != -math.inf).select(score + mask.to(self._element), -math.inf)
        further = [repeated(each, *index) for each in self._further]
        for term in (*(each for each in further if each.element.is_float), mask):
            score = (score + term.to(self._element)).to(self._sum_type).to(self._element)
        for kept in (each for each in further if not each.element.is_float):
            score = kept.to(BOOL).select(score, mask.to(self._element))
        return score

    def _weight(self, shifted: Scalar) -> Scalar:
        weight = shifted.math("exp", approximate=True)
        return (weight == weight).select(weight, 0) if self._rules.softmax == "guarded" else weight

    def _weights(self, scores: Buffer, first: Affine, count: Affine, shift: Buffer) -> Buffer:
        """Rounded ones take the values' scale, so that both factors are only widened."""
        weights, scale = scores, None
        if self._weight_type:
            weights = self._local("weights", *scores.shape, element=self._weight_type)
            scale = self._value_scale[()]
        for j in self._each_key(count):
            for i in self._each_query():
                weight = self._weight(scores[j, i] - shift[i])
                self._weight_sum.update(i, "add", weight)
                index = *self._head, i, first + j
                weight = self._reweigh(weight, index) if self._reweigh else weight
                if scale is not None:
                    weight = (weight * scale).to(weights.spec.element, may_flush=True)
                weights[j, i] = weight
        return weights

    def _add_values(self, weights: Buffer, first: Affine, count: Affine) -> None:
        scale = None if self._weight_type else self._value_scale[()]
        for j in self._each_key(count, "pv.step"):
            for d in loop("pv.row", self._v.spec.shape[3]):
                for i in self._each_query("pv.lane"):
                    value = self._factor(self._v[*self._key_head, first + j, d])
                    value = value if scale is None else value * scale
                    self._sums.update((d, i), "add", value * widened(weights[j, i]))

    def store(self, y: Sink, log_sum: Sink | None) -> None:
        factors, is_plain = self._local("factors", self._rows), self._rules.softmax == "plain"
        for i in self._each_query():
            weight_sum = self._weight_sum[i]
            factor = 1 / (weight_sum * self._value_scale[()])
            factors[i] = factor if is_plain else (weight_sum == 0).select(0, factor)
        for i in self._each_query("out.lane"):
            for d in loop("out.row", self._sums.shape[0]):
                value = self._sums[d, i] * factors[i]
                y[*self._head, i, d] = value.to(y.spec.element)
        self._store_log_sum(log_sum)

    def _store_log_sum(self, log_sum: Sink | None) -> None:
        if log_sum:
            for i in self._each_query():
                log_sum[*self._head, i] = self._peak[i] + self._weight_sum[i].math("log")
