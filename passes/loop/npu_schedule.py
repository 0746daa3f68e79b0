"""Chooses a schedule for each kernel that is placed on an NPU."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects.program.module import DEVICE, target_npu
from ...support.devices.npu import Npu
from ...support.errors import TegulaError
from ...support.ir.locations import blaming
from ...support.ir.watching import each_rewrite
from ..targets.lookup import target_named
from .schedule import Kernel, install, unscheduled_kernels


def _scheduled(function: func.FuncOp, npu: Npu) -> Kernel:
    if result := target_named(npu.name).schedules().apply(Kernel(function), npu):
        return result
    raise TegulaError("the NPU has a schedule only for a matmul that is not empty")


@dataclass(frozen=True)
class NpuSchedule(ModulePass):
    """Schedule each matmul kernel that is placed on the NPU, by its `npu.tiling`."""

    name = "npu-schedule"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        placed = [kernel for kernel in unscheduled_kernels(op) if DEVICE in kernel.attributes]
        for function in each_rewrite("schedule", placed):
            with blaming(function):
                install(_scheduled(function, target_npu(op)), function, tier=3)
