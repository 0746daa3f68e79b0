"""Chooses a schedule for each kernel that runs on the host."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...passes.loop.generic import schedule_generically
from ...passes.loop.matmul_nest import matmul_nest
from ...passes.loop.schedule import Kernel, install, unscheduled_kernels
from ...support.devices.cpu import Cpu
from ...support.errors import TegulaError
from ...support.programs import DEVICE, target_cpu
from ...support.watching import each_rewrite, remark
from .gemm import schedule_gemm


def _as_gemm(function: func.FuncOp, cpu: Cpu) -> Kernel | None:
    nest = matmul_nest(function)
    try:
        return schedule_gemm(Kernel(function), nest, cpu) if nest else None
    except TegulaError as refusal:  # What is fused around it may be beyond the analysis.
        remark(function, f"this matmul gets only the generic schedule: {refusal.message}")
        return None


@dataclass(frozen=True)
class CpuSchedule(ModulePass):
    """Schedule the host's kernels: a matmul as a packed GEMM, any other in vectors and threads."""

    name = "cpu-schedule"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        on_host = [kernel for kernel in unscheduled_kernels(op) if DEVICE not in kernel.attributes]
        for function in each_rewrite("schedule", on_host):
            cpu = target_cpu(op)
            if gemm := _as_gemm(function, cpu):
                install(gemm, function, tier=3)
            else:
                schedule_generically(scheduled := function.clone(), cpu.vector_bytes)
                install(Kernel(scheduled), function, tier=2)
