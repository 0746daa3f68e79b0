"""Schedules as IR text, and the pass that applies them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ..dialects.tile.steps import ScheduleOp, StepOp
from ..passes.loop.primitive import PREFIX, Primitive, kernels_called
from ..passes.loop.schedule import Kernel, install
from ..support.corrections.printer import to_text
from ..support.errors import TegulaError, unknown
from ..support.ir.locations import blaming, place_of
from ..support.ir.records import plain_value, to_attribute
from ..support.ir.rewriting import ops_in
from ..support.ir.watching import each_rewrite
from ..support.storage.files import decode, read_bytes
from .registry import OWN_PASSES, RESERVED_NAMES, own_name, pass_named, registered
from .text import read_text

KernelT = TypeVar("KernelT", bound=Kernel)


def _step_name(name: str) -> str:
    return name.removeprefix(PREFIX).replace("-", "_")


def schedule_text(function: func.FuncOp, steps: Sequence[Primitive]) -> str:
    ops = [
        StepOp(_step_name(step.name), {name: to_attribute(x) for name, x in step.options.items()})
        for step in steps
    ]
    return to_text(ScheduleOp(function.sym_name.data, ops))


def _primitive(op: StepOp) -> Primitive:
    theirs = [name for name, entry in registered().items() if issubclass(entry.kind, Primitive)]
    ours = [name for name in OWN_PASSES if name.startswith(PREFIX)]
    names = {_step_name(name): own_name(name) for name in ours}
    names |= {_step_name(name): name for name in (*theirs, *RESERVED_NAMES.intersection(ours))}
    if op.primitive.data not in names:
        raise unknown("primitive", op.primitive.data, names)
    kind = pass_named(names[op.primitive.data])
    assert issubclass(kind, Primitive)
    return kind.of({name: plain_value(value) for name, value in op.options.data.items()})


def replayed(kernel: KernelT, schedule: ScheduleOp) -> KernelT:
    for op in schedule.steps:
        with blaming(op):
            step = _primitive(op)
        try:
            kernel = kernel.apply(step)
        except TegulaError as error:
            notes = [*error.notes, *[f"{error.place}: in the kernel"] * bool(error.place)]
            raise TegulaError(error.message, place_of(op), notes) from None
    return kernel


def read_module(source: str | Path, what: str) -> ModuleOp:
    """From a file, or from text, which is known by its braces."""
    if isinstance(source, str) and "{" in source:
        return read_text(source.removeprefix("\ufeff"), f"<{what}>", Path())
    path = Path(source)
    return read_text(decode(read_bytes(path), str(path)), str(path), path.parent)


def schedules_in(source: str | Path) -> list[ScheduleOp]:
    if not (found := ops_in(read_module(source, "schedule"), ScheduleOp)):
        raise TegulaError(
            "there is no 'tile.schedule' here", None if "{" in str(source) else str(source)
        )
    return found


@dataclass(frozen=True)
class ApplySchedules(ModulePass):
    """Apply each `tile.schedule` of the module, and of `file`, to the kernels that it names."""

    name = "apply-schedules"
    file: str | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        own = [each for each in op.ops if isinstance(each, ScheduleOp)]
        given = schedules_in(Path(self.file)) if self.file else []
        for schedule in each_rewrite("schedule", [*own, *given]):
            with blaming(schedule):
                for function in kernels_called(op, schedule.subject.data):
                    install(replayed(Kernel(function), schedule), function, tier=3)
            if schedule in own:
                Rewriter.erase_op(schedule)
