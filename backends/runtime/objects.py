"""Object code: making it of LLVM IR, and linking it into this process."""

import array
import ctypes
import functools
import importlib
import itertools
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...support.devices.abi import CHECK_BITS, Check
from ...support.devices.cpu import Cpu, host_cpu
from ...support.devices.llvm import binding
from ...support.errors import TegulaError, out_of_range
from ...support.python.locks import new_lock

if TYPE_CHECKING:
    from .report import Launch

_LLVM_LOCK = new_lock()  # The target machines and the linker serve the whole process.
_KERNEL = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
_library_numbers = itertools.count()


@dataclass(frozen=True)
class Exports:
    """What a caller must know of object code: its CPU, and each kernel's symbol and checks."""

    cpu: Cpu
    symbols: Sequence[str]
    checks: Sequence[Sequence[Check]]

    def __post_init__(self) -> None:
        if len(self.symbols) != len(self.checks):
            raise TegulaError("each kernel needs a list of checks")


@dataclass(frozen=True)
class ObjectCode:
    """An object file for each kernel, and one of the runtime that launches them."""

    exports: Exports
    kernels: Sequence[bytes]
    runtime: bytes


def llvm_version() -> str:
    return f"{binding().llvm_version_info} {importlib.import_module('llvmlite').__version__}"


def _target_machine(triple: str) -> Any:
    """For the architecture's baseline. Each function names the features that it may use."""
    llvm = binding()
    if triple == host_cpu().triple:  # The other targets would only take memory.
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    baseline = "x86-64" if triple.startswith("x86") else "generic"
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(baseline, opt=2, reloc="pic", codemodel="small")


@functools.cache
def _compiler(triple: str) -> tuple[Any, Any]:
    """The target machine and a pass builder, which is made once because each one leaks."""
    llvm, machine = binding(), _target_machine(triple)
    return machine, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options())


def machine_code(text: str, *, assembly: bool = False) -> bytes:
    """The schedule has already tiled, vectorised and unrolled, so LLVM only needs to tidy up."""
    llvm = binding()
    with _LLVM_LOCK, llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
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


@functools.cache
def _linker() -> Any:
    return binding().create_lljit_compiler(_target_machine(host_cpu().triple), suppress_errors=True)


def linked(image: bytes, symbols: Sequence[str], imports: Mapping[str, int] | None = None) -> Any:
    """A library that maps these symbols to addresses, and unloads the code when it is freed."""
    library = binding().JITLibraryBuilder().add_object_img(image).add_current_process()
    for symbol in symbols:
        library.export_symbol(symbol)
    for symbol, address in (imports or {}).items():
        library.import_symbol(symbol, address)
    try:
        with _LLVM_LOCK:
            return library.link(_linker(), f"tegula{next(_library_numbers)}")
    except RuntimeError as error:  # Such as a function that this process's C library lacks.
        raise TegulaError(f"the compiled code cannot be loaded here: {error}") from None


class LinkedCode:
    """Kernels in this process, by their number. The code is unloaded along with this object."""

    def __init__(self, exports: Exports, images: Sequence[bytes]) -> None:
        if reason := exports.cpu.why_not_here():
            raise TegulaError(f"code for {exports.cpu} cannot run here: {reason}")
        symbols, self._checks = exports.symbols, exports.checks
        self._libraries = [linked(x, [name]) for x, name in zip(images, symbols, strict=True)]
        self.addresses: list[int] = [x[n] for x, n in zip(self._libraries, symbols, strict=True)]
        self._functions = list(map(_KERNEL, self.addresses))

    def call(self, kernel: int, arguments: Sequence[int]) -> None:
        """On this thread alone. `arguments` are the addresses of buffers, and scalars' bits."""
        if status := self._functions[kernel](array.array("Q", arguments).tobytes(), None):
            raise self.failure(kernel, status)

    def function(self, kernel: int, arguments: int) -> Callable[[Sequence[int]], None]:
        """The same for one kernel, a little sooner."""
        native, table_of = self._functions[kernel], struct.Struct(f"{arguments}Q").pack

        def call(addresses: Sequence[int]) -> None:
            if status := native(table_of(*addresses), None):
                raise self.failure(kernel, status)

        return call

    def failure(self, kernel: int, status: int, launch: "Launch | None" = None) -> TegulaError:
        """A kernel is shared, and its checks have the places of the first launch that needed it."""
        check = self._checks[kernel][status % (1 << CHECK_BITS) - 1]
        message = check.message or out_of_range(status >> CHECK_BITS, check.extent)
        place = check.place or ""
        if launch is None or any(place == x or place.endswith(repr(x)) for x in launch.nodes):
            return TegulaError(message, check.place)
        fused = [f"its kernel does the work of {', '.join(launch.nodes)}"] * (len(launch.nodes) > 1)
        return TegulaError(message, launch.origin or check.place, fused)
