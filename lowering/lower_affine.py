"""`affine` to `scf`, `memref`, `vector` and `arith`, as MLIR's pass of the same name does it.

xDSL's own gives `mod` the sign of its dividend, and fails on symbols and on variable bounds.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import affine, arith, scf
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSet,
    AffineSymExpr,
)
from xdsl.ir.affine.affine_set import AffineConstraintKind
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from ..dialects.structured.affine import MaxOp, ParallelOp
from ..dialects.vector import arithmetic, control
from ..dialects.vector.ops import op_class
from ..passes.conversion import Conversion
from ..support.errors import TegulaError

_PREDICATES = {
    AffineConstraintKind.ge: "sge",
    AffineConstraintKind.le: "sle",
    AffineConstraintKind.eq: "eq",
}
_ACCESSES = {
    "affine.load": "memref.load",
    "affine.store": "memref.store",
    "affine.vector_load": "vector.load",
    "affine.vector_store": "vector.store",
}


@dataclass(frozen=True)
class _Expander:
    """Writes the arithmetic for expressions of a map or a set that has these operands."""

    rewriter: PatternRewriter
    space: AffineMap | AffineSet
    operands: Sequence[SSAValue]

    def insert(self, op: Operation) -> SSAValue:
        return self.rewriter.insert(op).results[0]

    def constant(self, number: int) -> SSAValue:
        return self.insert(arith.ConstantOp(IntegerAttr.from_index_int_value(number)))

    def value(self, expression: AffineExpr) -> SSAValue:
        if isinstance(expression, AffineConstantExpr):
            return self.constant(expression.value)
        if isinstance(expression, AffineDimExpr):
            return self.operands[expression.position]
        if isinstance(expression, AffineSymExpr):
            return self.operands[self.space.num_dims + expression.position]
        assert isinstance(expression, AffineBinaryOpExpr)
        lhs, rhs = self.value(expression.lhs), self.value(expression.rhs)
        if expression.kind is AffineBinaryOpKind.Add:
            return self.insert(arith.AddiOp(lhs, rhs))
        if expression.kind is AffineBinaryOpKind.Mul:
            return self.insert(arith.MuliOp(lhs, rhs))
        if isinstance(expression.rhs, AffineConstantExpr) and expression.rhs.value < 1:
            raise TegulaError(f"the divisor in {expression} must be positive")
        return self._divided(expression.kind, lhs, rhs)

    def _divided(self, kind: AffineBinaryOpKind, lhs: SSAValue, rhs: SSAValue) -> SSAValue:
        """`arith` rounds towards zero, so the sign of its remainder says when to adjust."""
        remainder = self.insert(arith.RemSIOp(lhs, rhs))
        if kind is AffineBinaryOpKind.Mod:
            truncated, step, sign = remainder, rhs, "slt"
        else:
            truncated = self.insert(arith.DivSIOp(lhs, rhs))
            is_floor = kind is AffineBinaryOpKind.FloorDiv
            step, sign = (self.constant(-1), "slt") if is_floor else (self.constant(1), "sgt")
        is_off = self.insert(arithmetic.CmpiOp(remainder, self.constant(0), sign))
        adjusted = self.insert(arith.AddiOp(truncated, step))
        return self.insert(arithmetic.SelectOp(is_off, adjusted, truncated))

    def extreme(self, expressions: Sequence[AffineExpr], *, is_greatest: bool) -> SSAValue:
        kind = arith.MaxSIOp if is_greatest else arith.MinSIOp
        return functools.reduce(lambda a, b: self.insert(kind(a, b)), map(self.value, expressions))


def _extreme(
    rewriter: PatternRewriter, map: AffineMap, operands: Sequence[SSAValue], *, is_greatest: bool
) -> SSAValue:
    return _Expander(rewriter, map, operands).extreme(map.results, is_greatest=is_greatest)


def _index(rewriter: PatternRewriter, number: IntegerAttr) -> SSAValue:
    constant = IntegerAttr.from_index_int_value(number.value.data)
    return rewriter.insert(arith.ConstantOp(constant)).result


class _LowerIndex(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if isinstance(op, affine.ApplyOp | affine.MinOp | MaxOp):
            value = _extreme(rewriter, op.map.data, op.operands, is_greatest=isinstance(op, MaxOp))
            rewriter.replace(op, [], [value])


class _LowerAccess(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if isinstance(
            op, affine.LoadOp | affine.StoreOp | affine.VectorLoadOp | affine.VectorStoreOp
        ):
            indices = map(_Expander(rewriter, op.map.data, op.indices).value, op.map.data.results)
            operands = [*op.operands[: len(op.operands) - len(op.indices)], *indices]
            kind = op_class(_ACCESSES[op.name])
            rewriter.replace(op, kind.create(operands=operands, result_types=op.result_types))


class _LowerFor(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if isinstance(op, affine.ForOp):
            lower, upper = op.lowerBoundMap.data, op.upperBoundMap.data
            start = _extreme(rewriter, lower, op.lowerBoundOperands, is_greatest=True)
            stop = _extreme(rewriter, upper, op.upperBoundOperands, is_greatest=False)
            step = _index(rewriter, op.step)
            rewriter.replace(op, scf.ForOp(start, stop, step, op.inits, op.detach_region(0)))


class _LowerParallel(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if isinstance(op, ParallelOp) and not op.results:
            starts, stops = (
                [
                    _Expander(rewriter, map, operands).extreme(x, is_greatest=is_start)
                    for x in groups
                ]
                for (map, operands, groups), is_start in zip(op.bounds, (True, False), strict=True)
            )
            steps = [_index(rewriter, step) for step in op.steps]
            rewriter.replace(op, control.ParallelOp(starts, stops, steps, op.detach_region(0)))


class _LowerIf(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if isinstance(op, affine.IfOp):
            write = _Expander(rewriter, op.condition.data, op.operands)
            holds = write.insert(arith.ConstantOp(IntegerAttr.from_bool(True)))
            for each in op.condition.data.constraints:
                lhs, rhs = write.value(each.lhs), write.value(each.rhs)
                also = write.insert(arithmetic.CmpiOp(lhs, rhs, _PREDICATES[each.kind]))
                holds = write.insert(arith.AndIOp(holds, also))
            then, otherwise = [op.detach_region(region) for region in op.regions]
            rewriter.replace(op, scf.IfOp(holds, op.result_types, then, otherwise))


class _LowerYield(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if isinstance(op, affine.YieldOp) and not isinstance(parent := op.parent_op(), ParallelOp):
            is_parallel = isinstance(parent, scf.ParallelOp)
            rewriter.replace(op, scf.ReduceOp() if is_parallel else scf.YieldOp(*op.operands))


@dataclass(frozen=True)
class LowerAffine(Conversion):
    """Lower `affine` to `scf`, `memref` and `arith`, as for other tools. No target needs it."""

    name = "lower-affine"

    def patterns(self, root: Operation) -> Sequence[RewritePattern]:
        kinds = _LowerIndex, _LowerAccess, _LowerFor, _LowerParallel, _LowerIf, _LowerYield
        return [kind() for kind in kinds]

    def lowers(self, op: Operation) -> bool:
        return op.name.startswith("affine.") and not isinstance(op, affine.YieldOp)

    def how_to_lower(self, op: Operation) -> str:
        return "write an 'affine.parallel' that reduces as an 'affine.for' with 'iter_args'"
