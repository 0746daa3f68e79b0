"""Schedules as IR text, and the pass that applies them."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TypeVar

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...dialects.tile.spaces import check_kernel
from ...dialects.tile.steps import ScheduleOp, StepOp
from ...support.corrections.parser import parse
from ...support.corrections.printer import to_text
from ...support.corrections.verifier import verify
from ...support.errors import TegulaError, unknown
from ...support.ir.locations import blaming, source_location
from ...support.ir.records import plain_value, to_attribute
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import each_rewrite
from ...support.storage.files import decode, read_bytes
from .. import plugins
from ..reserved_names import RESERVED_NAMES
from .primitive import PREFIX, Primitive, kernels_called
from .primitive_names import PASSES
from .schedule import Kernel, install

KernelT = TypeVar("KernelT", bound=Kernel)


def _step_name(name: str) -> str:
    return name.removeprefix(PREFIX).replace("-", "_")


def schedule_op(subject: str, steps: Sequence[Primitive]) -> ScheduleOp:
    ops = [
        StepOp(_step_name(step.name), {name: to_attribute(x) for name, x in step.options.items()})
        for step in steps
    ]
    return ScheduleOp(subject, ops)


def schedule_text(function: func.FuncOp, steps: Sequence[Primitive]) -> str:
    return to_text(schedule_op(function.sym_name.data, steps))


def is_own(step: Primitive) -> bool:
    """Whether any process replays it alike: it is ours, and no user's has taken its name."""
    kind = type(step)
    is_ours = (kind.__module__, kind.__name__) in PASSES.values()
    return is_ours and _primitives().get(_step_name(step.name)) is kind


def _primitives() -> dict[str, type[Primitive]]:
    """Users' and ours, by their names in a schedule. Ours gives way, unless it is reserved."""
    theirs = [entry.kind for entry in plugins.PASSES.values()]
    ours = [getattr(import_module(module), name) for module, name in PASSES.values()]
    reserved = [kind for kind in ours if kind.name in RESERVED_NAMES]
    ranked = (*ours, *theirs, *reserved)
    kinds = [x for x in ranked if isinstance(x, type) and issubclass(x, Primitive)]
    return {_step_name(kind.name): kind for kind in kinds if hasattr(kind, "name")}


def _primitive(op: StepOp) -> Primitive:
    kinds = _primitives()
    if (kind := kinds.get(op.primitive.data)) is None:
        error = unknown("primitive", op.primitive.data, kinds)
        error.notes += ("if it is one of yours, load its file or register it",)
        raise error
    return kind.of({name: plain_value(value) for name, value in op.options.data.items()})


def replayed(kernel: KernelT, schedule: ScheduleOp) -> KernelT:
    original, module = kernel.function, kernel.function.parent_op()
    for op in schedule.steps:
        with blaming(op):
            step = _primitive(op)
        try:
            kernel = kernel.apply(step)
            if isinstance(module, ModuleOp):
                check_kernel(kernel.function, module, original)
        except TegulaError as error:
            notes = [*error.notes, f"{error.place}: in the kernel"] if error.place else error.notes
            raise TegulaError(error.message, source_location(op), notes) from None
    return kernel


def schedules_in(module: ModuleOp, file: str | None) -> list[ScheduleOp]:
    if not (found := ops_in(module, ScheduleOp)):
        raise TegulaError("there is no 'tile.schedule' here", file)
    return found


def _read_schedules(context: Context, file: str) -> list[ScheduleOp]:
    module = parse(context, decode(read_bytes(Path(file)), file), file)
    verify(module)
    return schedules_in(module, file)


@dataclass(frozen=True)
class ApplySchedules(ModulePass):
    """Apply each `tile.schedule` of the module, and of `file`, to the kernels that it names."""

    name = "apply-schedules"
    file: str | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        own = [each for each in op.ops if isinstance(each, ScheduleOp)]
        given = _read_schedules(ctx, self.file) if self.file else []
        for schedule in each_rewrite("schedule", [*own, *given]):
            with blaming(schedule):
                for function in kernels_called(op, schedule.subject.data):
                    install(replayed(Kernel(function), schedule), function, tier=3)
            if schedule in own:
                Rewriter.erase_op(schedule)
