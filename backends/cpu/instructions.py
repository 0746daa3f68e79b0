"""The CPUs' dot products: each lane of `c` takes one 32-bit word of `b`, and all one of `a`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from xdsl.dialects import func

from ...dialects.tile import dsl
from ...dialects.tile.instructions.record import Form, Instruction
from ...support.devices.cpu import Cpu
from ...support.tensors.elements import BF16, F32, I8, I16, I32, U8, Element, TensorSpec

if TYPE_CHECKING:
    from ...lowering.to_llvm.intrinsics import Emitter, Vector, Window

_WORD_BYTES = 4
_EXAMPLE_LANES = 16
VECTOR_OPS_PER_CYCLE = 2  # Multiplications, as most cores issue them since 2013.
_NARROW_PORTS = 3  # Up to 256 bits, a further port can add beside those.
_SLOW_BF16_PER_CYCLE = 0.56  # Measured on Sapphire Rapids: 0.56 of the multiply-adds of f32.


@dataclass(frozen=True)
class Intrinsic:
    """A dot product on `lanes` words. `order` is that of its operands, of which `c` may be none."""

    feature: str
    lanes: int
    name: str
    factor: Element
    order: str
    per_cycle: Callable[[Cpu], float] = lambda _: VECTOR_OPS_PER_CYCLE

    @property
    def group(self) -> int:
        return _WORD_BYTES // self.factor.size

    def multiply_add(self, code: Emitter, a: Vector, b: Vector, c: Vector) -> Vector:
        operands = {"a": a.bitcast(self.factor.name), "b": b.bitcast(self.factor.name), "c": c}
        ordered = (operands[letter] for letter in self.order)
        result = code.call(self.name, *ordered, returns=f"{self.lanes}x{c.element}")
        return result if "c" in self.order else result + c

    def lower(self, code: Emitter, a: Window, b: Window, c: Window) -> None:
        (extent,) = c.shape
        for first in range(0, extent, self.lanes):
            count = min(self.lanes, extent - first)
            accumulator = c.load(count, first)
            words = a.load(element="i32"), b.load(count, first * self.group, "i32"), accumulator
            result = self.multiply_add(code, *(x.shuffle(range(self.lanes)) for x in words))
            c.store(result.shuffle(range(count)), first)

    @property
    def additions(self) -> int:
        return 0 if "c" in self.order else 1

    def rate(self, cpu: Cpu) -> float:
        return self.per_cycle(cpu) * self.lanes * self.group / (1 + self.additions)

    @property
    def form(self) -> Form:
        return Form(self.feature, self.lower, rate=self.rate, temporaries=self.additions)


def _bf16_per_cycle(cpu: Cpu) -> float:
    """Only AMD's cores run it as fast as an FMA. Intel's lack VBMI, or else have FP16 too."""
    is_fast = cpu.offers("avx512vbmi") and not cpu.offers("avx512fp16")
    return VECTOR_OPS_PER_CYCLE if is_fast else _SLOW_BF16_PER_CYCLE


def _vnni(mnemonic: str, factor: Element, order: str) -> list[Intrinsic]:
    return [
        Intrinsic("avx512vnni", 16, f"llvm.x86.avx512.{mnemonic}.512", factor, order),
        Intrinsic("avxvnni", 8, f"llvm.x86.avx512.{mnemonic}.256", factor, order),
    ]


def _meaning(a: Element, b: Element, accumulator: Element) -> func.FuncOp:
    lanes, group = _EXAMPLE_LANES, _WORD_BYTES // a.size

    def dot(a: dsl.Buffer, b: dsl.Buffer, c: dsl.Buffer) -> None:
        for j, k in dsl.grid("jk", (lanes, group)):
            c.update(j, "add", a[k].to(accumulator) * b[j, k].to(accumulator))

    specs = (
        TensorSpec((group,), a),
        TensorSpec((lanes, group), b),
        TensorSpec((lanes,), accumulator),
    )
    return dsl.trace("dot", dot, list(zip("abc", specs, strict=True)))


def _dot(name: str, elements: tuple[Element, ...], intrinsics: list[Intrinsic]) -> Instruction:
    forms = [intrinsic.form for intrinsic in intrinsics]
    return Instruction(name, partial(_meaning, *elements), forms, open_loops=["j"])


I16_INTRINSICS = [
    *_vnni("vpdpwssd", I16, "cab"),
    Intrinsic("avx512bw", 16, "llvm.x86.avx512.pmaddw.d.512", I16, "ab"),
    Intrinsic("avx2", 8, "llvm.x86.avx2.pmadd.wd", I16, "ab", lambda _: _NARROW_PORTS),
    Intrinsic("sse2", 4, "llvm.x86.sse2.pmadd.wd", I16, "ab", lambda _: _NARROW_PORTS),
]
VPDPBUSD = _vnni("vpdpbusd", I8, "cba")  # With a signed `a`.
SDOT = Intrinsic("dotprod", 4, "llvm.aarch64.neon.sdot.v4i32.v16i8", I8, "cab")
_DPBF16 = Intrinsic(
    "avx512bf16", 16, "llvm.x86.avx512bf16.dpbf16ps.512", BF16, "cab", _bf16_per_cycle
)

DOT_I8 = _dot("dot.i8", (I8, I8, I32), [SDOT])
DOT_I8_UI8 = _dot("dot.i8.ui8", (I8, U8, I32), VPDPBUSD)
DOT_UI8_I8 = _dot("dot.ui8.i8", (U8, I8, I32), _vnni("vpdpbusd", I8, "cab"))
DOT_I16 = _dot("dot.i16", (I16, I16, I32), I16_INTRINSICS)
DOT_BF16 = _dot("dot.bf16", (BF16, BF16, F32), [_DPBF16])

INSTRUCTIONS = DOT_I8, DOT_I8_UI8, DOT_UI8_I8, DOT_I16, DOT_BF16
