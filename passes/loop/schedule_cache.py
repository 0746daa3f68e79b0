"""Schedules from the disk cache. They are the very IR that scheduling would give."""

from collections.abc import Callable
from typing import Concatenate, ParamSpec, cast

from xdsl.context import Context
from xdsl.dialects import func

from ...support.ir.size_attributes import size_names
from ...support.ir.snapshots import origins_of, restored, snapshot
from ...support.ir.watching import Watch, current_watch
from ...support.sizes.guards import current_assumptions
from ...support.storage.cache import kernel_cache, key_of
from .schedule import Kernel

Given = ParamSpec("Given")


def _assumed(function: func.FuncOp) -> tuple[dict[str, int], list[str]]:
    """The typical values of its sizes and the guards on them, which a schedule may consult."""
    assumptions = current_assumptions()
    if not assumptions or not (assumptions.typical or assumptions.guards):
        return {}, []
    names = size_names(function)
    typical = {name: assumptions.typical_of(name) for name in names}
    return typical, sorted(str(guard.condition) for guard in assumptions.guards if names)


def cached_schedule(
    context: Context,
    schedule: Callable[Concatenate[Kernel, Given], tuple[Kernel, int]],
    kernel: Kernel,
    *facts: Given.args,
    **named: Given.kwargs,
) -> tuple[Kernel, int]:
    """`schedule(kernel, ...)`, which gives a kernel and its tier, and reads only its arguments.

    One that has something to tell, or that adds a guard, is always run.
    """
    function, cache, watch = kernel.function, kernel_cache(), current_watch() or Watch()
    if cache is None or watch.explains:
        return schedule(kernel, *facts, **named)
    origins, remarks = origins_of(function), len(watch.remarks)
    if (unscheduled := snapshot(function, origins)) is None:
        return schedule(kernel, *facts, **named)
    assumed = _assumed(function)
    key = key_of("schedule", unscheduled, facts, named, assumed)
    if (entry := cache.get(key)) and (known := restored(context, entry[1:], origins)):
        return Kernel(cast(func.FuncOp, known)), entry[0]
    result, tier = schedule(kernel, *facts, **named)
    is_silent = len(watch.remarks) == remarks and _assumed(function) == assumed
    if is_silent and (data := snapshot(result.function, origins)):
        cache.put(key, bytes([tier]) + data)
    return result, tier
