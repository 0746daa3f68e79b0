"""Compiles kernels to object code for any CPU, and loads it on the host."""

import array
import ctypes
import functools
import importlib
import itertools
import threading
from collections.abc import Sequence
from typing import Any

from xdsl.dialects import func

from ...lowering.tile_to_llvm import emit_module
from ...lowering.tile_to_llvm.team import SERVE
from ...support.devices.cpu import Cpu, host_cpu
from ...support.errors import TegulaError, unknown

llvm: Any = importlib.import_module("llvmlite.binding")  # It has no type annotations.

FORMS = ("llvm", "asm", "object")
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
_LLVM = threading.Lock()  # llvmlite has one LLVM context for the whole process.
_library_numbers = itertools.count()


def _target_machine(triple: str) -> Any:
    """For the architecture's baseline. Each function names the features that it may use."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    baseline = "x86-64" if triple.startswith("x86") else "generic"
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(baseline, opt=2, reloc="pic", codemodel="small")


@functools.cache
def _compiler(triple: str) -> tuple[Any, Any]:
    """The target machine and a pass builder, which is made once because each one leaks."""
    machine = _target_machine(triple)
    return machine, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options())


@functools.cache
def _linker() -> Any:
    return llvm.create_lljit_compiler(_target_machine(host_cpu().triple), suppress_errors=True)


def machine_code(text: str, *, assembly: bool = False) -> bytes:
    """The schedule has already tiled, vectorised and unrolled, so LLVM only needs to tidy up."""
    with _LLVM, llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        machine, builder = _compiler(module.triple)
        module.data_layout = str(machine.target_data)
        module.verify()
        with llvm.create_new_module_pass_manager() as passes:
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


class NativeKernels:
    """Kernels in this process, by their number. The code is unloaded along with this object."""

    def __init__(self, kernels: Sequence[func.FuncOp], cpu: Cpu | None = None) -> None:
        if cpu and (reason := cpu.why_not_here()):
            raise TegulaError(f"code for {cpu} cannot run here: {reason}")
        self._module = emit_module(kernels, cpu or host_cpu())
        library = llvm.JITLibraryBuilder().add_object_img(machine_code(self._module.text))
        library.add_current_process()
        for symbol in (*self._module.symbols, SERVE):
            library.export_symbol(symbol)
        try:
            with _LLVM:
                self._library = library.link(_linker(), f"tegula{next(_library_numbers)}")
        except RuntimeError as error:  # Such as a function that this process's C library lacks.
            raise TegulaError(f"the compiled code cannot be loaded here: {error}") from None
        self._functions = [_SIGNATURE(self._library[symbol]) for symbol in self._module.symbols]
        self._serve = _SIGNATURE(self._library[SERVE])

    def call(self, kernel: int, arguments: Sequence[int], team: int | None = None) -> None:
        """`arguments` are the addresses of buffers, and the bits of scalars."""
        table = array.array("Q", arguments).tobytes()
        if status := self._functions[kernel](table, team):
            raise self._module.error_for(status)

    def serve(self, team: int) -> None:
        self._serve(None, team)
