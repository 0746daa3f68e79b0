"""Fuses what exporters spell out in primitives into the operators that it stands for."""

import math
from dataclasses import dataclass

from xdsl.ir import Operation

from ...dialects.ccuo.graph import Tensor
from ...dialects.ccuo.operators.activations import Gelu, GeluTanh, Silu, Swiglu
from ...dialects.ccuo.operators.norms import Layernorm, Rmsnorm
from ...dialects.ccuo.operators.reductions import Reduce, ReduceMean
from ...dialects.ccuo.operators.softmax import LogSoftmax, Softmax
from ...dialects.ccuo.ops import OperatorOp
from ...support.sizes import is_static
from ...support.tensors.elements import F32, F64
from .attention import attention
from .decompose import ExpandComposite
from .matching import Found, Like, Matcher, Misses, either, op, scalar
from .quantized import QUANTIZED
from .rope import rope, rope_by_halves
from .rules import Decline, RuleSet, rule

_ERF = op("erf", either(op("div", "x", math.sqrt(2)), op("mul", "x", math.sqrt(0.5))))
_CUBE = either(op("pow", "x", 3), op("mul", op("mul", "x", "x"), "x"))
_TANH = op("tanh", op("mul", op("add", "x", op("mul", _CUBE, 0.044715)), math.sqrt(2 / math.pi)))


def _halved_gate(step: Matcher) -> Matcher:
    """x (1 + step) / 2."""
    gate = op("add", step, 1, one_use=True)
    return either(
        op("mul", op("mul", "x", gate, one_use=True), 0.5),
        op("mul", op("mul", "x", 0.5), gate),
        op("mul", "x", op("mul", gate, 0.5, one_use=True)),
    )


_ERFC = op("erfc", op("mul", op("neg", "x"), math.sqrt(0.5)))


@rule(either(_halved_gate(_ERF), op("mul", op("mul", "x", 0.5), _ERFC)))
def gelu(x: Tensor) -> Tensor:
    return x.apply(Gelu())


@rule(_halved_gate(_TANH))
def gelu_tanh(x: Tensor) -> Tensor:
    return x.apply(GeluTanh())


@rule(op("mul", "x", op("sigmoid", either("x", op("mul", "x", scalar("alpha"))), one_use=True)))
def silu(x: Tensor, alpha: Tensor | None) -> Tensor:
    return x.apply(Silu(alpha.number if alpha else 1.0))


@rule(op("mul", op("silu", "gate", name="opened", one_use=True), "value"))
def swiglu(gate: Tensor, opened: Tensor, value: Tensor) -> Tensor | None:
    assert isinstance(opened.contract, Silu)
    return None if value == opened else gate.graph.apply(Swiglu(opened.contract.alpha), gate, value)


_SUM = op("reduce", "x", combiner="add", name="total", one_use=True)


@rule(op("div", either(_SUM, op("reshape", _SUM, one_use=True)), scalar("count")))
def mean(x: Tensor, total: Tensor, count: Tensor) -> Tensor | None:
    assert isinstance(total.contract, Reduce)
    terms = math.prod(x.shape[axis] for axis in total.contract.axes)
    if x.element not in (F32, F64) or not is_static(terms) or not 0 < terms == count.number:
        return None
    return x.apply(ReduceMean(total.contract.axes)).reshape(count.shape)


def _mean(of: Like, name: str) -> Matcher:
    """A mean that keeps its axes."""
    return op("reshape", op("reduce_mean", of, name=name), name=f"kept_{name}")


def _square(name: str) -> Matcher:
    return either(op("pow", name, 2), op("mul", name, name))


def _root(variance: Matcher) -> Matcher:
    return op("sqrt", op("add", variance, scalar("epsilon")))


def _inverse_root(variance: Matcher) -> Matcher:
    root, shifted = _root(variance), op("add", variance, scalar("epsilon"))
    return op("broadcast", either(op("rsqrt", shifted), op("reciprocal", root), op("div", 1, root)))


def _normalized(x: Like, variance: Matcher) -> Matcher:
    return either(
        op("div", x, op("broadcast", _root(variance))), op("mul", x, _inverse_root(variance))
    )


def _scaled_at_once(x: Like, variance: Matcher, *, one_use: bool = False) -> Matcher:
    """As Flax has it: the scale is first joined to the inverse of the root."""
    factor = op("mul", _inverse_root(variance), op("broadcast", "scale"), one_use=True)
    return op("mul", x, factor, one_use=one_use)


def _first_axis(x: Tensor, *statistics: tuple[Tensor, Tensor]) -> int:
    """The first of the last axes, which each statistic is taken over and is then kept with."""
    axis, rank = statistics[0][0].spec.rank, x.spec.rank
    over_last = ReduceMean(tuple(range(axis, rank)))
    if axis == rank or any(mean.contract != over_last for mean, _ in statistics):
        raise Decline("its statistics are not all over the last axes")
    if any(kept.shape != x.shape_keeping(range(axis, rank)) for _, kept in statistics):
        raise Decline("its statistics do not line up with the rows that they are of")
    return axis


