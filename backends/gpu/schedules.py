"""Chooses among the GPU's own schedules."""

from collections.abc import Callable
from functools import partial

from ...dialects.program.module import target_gpu
from ...passes.loop.schedule import Kernel
from ...passes.targets.declaration import Schedules
from ...passes.targets.search_space import SearchSpace
from ...support.devices.gpu import GPU, Gpu
from . import attention, attention_blocking, gemm, gemv, rows, tensor_gemm, windows

SPACES: tuple[SearchSpace, ...] = (*attention_blocking.SPACES, gemv.SPACE, gemm.SPACE, rows.SPACE)


def _by_the_first(kernel: Kernel, gpu: Gpu, *, may_flush: bool) -> Kernel | None:
    """The first that takes a kernel has it. The generic schedule finishes what it leaves."""
    schedules: list[Callable[[Kernel, Gpu], Kernel | None]] = [
        attention.schedule_attention,
        partial(tensor_gemm.schedule_tensor_gemm, may_flush=may_flush),
        gemm.schedule_gemm,
        windows.schedule_windows,
        rows.schedule_rows,
    ]
    return next(filter(None, (schedule(kernel, gpu) for schedule in schedules)), None)


def _scheduled(kernel: Kernel, gpu: Gpu, *, may_flush: bool) -> Kernel | None:
    others = partial(_by_the_first, may_flush=may_flush)
    return gemv.schedule_gemv(kernel, gpu, many_rows=others) or others(kernel, gpu)


SCHEDULES = Schedules(_scheduled, spaces=SPACES, device=GPU, machine=target_gpu, places_last=True)
