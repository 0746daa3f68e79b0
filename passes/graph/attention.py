"""Recognises attention as exporters spell it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from ...dialects.ccuo.folding import known_scalar
from ...dialects.ccuo.graph import Tensor
from ...dialects.ccuo.operators.arithmetic import Add, Div, Mul, Select, Tanh
from ...dialects.ccuo.operators.attention import Attention
from ...dialects.ccuo.operators.casts import Cast
from ...dialects.ccuo.operators.lengths import MaskTail
from ...dialects.ccuo.operators.linear import Matmul
from ...dialects.ccuo.operators.shape import Broadcast, Reshape
from ...dialects.ccuo.operators.softmax import Softmax
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.ccuo.tolerance import working_type
from ...support.sizes import at_most, is_static, smaller
from ...support.sizes.size import static_factor
from ...support.tensors.elements import BF16, F16, I64, Element, Shape
from .editing import operands_of, user_count
from .matching import either, op
from .rules import Decline, Match, rule
from .views import every, repeats, unbroadcast

_MOST_TERMS = 4  # Added masks, each of which the kernel reads for every score.
_MOST_SCALE = 2.0**32  # The kernel scales the queries, not their products, and must not overflow.


def _keeps_matrices(x: Tensor, element: Element) -> bool:
    """Whether it only reshapes leading axes, or converts as attention on `element` does anyway.

    Any other conversion is a rounding, or a precision, that the model has asked for.
    """
    if isinstance(x.contract, Reshape):
        return operands_of(x)[0].shape[-2:] == x.shape[-2:]
    own = element, working_type(element)
    return x.contract in tuple(map(Cast, own)) and operands_of(x)[0].element in own


def _same_matrices(x: Tensor, element: Element) -> Tensor:
    while _keeps_matrices(x, element) and user_count(operands_of(x)[0].value) == 1:
        (x,) = operands_of(x)
    return x


def _unscaled(x: Tensor) -> tuple[Tensor, float]:
    """The tensor and the number of which x is the product."""
    if isinstance(x.contract, Mul | Div):
        a, b = operands_of(x)
        for scaled, other in [(a, b), (b, a)][: 1 + x.contract.commutative]:
            if (number := known_scalar(other.value)) is not None and 0 < number < math.inf:
                return scaled, number if x.contract.commutative else 1 / number
    return x, 1


def _earlier_scores(x: Tensor, element: Element) -> list[Tensor]:
    """The operands that may hold the scores, the likeliest first, if x is a step of attention."""
    contract, operands = x.contract, operands_of(x)
    if isinstance(contract, Add | Select) and operands[-2] != operands[-1]:
        return sorted(operands[-2:], key=lambda each: isinstance(each.contract, Broadcast | None))
    is_tail = contract == MaskTail(x.spec.rank - 1, -math.inf)
    keeps_rows = isinstance(contract, Reshape) and operands[0].shape[-1:] == x.shape[-1:]
    if is_tail or keeps_rows or isinstance(contract, Tanh) or _keeps_matrices(x, element):
        return operands[:1]
    source, _ = _unscaled(x)
    return [] if source == x else [source]


def _steps_to(logits: Tensor, element: Element) -> list[Tensor]:
    """A matmul, and each value from there to the logits. None has another user."""
    user_of: dict[Tensor, Tensor | None] = {logits: None}
    waiting, obstacle = [logits], ""
    while waiting:
        x = waiting.pop()
        if user_count(x.value) > 1:
            obstacle = obstacle or "its scores have another user"
        elif isinstance(x.contract, Matmul):
            steps = [x]
            while user := user_of[steps[-1]]:
                steps.append(user)
            return steps
        elif sources := dict.fromkeys(_earlier_scores(x, element), x):
            user_of |= sources
            waiting += reversed(sources)
        else:
            name = x.contract.name if x.contract else "input"
            obstacle = obstacle or f"its scores come through a '{name}' that is no scale or mask"
    raise Decline(obstacle)


@dataclass
class _Scores:
    """`scale` times a product, under any `softcap`, and masked as `attention` has it.

    A score that is `kept` has the `terms` added in turn, and then the `mask`, since their sum would
    round differently. Elsewhere the `mask` is what the steps make of the score's replacement.
    """

    shape: Shape
    scale: float = 1
    softcap: float = 0
    mask: Tensor | None = None
    terms: list[Tensor] = field(default_factory=list[Tensor])
    kept: Tensor | None = None
    sum_type: Element | None = None
    length: Tensor | None = None

    @staticmethod
    def after(steps: Sequence[Tensor]) -> "_Scores":
        *batch, queries, keys = steps[0].shape
        alike = (x.shape for x in reversed(steps) if x.shape[2:] == (queries, keys))
        shapes = (shape for shape in alike if is_static(shape[1]))
        heads = static_factor(matrices := math.prod(batch))  # Unlike the batch, they cannot be 0.
        scores = _Scores(next(shapes, (matrices // heads, heads, queries, keys)))
        for before, x in pairwise(steps):
            scores._take(before, x)
        return scores

    def _take(self, before: Tensor, x: Tensor) -> None:
        operands = operands_of(x)
        match x.contract:
            case Reshape():
                pass
            case Cast():
                self.mask = self.mask and self.mask.cast(x.element)
                if self.sum_type and x.element.bits < self.sum_type.bits:
                    if self.terms:
                        raise Decline(f"only the last of its masked sums is rounded to {x.element}")
                    self.sum_type = x.element
            case _ if self.length:
                raise Decline("its scores change after their tail is hidden")
            case MaskTail():
                self.length = operands[1]
            case Select():
                self._replace(operands[0], operands[1:], before)
            case Tanh():
                if self.mask or self.softcap:
                    raise Decline("its scores come through a 'tanh' after a mask or a softcap")
                self.softcap = 1
            case _ if self.sum_type not in (None, x.element):
                raise Decline(f"its masked scores are rounded to {self.sum_type}, and then change")
            case Add():
                self._add(self._compact(operands[operands[0] == before]))
            case _:  # c tanh(s) = c tanh(c s / c)
                assert x.contract
                _, factor = _unscaled(x)
                self.scale, self.softcap = self.scale * factor, self.softcap * factor
                number = operands[operands[0] == before].number
                self.mask = self.mask and self.mask.combine(x.contract, number)
                self.terms = [term.combine(x.contract, number) for term in self.terms]

    def _add(self, term: Tensor) -> None:
        if self.mask and self.sum_type:
            self.terms.append(self.mask)
            term = self.kept.where(term, self.mask + term) if self.kept else term
        elif self.mask:  # It is still 0 wherever a score is kept.
            term = self.mask + term
        if len(self.terms) >= _MOST_TERMS:
            raise Decline(f"its scores have more than {_MOST_TERMS} masks added")
        self.mask, self.sum_type = term, term.element

    def _replace(self, condition: Tensor, sides: Sequence[Tensor], before: Tensor) -> None:
        seen, is_first = self._compact(condition), sides[0] == before
        seen = seen if is_first else ~seen
        fill = self._compact(sides[1] if is_first else sides[0])
        self.mask = seen.where(self.mask or 0, fill)
        self.kept = self.kept & seen if self.kept else seen

    def _compact(self, x: Tensor) -> Tensor:
        return unbroadcast(x.reshape(self.shape))

    def attention(self, q: Tensor, k: Tensor, v: Tensor, softmax: str) -> Tensor:
        factors = self.scale, self.softcap or 1
        if not all(1 / _MOST_SCALE <= factor <= _MOST_SCALE for factor in factors):
            raise Decline(f"its scale of {self.scale:g} is too far from 1")
        sum_type = (self.sum_type or working_type(q.element)).name if self.mask else ""
        contract = Attention(self.scale, softcap=self.softcap, softmax=softmax, sum_type=sum_type)
        mask = self.mask and self.mask.widened()
        operands = contract.completed(q, k, v, mask, lengths=self.length)
        further = *map(Tensor.widened, self.terms), *filter(None, [self.kept])
        return q.graph.apply(contract, *operands, *further)


def _softmax_behind(weights: Tensor, element: Element) -> tuple[Tensor, str]:
    """The softmax's result, and which kind `attention` calls it."""
    kind, weights = "plain", _same_matrices(weights, element)
    if isinstance(weights.contract, Select):
        condition, fill, inner = operands_of(weights)
        is_test = condition.contract and condition.contract.name == "isnan"
        if is_test and operands_of(condition) == [inner] and known_scalar(fill.value) == 0:
            kind, weights = "guarded", inner
    return weights, kind


