"""Compiles kernels to object code for any CPU."""

import functools
import importlib
from collections.abc import Sequence
from typing import Any

from xdsl.dialects import func

from ...lowering.tile_to_llvm import emit_module
from ...lowering.tile_to_llvm.runtime import runtime_ir
from ...support.devices.cpu import Cpu, cpu_named, host_cpu
from ...support.errors import unknown
from ..runtime.objects import LLVM_LOCK, Exports, LinkedCode, ObjectCode, target_machine

llvm: Any = importlib.import_module("llvmlite.binding")  # It has no type annotations.

FORMS = ("llvm", "asm", "object")


@functools.cache
def _compiler(triple: str) -> tuple[Any, Any]:
    """The target machine and a pass builder, which is made once because each one leaks."""
    machine = target_machine(triple)
    return machine, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options())


def machine_code(text: str, *, assembly: bool = False) -> bytes:
    """The schedule has already tiled, vectorised and unrolled, so LLVM only needs to tidy up."""
    with LLVM_LOCK, llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        machine, builder = _compiler(module.triple)
        module.data_layout = str(machine.target_data)
        module.verify()
        with llvm.create_new_module_pass_manager() as passes:
            passes.add_always_inliner_pass()
            passes.add_sroa_pass()
            passes.add_instruction_combine_pass()
            passes.add_simplify_cfg_pass()
            passes.run(module, builder)
        return machine.emit_assembly(module).encode() if assembly else machine.emit_object(module)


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
