"""Object code, and linking it into this process."""

import array
import ctypes
import functools
import importlib
import itertools
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...support.calling import CHECK_BITS, SERVE, Check
from ...support.devices.cpu import Cpu, host_cpu
from ...support.errors import TegulaError, out_of_range

LLVM_LOCK = threading.Lock()  # llvmlite has one LLVM context for the whole process.
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
_library_numbers = itertools.count()


@dataclass(frozen=True)
class Exports:
    """What a caller must know of object code: its CPU, each kernel's symbol, and its checks."""

    cpu: Cpu
    symbols: Sequence[str]
    checks: Sequence[Check]


@dataclass(frozen=True)
class ObjectCode:
    image: bytes
    exports: Exports


def _llvm() -> Any:
    return importlib.import_module("llvmlite.binding")  # It has no type annotations.


def target_machine(triple: str) -> Any:
    """For the architecture's baseline. Each function names the features that it may use."""
    llvm = _llvm()
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    baseline = "x86-64" if triple.startswith("x86") else "generic"
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(baseline, opt=2, reloc="pic", codemodel="small")


@functools.cache
def _linker() -> Any:
    return _llvm().create_lljit_compiler(target_machine(host_cpu().triple), suppress_errors=True)


class LinkedCode:
    """Kernels in this process, by their number. The code is unloaded along with this object."""

    def __init__(self, code: ObjectCode) -> None:
        exports = code.exports
        if reason := exports.cpu.why_not_here():
            raise TegulaError(f"code for {exports.cpu} cannot run here: {reason}")
        library = _llvm().JITLibraryBuilder().add_object_img(code.image)
        library.add_current_process()
        for symbol in (*exports.symbols, SERVE):
            library.export_symbol(symbol)
        try:
            with LLVM_LOCK:
                self._library = library.link(_linker(), f"tegula{next(_library_numbers)}")
        except RuntimeError as error:  # Such as a function that this process's C library lacks.
            raise TegulaError(f"the compiled code cannot be loaded here: {error}") from None
        self._functions = [_SIGNATURE(self._library[symbol]) for symbol in exports.symbols]
        self._serve, self._checks = _SIGNATURE(self._library[SERVE]), exports.checks

    def call(self, kernel: int, arguments: Sequence[int], team: int | None = None) -> None:
        """`arguments` are the addresses of buffers, and the bits of scalars."""
        table = array.array("Q", arguments).tobytes()
        status: int = self._functions[kernel](table, team)
        if status:
            check = self._checks[status % (1 << CHECK_BITS) - 1]
            raise TegulaError(out_of_range(status >> CHECK_BITS, check.extent), check.place)

    def serve(self, team: int) -> None:
        self._serve(None, team)