def _before_tail(x: Tensor, axis: int) -> tuple[Tensor, Tensor | None]:
    """x before zeros were put past a run-time length on this one of its last axes, and that."""
    inner = _same_matrices(x, x.element)
    if inner.contract != MaskTail(inner.spec.rank + axis, 0):
        return x, None
    whole, length = operands_of(inner)
    return whole, length


def _before_widening(x: Tensor) -> Tensor:
    if isinstance(x.contract, Cast):
        (source,) = operands_of(x)
        if source.element in (F16, BF16) and x.contract == Cast(working_type(source.element)):
            return source
    return x


_PRODUCT = op("matmul", "weights", "v")


@rule(either(op("cast", _PRODUCT, saturate=False), _PRODUCT))
def attention(weights: Tensor, v: Tensor, match: Match) -> Tensor | None:
    element = v.element
    if match.root.element != element or not (weights.spec.count and v.spec.count):
        return None
    (weights, length), (v, v_length) = _before_tail(weights, -1), _before_tail(v, -2)
    softmax, kind = _softmax_behind(weights, element)
    if softmax.contract != Softmax(softmax.spec.rank - 1):
        return None
    softmax_users = 2 if kind == "guarded" else 1
    if user_count(weights.value) > 1 or user_count(softmax.value) > softmax_users:
        raise Decline("its weights have another user")
    v = _before_widening(v)  # PyTorch exports attention on 16 bits in f32 from its mask on.
    steps = _steps_to(operands_of(softmax)[0], v.element)
    if steps[0].shape[-2:] != softmax.shape[-2:]:
        raise Decline("the rows of its scores are grouped anew before the softmax")
    products = steps[0].value.owner, *match.ops
    if any(isinstance(each, OperatorOp) and each.annotations for each in products):
        raise Decline("one of its matmuls has annotations, which would be lost")
    (q, q_scale), (turned, k_scale) = map(_unscaled, operands_of(steps[0]))
    if q.element not in (v.element, element) or not q.spec.count:
        raise Decline("its queries and values differ in their type, or are empty")
    if any(x.element not in (q.element, working_type(q.element)) for x in steps):
        raise Decline(f"its scores are rounded to {v.element}")
    scores = _Scores.after(steps)
    if not length == v_length == scores.length:
        raise Decline("its scores, weights and values do not end at one run-time length")
    scores.scale *= q_scale * k_scale
    q, turned, v = (x.reshape((*scores.shape[:2], *x.shape[-2:])) for x in (q, turned, v))
    k = turned.transpose((0, 1, 3, 2))
    group = math.gcd(repeats(k, 1), repeats(v, 1))
    k, v = (every(x, (1, group, 1, 1)) for x in (k, v))
    y = scores.attention(q.cast(element), k.cast(element), v.cast(element), kind)
    if not (length or at_most(smaller(q.shape[2], 1), k.shape[2])):
        length = y.graph.scalar(k.shape[2], I64)
    if length and kind == "plain":  # A sum over no keys at all is 0, not NaN.
        y = (length > 0).where(y, 0)
    return y.reshape(match.root.shape)
