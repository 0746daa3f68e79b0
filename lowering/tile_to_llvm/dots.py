"""The CPUs' dot-product instructions."""

from typing import NamedTuple

from ...dialects.tile.copies import perfect_nest
from ...dialects.tile.instructions import instruction_named, operands_of
from ...dialects.tile.loops import ForOp
from ...support.affine import Affine
from ...support.devices.cpu import Cpu
from ...support.errors import TegulaError
from ...support.locations import error_at
from .frame import Frame


class _Form(NamedTuple):
    """An intrinsic on `lanes` words. If it does not take the total, that is added afterwards."""

    feature: str
    lanes: int
    intrinsic: str
    operands: str


def _vnni(mnemonic: str, operands: str) -> list[_Form]:
    stem = f"llvm.x86.avx512.{mnemonic}"
    wide = _Form("avx512vnni", 16, f"{stem}.512", operands)
    return [wide, _Form("avxvnni", 8, f"{stem}.256", operands)]


# By instruction: the type of the factors in LLVM, and the forms, best first.
_FORMS = {
    "dot.i8": ("i8", [_Form("dotprod", 4, "llvm.aarch64.neon.sdot.v4i32.v16i8", "cab")]),
    "dot.ui8.i8": ("i8", _vnni("vpdpbusd", "cab")),
    "dot.i8.ui8": ("i8", _vnni("vpdpbusd", "cba")),
    "dot.i16": (
        "i16",
        [
            *_vnni("vpdpwssd", "cab"),
            _Form("avx512bw", 16, "llvm.x86.avx512.pmaddw.d.512", "ab"),
            _Form("avx2", 8, "llvm.x86.avx2.pmadd.wd", "ab"),
            _Form("sse2", 4, "llvm.x86.sse2.pmadd.wd", "ab"),
        ],
    ),
    "dot.bf16": ("bfloat", [_Form("avx512bf16", 16, "llvm.x86.avx512bf16.dpbf16ps.512", "cab")]),
}


def _form(name: str, cpu: Cpu) -> _Form | None:
    return next((form for form in _FORMS.get(name, ("", []))[1] if cpu.has(form.feature)), None)


def has_instruction(cpu: Cpu, name: str) -> bool:
    return _form(name, cpu) is not None


def accumulates(cpu: Cpu, name: str) -> bool:
    """Whether it adds to its total by itself, and so needs no register for the products."""
    form = _form(name, cpu)
    return form is not None and "c" in form.operands


def emit_dot(frame: Frame, loop: ForOp) -> bool:
    """False if the nest must run as loops: the CPU lacks the instruction, or it needs checks."""
    name = loop.instruction.data if loop.instruction else ""
    if (form := _form(name, frame.unit.cpu)) is None:
        return False
    try:
        accesses = frame.unit.operands.get(loop) or operands_of(loop, instruction_named(name))
    except TegulaError as error:
        raise error_at(loop, f"'{loop.label.data}' is not '{name}': {error.message}") from None
    frame.unit.operands[loop] = accesses
    if any(frame.unit.analysis(access)[1] for access in accesses.values()):
        return False

    builder, factor = frame.builder, _FORMS[name][0]
    total, group = "float" if factor == "bfloat" else "i32", 4 if factor == "i8" else 2
    lanes, inner = perfect_nest(loop)
    frame.indices[inner.index] = Affine()
    for first in range(0, lanes.trips, form.lanes):
        frame.indices[lanes.index] = Affine.of(first)
        count = min(form.lanes, lanes.trips - first)
        at = {role: frame.place(access).address for role, access in accesses.items()}
        words = {"a": builder.load(at["a"], "i32"), "b": builder.load(at["b"], "i32", count)}
        values = {
            role: word.shuffled(range(form.lanes)).viewed(factor, form.lanes * group)
            for role, word in words.items()
        }
        values["c"] = builder.load(at["c"], total, count).shuffled(range(form.lanes))
        result = builder.call(form.intrinsic, [values[x] for x in form.operands], total, form.lanes)
        result = result if "c" in form.operands else result + values["c"]
        builder.store(result.shuffled(range(count)), at["c"])
    return True
