"""Compiles kernels to object code for any CPU, or takes that from the disk cache."""

import functools
import pickle
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain
from typing import TypeVar

from xdsl.dialects import func

from ...dialects.tile.instructions.catalog import is_own
from ...dialects.tile.instructions.selection import Use, uses_in
from ...lowering.tile_to_llvm import emit_module
from ...lowering.tile_to_llvm.runtime import runtime_ir
from ...support.corrections.printer import to_text
from ...support.devices.abi import Check
from ...support.devices.cpu import Cpu, cpu_named, host_cpu
from ...support.errors import unknown
from ...support.ir.locations import place_of
from ...support.storage.cache import kernel_cache, key_of
from ..runtime.calls import LinkedCode
from ..runtime.objects import Exports, ObjectCode, llvm_version, machine_code
from .probes import Probe, probes_for

T = TypeVar("T")

FORMS = ("llvm", "asm", "object")


def _with_instructions(cpu: Cpu, uses: Sequence[Sequence[Use]]) -> tuple[Cpu, list[Probe]]:
    """The CPU that code with these instructions needs, and the probes that check them there."""
    probes = probes_for(every := list(chain(*uses)), cpu.named())
    needs = [*(x.form.features for x in every), *(x.cpu.features.split() for x in probes)]
    return cpu.named().using(chain(*needs)), probes


def emitted(kernels: Sequence[func.FuncOp], cpu: Cpu, form: str) -> bytes:
    if form not in FORMS:
        raise unknown("form of code", form, FORMS)
    cpu, probes = _with_instructions(cpu, [uses_in(x, cpu.named()) for x in kernels])
    for probe in probes if form != "llvm" else ():
        probe.image()  # For its message, should a user's lowering be invalid.
    text = emit_module(kernels, cpu).text
    return text.encode() if form == "llvm" else machine_code(text, assembly=form == "asm")


def _cached(compile: Callable[[], T], *facts: object) -> T:
    if (cache := kernel_cache()) is None:
        return compile()
    if entry := cache.get(key := key_of("code", llvm_version(), *facts)):
        return pickle.loads(entry)
    cache.put(key, pickle.dumps(result := compile()))
    return result


def _compiled(kernel: func.FuncOp, cpu: Cpu, uses: Sequence[Use]) -> tuple[str, list[Check], bytes]:
    """A check's place is kept as a position, so an entry serves a kernel from any source."""
    positions: dict[str | None, int] = {}
    pattern = [positions.setdefault(place_of(op), len(positions)) for op in kernel.walk()]

    def compile() -> tuple[str, list[tuple[int, Check]], bytes]:
        module = emit_module([kernel], cpu)
        checks = [(positions[check.place], replace(check, place=None)) for check in module.checks]
        return module.symbols[0], checks, machine_code(module.text)

    if all(is_own(use.instruction) for use in uses):
        symbol, checks, image = _cached(compile, to_text(kernel, generic=True), pattern, cpu)
    else:
        symbol, checks, image = compile()
    places = list(positions)
    return symbol, [replace(check, place=places[position]) for position, check in checks], image


def _kernel_code(kernels: Sequence[func.FuncOp], cpu: Cpu) -> tuple[Exports, list[bytes]]:
    uses = [uses_in(kernel, cpu.named()) for kernel in kernels]
    cpu, probes = _with_instructions(cpu, uses)
    checking = [(probe.symbol, [probe.check], probe.image()) for probe in probes]
    compiled = [*(_compiled(x, cpu, own) for x, own in zip(kernels, uses, strict=True)), *checking]
    exports = Exports(cpu, [x for x, _, _ in compiled], [x for _, x, _ in compiled])
    return exports, [image for _, _, image in compiled]


@functools.cache
def runtime_code(cpu: Cpu) -> bytes:
    return _cached(lambda: machine_code(runtime_ir(cpu)), cpu)


def object_code(kernels: Sequence[func.FuncOp], cpu: Cpu) -> ObjectCode:
    own = cpu.named()
    baseline = cpu_named(f"{own.architecture}-{own.system}")
    return ObjectCode(*_kernel_code(kernels, cpu), runtime_code(baseline))


class NativeKernels(LinkedCode):
    """Kernels that are compiled and linked in one step."""

    def __init__(self, kernels: Sequence[func.FuncOp], cpu: Cpu | None = None) -> None:
        super().__init__(*_kernel_code(kernels, cpu or host_cpu()))
