"""Upstream leaves undefined what `tile` defines, so the guards are spelled out."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation
from xdsl.pattern_rewriter import RewritePattern

from ...dialects.vector.values import GUARDED, constant_lanes, is_positive, value_type
from ...support.tensors.elements import I32
from .builder import Expr, OpBuilder
from .rewriting import Expansion, VectorConversion

_DIVISIONS = ("arith.divsi", "arith.divui", "arith.remsi", "arith.remui", "arith.floordivsi")
_SHIFTS = ("arith.shli", "arith.shrui", "arith.shrsi")


def _guarded(result: Expr) -> Expr:
    result.attributes[GUARDED] = UnitAttr()
    return result


def _is_constant_in(x: Expr, allowed: range) -> bool:
    numbers = constant_lanes(x.value)
    return numbers is not None and all(number in allowed for number in numbers)


def _guard_division(op: Operation, a: Expr, b: Expr) -> Expr | None:
    """The processor traps on x / 0 and on MIN / -1, so neither reaches it."""
    if GUARDED in op.attributes or is_positive(b.value):
        return None
    by_zero = b.compare("eq", 0)
    if op.name.endswith("ui"):
        return by_zero.select(0, _guarded(a.op(op.name, by_zero.select(1, b))))
    by_minus_one = b.compare("eq", -1)
    result = _guarded(a.op(op.name, (by_zero | by_minus_one).select(1, b)))
    if op.name != "arith.remsi":
        result = by_minus_one.select(0 - a, result)
    return by_zero.select(0, result)


def _guard_shift(op: Operation, a: Expr, by: Expr) -> Expr | None:
    bits = a.element.bits
    if GUARDED in op.attributes or _is_constant_in(by, range(bits)):
        return None
    beyond = a.op("shrsi", bits - 1) if op.name == "arith.shrsi" else 0
    return by.compare("ult", bits).select(_guarded(a.op(op.name, by)), beyond)


def _saturate(op: Operation, x: Expr) -> Expr | None:
    """NaN becomes 0. For x86, LLVM's own saturating conversion takes a vector apart."""
    if GUARDED in op.attributes or x.element.bits < 32:
        return None
    to, is_signed = value_type(op.results[0]).element, op.name == "arith.fptosi"
    low = -(1 << to.bits - 1) if is_signed else 0
    high = low + (1 << to.bits) - 1
    if is_signed:
        x = x.compare("ord", x).select(x, 0)
    x = x.compare("ogt", low).select(x, low)
    if to.bits < 32:  # Which the processors convert to.
        clamped = x.compare("olt", high).select(x, high)
        return _guarded(clamped.cast("fptosi", I32)).cast("trunci", to)
    converted = _guarded(x.builder.like(op, [x], to, x.lanes))
    return x.compare("olt", high + 1).select(converted, high)  # `high` itself is no f32.


@dataclass(frozen=True)
class GuardArithmetic(VectorConversion):
    """Make a division by 0 give 0, a long shift shift all out, and a conversion saturate."""

    name = "guard-arithmetic"

    def kernel_patterns(self, kernel: func.FuncOp, builder: OpBuilder) -> Sequence[RewritePattern]:
        return [
            Expansion(builder, _DIVISIONS, _guard_division),
            Expansion(builder, _SHIFTS, _guard_shift),
            Expansion(builder, ("arith.fptosi", "arith.fptoui"), _saturate),
        ]
