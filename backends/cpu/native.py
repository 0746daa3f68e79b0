"""Compiles kernels to object code for any CPU."""

import functools
from collections.abc import Sequence

from xdsl.dialects import func

from ...lowering.tile_to_llvm import emit_module
from ...lowering.tile_to_llvm.runtime import runtime_ir
from ...support.devices.cpu import Cpu, cpu_named, host_cpu
from ...support.errors import unknown
from ..runtime.objects import Exports, LinkedCode, ObjectCode, machine_code

FORMS = ("llvm", "asm", "object")


def emitted(kernels: Sequence[func.FuncOp], cpu: Cpu, form: str) -> bytes:
    if form not in FORMS:
        raise unknown("form of code", form, FORMS)
    text = emit_module(kernels, cpu).text
    return text.encode() if form == "llvm" else machine_code(text, assembly=form == "asm")


def _kernel_code(kernels: Sequence[func.FuncOp], cpu: Cpu) -> tuple[Exports, list[bytes]]:
    modules = [emit_module([kernel], cpu) for kernel in kernels]
    exports = Exports(cpu.named(), [x.symbols[0] for x in modules], [x.checks for x in modules])
    return exports, [machine_code(module.text) for module in modules]


@functools.cache
def runtime_code(cpu: Cpu) -> bytes:
    return machine_code(runtime_ir(cpu))


def object_code(kernels: Sequence[func.FuncOp], cpu: Cpu) -> ObjectCode:
    own = cpu.named()
    baseline = cpu_named(f"{own.architecture}-{own.system}")
    return ObjectCode(*_kernel_code(kernels, cpu), runtime_code(baseline))


class NativeKernels(LinkedCode):
    """Kernels that are compiled and linked in one step."""

    def __init__(self, kernels: Sequence[func.FuncOp], cpu: Cpu | None = None) -> None:
        super().__init__(*_kernel_code(kernels, cpu or host_cpu()))
