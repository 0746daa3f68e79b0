"""Clean-up across the regions of branches and loops."""

from collections.abc import Sequence

from xdsl.ir import Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from ...dialects.ccuo.bindings import Bindings
from ...dialects.ccuo.constants import ConstantOp
from ...dialects.ccuo.contract import Inlinable
from ...dialects.ccuo.folding import known_scalar
from ...dialects.ccuo.operators.assertions import Check
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.ccuo.region_ops import IfOp, WhileOp, YieldOp, yielded_by


def _is_outside(value: SSAValue, op: Operation) -> bool:
    return not op.is_ancestor(value.owner)


def _yield_only(region: Region, kept: Sequence[int], rewriter: PatternRewriter) -> Region:
    """The region's block in a new region, with only these of its results."""
    end, yielded = region.block.last_op, yielded_by(region)
    assert end is not None
    rewriter.replace(end, YieldOp(*(yielded[position] for position in kept)))
    return rewriter.move_region_contents_to_new_regions(region)


def _replace(
    old: Operation, new: Operation, kept: Sequence[int], rewriter: PatternRewriter
) -> None:
    results = dict(zip(kept, new.results, strict=True))
    new.attributes.update(old.attributes)
    rewriter.replace(old, new, [results.get(position) for position in range(len(old.results))])


class DecideBranch(RewritePattern):
    name = "decide_branch"

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: IfOp, rewriter: PatternRewriter, /) -> None:
        if (holds := known_scalar(op.condition)) is None:
            return
        taken = op.then if holds else op.otherwise
        results, end = list(yielded_by(taken)), taken.block.last_op
        assert end is not None
        rewriter.erase(end)
        rewriter.inline_block(taken.block, InsertPoint.before(op))
        rewriter.replace(op, [], results)


class NarrowBranch(RewritePattern):
    """Drops the results that nobody uses, and those that are the same either way."""

    name = "narrow_branch"

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: IfOp, rewriter: PatternRewriter, /) -> None:
        for result, a, b in zip(op.results, *map(yielded_by, op.regions), strict=True):
            if a is b and result.uses:
                rewriter.replace_all_uses_with(result, a)
        kept = [result.index for result in op.results if result.uses]
        if 0 < len(kept) < len(op.results):
            regions = (_yield_only(region, kept, rewriter) for region in op.regions)
            _replace(op, IfOp(op.condition, *regions), kept, rewriter)


class NarrowLoop(RewritePattern):
    """Drops the state that never changes or that nothing reads, and the stacks that nobody uses."""

    name = "narrow_loop"

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: WhileOp, rewriter: PatternRewriter, /) -> None:
        block = op.body.block
        for start, argument in list(zip(op.state, block.args, strict=True))[1:]:
            if yielded_by(op.body)[argument.index] in (start, argument):
                for value in (x for x in (argument, op.results[argument.index]) if x.uses):
                    rewriter.replace_all_uses_with(value, start)
        read = {argument.index for argument in block.args if argument.uses}
        kept = sorted({0, *read, *(result.index for result in op.results if result.uses)})
        if len(kept) == len(op.results):
            return
        state = [value for position, value in enumerate(op.state) if position in kept]
        types = [op.results[position].type for position in kept]
        for argument in [argument for argument in block.args if argument.index not in kept]:
            block.erase_arg(argument)
        _replace(op, WhileOp(state, types, _yield_only(op.body, kept, rewriter)), kept, rewriter)


class HoistInvariant(RewritePattern):
    """Loop-invariant code motion.

    The loop may never run, so an operator that can fail stays. So do pointwise operators
    and views, which cost little where they are fused, unless something heavier needs them.
    """

    name = "hoist_invariant"

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: WhileOp, rewriter: PatternRewriter, /) -> None:
        invariant: dict[Operation, None] = {}
        bindings = Bindings(op.body.ops)
        for inner in op.body.ops:
            is_safe = isinstance(inner, ConstantOp) or (
                isinstance(inner, OperatorOp)
                and inner.CONTRACT is not Check
                and not bindings.needed_by(inner)
                and not inner.contract.index_limits(inner.operand_specs)
            )
            if is_safe and all(x.owner in invariant or _is_outside(x, op) for x in inner.operands):
                invariant[inner] = None
        needed: set[object] = set()
        for inner in reversed(invariant):
            is_light = isinstance(inner, OperatorOp) and issubclass(inner.CONTRACT, Inlinable)
            if inner in needed or not is_light:
                needed |= {inner, *(operand.owner for operand in inner.operands)}
        for inner in (each for each in invariant if each in needed):
            inner.detach()
            rewriter.insert(inner, InsertPoint.before(op))


CONTROL = DecideBranch(), NarrowBranch(), NarrowLoop(), HoistInvariant()
