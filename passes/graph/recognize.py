"""Fuses what exporters spell out in primitives into the operators that it stands for."""

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects.ccuo.graph import Tensor
from ...dialects.ccuo.operators.activations import Gelu
from ...dialects.ccuo.operators.norms import Layernorm
from ...dialects.ccuo.operators.reductions import ReduceMean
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


@dataclass(frozen=True)
class Recognize(ModulePass):
    """Replace GELU and layer norm, as exporters spell them, by `gelu` and `layernorm`.

    A product of dequantised operands becomes a product of their codes.
    """

    name = "recognize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, [gelu, layernorm, *QUANTIZED])
