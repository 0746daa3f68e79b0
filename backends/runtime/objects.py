"""Object code: making it of LLVM IR, and linking it into this process."""

import functools
import importlib
import itertools
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...support.devices.abi import PROBE_PREFIX, RuntimeCheck
from ...support.devices.cpu import Cpu, host_cpu
from ...support.devices.llvm import binding
from ...support.errors import TegulaError
from ...support.python.locks import new_lock
from .stacks import needs_large_stack

_LLVM_LOCK = new_lock()  # The target machines and the linker serve the whole process.
_library_numbers = itertools.count()


@dataclass(frozen=True)
class Exports:
    """What a caller must know of object code: its CPU, and each kernel's symbol and checks."""

    cpu: Cpu
    symbols: Sequence[str]
    checks: Sequence[Sequence[RuntimeCheck]]
    sizes: Sequence[Sequence[str]] = ()
    """For each kernel, the names whose values it takes after its other arguments."""
    instructions: Sequence[tuple[str, ...]] = ()
    """For each kernel, the names of those that it uses. In a file of 0.1.0 the launches tell."""

    def sizes_of(self, kernel: int) -> Sequence[str]:
        return self.sizes[kernel] if kernel < len(self.sizes) else ()

    def __post_init__(self) -> None:
        if len(self.symbols) != len(self.checks):
            raise TegulaError("each kernel needs a list of checks")

    @property
    def kernel_count(self) -> int:
        """The other symbols are probes."""
        return sum(not symbol.startswith(PROBE_PREFIX) for symbol in self.symbols)


@dataclass(frozen=True)
class ObjectCode:
    """An object file for each kernel, and one of the runtime that launches them."""

    exports: Exports
    kernels: Sequence[bytes]
    runtime: bytes
    fallback: Callable[[], "ObjectCode"] | None = None
    """If they use an extension of the CPU, this gives the same kernels without any."""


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


_compiler = functools.cache(_target_machine)


def _tidy_up(module: Any, machine: Any) -> None:
    """A builder serves one run: llvmlite leaves callbacks in it that point into the run's stack."""
    llvm = binding()
    with (
        llvm.create_pipeline_tuning_options() as options,
        llvm.create_pass_builder(machine, options) as builder,
        llvm.create_new_module_pass_manager() as passes,
    ):
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, builder)


@needs_large_stack
def machine_code(text: str, *, assembly: bool = False) -> bytes:
    """The schedule has already tiled, vectorised and unrolled, so LLVM only needs to tidy up."""
    llvm = binding()
    with _LLVM_LOCK, llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        machine = _compiler(module.triple)
        module.data_layout = str(machine.target_data)
        module.verify()
        _tidy_up(module, machine)
        return machine.emit_assembly(module).encode() if assembly else machine.emit_object(module)


@functools.cache
def _linker() -> Any:
    """JITLink keeps an object's sections together. LLVM's older linker maps each by itself, and
    aborts if they end up over 2 GB apart. llvmlite has only that one on Windows.
    """
    machine, has_jit_link = _target_machine(host_cpu().triple), sys.platform != "win32"
    return binding().create_lljit_compiler(machine, use_jit_link=has_jit_link, suppress_errors=True)


@needs_large_stack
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
