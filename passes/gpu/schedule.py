"""Chooses a schedule for each kernel that is placed on the GPU."""

import logging
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.passes import ModulePass

from ...dialects.program.module import MAY_FLUSH, target_gpu
from ...dialects.tile.levels import PROVED
from ...support.devices.gpu import GPU, Gpu
from ...support.ir.records import get_record
from ...support.ir.watching import each_rewrite
from ..loop.schedule import Kernel, install, unscheduled_kernels
from ..loop.schedule_cache import cached_schedule
from ..targets.gate import DEVICE_GATE, Uncertified
from ..targets.lookup import target_named
from .generic import GpuGeneric
from .phases import gpu_kernels

_log = logging.getLogger("tegula")


def scheduled_for_gpu(
    kernel: Kernel, gpu: Gpu, *, reassociate: bool, may_flush: bool = True
) -> tuple[Kernel, int]:
    """The kernel with its schedule, and that one's tier. The generic one takes what is left."""
    schedule = target_named(GPU).schedules().apply
    own = schedule(kernel, gpu, may_flush=may_flush) if reassociate else None
    generic = GpuGeneric.on(gpu, reassociate=reassociate)
    return (own or kernel).apply(generic), 3 if own else 2


def auto_schedule(kernel: Kernel, module: ModuleOp, *, reassociate: bool) -> Kernel:
    """For a kernel by itself, which names no operator, so any gap in the certificate counts."""
    if reassociate and (refused := get_record(module, DEVICE_GATE, Uncertified)):
        _log.warning("the schedules of '%s' are not used: %s", refused.target, refused.reason)
        return kernel.apply(GpuGeneric.on(target_gpu(module), reassociate=reassociate))
    return scheduled_for_gpu(kernel, target_gpu(module), reassociate=reassociate)[0]


@dataclass(frozen=True)
class GpuSchedule(ModulePass):
    """Bind the loops of the GPU's kernels to work-groups and threads, unless they have marks."""

    name = "gpu-schedule"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        placed, gpu = gpu_kernels(op), target_gpu(op)
        unscheduled = [kernel for kernel in unscheduled_kernels(op) if kernel in placed]
        may_flush = MAY_FLUSH in op.attributes
        for function in each_rewrite("schedule", unscheduled):
            # The contracts allow a sum in any order.
            result, tier = cached_schedule(
                ctx, scheduled_for_gpu, Kernel(function), gpu, reassociate=True, may_flush=may_flush
            )
            result.function.attributes[PROVED] = UnitAttr()
            install(result, function, tier)
