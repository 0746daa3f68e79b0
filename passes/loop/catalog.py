"""The schedules that users have registered, with the choices that a search may make for each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from xdsl.dialects import func
from xdsl.dialects.builtin import DictionaryAttr, ModuleOp
from xdsl.ir import Operation

from ...dialects.tile.steps import ScheduleOp
from ...support.errors import TegulaError, crash, require
from ...support.ir.locations import blaming, error_at
from ...support.ir.records import plain_value
from .primitive import answers_to
from .schedule import Kernel

PARAMETERS = "tile.parameters"  # Of an operator, and then of its kernel: those of its schedule.

Choice: TypeAlias = int | str | bool
Space: TypeAlias = Mapping[str, Sequence[Choice]]


@dataclass(frozen=True)
class Recipe:
    """A way to schedule the kernels that answer to the name `subject`, on a `cpu` or an `npu`.

    `function` takes a kernel, the machine and a value for each parameter of `space`, whose first
    values are the defaults. It may return None to decline.
    """

    subject: str
    device: str
    function: Callable[..., Kernel | None]
    space: Space = field(default_factory=dict[str, Sequence[Choice]])
    example: Kernel | None = None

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


RECIPES: list[Recipe] = []


def users_recipes(kernel: func.FuncOp, device: str) -> list[Recipe]:
    """The latest first."""
    return [r for r in reversed(RECIPES) if r.device == device and answers_to(kernel, r.subject)]


def apply_users_recipe(kernel: Kernel, device: str, machine: object) -> Kernel | None:
    """The latest that does not decline."""
    results = (recipe.applied(kernel, machine) for recipe in users_recipes(kernel.function, device))
    return next(filter(None, results), None)


def scheduled_by_users(module: ModuleOp, device: str | None = None) -> set[str]:
    """The subjects of its `tile.schedule` ops, and of the recipes for this device or for any."""
    written = (op.subject.data for op in module.ops if isinstance(op, ScheduleOp))
    return {*written, *(each.subject for each in RECIPES if device in (None, each.device))}


def parameters_of(op: Operation) -> dict[str, Any]:
    attribute = op.attributes.get(PARAMETERS, DictionaryAttr({}))
    if not isinstance(attribute, DictionaryAttr):
        raise error_at(op, f"'{PARAMETERS}' must be a dictionary, but it is {attribute}")
    with blaming(op):
        return {name: plain_value(value) for name, value in attribute.data.items()}
