"""Refuses a program that could not be linked, so that a pipeline which succeeds has lowered all."""

from contextlib import suppress
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from ...dialects.program.module import entry_point, is_graph
from ...dialects.task.ops import kernels, programs
from ...support.errors import TegulaError
from ..conversion import left_behind

_REMEDY = (
    "a program may hold only the ops of 'task': compute in a kernel that it launches, "
    'or lower these with register(pattern, before="cpu-schedule")'
)


def _can_run(op: Operation) -> bool:
    return op.dialect_name() == "task" or isinstance(op, func.ReturnOp)


@dataclass(frozen=True)
class CheckPrograms(ModulePass):
    """Refuse any op that cannot run in a program, or in the function that a call would start."""

    name = "check-programs"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions = programs(op)
        with suppress(TegulaError):  # Kernels and designs need no entry point.
            entry = entry_point(op)
            if not (is_graph(entry) or entry in functions or entry in kernels(op)):
                functions.append(entry)
        if left := [x for function in functions for x in function.body.walk() if not _can_run(x)]:
            raise left_behind("the pipeline", left, lambda _: _REMEDY)
