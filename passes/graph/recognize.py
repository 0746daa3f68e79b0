"""Fuses what exporters spell out in primitives into the operators that it stands for."""

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects.ccuo.graph import Tensor
from ...dialects.ccuo.operators.activations import Gelu
from ...dialects.ccuo.operators.norms import Layernorm
from ...dialects.ccuo.operators.reductions import Reduce, ReduceMean
from ...dialects.ccuo.operators.softmax import LogSoftmax, Softmax
from ...support.patterns import apply_patterns
from .matching import Like, Pattern, either, op, scalar
from .quantized import QUANTIZED
from .rules import Decline, rule

_ERF = op("erf", either(op("div", "x", math.sqrt(2)), op("mul", "x", math.sqrt(0.5))))
_GATE = op("add", _ERF, 1, one_use=True)


@rule(
    either(
        op("mul", op("mul", "x", _GATE, one_use=True), 0.5),
        op("mul", op("mul", "x", 0.5), _GATE),
        op("mul", "x", op("mul", _GATE, 0.5, one_use=True)),
    )
)
def gelu(x: Tensor) -> Tensor:
    return x.apply(Gelu())


def _mean(of: Like, name: str) -> Pattern:
    """A mean that keeps its axes."""
    return op("reshape", op("reduce_mean", of, name=name), name=f"kept_{name}")


_CENTRED = op("sub", "x", op("broadcast", _mean("x", "mean")), name="centred")
_SQUARE = either(op("pow", "centred", 2), op("mul", "centred", "centred"))
_DEVIATION = op("sqrt", op("add", _mean(_SQUARE, "variance"), scalar("epsilon")))
_NORMALIZED = op("div", _CENTRED, op("broadcast", _DEVIATION), one_use=True)
_SCALED = op("mul", _NORMALIZED, op("broadcast", "scale"), one_use=True)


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
    axis, rank = mean.spec.rank, x.spec.rank
    if not mean.contract == variance.contract == ReduceMean(tuple(range(axis, rank))):
        raise Decline("its statistics are not both over the last axes")
    if not kept_mean.shape == kept_variance.shape == (*mean.shape, *[1] * (rank - axis)):
        raise Decline("its statistics do not line up with the rows that they are of")
    if not scale.shape == bias.shape == x.shape[axis:]:
        raise Decline(f"its scale and bias are not of the shape {list(x.shape[axis:])}")
    return x.graph.apply(Layernorm(axis, epsilon.number), x, scale, bias)


def _kept(combiner: str, of: Like, name: str) -> Pattern:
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


@dataclass(frozen=True)
class Recognize(ModulePass):
    """Replace GELU, layer norm, softmax and log-softmax, as exporters spell them, by one op.

    A product of dequantised operands becomes a product of their codes.
    """

    name = "recognize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, [gelu, layernorm, softmax, log_softmax, *QUANTIZED])