_CENTRED = op("sub", "x", op("broadcast", _mean("x", "mean")), name="centred")
_MOMENTS = op("sub", op("reduce_mean", _square("x"), name="variance"), _square("mean"))
_VARIANCE = either(
    _mean(_square("centred"), "variance"),
    op("reshape", op("maximum", _MOMENTS, 0), name="kept_variance"),
)
_SCALED = either(
    op("mul", _normalized(_CENTRED, _VARIANCE), op("broadcast", "scale"), one_use=True),
    _scaled_at_once(_CENTRED, _VARIANCE, one_use=True),
)


@rule(op("add", _SCALED, op("broadcast", "bias")))
def layernorm(
    x: Tensor,
    mean: Tensor,
    kept_mean: Tensor,
    variance: Tensor,
    kept_variance: Tensor,
    epsilon: Tensor,
    scale: Tensor,
    bias: Tensor,
) -> Tensor:
    axis = _first_axis(x, (mean, kept_mean), (variance, kept_variance))
    if not scale.shape == bias.shape == x.shape[axis:]:
        raise Decline(f"its scale and bias are not of the shape {list(x.shape[axis:])}")
    return x.graph.apply(Layernorm(axis, epsilon.number), x, scale, bias)


_MEAN_SQUARE = _mean(_square("x"), "variance")


@rule(either(_normalized("x", _MEAN_SQUARE), _scaled_at_once("x", _MEAN_SQUARE)))
def rmsnorm(
    x: Tensor, variance: Tensor, kept_variance: Tensor, epsilon: Tensor, scale: Tensor | None
) -> Tensor | None:
    axis = _first_axis(x, (variance, kept_variance))
    if _is_centred(x):
        return None  # It may be part of a layer norm.
    if scale and scale.shape != x.shape[axis:]:
        raise Decline(f"its scale is not of the shape {list(x.shape[axis:])}")
    scale = scale or x.graph.scalar(1, x.element).broadcast(x.shape[axis:])
    return x.graph.apply(Rmsnorm(axis, epsilon.number), x, scale)


def _is_centred(x: Tensor) -> bool:
    return any(_CENTRED.ways(x.value, "", Found(), Misses()))


@rule(op("mul", op("rmsnorm", "x", 1, name="norm", one_use=True), op("broadcast", "scale")))
def rmsnorm_scale(x: Tensor, norm: Tensor, scale: Tensor) -> Tensor | None:
    assert isinstance(norm.contract, Rmsnorm)
    is_row = scale.shape == x.shape[norm.contract.axis :]
    return x.graph.apply(norm.contract, x, scale) if is_row else None


def _kept(combiner: str, of: Like, name: str) -> Matcher:
    reduced = op("reduce", of, combiner=combiner, name=name)
    return op("reshape", reduced, name=f"kept_{name}")


_SHIFTED = op("sub", "x", op("broadcast", _kept("max", "x", "peak")), name="shifted")


def _axis_of_line(x: Tensor, *statistics: tuple[Tensor, Tensor]) -> int:
    """The one axis that each statistic is taken along, and that it is then kept with."""
    axes = {s.contract.axes if isinstance(s.contract, Reduce) else () for s, _ in statistics}
    if len(axes) > 1 or len(line := axes.pop()) != 1:
        raise Decline("its maximum and its sum are not along one and the same axis")
    if any(kept.shape != x.shape_keeping(line) for _, kept in statistics):
        raise Decline("its statistics do not line up with the lines that they are of")
    return line[0]


@rule(op("div", op("exp", _SHIFTED, name="terms"), op("broadcast", _kept("add", "terms", "total"))))
def softmax(
    x: Tensor, peak: Tensor, kept_peak: Tensor, total: Tensor, kept_total: Tensor
) -> Tensor:
    return x.apply(Softmax(_axis_of_line(x, (peak, kept_peak), (total, kept_total))))


@rule(op("sub", _SHIFTED, op("broadcast", op("log", _kept("add", op("exp", "shifted"), "total")))))
def log_softmax(
    x: Tensor, peak: Tensor, kept_peak: Tensor, total: Tensor, kept_total: Tensor
) -> Tensor:
    return x.apply(LogSoftmax(_axis_of_line(x, (peak, kept_peak), (total, kept_total))))


def _is_split(op: Operation) -> bool:
    return isinstance(op, OperatorOp) and op.CONTRACT.name == "split"


@dataclass(frozen=True)
class Recognize(RuleSet):
    """Replace activations, norms, softmax, rope and attention, as exporters spell them, by one op.

    A product of dequantised operands becomes a product of their codes.
    """

    name = "recognize"
    rules = (
        *(gelu, gelu_tanh, silu, swiglu, mean, layernorm, rmsnorm, rmsnorm_scale),
        *(softmax, log_softmax),
        *(ExpandComposite(_is_split), rope, rope_by_halves, attention, *QUANTIZED),
    )
