"""Bufferization: a pattern for each kind of op in a graph, which writes a launch, a view or a copy.

Ops are converted in program order, so a pattern finds buffers for its op's operands. It returns
the buffers that replace the op's results, or None to leave the op to the next pattern.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from types import UnionType
from typing import Any, TypeAlias

from xdsl.dialects import func
from xdsl.ir import Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint

from ...dialects.ccuo.bindings import BindSizeOp
from ...dialects.ccuo.constants import ConstantOp
from ...dialects.ccuo.devices import CallOp, ExchangeOp
from ...dialects.ccuo.kernel_call import KernelCallOp
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.ccuo.region_ops import FusionOp, IfOp, WhileOp, YieldOp
from ...dialects.program.module import DEVICE, updated_inputs
from ...dialects.task import control, exchanges, sizes
from ...dialects.task import ops as task
from ...support.ir.ir_types import memref_type, spec_of
from ...support.ir.rewriting import ops_in
from .kernels import HEIGHT, clear, group_of, push, zero
from .tasks import Bufferization, Buffers, Tasks, Yielded
from .views import view_offset

_Lower: TypeAlias = Callable[[Any, Tasks], Buffers | None]


def lower_arguments(graph: func.FuncOp, tasks: Tasks) -> None:
    for argument in graph.args:
        tasks.rewriter.replace_value_with_new_type(argument, memref_type(spec_of(argument)))


def lower_constant(op: ConstantOp, tasks: Tasks) -> Buffers:
    return [tasks.constant(op)]


def lower_filled_concat(op: OperatorOp, tasks: Tasks) -> Buffers | None:
    """Its operands have been written straight into its result."""
    filled = tasks.shared.wholes.get(op.results[0])
    return None if filled is None else [filled]


def lower_view(op: OperatorOp | FusionOp, tasks: Tasks) -> Buffers | None:
    offset = view_offset(op)
    return None if offset is None else [tasks.view(op.results[0], op.operands[0], offset)]


def lower_operator(op: OperatorOp, tasks: Tasks) -> Buffers:
    group = group_of(op)
    return tasks.compute(group, group.inputs)


def lower_fusion(fusion: FusionOp, tasks: Tasks) -> Buffers:
    group = group_of(fusion)
    arrays = (x.owner for x in group.inputs if isinstance(x.owner, ConstantOp))
    return tasks.compute(group, [*fusion.operands, *map(tasks.constant, arrays)])


def lower_kernel_call(call: KernelCallOp, tasks: Tasks) -> Buffers:
    return tasks.launch(call.resolve(), call.operands, tasks.results()).writes


def lower_bind_size(op: BindSizeOp, tasks: Tasks) -> Buffers:
    tasks.add(sizes.BindSizeOp(op.size_name.data, op.value))
    return []


def _move_body(old: Region, new: Region, arguments: Buffers, to: Yielded, tasks: Tasks) -> None:
    """Its ops are converted next."""
    tasks.shared.yielded[old.block.last_op] = to
    tasks.rewriter.inline_block(old.block, InsertPoint.at_end(new.block), arguments)


def lower_if(op: IfOp, tasks: Tasks) -> Buffers:
    results = tasks.results()
    branch = tasks.add(control.IfOp(op.condition))
    for old, new in zip(op.regions, branch.regions, strict=True):
        _move_body(old, new, (), Yielded(results), tasks)
    return results


def lower_while(op: WhileOp, tasks: Tasks) -> Buffers:
    results = tasks.results()
    state, stacks = results[: len(op.state)], results[len(op.state) :]
    tasks.assign(op.state, state)
    heights = [tasks.add(task.AllocOp(HEIGHT)).result for _ in stacks]
    for stack, height in zip(stacks, heights, strict=True):
        tasks.launch_plain(clear, [], [stack, height])
    for buffer, result, argument in zip(state, op.results, op.block.args, strict=False):
        buffer.name_hint = result.name_hint or argument.name_hint
    loop = tasks.add(control.WhileOp(state[0]))
    _move_body(op.body, loop.body, state, Yielded(state, stacks, heights), tasks)
    return results


def lower_yield(op: YieldOp, tasks: Tasks) -> Buffers:
    buffers, stacks, heights = tasks.shared.yielded[op]
    values, rows = op.operands[: len(buffers)], op.operands[len(buffers) :]
    owner = op.parent_op()
    assert owner is not None
    tasks = Tasks(tasks.shared, owner, tasks.rewriter)  # A full stack is the loop's error.
    for row, stack, height in zip(rows, stacks, heights, strict=True):
        tasks.launch_plain(push, [row], [stack, height])
    tasks.assign(values, buffers)
    return []


def lower_call(call: CallOp, tasks: Tasks) -> Buffers:
    """The callee is a program by now, whose tasks are inlined."""
    *steps, end = (body := call.resolve().body.block).ops
    buffers = dict[SSAValue, SSAValue](zip(body.args, call.operands, strict=True))
    for step in steps:
        for launch in ops_in(tasks.rewriter.insert(step.clone(buffers)), task.LaunchOp):
            launch.attributes[DEVICE] = call.device
    return [buffers[output] for output in end.operands]


def lower_exchange(op: ExchangeOp, tasks: Tasks) -> Buffers:
    results = tasks.results()
    for rows, device in zip(results, op.devices, strict=True):
        if spec_of(rows).count:
            tasks.launch_plain(zero, [], [rows]).attributes[DEVICE] = device
    tasks.add(exchanges.ExchangeOp(op.devices, [*op.operands, *results]))
    return results


def lower_return(op: func.ReturnOp, tasks: Tasks) -> None:
    """Each output gets memory of its own: that of the input which it updates, or new."""
    graph = op.parent_op()
    assert isinstance(graph, func.FuncOp)
    updated = {output: graph.args[at] for output, at in updated_inputs(graph).items()}
    outputs: list[SSAValue] = []
    for position, buffer in enumerate(op.operands):
        root = task.root_of(buffer)
        is_own = isinstance(root.owner, task.AllocOp) and task.is_whole(buffer)
        if position in updated:
            outputs.append(updated[position])
        elif is_own and root not in map(task.root_of, outputs):
            outputs.append(buffer)
        else:
            outputs.append(tasks.add(task.CopyOp(buffer, tasks.allocate(buffer))).destination)
    tasks.assign([op.operands[position] for position in updated], list(updated.values()))
    op.operands = outputs
    graph.update_function_type()
    tasks.rewriter.notify_op_modified(op)


# In the order in which they are tried.
_IN_A_GRAPH: dict[_Lower, type[Operation] | UnionType] = {
    lower_constant: ConstantOp,
    lower_filled_concat: OperatorOp,
    lower_view: OperatorOp | FusionOp,
    lower_operator: OperatorOp,
    lower_fusion: FusionOp,
    lower_kernel_call: KernelCallOp,
    lower_bind_size: BindSizeOp,
    lower_if: IfOp,
    lower_while: WhileOp,
    lower_yield: YieldOp,
    lower_call: CallOp,
    lower_exchange: ExchangeOp,
    lower_return: func.ReturnOp,
}
_KINDS = tuple(_IN_A_GRAPH.values())


def has_pattern(op: Operation) -> bool:
    return isinstance(op, _KINDS)


@dataclass(frozen=True)
class _Pattern(RewritePattern):
    name: str
    op_names: Collection[str]
    lower: _Lower
    shared: Bufferization

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if (buffers := self.lower(op, Tasks(self.shared, op, rewriter))) is not None:
            rewriter.replace(op, [], buffers)


def patterns_for(shared: Bufferization) -> list[RewritePattern]:
    present = {type(op) for op in shared.ops}
    patterns: list[RewritePattern] = []
    for lower, kind in {lower_arguments: func.FuncOp, **_IN_A_GRAPH}.items():
        op_names = {each.name for each in present if issubclass(each, kind)}
        patterns.append(_Pattern(lower.__name__, op_names, lower, shared))
    return patterns
