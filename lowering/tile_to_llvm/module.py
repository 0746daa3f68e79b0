"""Puts kernels together in one LLVM module."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import func

from ...dialects.tile.loops import MAX_KERNEL_OPS, unrolled_size
from ...support.devices.abi import Check
from ...support.devices.cpu import Cpu
from ...support.ir.ir_types import element_of, is_buffer
from ...support.ir.locations import blaming, error_at
from ..tile_to_vector.instructions import lower_instructions
from .builder import Value
from .formats import from_memory, memory_type
from .frame import Unit
from .statements import Statements
from .work_stealing import PARALLEL, PARALLEL_IR


@dataclass(frozen=True)
class LlvmModule:
    """`symbols` has the name of each kernel's function, in the order that they were given."""

    text: str
    symbols: list[str]
    checks: list[Check]


def emit_module(kernels: Sequence[func.FuncOp], cpu: Cpu) -> LlvmModule:
    unit = Unit(cpu := cpu.named())
    names = (re.sub(r"[^A-Za-z0-9_]", "_", kernel.sym_name.data) for kernel in kernels)
    symbols = [f"kernel.{number}.{name}" for number, name in enumerate(names)]
    for kernel, symbol in zip(kernels, symbols, strict=True):
        with blaming(kernel):
            _emit_kernel(unit, kernel, symbol)
    parts = [f'target triple = "{cpu.triple}"', *unit.definitions, *unit.declarations.values()]
    parts += [PARALLEL_IR] * any(PARALLEL in definition for definition in unit.definitions)
    text = "\n".join([*parts, _attributes(cpu)])
    return LlvmModule(text, symbols, unit.checks)


def _attributes(cpu: Cpu) -> str:
    """Only the listed features are used, whatever else the CPU's name implies."""
    features = ",".join(f"+{name}" for name in cpu.features.split())
    model = cpu.name
    if re.fullmatch(r"(x86-64|arm64).*|.*[^\w.-].*", model, re.DOTALL):  # Not one of LLVM's names.
        model = "skylake" if cpu.has("avx2") else "generic"  # The generic model predates FMA.
    return f'attributes #0 = {{ nounwind "target-features"="{features}" "tune-cpu"="{model}" }}\n'


def _emit_kernel(unit: Unit, kernel: func.FuncOp, symbol: str) -> None:
    if len(kernel.body.blocks) != 1 or kernel.function_type.outputs:
        raise error_at(kernel, "a kernel must have a single block, and return nothing")
    if (size := unrolled_size(kernel.body.block)) > MAX_KERNEL_OPS:
        raise error_at(
            kernel, f"this unrolls to {size} ops, but a kernel may have {MAX_KERNEL_OPS}"
        )
    lower_instructions(kernel := kernel.clone(), unit.cpu)
    statements = Statements(unit, team="%team")
    builder = statements.builder
    table = Value(builder, "%arguments", "ptr")
    for slot, argument in enumerate(kernel.args):
        address = builder.slot(table, slot)
        if is_buffer(argument):
            statements.frame.values[argument] = builder.load(address, "ptr")
        else:
            element = element_of(argument.type)
            stored = builder.load(address, memory_type(element))
            statements.frame.values[argument] = from_memory(stored, element)
    statements.emit(kernel.body.block.ops)
    unit.definitions.append(builder.define(f"i64 @{symbol}({table}, ptr %team)"))
