"""LLVM would call the C library once for each lane of a transcendental function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects import func, math
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Operation
from xdsl.pattern_rewriter import RewritePattern

from ...dialects.program.module import target_gpu
from ...dialects.tile.levels import is_mapped
from ...support.devices.gpu import FP64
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
    "math.atan2": polynomials.atan2,
}
_THROUGH_F64: dict[str, Callable[..., Expr]] = {
    "math.sin": polynomials.sin,
    "math.cos": polynomials.cos,
    "math.powf": polynomials.power,
    "arith.remf": polynomials.fmod,
}


def _polynomial(op: Operation, *operands: Expr) -> Expr | None:
    if operands[0].element != F32:
        return None
    if isinstance(op, math.ExpOp) and FastMathFlag.APPROX_FUNC in op.fastmath.data:
        return polynomials.approximate_exp(*operands)
    return (_FUNCTIONS.get(op.name) or _THROUGH_F64[op.name])(*operands)


def _has_f64(kernel: func.FuncOp) -> bool:
    module = kernel.parent_op()
    assert isinstance(module, ModuleOp)
    return not is_mapped(kernel) or target_gpu(module).offers(FP64)


@dataclass(frozen=True)
class ExpandMath(VectorConversion):
    """Replace the transcendental functions of f32 by polynomials. Those of f64 stay.

    On a GPU without f64, so do `sin`, `cos`, `powf` and `remf`, which are then the driver's own.
    """

    name = "expand-math"

    def kernel_patterns(self, kernel: func.FuncOp, builder: OpBuilder) -> Sequence[RewritePattern]:
        functions = _FUNCTIONS | _THROUGH_F64 if _has_f64(kernel) else _FUNCTIONS
        return [Expansion(builder, functions, _polynomial)]
