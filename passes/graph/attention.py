"""Recognises attention and rotary embeddings as exporters spell them."""

import math
from dataclasses import dataclass, field

import numpy as np

from ...dialects.ccuo.contract import Elementwise
from ...dialects.ccuo.folding import known_array, known_scalar
from ...dialects.ccuo.graph import Tensor
from ...dialects.ccuo.operators.arithmetic import Add, Div, Mul
from ...dialects.ccuo.operators.attention import Attention
from ...dialects.ccuo.operators.casts import Cast
from ...dialects.ccuo.operators.indexing import Gather
from ...dialects.ccuo.operators.lengths import MaskTail
from ...dialects.ccuo.operators.linear import Matmul
from ...dialects.ccuo.operators.positions import Rope
from ...dialects.ccuo.operators.shape import Broadcast, Concat, Reshape, Slice
from ...dialects.ccuo.operators.softmax import Softmax
from ...support.elements import F32, Shape
from ...support.shapes import with_axis
from .editing import operands_of, user_count
from .matching import either, op
from .rules import Decline, Match, rule
from .views import every, is_constant_along, repeats, unbroadcast

_ABSORBING = -1e30  # In f32, adding any score below 1e22 to this or to less changes nothing.
_STEPS = "add", "mul", "div", "select", "tanh"  # That may lie between a product and its softmax.


def _same_matrices(x: Tensor) -> Tensor:
    """x before conversions between floats of 16 bits or more, and reshapes of its leading axes."""
    while isinstance(x.contract, Cast | Reshape):
        (source,) = operands_of(x)
        is_fine = source.element.is_float and source.element.bits >= 16
        if source.shape[-2:] != x.shape[-2:] or not is_fine or user_count(source.value) > 1:
            break
        x = source
    return x


def _unscaled(x: Tensor) -> tuple[Tensor, float]:
    """The tensor and the number of which x is the product."""
    if isinstance(x.contract, Mul | Div):
        a, b = operands_of(x)
        for scaled, other in [(a, b), (b, a)][: 1 + x.contract.commutative]:
            if (number := known_scalar(other.value)) is not None and 0 < number < math.inf:
                return scaled, number if x.contract.commutative else 1 / number
    return x, 1


def _leads_to_product(x: Tensor) -> bool:
    x = _same_matrices(x)
    is_step = x.contract is not None and x.contract.name in _STEPS
    sources = (each for each in operands_of(x) if is_step and user_count(each.value) == 1)
    return isinstance(x.contract, Matmul) or any(map(_leads_to_product, sources))


@dataclass
class _Scores:
    """`scale` times the `product`, under any `softcap`, plus the `masks`. `shape` has four axes.

    The last mask comes first. Each is a term, or what is seen and a fill for the rest.
    """

    product: Tensor
    shape: Shape = ()
    scale: float = 1
    softcap: float = 0
    masks: list[tuple[Tensor, float | None]] = field(default_factory=list)

    def peel(self) -> None:
        """Take in the operators that lie between the matmul and the softmax, from the last."""
        while True:
            self.product = x = _same_matrices(self.product)
            if user_count(x.value) > 1:
                raise Decline("its scores have another user")
            if not self.shape and x.spec.rank == 4:
                self.shape = x.shape
            if isinstance(x.contract, Matmul):
                self.shape = self.shape or (1, math.prod(x.shape[:-2]), *x.shape[-2:])
                return
            self.product = self._before(x)

    def _before(self, x: Tensor) -> Tensor:
        operands, name = operands_of(x), x.contract and x.contract.name
        source, factor = _unscaled(x)
        if source != x:
            self.scale *= factor
            return source
        inner = next((x for x in operands if not self.softcap and _leads_to_product(x)), None)
        if inner and name == "tanh":  # c tanh(s) = c tanh(c s / c)
            self.softcap = self.scale
            return inner
        if inner and isinstance(x.contract, Add):
            term = operands[operands[0] == inner]
            scaled = term if self.scale == 1 else unbroadcast(term) * self.scale
            self.masks.append((scaled.broadcast(x.shape), None))
            return inner
        if inner and name == "select" and self.scale == 1:
            condition, if_true, if_false = operands
            fill = known_scalar((if_false if inner == if_true else if_true).value)
            if fill is not None and fill <= _ABSORBING and x.element.bits <= F32.bits:
                seen = unbroadcast(condition) if inner == if_true else ~unbroadcast(condition)
                self.masks.append((seen.broadcast(x.shape), fill))
                return inner
        raise Decline(f"its scores come through a '{name or 'input'}' that is no scale or mask")

    def mask(self) -> Tensor | None:
        total = None
        for mask, fill in reversed(self.masks):
            term = unbroadcast(mask.reshape(self.shape))
            if fill is None:
                total = total + term.widened() if total else term.widened()
            else:  # It absorbs a score, but must replace an earlier mask, which may be as low.
                total = term.where(total or term.graph.scalar(0, F32), fill)
        return total


def _softmax_behind(weights: Tensor) -> tuple[Tensor, str]:
    """The softmax's result, and which kind `attention` calls it."""
    kind, weights = "plain", _same_matrices(weights)
    if weights.contract and weights.contract.name == "select":
        condition, fill, inner = operands_of(weights)
        is_test = condition.contract and condition.contract.name == "isnan"
        if is_test and operands_of(condition) == [inner] and known_scalar(fill.value) == 0:
            kind, weights = "guarded", inner
    return weights, kind


