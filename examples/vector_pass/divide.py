"""A pass on vector IR. Try it with `tegula run MODEL --load divide.py --statistics`."""

from xdsl.dialects import arith
from xdsl.dialects.builtin import VectorType, f64, i8, i16, i32

from tegula.passes import RewritePattern, dialects, explain, op_type_rewrite_pattern, register


class DivideInFloats(RewritePattern):
    """Divide vectors of integers in f64, which is exact. x86 and NEON would go lane by lane."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: arith.DivSIOp | arith.RemSIOp, rewriter):
        integers = op.result.type
        if not isinstance(integers, VectorType) or "tile.guarded" not in op.attributes:
            return  # A positive constant needs no guard, and LLVM multiplies by its inverse.
        if integers.element_type not in (i8, i16, i32):
            explain(op, "only i8, i16 and i32 are divided in f64")
            return
        floats = VectorType(f64, integers.shape)
        a, b = (rewriter.insert(dialects.vector.SIToFPOp(x, floats)) for x in op.operands)
        quotient = rewriter.insert(arith.DivfOp(a, b))
        result = rewriter.insert(dialects.vector.FPToSIOp(quotient, integers))
        result.attributes.update(op.attributes)  # Still guarded: the divisor is neither 0 nor -1.
        if isinstance(op, arith.RemSIOp):
            product = rewriter.insert(arith.MuliOp(result, op.rhs))
            result = rewriter.insert(arith.SubiOp(op.lhs, product))
        rewriter.replace(op, [], result.results)


register(DivideInFloats, after="guard-arithmetic")
