"""Chooses among the GPU's own schedules."""

from collections.abc import Callable

from ...passes.loop.schedule import Kernel
from ...passes.targets.declaration import Schedules
from ...passes.targets.search_space import SearchSpace
from ...support.devices.gpu import Gpu
from . import rows

# The first that takes a kernel has it. The generic schedule finishes the nests that it leaves.
_SCHEDULES: tuple[Callable[[Kernel, Gpu], Kernel | None], ...] = (rows.schedule_rows,)
SPACES: tuple[SearchSpace, ...] = (rows.SPACE,)


def _scheduled(kernel: Kernel, gpu: Gpu) -> Kernel | None:
    return next(filter(None, (schedule(kernel, gpu) for schedule in _SCHEDULES)), None)


SCHEDULES = Schedules(_scheduled)
