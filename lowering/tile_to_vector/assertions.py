"""A GPU's thread cannot stop at a failed assertion, since the others would wait at a barrier.

It records the failure and goes on, so it must skip what relies on the assertion.
"""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import cast

from xdsl.dialects import func
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import IsTerminator

from ...dialects.tile.barrier import holds_barrier
from ...dialects.tile.levels import is_mapped
from ...dialects.vector.grids import LAUNCH, THREAD_ID
from ...dialects.vector.values import GUARDED, value_type
from ...passes.vector.builder import Expr, OpBuilder
from ...passes.vector.rewriting import KernelConversion
from ...support.ir.ir_types import is_buffer
from ...support.ir.locations import error_at
from ...support.ir.rewriting import ancestors, move
from ...support.tensors.elements import BOOL


def _rest_of_block(op: Operation) -> Iterator[Operation]:
    while (following := op.next_op) and not following.has_trait(IsTerminator):
        yield (op := following)


def _assertion_in(op: Operation) -> Operation | None:
    """An unguarded one: `op` itself, or that of an `scf.if` which does no more, as for a mask."""
    if op.name == "scf.if" and not op.results and not op.regions[1].blocks:
        effects = [x for x in op.regions[0].block.ops if not _only_computes(x)]
        op = effects[0] if len(effects) == 2 else op  # The other is the terminator.
    return op if op.name == "cf.assert" and GUARDED not in op.attributes else None


def _only_computes(op: Operation) -> bool:
    return bool(op.results) and not op.regions and not any(map(is_buffer, op.operands))


def _require_no_divergence(check: Operation, launch: Operation) -> None:
    waits = any(map(holds_barrier, _rest_of_block(check)))
    if waits and _may_differ_among_threads(_outcome(check), launch):
        message = "a thread that fails this assertion would skip a barrier"
        raise error_at(check, message, ["put it, and what relies on it, in a block of their own"])


def _may_differ_among_threads(value: SSAValue, launch: Operation) -> bool:
    """Whether it derives from the thread's id, or from memory of which each thread has its own."""
    private = (op.results[0] for op in launch.walk() if op.name in ("memref.alloca", "tile.buffer"))
    waiting = [launch.regions[0].block.args[THREAD_ID], *private]
    derived = set[SSAValue](waiting)
    while waiting:
        for use in waiting.pop().uses:
            user = use.operation
            user = (user.parent_op() or user) if user.has_trait(IsTerminator) else user
            arguments = (x for region in user.regions for b in region.blocks for x in b.args)
            waiting += (new := {*user.results, *arguments} - derived)
            derived |= new
    return value in derived


def _outcome(check: Operation) -> SSAValue:
    """Whether an assertion has held, or a branch around one."""
    return check.results[0] if check.results else check.operands[0]


@dataclass
class GuardBlock(RewritePattern):
    """The stretches between a block's assertions are guarded one after another, and not nested."""

    builder: OpBuilder

    name, op_names = "guard-block", ("cf.assert",)

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        launch = next((outer for outer in ancestors(op) if outer.name == LAUNCH), None)
        if launch is None or GUARDED in op.attributes:
            return
        rewriter.notify_op_modified(op)
        first = branch if (branch := op.parent_op()) and _assertion_in(branch) else op
        ops = [first, *_rest_of_block(first)]
        checks = [self._as_check(each) for each in ops if _assertion_in(each)]
        for check in checks:
            _require_no_divergence(check, launch)
        self.builder.location = op.location
        last, held = checks[0], _outcome(checks[0])
        for check in checks[1:]:
            stretch = takewhile(lambda x, check=check: x is not check, _rest_of_block(last))
            (held,) = self._guard([*stretch, check], held, _outcome(check))
            last = cast(Operation, held.owner)
        if rest := list(_rest_of_block(last)):
            self._guard(rest, held)

    def _as_check(self, op: Operation) -> Operation:
        """A branch is replaced by one whose result is false if its assertion has failed."""
        builder, assertion = self.builder, cast(Operation, _assertion_in(op))
        assertion.attributes[GUARDED] = UnitAttr()
        if op is assertion:
            return op
        builder.move_to(op)
        *ops, _ = op.regions[0].block.ops
        body = functools.partial(self._moved, ops, [_outcome(assertion)])
        (held,) = builder.branch(builder.of(op.operands[0]), body, like=[builder.constant(1, BOOL)])
        Rewriter.erase_op(op)
        return cast(Operation, held.value.owner)

    def _moved(self, ops: Iterable[Operation], yielded: Iterable[SSAValue]) -> list[Expr]:
        move(ops, InsertPoint.at_end(self.builder.block))
        return list(map(self.builder.of, yielded))

    def _guard(self, ops: Sequence[Operation], held: SSAValue, *wanted: SSAValue) -> list[SSAValue]:
        """Gives `wanted`. That, and what later ops use of these, is 0 where they are skipped."""
        builder, inside = self.builder, {inner for op in ops for inner in op.walk()}
        results = (result for op in ops for result in op.results)
        live = [x for x in results if any(use.operation not in inside for use in x.uses)]
        if any(map(is_buffer, live)):  # No branch may yield one, so they are made before it.
            ops_inside = [op for op in ops if not any(map(is_buffer, op.results))]
        else:
            ops_inside = ops
        yielded = [*wanted, *(x for x in live if not is_buffer(x))]
        assert ops[0].parent
        with builder.at(ops[0].parent, ops[-1].next_op):
            zeros = [builder.constant(0, *value_type(value)) for value in yielded]
            body = functools.partial(self._moved, ops_inside, yielded)
            outer = [x.value for x in builder.branch(builder.of(held), body, like=zeros)]
        for old, new in list(zip(yielded, outer, strict=True))[len(wanted) :]:
            branch = new.owner
            old.replace_uses_with_if(new, lambda use, x=branch: not x.is_ancestor(use.operation))
        return outer[: len(wanted)]


@dataclass(frozen=True)
class GuardAssertions(KernelConversion):
    """In a `gpu.launch`, run the rest of an assertion's block only if the assertion holds."""

    name = "guard-assertions"

    def takes(self, kernel: func.FuncOp) -> bool:
        return is_mapped(kernel)

    def kernel_patterns(self, kernel: func.FuncOp, builder: OpBuilder) -> Sequence[RewritePattern]:
        return [GuardBlock(builder)]
