"""Puts kernels of vector IR together in one LLVM module."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import func

from ...dialects.vector.arguments import size_arguments
from ...support.devices.abi import RuntimeCheck
from ...support.devices.cpu import Cpu
from ...support.ir.locations import blaming
from . import arithmetic, control, instructions, lanes, memory, parallel
from .builder import Value
from .frame import Entry, Frame, TranslationUnit, type_of
from .legality import require_translatable
from .work_stealing import PARALLEL, PARALLEL_IR

ENTRIES: dict[str, Entry] = {
    **arithmetic.ENTRIES,
    **memory.ENTRIES,
    **lanes.ENTRIES,
    **control.ENTRIES,
    **parallel.ENTRIES,
    **instructions.ENTRIES,
}


@dataclass(frozen=True)
class LlvmModule:
    """`symbols` has the name of each kernel's function, in the order that they were given."""

    text: str
    symbols: list[str]
    checks: list[RuntimeCheck]
    sizes: list[list[str]]
    """The names whose values each kernel takes last."""


def translate(kernels: Sequence[func.FuncOp], cpu: Cpu) -> LlvmModule:
    unit = TranslationUnit(cpu := cpu.named(), ENTRIES)
    names = (re.sub(r"[^A-Za-z0-9_]", "_", kernel.sym_name.data) for kernel in kernels)
    symbols = [f"kernel.{number}.{name}" for number, name in enumerate(names)]
    for kernel, symbol in zip(kernels, symbols, strict=True):
        with blaming(kernel):
            require_translatable(kernel, ENTRIES)
            _define(unit, kernel, symbol)
    parts = [f'target triple = "{cpu.triple}"', *unit.definitions, *unit.declarations.values()]
    if any(PARALLEL in definition for definition in unit.definitions):
        parts.append(PARALLEL_IR)
    text, sizes = "\n".join([*parts, _attributes(cpu)]), [list(size_arguments(x)) for x in kernels]
    return LlvmModule(text, symbols, list(unit.checks.values()), sizes)


def _attributes(cpu: Cpu) -> str:
    """Only the listed features are used, whatever else the CPU's name implies."""
    features = ",".join(f"+{name}" for name in cpu.features.split())
    if cpu.has("avx512vnni") or cpu.has("avxvnni"):
        features += ",+fast-dpwssd"  # A tuning: microkernels have accumulators to hide its latency.
    model = cpu.name
    if re.fullmatch(r"(x86-64|arm64).*|.*[^\w.-].*", model, re.DOTALL):  # Not one of LLVM's names.
        model = "skylake" if cpu.has("avx2") else "generic"  # The generic model predates FMA.
    return f'attributes #0 = {{ nounwind "target-features"="{features}" "tune-cpu"="{model}" }}\n'


def _define(unit: TranslationUnit, kernel: func.FuncOp, symbol: str) -> None:
    """Each argument has a slot of 64 bits, for an address or a scalar."""
    frame = Frame(unit, workers="%workers")
    builder, arguments = frame.builder, list[Value]()
    table = Value(builder, "%arguments", "ptr")
    for slot, argument in enumerate(kernel.args):
        arguments.append(builder.load(builder.slot(table, slot), type_of(argument)[0]))
    frame.run(kernel.body.block, arguments)
    unit.definitions.append(builder.define(f"i64 @{symbol}({table}, ptr %workers)"))
