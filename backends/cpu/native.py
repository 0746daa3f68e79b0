"""Compiles kernels to object code for any CPU, or takes that from the disk cache.

A kernel may be at any stage of `tile-to-vector`. The steps that it still needs run here, so a
kernel that is in the cache needs none.
"""

import functools
import json
from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from xdsl.dialects import func

from ...dialects.tile.instructions.catalog import is_own
from ...dialects.tile.instructions.op import InstructionOp
from ...dialects.tile.instructions.selection import Use, reported_names, uses_in
from ...lowering.tile_to_vector.standalone import lowered
from ...lowering.to_llvm.runtime import runtime_ir
from ...support.corrections.printer import to_text
from ...support.devices.abi import RuntimeCheck
from ...support.devices.cpu import Cpu, cpu_named, host_cpu
from ...support.errors import unknown
from ...support.ir.locations import source_location
from ...support.ir.rewriting import ops_in
from ...support.ir.snapshots import origins_of, snapshot
from ..runtime.calls import LinkedCode
from ..runtime.objects import Exports, ObjectCode, machine_code
from .code_cache import cached_code
from .probes import Probe, probes_for

if TYPE_CHECKING:
    from ...lowering.to_llvm.module import LlvmModule

Uses = Sequence[Sequence[Use]]
FORMS = ("llvm", "asm", "object")


class _Compiled(NamedTuple):
    symbol: str
    checks: list[RuntimeCheck]
    image: bytes
    sizes: Sequence[str] = ()


def _translated(kernels: Sequence[func.FuncOp], cpu: Cpu, *, trusts_marks: bool) -> "LlvmModule":
    from ...lowering.to_llvm.module import translate  # Imports upstream's dialects.

    return translate([lowered(kernel, cpu, trusts_marks=trusts_marks) for kernel in kernels], cpu)


def _with_instructions(cpu: Cpu, uses: Uses) -> tuple[Cpu, list[Probe]]:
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
    text = _translated(kernels, cpu, trusts_marks=False).text
    return text.encode() if form == "llvm" else machine_code(text, assembly=form == "asm")


def _image(text: str) -> bytes:
    """By its LLVM IR, which is the same for a kernel at each stage that `--check-each` runs."""
    return cached_code(lambda: machine_code(text), text)


def _compiled(kernel: func.FuncOp, cpu: Cpu, uses: Sequence[Use]) -> _Compiled:
    """A check's location is kept as a position, so an entry serves a kernel from any source."""
    positions: dict[str | None, int] = {}
    pattern = [positions.setdefault(source_location(op), len(positions)) for op in kernel.walk()]

    def compile() -> bytes:
        # Whoever made the kernel has proved its marks, or is `--check-each` and wants to try them.
        module = _translated([kernel], cpu, trusts_marks=True)
        rows = [(positions.get(x.place, 0), x.extent, x.message) for x in module.checks]
        header = json.dumps([*module.symbols, rows, *module.sizes])
        return header.encode() + b"\n" + _image(module.text)

    if all(is_own(use.instruction) for use in uses):
        exact = snapshot(kernel, origins_of(kernel)) or to_text(kernel, generic=True)
        entry = cached_code(compile, exact, pattern, cpu)
    else:
        entry = compile()
    header, _, image = entry.partition(b"\n")
    rows: list[tuple[int, int | str, str | None]]
    (symbol, rows, sizes), locations = json.loads(header), list(positions)
    checks = [RuntimeCheck(locations[at], extent, message) for at, extent, message in rows]
    return _Compiled(symbol, checks, image, sizes)


def _kernel_code(kernels: Sequence[func.FuncOp], cpu: Cpu) -> tuple[Exports, list[bytes]]:
    uses = [uses_in(kernel, cpu.named()) for kernel in kernels]
    cpu, probes = _with_instructions(cpu, uses)
    checking = [_Compiled(probe.symbol, [probe.check], probe.image()) for probe in probes]
    compiled = [*(_compiled(x, cpu, own) for x, own in zip(kernels, uses, strict=True)), *checking]
    symbols, checks = [x.symbol for x in compiled], [x.checks for x in compiled]
    sizes, names = [x.sizes for x in compiled], list(map(reported_names, uses))
    exports = Exports(cpu, symbols, checks, sizes, names)
    return exports, [x.image for x in compiled]


@functools.cache
def runtime_code(cpu: Cpu) -> bytes:
    return cached_code(lambda: machine_code(runtime_ir(cpu)), cpu)


def object_code(kernels: Sequence[func.FuncOp], cpu: Cpu) -> ObjectCode:
    own = cpu.named()
    baseline = cpu_named(f"{own.architecture}-{own.system}")
    exports, images = _kernel_code(kernels, cpu)
    fallback = None
    if exports.cpu.features != own.features and not any(ops_in(x, InstructionOp) for x in kernels):
        fallback = functools.cache(lambda: _without_extensions(kernels, own))
    return ObjectCode(exports, images, runtime_code(baseline), fallback)


def _without_extensions(kernels: Sequence[func.FuncOp], cpu: Cpu) -> ObjectCode:
    """The schedules are the same, and so are the packed weights. Some instructions run as loops."""
    uses = [uses_in(kernel, cpu.plain(cpu.features.split())) for kernel in kernels]
    needed = {feature for use in chain(*uses) for feature in use.form.features}
    return object_code(kernels, cpu.plain(needed))


class NativeKernels(LinkedCode):
    """Kernels that are compiled and linked in one step."""

    def __init__(self, kernels: Sequence[func.FuncOp], cpu: Cpu | None = None) -> None:
        super().__init__(*_kernel_code(kernels, cpu or host_cpu()))