def _before_tail(x: Tensor, axis: int, value: float) -> tuple[Tensor, Tensor | None]:
    """x before `value` was put past a run-time length on this one of its last axes, and that."""
    inner = _same_matrices(x)
    if inner.contract != MaskTail(inner.spec.rank + axis, value):
        return x, None
    whole, length = operands_of(inner)
    return whole, length


_PRODUCT = op("matmul", "weights", "v")


@rule(either(op("cast", _PRODUCT), _PRODUCT))
def attention(weights: Tensor, v: Tensor, match: Match) -> Tensor | None:
    (weights, length), (v, v_length) = _before_tail(weights, -1, 0), _before_tail(v, -2, 0)
    softmax, kind = _softmax_behind(weights)
    if softmax.contract != Softmax(softmax.spec.rank - 1) or match.root.element != v.element:
        return None
    if user_count(weights.value) > 1 or user_count(softmax.value) > 1 + (kind == "guarded"):
        raise Decline("its weights have another user")
    if not (weights.spec.count and v.spec.count):
        return None
    logits, logits_length = _before_tail(operands_of(softmax)[0], -1, -math.inf)
    if not length == v_length == logits_length:
        raise Decline("its scores, weights and values do not end at one run-time length")
    scores = _Scores(logits)
    scores.peel()
    (q, q_scale), (turned, k_scale) = map(_unscaled, operands_of(scores.product))
    if q.element != v.element or not q.spec.count:
        raise Decline("its queries and values differ in their type, or are empty")
    q, turned, v = (x.reshape((*scores.shape[:2], *x.shape[-2:])) for x in (q, turned, v))
    k = turned.transpose((0, 1, 3, 2))
    group = math.gcd(repeats(k, 1), repeats(v, 1))
    k, v = (every(x, (1, group, 1, 1)) for x in (k, v))
    contract = Attention(scores.scale * q_scale * k_scale, softcap=scores.softcap, softmax=kind)
    y = q.graph.apply(contract, *contract.completed(q, k, v, scores.mask(), lengths=length))
    if length and kind == "plain":  # A sum over no keys at all is 0, not NaN.
        y = (length > 0).where(y, 0)
    return y.reshape(match.root.shape)


def _half_of(x: Tensor, half: Tensor) -> int | None:
    """Which half of x's last axis this is."""
    rank, cut = x.spec.rank, half.contract
    if not isinstance(cut, Slice) or operands_of(half) != [x] or set(cut.steps) != {1}:
        return None
    pairs = x.shape[-1] // 2
    is_half = x.shape == with_axis(half.shape, rank - 1, 2 * pairs) and half.shape[-1] == pairs
    return {0: 0, pairs: 1}.get(cut.starts[-1]) if is_half and pairs else None


def _has_equal_halves(table: Tensor) -> bool:
    contract, operands, last = table.contract, operands_of(table), table.spec.rank - 1
    if table.shape[-1:] in ((), (1,)):
        return True
    if (array := known_array(table.value)) is not None:
        first, second = np.split(array, 2, -1)
        return np.array_equal(first, second)
    if contract == Concat(last):
        return len(operands) == 2 and operands[0] == operands[1]
    if isinstance(contract, Elementwise | Broadcast):
        return all(map(_has_equal_halves, operands))
    keeps_rows = isinstance(contract, Reshape) or (
        isinstance(contract, Slice) and contract.steps[-1] == 1
    )
    keeps_rows |= isinstance(contract, Gather) and contract.axis < operands[0].spec.rank - 1
    return (
        keeps_rows and operands[0].shape[-1:] == table.shape[-1:] and _has_equal_halves(operands[0])
    )


def _rotated(x: Tensor, first: Tensor, second: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """The tables have the shape of a half."""
    if x.spec.rank != 4 or (_half_of(x, first), _half_of(x, second)) != (0, 1):
        raise Decline("it does not turn the two halves of the last of four axes")
    for order in (0, 1, 2, 3), (0, 2, 1, 3):
        if all(is_constant_along(table, order[1]) for table in (cos, sin)):
            tables = [unbroadcast(table).transpose(order) for table in (cos, sin)]
            shape = max(t.shape[0] for t in tables), first.shape[order[2]], first.shape[3]
            tables = [t.reshape((t.shape[0], *t.shape[2:])).broadcast(shape) for t in tables]
            return x.graph.apply(Rope(), x.transpose(order), *tables).transpose(order)
    raise Decline("its tables differ from head to head")


def _first_half(table: Tensor) -> Tensor:
    stored, shape = unbroadcast(table), with_axis(table.shape, 3, table.shape[3] // 2)
    return stored.apply(Slice.leading(tuple(map(min, stored.shape, shape)))).broadcast(shape)


_TURNED = op("concat", op("neg", "second"), "first", axis=3)


@rule(op("add", op("mul", "x", "cos"), op("mul", _TURNED, "sin")))
def rope(x: Tensor, first: Tensor, second: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """x cos + (-second half, first half) sin."""
    if _half_of(x, first) != 0 or not (_has_equal_halves(cos) and _has_equal_halves(sin)):
        raise Decline("its tables are not known to be the same for both halves")
    return _rotated(x, first, second, _first_half(cos), _first_half(sin))


@rule(
    op(
        "concat",
        op("sub", op("mul", op("slice", "x", name="first"), "cos"), op("mul", "second", "sin")),
        op("add", op("mul", "second", "cos"), op("mul", "first", "sin")),
        axis=3,
    )
)
def rope_by_halves(x: Tensor, first: Tensor, second: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return _rotated(x, first, second, cos, sin)
