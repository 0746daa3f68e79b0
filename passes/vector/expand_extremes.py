"""LLVM's maximum and minimum also order zeros by their sign, which makes them twice as long."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import Operation
from xdsl.pattern_rewriter import RewritePattern

from ...dialects.vector.values import kind_of
from ...support.maths.shapes import ceil_div
from .builder import Expr, OpBuilder
from .names import bits_of
from .rewriting import Expansion, VectorConversion, cpu_of

_PREDICATES = {"maximumf": "ogt", "minimumf": "olt"}


def _x86_extreme(op: Operation, a: Expr, b: Expr) -> Expr | None:
    """x86 gives its second operand if either is NaN, so only the first needs a test."""
    if a.element.bits < 32:
        return None
    tested, other = (b, a) if a.uniform is None else (a, b)
    predicate = _PREDICATES[op.name.removeprefix("arith.")]
    chosen, bits = tested.compare(predicate, other).select(tested, other), bits_of(a.element)
    if (number := tested.uniform) is not None and not math.isnan(number):
        return chosen
    nan = tested.compare("uno", tested).cast("extsi", bits)  # All ones are a NaN.
    return (chosen.reinterpreted(bits) | nan).reinterpreted(a.element)


def _extreme_lane(op: Operation, vector: Expr, accumulator: Expr | None = None) -> Expr | None:
    """In halves, which overlap if the count is odd. NaN is looked for once, and meanwhile."""
    if (predicate := _PREDICATES.get(kind_of(op))) is None or vector.element.bits < 32:
        return None
    has_nan = vector.compare("uno", vector).reduced("or")
    while vector.lanes > 1:
        half = ceil_div(vector.lanes, 2)
        a, b = map(vector.shuffled, (range(half), range(vector.lanes - half, vector.lanes)))
        vector = a.compare(predicate, b).select(a, b)
    extreme = vector.lane(0)
    if accumulator is not None:  # It is also chosen if it is NaN.
        extreme = extreme.compare(predicate, accumulator).select(extreme, accumulator)
    return has_nan.select(math.nan, extreme)


@dataclass(frozen=True)
class ExpandExtremes(VectorConversion):
    """Replace the maxima and minima of floats by comparisons, where that is quicker."""

    name = "expand-extremes"

    def kernel_patterns(self, kernel: func.FuncOp, builder: OpBuilder) -> Sequence[RewritePattern]:
        patterns = [Expansion(builder, ["vector.reduction"], _extreme_lane)]
        if (cpu := cpu_of(kernel)) and cpu.architecture == "x86-64":
            patterns.append(Expansion(builder, ["arith.maximumf", "arith.minimumf"], _x86_extreme))
        return patterns
