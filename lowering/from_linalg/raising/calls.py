"""Replaces the calls of kernels with operators, which fuse and can be placed on an NPU."""

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from ....dialects.ccuo.graph import Graph
from ....dialects.ccuo.kernel_call import KernelCallOp
from ....passes.loop.primitive import answers_to
from ....passes.loop.schedule_catalog import scheduled_by_users
from ....support.errors import TegulaError
from ....support.ir.rewriting import ops_in
from ....support.ir.watching import each_rewrite, explain
from ....support.sizes.guards import tentatively
from .. import IMPORTED
from .statements import Evaluation
from .terms import NoOperator


def raise_calls(module: ModuleOp) -> None:
    """A kernel that has a user's schedule stays, since that schedule speaks of its loops."""
    subjects = scheduled_by_users(module)
    kernels = {call: call.resolve() for call in ops_in(module, KernelCallOp)}
    calls = [
        call
        for call, kernel in kernels.items()
        if IMPORTED in kernel.attributes and not any(answers_to(kernel, x) for x in subjects)
    ]
    for call in each_rewrite("kernel", calls):
        _raise(call, kernels[call])
    called = {kernel for call, kernel in kernels.items() if call.parent}
    for kernel in dict.fromkeys(kernels[call] for call in calls):
        if kernel not in called:
            Rewriter.erase_op(kernel)


def _raise(call: KernelCallOp, kernel: func.FuncOp) -> None:
    ops: list[Operation] = []
    graph = Graph(ops.append)
    try:
        with tentatively():
            results = Evaluation(graph).call(kernel, [graph.tensor(x) for x in call.inputs])
    except (NoOperator, TegulaError) as refusal:
        reason = refusal.message if isinstance(refusal, TegulaError) else refusal
        explain(call, f"@{kernel.sym_name.data} stays a kernel: {reason}")
        for op in reversed(ops):
            op.erase()
        return
    Rewriter.replace_op(call, ops, [result.value for result in results])
    for op in reversed(ops):
        if not any(result.uses for result in op.results):
            Rewriter.erase_op(op)
