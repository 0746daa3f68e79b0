"""Users' schedules as Python functions, and the two passes that put them into the IR.

The driver builds these passes with what is registered. All others read only what they write.
"""

import hashlib
import inspect
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile.steps import ScheduleOp
from ...support.errors import TegulaError, crash, require
from ...support.ir.locations import blaming, error_at, inherit_location
from ...support.ir.watching import each_rewrite
from ...support.python.lazy import cached_property
from ..targets.declaration import Schedules
from ..targets.destinations import destination, target_of
from .apply_schedules import is_own, schedule_op
from .primitive import answers_to
from .schedule import Kernel, install, unscheduled_kernels
from .schedule_catalog import (
    Choice,
    Declaration,
    Space,
    declarations,
    parameters_of,
    set_declarations,
)


@dataclass(frozen=True)
class Recipe:
    """A way to schedule the kernels that answer to the name `subject`, on a kind of `device`.

    `function` takes a kernel, the machine and a value for each parameter of `space`, whose first
    values are the defaults. It may return None to decline.
    """

    subject: str
    device: str
    function: Callable[..., Kernel | None]
    space: Space = field(default_factory=dict[str, Sequence[Choice]])
    example: Kernel | None = None

    @cached_property
    def declaration(self) -> Declaration:
        try:
            source = inspect.getsource(self.function)
        except (OSError, TypeError):
            source = ""
        # Trials of a schedule say nothing about it once it is edited.
        digest = hashlib.sha256(json.dumps(source).encode()).hexdigest()[:8]
        name = getattr(self.function, "__name__", "schedule")
        space = {parameter: tuple(values) for parameter, values in self.space.items()}
        return Declaration(self.subject, self.device, f"{name}-{digest}", space)

    def applied(self, kernel: Kernel, machine: object) -> Kernel | None:
        name = f"the schedule '{self.function.__name__}'"
        defaults = {key: values[0] for key, values in self.space.items()}
        given = parameters_of(kernel.function)
        if unheard := given.keys() - defaults.keys():
            raise error_at(kernel.function, f"{name} has no parameter '{min(unheard)}'")
        try:
            with blaming(kernel.function):
                result = self.function(kernel, machine, **(defaults | given))
                require(result, Kernel | None, f"{name} must return a kernel or None")
        except TegulaError:
            raise
        except Exception as error:
            raise crash(name, error) from error
        return result


def recipes_for(kernel: func.FuncOp, device: str, recipes: Iterable[Recipe]) -> list[Recipe]:
    return [each for each in recipes if each.device == device and answers_to(kernel, each.subject)]


def apply_first(recipes: Iterable[Recipe], kernel: Kernel, machine: object) -> Kernel | None:
    """The first that does not decline."""
    return next(filter(None, (each.applied(kernel, machine) for each in recipes)), None)


class RecipePass(ModulePass):
    recipes: Sequence[Recipe] = ()
    """In order of precedence. They are no option, since text could not give them."""

    @classmethod
    def built_with(cls, recipes: Iterable[Recipe]) -> Self:
        built = cls()
        vars(built)["recipes"] = tuple(recipes)
        return built

    def _declared_elsewhere(self, module: ModuleOp) -> list[Declaration]:
        own = [each.declaration for each in self.recipes]
        return [each for each in declarations(module) if each not in own]


@dataclass(frozen=True)
class DeclareSchedules(RecipePass):
    """List the registered schedules in the module, for placement, tuning and fusion to heed."""

    name = "declare-schedules"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        own = [each.declaration for each in self.recipes]
        set_declarations(op, [*own, *self._declared_elsewhere(op)])


@dataclass(frozen=True)
class WriteSchedules(RecipePass):
    """Run the registered schedules, and write each kernel's steps as a `tile.schedule`.

    One that Tegula's primitives alone cannot replay leaves its result in the kernel's place.
    """

    name = "write-schedules"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        written = [each.subject.data for each in op.ops if isinstance(each, ScheduleOp)]
        target, wanted = target_of(op), dict[func.FuncOp, tuple[list[Recipe], Schedules]]()
        for kernel in unscheduled_kernels(op):
            is_free = not any(answers_to(kernel, subject) for subject in written)
            if is_free and (back_end := destination(kernel, target)):
                own = back_end.schedules()
                if recipes := recipes_for(kernel, own.device, self.recipes):
                    wanted[kernel] = recipes, own
        for function in each_rewrite("schedule", list(wanted)):
            recipes, own = wanted[function]
            if result := apply_first(recipes, Kernel(function), own.machine(op)):
                _write(result, function)
        set_declarations(op, self._declared_elsewhere(op))


def _write(result: Kernel, function: func.FuncOp) -> None:
    steps = result.steps
    start = result.undo(len(steps)) if steps else result
    if start.function is not function or not all(map(is_own, steps)):
        install(result, function, tier=3)
        return
    schedule = schedule_op(f"@{function.sym_name.data}", steps)
    inherit_location(schedule, function.location)
    Rewriter.insert_op(schedule, InsertPoint.before(function))
