"""`kernel.schedule`: how users register a schedule, and the choices that it leaves open."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

from ..passes.loop.recipes import Recipe
from ..passes.loop.schedule import Kernel
from ..passes.loop.schedule_catalog import Choice, Space
from ..support.errors import TegulaError, require, unknown
from ..support.python.arguments import checks_arguments
from .registered_schedules import RECIPES

F = TypeVar("F", bound=Callable[..., Kernel | None])
DEVICES = ("cpu", "gpu", "npu")


@checks_arguments
def schedule(
    subject: str | Kernel, *, device: str = "cpu", space: Space | None = None
) -> Callable[[F], F]:
    """Register `function(kernel, machine, **parameters)` as a schedule. It may return None.

    Args:
        subject: An operator, such as `matmul`, whose kernels then get it in every compile; the name
            of a kernel; or a traced kernel, whose `auto_schedule` then uses it.
        device: `cpu`, `gpu` or `npu`.
        space: The values that `tegula tune` may try for each parameter. The first is the default.
    """
    require(subject, str | Kernel, "a schedule's subject must be an operator's name or a kernel")
    require(space, Mapping | None, "a space must map parameters to lists of values")
    if device not in DEVICES:
        raise unknown("device", device, DEVICES)
    choices = {name: _choices(name, values) for name, values in (space or {}).items()}

    def register(function: F) -> F:
        try:
            inspect.signature(function).bind(None, None, **choices)
        except TypeError as error:
            takes = ", ".join(["kernel", "machine", *choices])
            raise TegulaError(f"a schedule with this space must take ({takes}): {error}") from None
        example = subject if isinstance(subject, Kernel) else None
        name = example.function.sym_name.data if example else str(subject)
        RECIPES.insert(0, Recipe(name, device, function, choices, example))
        return function

    return register


def _choices(name: str, values: Any) -> Sequence[Choice]:
    listed: list[Any] = [*cast(Any, values)] if isinstance(values, list | tuple | range) else []
    if not listed or not all(isinstance(value, int | str) for value in listed):
        raise TegulaError(f"'{name}' needs a list of whole numbers, booleans or strings")
    return list(dict.fromkeys(listed))
