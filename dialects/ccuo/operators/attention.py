"""Scaled dot-product attention."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ....support.errors import TegulaError
from ....support.ir.records import rarely_set
from ....support.maths.row_major import linearize
from ....support.tensors import bfp16
from ....support.tensors.elements import (
    BF16,
    BOOL,
    F16,
    F64,
    FLOATS,
    I32,
    Array,
    Element,
    Shape,
    TensorSpec,
    convert,
)
from ...tile.dsl import Index, Scalar
from ..contract import Arrays, Draw, Sample, Sink, Source, Specs
from ..graph import Tensor
from ..ops import operator
from ..references.threefry import kept_by_dropout
from ..requirements import require_known
from ..tolerance import in_float64, roundoff, working_type
from .attending import USUAL_OPERANDS, Attending
from .random import Dropout, is_kept, require_ratio, require_stream

_TIES = 4  # A sum that rounds the other way is off by two roundoffs, and several may.


def _sample(draw: Draw, shape: Shape, key_heads: int, keys: int, mask: Array) -> list[Array]:
    batch, _, queries, width = shape
    k, v = draw((batch, key_heads, keys, width)), draw((batch, key_heads, keys, width + 2))
    return [draw(shape), k, v, mask, np.array([keys - queries]), np.array([keys])]


NO_MASK = np.ones((1, 1, 1, 1), np.bool_)


@operator
class Attention(Attending):
    """softmax(`scale` q k^T + mask) v, for each head.

    q is [batch, heads, queries, width], and k and v are [batch, key_heads, keys, their width].
    Neighbouring heads share a key head. A `softcap` c turns each scaled product s into
    c tanh(s / c). The mask is [batch, heads, queries, keys], where any extent may be 1. If it is
    of floats, it is then added.

    A key is hidden from a query where the mask is false or -infinity, from its sequence's length
    on, and outside the window, as in `causal_mask` with these offsets; `causal` makes the window's
    right side 0. Offsets and lengths are [batch or 1].

    With the `softmax` masked, a query that sees no key gives zeros, and with plain it gives NaN.
    With guarded, its weights are 0, as are those of any query for which they would be NaN.

    What a hidden key holds has no effect. Nor has its value, unless that is within the length and
    not finite: the results of that head may then be NaN.

    A mask of floats can also mean exactly what an `add` and a `select` do. With a `sum_type`, such
    as f16, its sum with a score is rounded to that type, and -infinity is added like any other
    number, so it hides no NaN. Further masks may then follow the six operands. Those of floats are
    added in the same way, in their order and before `mask`. Where one of booleans is false, the
    element of `mask` replaces the score.

    With `rounds_weights` and operands of bf16, each weight may be rounded to that type before it
    meets the values, as the instructions for bf16 need. Subnormal numbers may count as 0. With
    `rounds_factors`, so may the scaled queries, the keys and the values, of any type but f64.

    `streamed` changes only the kernel: it then reads all keys and values once, in an order that no
    data decide, as a DMA needs. Offsets, lengths and further masks of booleans may then be
    of i32.

    With `bfp16`, the factors of both products may be rounded to bf16, and then as for `matmul`.
    """

    name = "attention"
    operands = ("q", "k", "v", "mask", "offsets", "lengths")
    sum_type: str = rarely_set("")
    rounds_weights: bool = rarely_set(False)
    bfp16: bool = rarely_set(False)

    @property
    def _sum_element(self) -> Element | None:
        return Element.named(self.sum_type) if self.sum_type else None

    def results(self, operands: Specs) -> tuple[TensorSpec, ...]:
        if not self.sum_type:
            return super().results(operands)
        results, (q, k, *_) = super().results(operands[:USUAL_OPERANDS]), operands
        elements = (BOOL, I32, *FLOATS) if self.streamed else (BOOL, *FLOATS)
        for mask in operands[USUAL_OPERANDS:]:
            pairs = zip(mask.shape, scores := (*q.shape[:3], k.shape[2]), strict=False)
            fits = mask.rank == 4 and all(own in (1, whole) for own, whole in pairs)
            if not fits or mask.element not in elements:
                wanted = f"booleans or floats of {list(scores)}, with any of those extents 1"
                raise TegulaError(f"needs a further mask to be {wanted}, but has {mask}")
        return results

    def infer(self, operands: Specs) -> TensorSpec:
        y = self._output(operands[:USUAL_OPERANDS])
        if self.sum_type:
            require_known(self.sum_type, [element.name for element in FLOATS])
            if operands[3].element == BOOL:
                raise TegulaError(f"needs a mask of floats for a sum_type, but has {operands[3]}")
        return y

    def reference(self, operands: Arrays) -> Array:
        return self._attended(operands)[0]

    def _product(self, a: Array, b: Array) -> Array:
        return bfp16.matrix_product(a, b) if self.bfp16 else a @ b

    def _masked_array(self, scores: Array, operands: Arrays) -> Array:
        mask, _, _, *further = operands[3:]
        if not self.sum_type:
            return super()._masked_array(scores, operands)
        for term in (*(each for each in further if Element.of(each.dtype).is_float), mask):
            scores = convert(scores + term, Element.named(self.sum_type)).astype(np.float64)
        for kept in (each for each in further if not Element.of(each.dtype).is_float):
            scores = np.where(kept, scores, mask)
        return scores

    def error_bound(self, operands: Arrays, expected: Array) -> Array:
        """A rounded sum has no slope to measure, and may fall to either side of a tie."""
        if self.bfp16 and expected.size:
            return self._bound_in_bfp16(operands, expected)
        if self.rounds_weights and expected.size and operands[0].dtype == BF16.dtype:
            return self._bound_with_rounded_weights(operands, expected)
        if (element := self._sum_element) in (None, F64) or not expected.size:
            return super().error_bound(operands, expected)
        smooth = replace(self, sum_type=F64.name)
        bound = smooth.error_bound(operands, expected)
        if not element or element == working_type(element):
            return bound
        return bound + _TIES * roundoff(element) * smooth._response(operands, expected.shape)

    def _bound_in_bfp16(self, operands: Arrays, expected: Array) -> Array:
        """An error in the scores scales the weights. Each of a block may then be off by a step."""
        q, k, v = (np.nan_to_num(in_float64(x), posinf=0, neginf=0) for x in operands[:3])
        k, v = (np.repeat(x, q.shape[1] // k.shape[1], 1) for x in (k, v))
        errors = bfp16.rounding_bound(np.matmul, (q, -1), (k.swapaxes(2, 3), -2))
        scores = abs(self.scale) * errors.max(3, keepdims=True, initial=0)
        relative = 2 * np.tanh(scores) + 2 * (bfp16.BLOCK + 1) * bfp16.STEP
        exact = replace(self, bfp16=False).error_bound(operands, expected)
        return exact + relative * np.abs(v).max(2, keepdims=True, initial=0)

    def _bound_with_rounded_weights(self, operands: Arrays, expected: Array) -> Array:
        """Each term of a weighted sum may be off by one rounding."""
        exact = replace(self, rounds_weights=False)
        return exact.error_bound(operands, expected) + roundoff(BF16) * self._terms(operands)

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        masked = replace(
            self._softmax(operands), sum_type=self._sum_element, further=operands[USUAL_OPERANDS:]
        )
        replace(masked, rounds_weights=self.rounds_weights).write(*results)

    def _masked(self, scores: Tensor, operands: Sequence[Tensor]) -> Tensor:
        if not (element := self._sum_element):
            return super()._masked(scores, operands)
        mask, further, wide = operands[3], operands[USUAL_OPERANDS:], scores.element
        for term in (*(each for each in further if each.element.is_float), mask):
            scores = (scores + term.cast(wide)).cast(element).cast(wide)
        for kept in (each for each in further if not each.element.is_float):
            scores = kept.cast(BOOL).where(scores, mask.cast(wide))
        return scores

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        return self._weighted(self._weights(self.scores(operands)[2]), operands)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        q, k, v, mask, *_ = _sample(draw, (2, 4, 5, 3), 2, 11, draw.special((2, 1, 5, 11)))
        k[0, :, 9:], v[0, :, 9:] = np.nan, np.inf
        yield cls(0.3, causal=True), [q, k, v, mask, np.array([4, -2]), np.array([9, 99])]
        positions = np.array([4, -2], np.int32), np.array([9, 99])
        yield cls(0.3, causal=True, left_window=3, streamed=True), [q, k, v, mask, *positions]
        mask = draw.rng.random((1, 2, 1, 19)) < 0.7
        operands = _sample(draw, (1, 2, 1, 9), 1, 19, mask)
        operands[4] -= 3
        yield cls(0.5, left_window=9, right_window=1, softcap=2.0), operands
        yield cls(1.0), _sample(draw, (1, 1, 2, 3), 1, 0, NO_MASK)
        for softmax, queries in ("plain", 2), ("guarded", 5):
            mask = np.arange(queries).reshape(1, 1, -1, 1) > np.arange(3)
            operands = _sample(draw, (1, 2, queries, 3), 2, 3, mask)
            operands[0][0, 0, 1] = np.nan
            yield cls(1.0, softmax=softmax), operands
            yield cls(1.0, softmax=softmax, streamed=True, rounds_factors=queries > 2), operands
        yield cls(0.2, rounds_weights=True), _sample(draw, (1, 2, 5, 3), 1, 7, NO_MASK)
        if draw.element == BF16:
            yield cls(0.25, streamed=True, bfp16=True), _sample(draw, (1, 2, 9, 16), 1, 11, NO_MASK)
        mask, kept = draw((1, 1, 5, 7)), np.tri(5, 7, 1, np.bool_)[None, None]
        operands = _sample(draw, (1, 2, 5, 3), 2, 7, mask)
        operands[1][0, 0, 5], mask[..., 5] = np.nan, -np.inf
        yield (
            cls(0.5, softmax="plain", sum_type=draw.element.name),
            [*operands, draw((1, 2, 1, 7)), kept],
        )
        yield cls(0.5, sum_type="f32", streamed=True), [*operands, kept.astype(np.int32)]


@operator
class FlashAttention(Attending):
    """`attention` with dropout of the weights, and the log of each query's sum of exp(score).

    That log-sum-exp is [batch, heads, queries], in at least f32, and -infinity for a query that
    sees no key. It is taken before dropout. The weights are dropped as `dropout` would, with this
    ratio and stream, from the whole [batch, heads, queries, keys], however the work is tiled.

    Its kernel holds the scores of one block of queries and keys at a time, and skips the keys
    that the window and the lengths hide from a whole block.
    """

    name = "flash_attention"
    operands = ("q", "k", "v", "mask", "offsets", "lengths", "stream")
    floors = {F16: 0.80}  # noqa: RUF012 (a ClassVar of the base class)
    dropout: float = 0.0

    def infer(self, operands: Specs) -> tuple[TensorSpec, ...]:
        require_stream(operands[6])
        require_ratio(self.dropout)
        y = self._output(operands, "2:i64")
        return y, TensorSpec(y.shape[:3], working_type(y.element))

    def reference(self, operands: Arrays) -> tuple[Array, ...]:
        if not self.dropout:
            return self._attended(operands)
        shape = (*operands[0].shape[:3], operands[1].shape[2])
        kept = kept_by_dropout(operands[6], shape, self.dropout)
        return self._attended(operands, kept / (1 - self.dropout))

    def kernel(self, operands: Sequence[Source], results: Sequence[Sink]) -> None:
        shape = (*operands[0].spec.shape[:3], operands[1].spec.shape[2])

        def dropped(weight: Scalar, index: Index) -> Scalar:
            kept = is_kept(operands[6], Scalar.of_index(linearize(index, shape)), self.dropout)
            return kept.select(weight * (1 / (1 - self.dropout)), 0)

        replace(self._softmax(operands), reweigh=dropped if self.dropout else None).write(*results)

    def decompose(self, operands: Sequence[Tensor]) -> tuple[Tensor, ...]:
        scores = self.scores(operands)[2]
        weights, _ = scores.graph.apply_all(
            Dropout(self.dropout), [self._weights(scores), operands[6]]
        )
        return self._weighted(weights, operands), scores.op("logsumexp", axes=(3,))

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        stream = np.array([3, 1000])
        operands = _sample(draw, (1, 1, 70, 3), 1, 100, NO_MASK)
        yield cls(0.4, causal=True, left_window=70, dropout=0.25), [*operands, stream]
        operands = _sample(draw, (1, 1, 3, 2), 1, 4, np.arange(3).reshape(1, 1, 3, 1) > 0)
        operands[0][0, 0, 1] = np.nan
        yield cls(1.0, right_window=1), [*operands, stream]
        yield cls(1.0, softcap=2.0, softmax="plain"), [*operands, stream]
        yield cls(0.7, streamed=True, rounds_factors=True, dropout=0.25), [*operands, stream]
        yield cls(1.0, softmax="guarded"), [*_sample(draw, (1, 1, 3, 2), 1, 4, operands[3]), stream]
