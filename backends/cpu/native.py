"""Compiles kernels to object code for the host, and loads it."""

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
from ...support.devices.cpu import host_features
from ...support.errors import TegulaError

llvm: Any = importlib.import_module("llvmlite.binding")  # It has no type annotations.

_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
_LLVM = threading.Lock()  # llvmlite has one LLVM context for the whole process.
_library_numbers = itertools.count()


def _target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    cpu = llvm.get_host_cpu_name()
    return target.create_target_machine(cpu, host_features(), opt=2, reloc="pic", codemodel="small")


@functools.cache
def _compiler() -> tuple[Any, Any]:
    """The target machine and a pass builder, which is made once because each one leaks."""
    machine = _target_machine()
    return machine, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options())


@functools.cache
def _linker() -> Any:
    return llvm.create_lljit_compiler(_target_machine(), suppress_errors=True)


def object_code(text: str) -> bytes:
    """The schedule has already tiled, vectorised and unrolled, so LLVM only needs to tidy up."""
    with _LLVM:
        machine, builder = _compiler()
        with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
            module.triple, module.data_layout = machine.triple, str(machine.target_data)
            module.verify()
            with llvm.create_new_module_pass_manager() as passes:
                passes.add_sroa_pass()
                passes.add_instruction_combine_pass()
                passes.add_simplify_cfg_pass()
                passes.run(module, builder)
            return machine.emit_object(module)


class NativeKernels:
    """Kernels in this process, by their number. The code is unloaded along with this object."""

    def __init__(self, kernels: Sequence[func.FuncOp]) -> None:
        self._module = emit_module(kernels)
        library = llvm.JITLibraryBuilder().add_object_img(object_code(self._module.text))
        library.add_current_process()
        for symbol in (*self._module.symbols, SERVE):
            library.export_symbol(symbol)
        try:
            with _LLVM:
                self._library = library.link(_linker(), f"tegula{next(_library_numbers)}")
        except RuntimeError as error:  # Such as a helper for f16 that this process does not have.
            raise TegulaError(f"the compiled code cannot be loaded here: {error}") from None
        self._functions = [_SIGNATURE(self._library[symbol]) for symbol in self._module.symbols]
        self._serve = _SIGNATURE(self._library[SERVE])

    def call(self, kernel: int, arguments: Sequence[int], team: int | None = None) -> None:
        """`arguments` are the addresses of buffers, and the bits of scalars."""
        table = (ctypes.c_uint64 * len(arguments))(*arguments)
        if status := self._functions[kernel](table, team):
            raise self._module.error_for(status)

    def serve(self, team: int) -> None:
        self._serve(None, team)
