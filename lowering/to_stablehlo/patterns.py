"""A pattern for each op of `ccuo`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

from xdsl.dialects import func
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import Rewriter

from ...dialects.ccuo.constants import ConstantOp
from ...dialects.ccuo.kernel_call import KernelCallOp
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.ccuo.region_ops import IfOp, WhileOp, YieldOp
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import naming
from .builder import HloBuilder, HloValue
from .kernels import translate_kernel
from .operators import export_primitive
from .sizes import SizeSources


@dataclass(frozen=True)
class _Export(RewritePattern):
    name: str
    kind: type[Operation]
    export: Callable[[HloBuilder, Any], Sequence[HloValue]]
    builder_for: Callable[[Callable[[Operation], object]], HloBuilder]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if isinstance(op, self.kind):
            with naming(op):
                results = self.export(self.builder_for(rewriter.insert), op)
            rewriter.replace(op, [], [result.ssa for result in results])


def _constant(builder: HloBuilder, op: ConstantOp) -> list[HloValue]:
    return [builder.constant(op.array)]


def _operator(builder: HloBuilder, op: OperatorOp) -> Sequence[HloValue]:
    return export_primitive(builder, op.contract, *builder.values(op.operands))


def _kernel_call(builder: HloBuilder, op: KernelCallOp) -> list[HloValue]:
    return translate_kernel(builder, op.resolve(), builder.values(op.operands))


def _yield(builder: HloBuilder, op: YieldOp) -> list[HloValue]:
    return builder.op("return", builder.values(op.operands), [])


def _branch(builder: HloBuilder, op: IfOp) -> list[HloValue]:
    regions = list(map(Rewriter.move_region_contents_to_new_regions, op.regions))
    return builder.op("if", builder.values(op.operands), map(spec_of, op.results), regions)


def _loop(builder: HloBuilder, op: WhileOp) -> list[HloValue]:
    """The stacks become part of the state, with a counter for their rows."""
    state, body = builder.values(op.state), Rewriter.move_region_contents_to_new_regions(op.body)
    if op.stacks:
        added = [*(builder.full(0, spec_of(stack)) for stack in op.stacks), builder.scalar(0)]
        end = cast(YieldOp, body.block.last_op)
        inner = replace(builder, insert=partial(body.block.insert_op_before, existing_op=end))
        arguments = (body.block.insert_arg(x.ssa.type, len(body.block.args)) for x in added)
        *stacks, counter = inner.values(arguments)
        rows = zip(stacks, inner.values(end.operands[len(state) :]), strict=True)
        after = *(_with_row(stack, counter, row) for stack, row in rows), counter + 1
        end.operands = [*end.operands[: len(state)], *(x.ssa for x in after)]
        state += added
    specs = [x.spec for x in state]
    condition = builder.region(specs, _first)
    return builder.op("while", state, specs, [condition, body])[: len(op.results)]


def _first(_: HloBuilder, *state: HloValue) -> Sequence[HloValue]:
    return state[:1]


def _with_row(stack: HloValue, position: HloValue, row: HloValue) -> HloValue:
    if not stack.spec.count:
        return stack
    update = row.broadcast((1, *row.shape), range(1, stack.spec.rank))
    starts = position, *[stack.builder.scalar(0)] * row.spec.rank
    return stack.op("dynamic_update_slice", stack.shape, stack.element, update, *starts)


def patterns_for(graph: func.FuncOp, *, for_iree: bool) -> list[RewritePattern]:
    builder_for = partial(HloBuilder, sources=SizeSources(graph), for_iree=for_iree)
    return [
        _Export("export_constant", ConstantOp, _constant, builder_for),
        _Export("export_operator", OperatorOp, _operator, builder_for),
        _Export("export_kernel", KernelCallOp, _kernel_call, builder_for),
        _Export("export_branch", IfOp, _branch, builder_for),
        _Export("export_loop", WhileOp, _loop, builder_for),
        _Export("export_yield", YieldOp, _yield, builder_for),
    ]
