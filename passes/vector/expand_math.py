"""LLVM would call the C library once for each lane of a transcendental function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects import func, math
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Operation
from xdsl.pattern_rewriter import RewritePattern

from ...support.tensors.elements import F32
from . import polynomials
from .builder import Expr, OpBuilder
from .rewriting import Expansion, VectorConversion

_FUNCTIONS: dict[str, Callable[..., Expr]] = {
    "math.exp": polynomials.exp,
    "math.exp2": polynomials.exp2,
    "math.expm1": polynomials.expm1,
    "math.log": polynomials.log,
    "math.log2": polynomials.log2,
    "math.log1p": polynomials.log1p,
    "math.tanh": polynomials.tanh,
    "math.erf": polynomials.erf,
    "math.sin": polynomials.sin,
    "math.cos": polynomials.cos,
    "math.atan2": polynomials.atan2,
    "math.powf": polynomials.power,
    "arith.remf": polynomials.fmod,
}


def _polynomial(op: Operation, *operands: Expr) -> Expr | None:
    if operands[0].element != F32:
        return None
    if isinstance(op, math.ExpOp) and FastMathFlag.APPROX_FUNC in op.fastmath.data:
        return polynomials.approximate_exp(*operands)
    return _FUNCTIONS[op.name](*operands)


@dataclass(frozen=True)
class ExpandMath(VectorConversion):
    """Replace the transcendental functions of f32 by polynomials. Those of f64 stay."""

    name = "expand-math"

    def kernel_patterns(self, kernel: func.FuncOp, builder: OpBuilder) -> Sequence[RewritePattern]:
        return [Expansion(builder, _FUNCTIONS, _polynomial)]
