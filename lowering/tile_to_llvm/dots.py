"""The CPUs' dot-product instructions."""

from typing import NamedTuple

from ...dialects.tile.copies import perfect_nest
from ...dialects.tile.instructions import instruction_named, operands_of
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import AccessOp
from ...support.devices.cpu import Cpu
from ...support.errors import TegulaError
from ...support.ir.locations import error_at
from ...support.maths.affine import Affine
from .builder import Value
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


def emit_instruction(frame: Frame, loop: ForOp) -> bool:
    """False if the nest must run as loops: the CPU lacks the instruction, or it needs checks."""
    name, cpu = loop.instruction.data if loop.instruction else "", frame.unit.cpu
    form = _form(name, cpu)
    if name == "mac.i8":  # An NPU's, which its simulator spends most of its time in.
        lanes = perfect_nest(loop)[-1].trips
        forms = (each for each in _FORMS["dot.i16"][1] if each.lanes == lanes)
        form = next((each for each in forms if cpu.has(each.feature)), None)
    if form is None:
        return False
    try:
        accesses = frame.unit.operands.get(loop) or operands_of(loop, instruction_named(name))
    except TegulaError as error:
        raise error_at(loop, f"'{loop.label.data}' is not '{name}': {error.message}") from None
    frame.unit.operands[loop] = accesses
    if any(frame.unit.analysis(access)[1] for access in accesses.values()):
        return False
    if name == "mac.i8":
        return _emit_matrix_product(frame, perfect_nest(loop), accesses, form)
    _emit_dot(frame, perfect_nest(loop), accesses, form, _FORMS[name][0])
    return True


def _multiplied(form: _Form, factor: str, a: Value, b: Value, c: Value) -> Value:
    """`a` and `b` are vectors of 32-bit words."""
    count = form.lanes * (4 if factor == "i8" else 2)
    values = {"a": a.viewed(factor, count), "b": b.viewed(factor, count), "c": c}
    result = c.builder.call(form.intrinsic, [values[x] for x in form.operands], c.scalar, c.lanes)
    return result if "c" in form.operands else result + c


def _emit_dot(
    frame: Frame, loops: list[ForOp], accesses: dict[str, AccessOp], form: _Form, factor: str
) -> None:
    builder, (lanes, inner) = frame.builder, loops
    frame.indices[inner.index] = Affine()
    for first in range(0, lanes.trips, form.lanes):
        frame.indices[lanes.index] = Affine.of(first)
        count = min(form.lanes, lanes.trips - first)
        a, b, c = (frame.place(accesses[role]).address for role in "abc")
        total = builder.load(c, "float" if factor == "bfloat" else "i32", count)
        words = builder.load(a, "i32"), builder.load(b, "i32", count), total
        result = _multiplied(form, factor, *(x.shuffled(range(form.lanes)) for x in words))
        builder.store(result.shuffled(range(count)), c)


def _emit_matrix_product(
    frame: Frame, loops: list[ForOp], accesses: dict[str, AccessOp], form: _Form
) -> bool:
    """As dot products of pairs of 16 bits, if all three blocks are dense and row-major."""
    builder, (r, s, t) = frame.builder, (loop.trips for loop in loops)
    strides = [[accesses[role].position.stride(loop.index) for loop in loops] for role in "abc"]
    if s % 2 or strides != [[s, 1, 0], [0, t, 1], [t, 0, 1]]:
        return False
    frame.indices.update((loop.index, Affine()) for loop in loops)
    a, b, c = (frame.place(accesses[role]).address for role in "abc")
    # By way of memory, from which a word is broadcast for nothing.
    rows = builder.load(a, "i8", r * s).cast("sext", "i16")
    builder.do(f"store volatile {rows}, {(widened := builder.stack(rows.type))}")
    block = builder.load(b, "i8", s * t)
    orders = ([(k + x) * t + j for j in range(t) for x in (0, 1)] for k in range(0, s, 2))
    pairs = [block.shuffled(order).cast("sext", "i16").viewed("i32", t) for order in orders]
    for i in range(r):
        row = builder.offset(c, "i32", builder.literal(i * t, "i64"))
        total = builder.load(row, "i32", t)
        for step, pair in enumerate(pairs):
            word = builder.offset(widened, "i32", builder.literal(i * s // 2 + step, "i64"))
            total = _multiplied(form, "i16", builder.load(word, "i32").widened(t), pair, total)
        builder.store(total, row)
    return True
