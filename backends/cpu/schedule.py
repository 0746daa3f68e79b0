"""Chooses a schedule for each kernel that runs on the host."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...passes.loop.generic import schedule_generically
from ...passes.loop.matmul_nest import matmul_nest
from ...passes.loop.schedule import Kernel, install, unscheduled_kernels
from ...support.programs import DEVICE, target_cpu
from .gemm import schedule_gemm


@dataclass(frozen=True)
class CpuSchedule(ModulePass):
    """Schedule the host's kernels: a matmul as a packed GEMM, any other in vectors and threads."""

    name = "cpu-schedule"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in unscheduled_kernels(op):
            if DEVICE in function.attributes:
                continue
            cpu = target_cpu(op)
            if nest := matmul_nest(function):
                install(schedule_gemm(Kernel(function), nest, cpu), function, tier=3)
            else:
                schedule_generically(scheduled := function.clone(), cpu.vector_bytes)
                install(Kernel(scheduled), function, tier=2)
