"""The kernel of attention, which takes the keys a block at a time and never holds all scores.

For each query it keeps the highest score so far, and the sums of the weights and of the weighted
values relative to that (Milakov and Gimelshein, 2018; Dao and others, 2022). The queries of a block
are the last axis of every buffer. So each has a lane of a vector to itself, nothing is summed
across lanes, and keys and values need no transposing.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from ....support.maths.affine import Affine
from ....support.maths.shapes import ceil_div
from ....support.tensors.elements import BOOL, I32, I64, Element, TensorSpec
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

_MOST_QUERIES, _MOST_KEYS = 64, 96
_BLOCK_BYTES = 256 * 1024  # With wide heads blocks shrink to this, to stay in L2 and on the stack.
_FEW_QUERIES = 4  # Below this, as in decoding, each goes alone, with vectors along its width.
_KEYS_FOR_ONE_QUERY = 256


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


def _block(extent: int, most: float, unit: int) -> int:
    """The size, in whole `unit`s, of equal blocks that cover `extent` and are not above `most`."""
    units = ceil_div(max(extent, 1), unit)
    return unit * math.ceil(units / math.ceil(units / max(most // unit, 1)))


def _blocks(q: TensorSpec, v: TensorSpec) -> tuple[int, int]:
    """How many queries and how many keys are taken at a time."""
    queries, keys = q.shape[2], v.shape[2]
    if queries < _FEW_QUERIES:
        return 1, _block(keys, _KEYS_FOR_ONE_QUERY, 8)
    row_bytes = (q.shape[3] + v.shape[3]) * working_type(q.element).size
    share = _BLOCK_BYTES / max(row_bytes * (_MOST_QUERIES + _MOST_KEYS), _BLOCK_BYTES)
    unit = 16 if queries > 8 else 8
    rows, wide = (_block(queries, share * _MOST_QUERIES * n, unit) for n in (1, 2))
    if -queries % wide < -queries % rows:  # Fewer lanes are idle.
        return wide, _block(keys, share * _MOST_KEYS * 0.6, 8)
    return rows, _block(keys, share * _MOST_KEYS, 8)


def _repeated(source: Source, *index: Affine) -> Scalar:
    return source[[at if n != 1 else 0 for at, n in zip(index, source.spec.shape, strict=True)]]


@dataclass(frozen=True)
class OnlineSoftmax:
    """`reweigh` changes a weight, given its index among the scores, after it has been counted.

    `sum_type` and the `further` masks are as for `attention`.
    """

    rules: Rules
    operands: Sequence[Source]
    reweigh: Callable[[Scalar, Index], Scalar] | None = None
    sum_type: Element | None = None
    further: Sequence[Source] = ()

    def write(self, y: Sink, log_sum: Sink | None = None) -> None:
        batch, heads, queries, _ = y.spec.shape
        rows, keys = _blocks(self.operands[0].spec, self.operands[2].spec)
        operands = [*self.operands[:3], self._by_key("mask", self.operands[3]), *self.operands[4:]]
        further = [
            self._by_key("kept" if x.spec.element == BOOL else "term", x) for x in self.further
        ]
        kernel = replace(self, operands=operands, further=further)
        for b, h, block in grid(["b", "h", "block"], [batch, heads, ceil_div(queries, rows)]):
            state = _Queries(kernel, (b, h), block * rows, rows, keys)
            state.take_all_keys()
            state.store(y, log_sum)

    def _by_key(self, name: str, mask: Source) -> Source:
        """A mask that heads share is first turned, so that its queries are neighbours too."""
        q = self.operands[0].spec
        batch, heads, queries, keys = mask.spec.shape
        if queries < _FEW_QUERIES or keys == 1 or (batch, heads) == q.shape[:2]:
            return mask
        turned = Buffer.local(name, mask.spec.reshaped((batch, heads, keys, queries)))
        for b, h, j, i in points(turned.shape, name):
            turned[b, h, j, i] = mask[b, h, i, j]
        return _Turned(mask.spec, turned)


@dataclass(frozen=True)
class _Turned:
    spec: TensorSpec
    buffer: Buffer

    def __getitem__(self, subscript: Subscript, /) -> Scalar:
        b, h, i, j = as_index(subscript)
        return self.buffer[b, h, j, i]


def _filled(buffer: Buffer, value: float) -> Buffer:
    for index in points(buffer.shape[:-1]):
        for i in loop("i", buffer.shape[-1]) if buffer.shape[-1] != 1 else [0]:
            buffer[*index, i] = value
    return buffer


class _Queries:
    """One block of one head's queries, with its running totals."""

    def __init__(
        self, kernel: OnlineSoftmax, head: Index, start: Affine, rows: int, keys: int
    ) -> None:
        self._rules, self._reweigh = kernel.rules, kernel.reweigh
        self._sum_type, self._further = kernel.sum_type, kernel.further
        q, self._k, self._v, self._mask, self._offsets, self._lengths = kernel.operands[:6]
        self._head, self._start, self._rows, self._size = head, start, rows, keys
        self._real_rows = -start + q.spec.shape[2]
        self._key_head = head[0], head[1] // (q.spec.shape[1] // self._k.spec.shape[1])
        self._element = working_type(q.spec.element)

        self._queries = _filled(self._local("queries", q.spec.shape[3], rows), 0)
        for i in self._lanes("in.lane", only_real=True):
            for d in loop("in.row", q.spec.shape[3]):
                self._queries[d, i] = widened(q[*head, start + i, d]) * self._rules.scale
        self._peak, self._total = self._local("peak", rows), self._local("total", rows)
        self._sums = self._local("sums", self._v.spec.shape[3], rows)
        self._value_scale = self._local("value_scale")

    def _local(self, name: str, *shape: int, element: Element | None = None) -> Buffer:
        return Buffer.local(name, TensorSpec(shape, element or self._element))

    def _lanes(self, name: str = "i", *, only_real: bool = False) -> Iterable[Affine]:
        if self._rows == 1:
            return [Affine()]
        return loop(name, self._rows, self._real_rows if only_real else None)

    def _visible_keys(self) -> tuple[Affine, Affine]:
        """Notes from where to where each query sees keys, and returns that for the whole block."""
        (left, right), keys, b = self._rules.window, self._k.spec.shape[2], self._head[0]
        length = clamped(_repeated(self._lengths, b), 0, keys)
        self._first = self._local("first", self._rows, element=I32)
        self._last = self._local("last", self._rows, element=I32)
        begin, end = Accumulator("begin", "min", I32), Accumulator("end", "max", I32)
        for i in self._lanes():
            first, last = constant(0, I64), length
            if max(left, right) >= 0:
                position = _repeated(self._offsets, b) + Scalar.of_index(self._start + i)
                first = clamped(position - left, 0, length) if left >= 0 else first
                last = clamped(position + (right + 1), 0, length) if right >= 0 else last
            self._first[i], self._last[i] = first, last = first.to(I32), last.to(I32)
            begin.update(first)
            end.update(last)
        return begin.value.index_into(keys + 1), end.value.index_into(keys + 1)

    def take_all_keys(self) -> None:
        """Weights add up to as much as the number of keys, so a sum can overflow where the mean
        does not. Only then are values scaled down, for a second attempt: tiny ones would underflow.
        """
        begin, end = self._visible_keys()
        shrunk = constant(0.5 ** self._k.spec.shape[2].bit_length(), self._element)
        checksum = Accumulator("checksum", "add", self._element)
        for attempt in loop("attempt", 2):
            is_first = Scalar.of_index(attempt) == 0
            with when("needed", is_first | (checksum.value * 0 != 0)):
                self._value_scale[()] = is_first.select(1, shrunk)
                self._take_keys(begin, end)
                by_query = _filled(self._local("checksums", self._rows), 0)
                for d in loop("d", self._sums.shape[0]):
                    for i in self._lanes():
                        by_query.update(i, "add", self._sums[d, i])
                for i in self._lanes():
                    checksum.update(by_query[i])

    def _take_keys(self, begin: Affine, end: Affine) -> None:
        size, width = self._size, self._k.spec.shape[3]
        for buffer, start in (self._peak, -math.inf), (self._total, 0), (self._sums, 0):
            _filled(buffer, start)
        # The first product runs over whole blocks, so what a short one leaves must be harmless.
        keys = _filled(self._local("keys", size, width), 0) if self._rows > 1 else None
        blocks = ceil_div(self._k.spec.shape[2], size)
        for block in loop("keys", blocks, (end - begin + size - 1) // size):
            first = begin + block * size
            count, scores = end - first, self._local("scores", size, self._rows)
            self._multiply_keys(scores, keys, first, count)
            self._weigh(scores, first, count, self._raise_peak(scores, first, count))
            self._add_values(scores, first, count)

    def _reader(
        self,
        source: Source,
        copy: Buffer | None,
        first: Affine,
        count: Affine,
        scale: Scalar | None = None,
    ) -> Callable[[Affine, Affine], Scalar]:
        """Reads a block of keys or values: through a dense, widened copy if there is one."""

        def read(j: Affine, d: Affine) -> Scalar:
            value = widened(source[*self._key_head, first + j, d])
            return value if scale is None else value * scale

        if copy is None:
            return read
        for j in loop("j", self._size, count):
            for d in loop("d", copy.shape[1]):
                copy[j, d] = read(j, d)
        return lambda j, d: copy[j, d]

    def _multiply_keys(
        self, scores: Buffer, copy: Buffer | None, first: Affine, count: Affine
    ) -> None:
        key = self._reader(self._k, copy, first, count)
        for j in loop("qk.row", self._size, None if copy else count):
            for i in self._lanes("qk.lane"):
                score = Accumulator("score", "add", self._element)
                for d in loop("qk.step", self._k.spec.shape[3]):
                    score.update(key(j, d) * self._queries[d, i])
                scores[j, i] = score.value

    def _raise_peak(self, scores: Buffer, first: Affine, count: Affine) -> Buffer:
        """Finishes the scores, and returns what to shift them by. The totals move to that too."""
        old, shift = self._local("old", self._rows), self._local("shift", self._rows)
        for i in self._lanes():
            old[i] = self._peak[i]
        by_query = any(x.spec.shape[2] != 1 for x in (self._mask, *self._further))
        for j in loop("j", self._size, count):
            for i in self._lanes(only_real=by_query):
                scores[j, i] = score = self._finished(scores[j, i], i, first + j)
                self._peak.update(i, "max", score)
        for i in self._lanes():
            peak = self._peak[i]
            shift[i] = finite = (peak == -math.inf).select(0, peak)
            old[i] = factor = self._weight(old[i] - finite)
            self._total.update(i, "mul", factor)
        for d in loop("d", self._sums.shape[0]):
            for i in self._lanes():
                self._sums.update((d, i), "mul", old[i])
        return shift

    def _finished(self, score: Scalar, i: Affine, key: Affine) -> Scalar:
        if cap := self._rules.softcap:
            score = (score * (1 / cap)).math("tanh") * cap
        score = self._masked(score, (*self._head, self._start + i, key))
        left, right = self._rules.window
        if self._rows > 1 and max(left, right) >= 0:  # A lone query is given only its own keys.
            position = Scalar.of_index(key).to(I32)
            score = (position >= self._first[i]).select(score, -math.inf) if left >= 0 else score
            score = (position < self._last[i]).select(score, -math.inf) if right >= 0 else score
        return score

    def _masked(self, score: Scalar, index: Index) -> Scalar:
        mask = _repeated(self._mask, *index)
        if mask.element == BOOL:
            return mask.select(score, -math.inf)
        if not self._sum_type:
            return (widened(mask) != -math.inf).select(score + mask.to(self._element), -math.inf)
        further = [_repeated(each, *index) for each in self._further]
        for term in (*(each for each in further if each.element != BOOL), mask):
            score = (score + term.to(self._element)).to(self._sum_type).to(self._element)
        for kept in (each for each in further if each.element == BOOL):
            score = kept.select(score, mask.to(self._element))
        return score

    def _weight(self, shifted: Scalar) -> Scalar:
        weight = shifted.math("exp", approximate=True)
        return (weight == weight).select(weight, 0) if self._rules.softmax == "guarded" else weight

    def _weigh(self, scores: Buffer, first: Affine, count: Affine, shift: Buffer) -> None:
        for j in loop("j", self._size, count):
            for i in self._lanes():
                weight = self._weight(scores[j, i] - shift[i])
                self._total.update(i, "add", weight)
                index = *self._head, self._start + i, first + j
                scores[j, i] = self._reweigh(weight, index) if self._reweigh else weight

    def _add_values(self, weights: Buffer, first: Affine, count: Affine) -> None:
        width = self._v.spec.shape[3]
        copy = self._local("values", self._size, width) if self._rows > 1 else None
        value = self._reader(self._v, copy, first, count, self._value_scale[()])
        for j in loop("pv.step", self._size, count):
            for d in loop("pv.row", width):
                for i in self._lanes("pv.lane"):
                    self._sums.update((d, i), "add", value(j, d) * weights[j, i])

    def store(self, y: Sink, log_sum: Sink | None) -> None:
        factors, is_plain = self._local("factors", self._rows), self._rules.softmax == "plain"
        for i in self._lanes():
            total = self._total[i]
            factor = 1 / (total * self._value_scale[()])
            factors[i] = factor if is_plain else (total == 0).select(0, factor)
        for i in self._lanes("out.lane", only_real=True):
            for d in loop("out.row", self._sums.shape[0]):
                value = self._sums[d, i] * factors[i]
                y[*self._head, self._start + i, d] = value.to(y.spec.element)
        if log_sum:
            for i in self._lanes(only_real=True):
                log_sum[*self._head, self._start + i] = self._peak[i] + self._total[i].math("log")
