"""Chooses among the GPU's own schedules."""

from collections.abc import Callable

from ...dialects.program.module import target_gpu
from ...passes.loop.schedule import Kernel
from ...passes.targets.declaration import Schedules
from ...passes.targets.search_space import SearchSpace
from ...support.devices.gpu import GPU, Gpu
from . import attention, attention_blocking, gemm, gemv, rows, tensor_gemm, windows

# The first that takes a kernel has it. The generic schedule finishes the nests that it leaves.
_SCHEDULES: tuple[Callable[[Kernel, Gpu], Kernel | None], ...] = (
    attention.schedule_attention,
    tensor_gemm.schedule_tensor_gemm,
    gemm.schedule_gemm,
    windows.schedule_windows,
    rows.schedule_rows,
)
SPACES: tuple[SearchSpace, ...] = (*attention_blocking.SPACES, gemv.SPACE, gemm.SPACE, rows.SPACE)


def _by_the_first(kernel: Kernel, gpu: Gpu) -> Kernel | None:
    return next(filter(None, (schedule(kernel, gpu) for schedule in _SCHEDULES)), None)


def _scheduled(kernel: Kernel, gpu: Gpu) -> Kernel | None:
    return gemv.schedule_gemv(kernel, gpu, many_rows=_by_the_first) or _by_the_first(kernel, gpu)


SCHEDULES = Schedules(_scheduled, spaces=SPACES, device=GPU, machine=target_gpu, places_last=True)
