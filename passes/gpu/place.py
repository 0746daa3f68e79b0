"""Divides a program's kernels between the GPU and the host."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import Float64Type, ModuleOp, StringAttr, UnitAttr
from xdsl.passes import ModulePass

from ...dialects.program.module import DEVICE, target_gpu
from ...dialects.task.ops import OPERATORS, TIER, kernels
from ...dialects.tile.levels import MAPPED, first_lowered_op, is_for_gpu
from ...dialects.tile.spaces import keeps_to, used_in
from ...support.devices.gpu import FP64, GPU_SPACES, Gpu
from ...support.ir.records import get_text
from ...support.ir.watching import each_rewrite, remark
from ..loop.editing import is_plain
from ..targets.gate import DEVICE_GATE, refuses
from .phases import gpu_device


def _obstacle(kernel: func.FuncOp, gpu: Gpu) -> str | None:
    if lowered := first_lowered_op(kernel):
        return f"it has '{lowered.name}', which is not of the 'tile' level"
    is_scheduled = TIER in kernel.attributes or not is_plain(kernel)
    if not keeps_to(kernel, GPU_SPACES) or (is_scheduled and not used_in(kernel).bindings):
        return "it has a schedule for the host"
    types = (result.type for op in kernel.walk() for result in op.results)
    if not gpu.offers(FP64) and any(isinstance(type, Float64Type) for type in types):
        return f"it computes in f64, which '{gpu.name}' lacks"
    return None


@dataclass(frozen=True)
class GpuPlace(ModulePass):
    """Place each kernel on the GPU, unless that lacks one of its types or it is the host's."""

    name = "gpu-place"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        placed: list[func.FuncOp] = []
        for kernel in (each for each in kernels(op) if DEVICE not in each.attributes):
            is_users = bool(used_in(kernel).bindings)  # Such a schedule needs no certificate.
            operators = (get_text(kernel, OPERATORS) or "").split()
            if is_for_gpu(kernel):
                placed.append(kernel)
            elif obstacle := _obstacle(kernel, target_gpu(op)):
                remark(kernel, f"@{kernel.sym_name.data} runs on the host: {obstacle}")
            elif is_users or not refuses(op, DEVICE_GATE, operators):
                placed.append(kernel)
        for kernel in each_rewrite("place", placed):
            kernel.attributes[DEVICE] = StringAttr(gpu_device(op))
            if is_for_gpu(kernel):
                kernel.attributes[MAPPED] = UnitAttr()
