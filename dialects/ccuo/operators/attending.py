"""What the operators for scaled dot-product attention share."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ....support.errors import TegulaError
from ....support.ir.records import rarely_set
from ....support.python.frozen import frozen
from ....support.sizes import smaller
from ....support.tensors.elements import (
    BF16,
    BOOL,
    FLOATS,
    I32,
    I64,
    Array,
    TensorSpec,
)
from ..bases import Chain
from ..composite import Composite
from ..contract import Anchor, Arrays, Fusion, Source, Specs
from ..graph import Tensor
from ..kernels.online_softmax import OnlineSoftmax
from ..kernels.streamed_softmax import StreamedSoftmax
from ..named_axes import extents, require_multiple
from ..requirements import require_known
from ..tolerance import in_float64, roundoff
from .creation import counting, indices_along
from .linear import Matmul
from .positions import CausalMask, require_positions

_SOFTMAXES = "masked", "plain", "guarded"
USUAL_OPERANDS = 6  # Operands, after which `attention` may have further masks.
_FACTORS = 4  # Roundoffs of a score, whose slope is measured only in a few directions.
_PATTERNS = (
    "batch heads queries width",
    "batch key_heads keys width",
    "batch key_heads keys value_width",
    "batch? heads? queries? keys?:any",
    "batch?:i64",
    "batch?:i64",
)


def grouped_product(a: Tensor, b: Tensor) -> Tensor:
    """Each head of a times the head of b that its group shares, in the working type."""
    if not a.spec.rank == b.spec.rank == 4 or not b.shape[1] or a.shape[1] % b.shape[1]:
        raise TegulaError(f"the heads of {a.spec} are not in groups for those of {b.spec}")
    batch, heads, rows, width = a.shape
    groups = a.reshape((batch, b.shape[1], heads // b.shape[1] * rows, width))
    return a.graph.apply(Matmul(), groups, b).reshape((batch, heads, rows, b.shape[3]))


def weights_of(scores: Tensor) -> Tensor:
    """The softmax over the keys, with zeros for a query whose scores are all -infinity."""
    return scores.op("masked_softmax", scores.compare("ne", -math.inf), axis=scores.spec.rank - 1)


def normalized(scores: Array) -> tuple[Array, Array]:
    """The weights along the last axis, and the log of the sum that they were divided by."""
    peak = scores.max(-1, keepdims=True, initial=-np.inf)
    weights = np.exp(scores - np.where(peak == -np.inf, 0, peak))
    total = weights.sum(-1, keepdims=True)
    return weights / np.where(total == 0, 1, total), (peak + np.log(total))[..., 0]


@frozen
class Attending(Chain, Anchor, Composite):
    """What `attention` and `flash_attention` share."""

    fusion = Fusion.CONTRACTION
    scale: float
    causal: bool = False
    left_window: int = -1
    right_window: int = -1
    softcap: float = 0.0
    softmax: str = "masked"
    streamed: bool = rarely_set(False)
    rounds_factors: bool = rarely_set(False)

    @property
    def window(self) -> tuple[int, int]:
        return self.left_window, 0 if self.causal else self.right_window

    def completed(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        mask: Tensor | None = None,
        offsets: Tensor | int = 0,
        lengths: Tensor | None = None,
    ) -> list[Tensor]:
        """The first six operands, with those that hide nothing for any that are not given."""
        graph = q.graph
        mask = mask or graph.scalar(True, BOOL)
        offsets = offsets if isinstance(offsets, Tensor) else graph.scalar(offsets, I64)
        lengths = lengths or graph.scalar(math.prod(k.shape[2:3]), I64)
        mask = mask.reshape((1,) * (4 - mask.spec.rank) + mask.shape)
        return [q, k, v, mask, *(x.cast(I64).reshape((x.spec.count,)) for x in (offsets, lengths))]

    def _output(self, operands: Specs, *more: str) -> TensorSpec:
        if self.streamed:
            wide = (x.retyped(I64) if x.element == I32 else x for x in operands[4:USUAL_OPERANDS])
            operands = [*operands[:4], *wide, *operands[USUAL_OPERANDS:]]
        sizes = extents(self, operands, *_PATTERNS, *more)
        require_multiple(sizes, "heads", "key_heads")
        require_positions(-1, left_window=self.left_window, right_window=self.right_window)
        require_positions(0, keys=sizes["keys"])
        if operands[3].element not in (BOOL, *FLOATS):
            raise TegulaError(f"needs a mask of booleans or floats, but has {operands[3]}")
        if not 0 <= self.softcap < math.inf:
            raise TegulaError(f"needs a finite softcap of at least 0, but has {self.softcap}")
        require_known(self.softmax, _SOFTMAXES)
        return operands[0].reshaped((*operands[0].shape[:3], sizes["value_width"]))

    def operations(self, operands: Specs) -> int:
        """The two products, less the half that a causal mask hides if queries are the last keys."""
        (batch, heads, queries, width), (_, _, keys, value_width) = (
            operands[n].shape for n in (0, 2)
        )
        side = smaller(queries, keys)
        hidden = side * (side - 1) // 2 if self.causal else 0
        return 2 * batch * heads * (queries * keys - hidden) * (width + value_width)

    def _softmax(self, operands: Sequence[Source]) -> OnlineSoftmax:
        kind = StreamedSoftmax if self.streamed else OnlineSoftmax
        return kind(self, operands, rounds_factors=self.rounds_factors)

    def error_bound(self, operands: Arrays, expected: Array) -> Array:
        bound = super().error_bound(operands, expected)
        if not (self.rounds_factors and expected.size):
            return bound
        response = self._response(operands, expected.shape)
        terms = self._terms(operands) if expected.ndim == operands[0].ndim else 0
        return bound + roundoff(BF16) * (_FACTORS * response + 2 * terms)

    def _terms(self, operands: Arrays) -> Array:
        """The weighted sums of the values' magnitudes."""
        q, k, v, *others = map(in_float64, operands)
        with np.errstate(all="ignore"):
            sums = self.reference([q, k, np.abs(v), *others])
        return np.nan_to_num(sums[0] if isinstance(sums, tuple) else sums, posinf=0)

    def _attended(self, operands: Arrays, factors: Array | float = 1) -> tuple[Array, Array]:
        q, k, v, _, offsets, lengths = operands[:6]
        k, v = (np.repeat(x, q.shape[1] // k.shape[1], 1) for x in (k, v))
        scores = self._product(q, k.swapaxes(2, 3)) * self.scale
        scores = self.softcap * np.tanh(scores / self.softcap) if self.softcap else scores
        exists = np.arange(int(k.shape[2])) < lengths[:, None, None, None]
        near = CausalMask(q.shape[2], k.shape[2], self.left_window, self.right_window)
        near = replace(near, right_window=0) if self.causal else near
        seen = near.reference([offsets.astype(np.int64)])[:, None] & exists
        scores = self._masked_array(scores, operands)
        weights, log_sum = normalized(np.where(seen, scores, -np.inf))
        if self.softmax == "plain":
            weights = np.where(log_sum[..., None] == -np.inf, np.nan, weights)
        elif self.softmax == "guarded":
            weights = np.where(np.isfinite(log_sum[..., None]), weights, 0)
        return self._product(weights * factors, np.where(exists.swapaxes(2, 3), v, 0)), log_sum

    def _product(self, a: Array, b: Array) -> Array:
        return a @ b

    def _masked_array(self, scores: Array, operands: Arrays) -> Array:
        if (mask := operands[3]).dtype == np.bool_:
            return np.where(mask, scores, -np.inf)
        return np.where(mask == -np.inf, -np.inf, scores + mask)

    def _masked(self, scores: Tensor, operands: Sequence[Tensor]) -> Tensor:
        if (mask := operands[3]).element == BOOL:
            return mask.where(scores, -math.inf)
        return mask.compare("ne", -math.inf).where(scores + mask.cast(scores.element), -math.inf)

    def scores(self, operands: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Whole and in the working type: scaled, then capped, then masked."""
        (q, k, *_), (offsets, lengths) = operands, (x.cast(I64) for x in operands[4:USUAL_OPERANDS])
        scaled = grouped_product(q, k.transpose((0, 1, 3, 2))) * self.scale
        capped = scaled.op("softcap", cap=self.softcap) if self.softcap else scaled
        near = offsets.apply(CausalMask(q.shape[2], k.shape[2], *self.window))
        exists = counting(k, k.shape[2]) < lengths.reshape((*lengths.shape, 1, 1, 1))
        seen = exists & near.reshape((near.shape[0], 1, *near.shape[1:]))
        return scaled, capped, seen.where(self._masked(capped, operands), -math.inf)

    def _weights(self, scores: Tensor) -> Tensor:
        if self.softmax == "masked":
            return weights_of(scores)
        plain = scores.op("softmax", axis=3)
        return plain if self.softmax == "plain" else plain.op("isnan").where(0, plain)

    @staticmethod
    def _weighted(weights: Tensor, operands: Sequence[Tensor]) -> Tensor:
        v, lengths = operands[2], operands[5].cast(I64)
        exists = indices_along(v.graph, v.shape, 2) < lengths.reshape((*lengths.shape, 1, 1, 1))
        return grouped_product(weights, exists.where(v.widened(), 0)).cast(v.element)
