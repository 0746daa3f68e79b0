"""Choosing the next token. Sums over a vocabulary are kept in f64, so that back ends agree."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.sizes import at_most, larger, require_at_most, smaller
from ....support.tensors.elements import BOOL, F64, FLOATS, I64, Array, TensorSpec
from ..composite import Composite
from ..contract import Arrays, Draw, Sample, Specs
from ..graph import Tensor
from ..named_axes import extents
from ..ops import operator
from .creation import counting
from .indexing import checked
from .rearranging import padded_to, sliced
from .sorting import Argsort, Topk


def best_first(logits: Array) -> Array:
    return Argsort(logits.ndim - 1, descending=True).reference([logits])


def _keeping(logits: Array, kept: Array) -> Array:
    """`kept` is in the order of `best_first`."""
    mask = np.zeros(logits.shape, np.bool_)
    np.put_along_axis(mask, best_first(logits), kept, 1)
    return np.where(mask, logits.astype(np.float64), -np.inf)


def _put_back(logits: Tensor, tokens: Tensor, values: Tensor) -> Tensor:
    nothing = logits.graph.scalar(-math.inf, logits.element).broadcast(logits.shape)
    return nothing.op("scatter_elements", tokens, values, axis=1)


def _uniforms(draw: Draw, *shape: int) -> Array:
    return draw.rng.random(shape, np.float32)


@operator
class TopKFilter(Composite):
    """Logits [batch, vocabulary], with -infinity for all but the k greatest of each row.

    Of equal logits the earlier token is kept. NaN counts as the greatest.
    """

    name = "top_k_filter"
    operands = ("logits",)
    elements = FLOATS
    k: int

    def infer(self, operands: Specs) -> TensorSpec:
        extents(self, operands, "batch vocabulary")
        if self.k < 1:
            raise TegulaError(f"must keep at least one token, but k is {self.k}")
        return operands[0]

    def reference(self, operands: Arrays) -> Array:
        return _keeping(operands[0], np.arange(int(operands[0].shape[1])) < self.k)

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        (logits,) = operands
        if at_most(logits.shape[1], self.k):
            return logits
        values, tokens = logits.graph.apply_all(Topk(1, smaller(self.k, logits.shape[1])), operands)
        return _put_back(logits, tokens, values)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(7), [draw.special((3, 19))]
        yield cls(7), [draw((2, 3))]
        yield cls(1), [draw((0, 3))]


@operator
class TopPFilter(Composite):
    """Logits [batch, vocabulary], with -infinity outside the fewest tokens whose chance reaches p.

    In the order of `top_k_filter`, a token is kept if the softmax of those before it sums to less
    than p. The first is always kept, and alone if its logit is not finite. A p of 1 keeps all.
    """

    name = "top_p_filter"
    operands = ("logits",)
    elements = FLOATS
    p: float

    def infer(self, operands: Specs) -> TensorSpec:
        extents(self, operands, "batch vocabulary")
        if not 0 <= self.p <= 1:
            raise TegulaError(f"needs a p from 0 to 1, but has {self.p}")
        return operands[0]

    def reference(self, operands: Arrays) -> Array:
        (logits,) = operands
        ordered = np.take_along_axis(logits, best_first(logits), 1).astype(np.float64)
        sums = np.exp(ordered - ordered[:, :1]).cumsum(1)
        kept = np.ones(logits.shape, np.bool_)
        kept[:, 1:] = (sums[:, :-1] < self.p * sums[:, -1:]) | (self.p == 1)
        return _keeping(logits, kept)

    def operations(self, operands: Specs) -> int:
        return Argsort(1).operations(operands) + 4 * operands[0].count

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        (logits,), size = operands, operands[0].shape[1]
        if self.p == 1:
            return logits
        ordered, tokens = logits.graph.apply_all(Topk(1, size), operands)
        weights = (ordered.cast(F64) - sliced(padded_to(ordered, 1, 1), 1, 0, 1).cast(F64)).op(
            "exp"
        )
        before = weights.op("cumsum", axis=1, exclusive=True)
        total = sliced(padded_to(before + weights, 1, 1), 1, larger(size - 1, 0), 1)
        kept = (before < total * self.p) | (counting(logits, size) < 1)
        return _put_back(logits, tokens, kept.where(ordered, -math.inf))

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        logits = np.concatenate([draw((2, 19)), draw.special((2, 19)), draw((1, 1)).repeat(19, 1)])
        yield cls(0.9), [logits]
        yield cls(1.0), [draw.special((1, 5))]
        yield cls(0.0), [draw((2, 0))]


@operator
class SampleCategorical(Composite):
    """An i64 token for each row of weights [batch, vocabulary], with a chance in proportion.

    The uniforms, [batch] of any float type and from 0 to below 1, are the randomness. The token is
    the first of positive weight at which the running sum exceeds uniform * total, or failing that
    the last of positive weight, or 0. A weight that is negative or NaN counts as 0.
    """

    name = "sample_categorical"
    operands = ("weights", "uniforms")
    elements = FLOATS
    typed_operand = 0

    def infer(self, operands: Specs) -> TensorSpec:
        _require_draws(extents(self, operands, "batch vocabulary", "batch:any"), operands[1])
        return operands[1].retyped(I64)

    def reference(self, operands: Arrays) -> Array:
        tokens = np.zeros(len(operands[1]), np.int64)
        for b, (row, uniform) in enumerate(
            zip(*(x.astype(np.float64) for x in operands), strict=True)
        ):
            if (possible := np.flatnonzero(row > 0)).size:
                sums = row[possible].cumsum()
                tokens[b] = possible[np.searchsorted(sums[:-1], uniform * sums[-1], "right")]
        return tokens

    def operations(self, operands: Specs) -> int:
        return 2 * operands[0].count

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        weights, uniforms = operands
        (batch, size), possible = weights.shape, weights > 0
        sums = possible.where(weights.cast(F64), 0).op("cumsum", axis=1)
        tokens = counting(weights, size)
        beyond = sums > uniforms.cast(F64).reshape((batch, 1)) * sliced(sums, 1, size - 1, 1)
        first = (possible & beyond).where(tokens, size).reduce("min", [1])
        return first.op("minimum", possible.where(tokens, 0).reduce("max", [1]))

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), [draw((5, 19)), np.array([0, 0.3, 0.9, 1, np.nan], np.float32)]
        yield cls(), [draw.special((19, 3)), _uniforms(draw, 19)]
        yield cls(), [draw((0, 3)), _uniforms(draw, 0)]


def _require_draws(sizes: dict[str, int], uniforms: TensorSpec) -> None:
    require_at_most(1, sizes["vocabulary"], "cannot choose from a vocabulary of 0")
    if uniforms.element not in FLOATS:
        raise TegulaError(f"needs uniforms of floats, but has {uniforms}")


@operator
class SpeculativeVerify(Composite):
    """Accepts a draft model's tokens in such a way that the result follows the target model.

    The n drafted tokens are [batch, n], the chances q that they were drawn with [batch, n,
    vocabulary], the target's chances p [batch, n + 1, vocabulary], and the uniforms [batch, n + 1].
    Token i is accepted if uniform i times its q is below its p, and all before it were. One more
    token is then drawn, by `sample_categorical` with the last uniform: from max(p - q, 0) at the
    first rejection, or from p if that is all zeros or if none was rejected (Leviathan, Kalman and
    Matias, 2023).

    The results are the tokens, [batch, n + 1] padded with -1, and their counts, from 1 to n + 1. A
    negative drafted token counts from the end. One that is out of range is an error at run time.
    """

    name = "speculative_verify"
    operands = ("draft", "target", "tokens", "uniforms")
    elements = FLOATS
    typed_operand = 0

    def infer(self, operands: Specs) -> tuple[TensorSpec, ...]:
        patterns = "batch n vocabulary", "batch steps vocabulary", "batch n:i64", "batch steps:any"
        _require_draws(sizes := extents(self, operands, *patterns), operands[3])
        if sizes["steps"] != sizes["n"] + 1:
            rule = f"the target's chances for {sizes['n']} drafted tokens and one more"
            raise TegulaError(f"needs {rule}, but has {operands[1]}")
        return operands[3].retyped(I64), TensorSpec((sizes["batch"],), I64)

    def reference(self, operands: Arrays) -> tuple[Array, ...]:
        draft, target, uniforms = (operands[n].astype(np.float64) for n in (0, 1, 3))
        drafted, result = checked(operands[2], target.shape[2]), np.full(uniforms.shape, -1)
        for b, (q, p, u) in enumerate(zip(draft, target, uniforms, strict=True)):
            n = 0
            while n < len(q) and u[n] * q[n, drafted[b, n]] < p[n, drafted[b, n]]:
                n += 1
            weights = p[n] - q[n] if n < len(q) and (p[n] > q[n]).any() else p[n]
            result[b, :n] = drafted[b, :n]
            (result[b, n],) = SampleCategorical().reference([weights[None], u[-1:]])
        return result, (result >= 0).sum(1)

    def operations(self, operands: Specs) -> int:
        batch, drafted, vocabulary = operands[0].shape
        return batch * (2 * drafted + 3 * vocabulary)

    def index_limits(self, operands: Specs) -> dict[int, int]:
        return {2: operands[0].shape[2]}

    def decompose(self, operands: Sequence[Tensor]) -> tuple[Tensor, ...]:
        draft, target, tokens, uniforms = operands
        (batch, n, size), steps = draft.shape, counting(draft, draft.shape[1] + 1)
        column = tokens.reshape((batch, n, 1))
        q, p = (
            sliced(x, 1, 0, n).op("gather_elements", column, axis=2).cast(F64)
            for x in (draft, target)
        )
        passes = sliced(uniforms, 1, 0, n).cast(F64) * q.reshape(tokens.shape) < p.reshape(
            tokens.shape
        )
        accepted = passes.where(n, counting(draft, n)).reduce("min", [1]).op("minimum", n)
        place = accepted.reshape((batch, 1))

        def row(chances: Tensor, step: Tensor) -> Tensor:
            return chances.op("gather_nd", step, batch_axes=1).cast(F64)

        weights = row(target, place)
        if n:
            excess = weights - row(padded_to(draft, 1, 1), place.op("minimum", larger(n - 1, 0)))
            has_excess = (excess > 0).cast("ui8").reduce("max", [1], keepdims=True).cast(BOOL)
            weights = (has_excess & (place < n)).where(excess, weights)
        extra = weights.op("sample_categorical", sliced(uniforms, 1, n, 1).reshape((batch,)))
        kept = (tokens < 0).where(tokens + size, tokens).op("pad", before=(0, 0), after=(0, 1))
        rest = steps.compare("eq", place).where(extra.reshape((batch, 1)), -1)
        return (steps < place).where(kept, rest), accepted + 1

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        draft, target = abs(draw((9, 2, 5))), abs(draw((9, 3, 5)))
        target[0], target[1, 0], draft[2] = 0, np.nan, draft.max() + target.max()
        yield cls(), [draft, target, draw.rng.integers(-5, 5, (9, 2)), _uniforms(draw, 9, 3)]
        yield (
            cls(),
            [draft[:, :0], target[:, :1], np.zeros((9, 0), np.int64), _uniforms(draw, 9, 1)],
        )
