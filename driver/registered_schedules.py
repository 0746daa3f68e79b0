"""The schedules that users have registered, and how a pipeline gets them into the IR."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from xdsl.passes import ModulePass

if TYPE_CHECKING:
    from ..passes.loop.recipes import Recipe
    from ..passes.loop.schedule_catalog import Declaration

RECIPES: list[Recipe] = []
"""The latest first, since it takes precedence."""

JOINING = ("declare-schedules", "write-schedules")
_HEEDING = ("raise-kernels", "negotiate", "npu-place", "use-tuning", "fuse")
_SCHEDULING = ("apply-schedules", "npu-schedule", "cpu-schedule")


def registered_declarations() -> list[Declaration]:
    return [recipe.declaration for recipe in RECIPES]


def with_registered_schedules(passes: Iterable[ModulePass]) -> list[ModulePass]:
    """With `declare-schedules` and `write-schedules`, each before the first pass that needs it."""
    result = list(passes)
    if not RECIPES:
        return result
    from ..passes.loop.apply_schedules import ApplySchedules
    from ..passes.loop.recipes import DeclareSchedules, RecipePass, WriteSchedules

    names = [each.name for each in result]
    if WriteSchedules.name not in names and (at := _where_to_write(result)) is not None:
        is_last = at == len(names) and names[-1] == "ccuo-to-tile"
        needs_replay = not is_last and names[at : at + 1] != [ApplySchedules.name]
        result[at:at] = [WriteSchedules(), ApplySchedules()] if needs_replay else [WriteSchedules()]
    heeding = [n for n, each in enumerate(result) if each.name in _HEEDING]
    if DeclareSchedules.name not in names and heeding:
        result.insert(heeding[0], DeclareSchedules())
    return [
        each.built_with(RECIPES) if isinstance(each, RecipePass) and not each.recipes else each
        for each in result
    ]


def _where_to_write(passes: list[ModulePass]) -> int | None:
    """A file of schedules takes precedence. A pipeline that stops early leaves them in its IR."""
    scheduling = [n for n, each in enumerate(passes) if each.name in _SCHEDULING]
    files = [n for n in scheduling if getattr(passes[n], "file", None)]
    if later := [n for n in scheduling if n > max(files, default=-1)]:
        return later[0]
    ends_with_kernels = passes and passes[-1].name == "ccuo-to-tile"
    return len(passes) if ends_with_kernels or files else None
