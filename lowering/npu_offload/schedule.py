"""Schedules the products that are placed on an NPU, and chooses the overlay that they share."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects.program.module import DEVICE, target_npu
from ...dialects.program.npu_placement import may_use_overlay
from ...dialects.task.ops import launches_by_callee
from ...passes.loop.schedule import Kernel, install, unscheduled_kernels
from ...passes.targets.lookup import target_named
from ...support.devices.npu import Npu
from ...support.errors import TegulaError
from ...support.ir.locations import blaming
from ...support.ir.watching import each_rewrite
from .offers import offers_of
from .placement import LaunchPlacement


def _as_gemm_design(function: func.FuncOp, npu: Npu) -> Kernel:
    if result := target_named(npu.name).schedules().apply(Kernel(function), npu):
        return result
    raise TegulaError("the NPU's GEMM design takes only a matmul that is not empty")


@dataclass(frozen=True)
class NpuSchedule(ModulePass):
    """Schedule each kernel that is placed on the NPU: by its `npu.tiling`, or for the overlay.

    That is the module's `npu.overlay`, by default the one on which all kernels take the least time.
    A kernel that cannot run on it goes back to the host.
    """

    name = "npu-schedule"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        placed = [kernel for kernel in unscheduled_kernels(op) if DEVICE in kernel.attributes]
        launched = launches_by_callee(op)
        dedicated = [x for x in placed if not (x in launched and may_use_overlay(x))]
        for function in each_rewrite("schedule", dedicated):
            with blaming(function):
                install(_as_gemm_design(function, target_npu(op)), function, tier=3)
        if placed != dedicated:
            offers = offers_of(op)
            LaunchPlacement(ctx, op, offers).carry_out([x for x in offers if x.is_product])
