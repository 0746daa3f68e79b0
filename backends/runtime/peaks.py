"""The most that one core can multiply and add: independent chains of one instruction, no memory.

The loops are written here in LLVM IR, so that they owe nothing to the compiler that they measure.
"""

import ctypes
import functools
import timeit
from collections.abc import Iterable
from dataclasses import dataclass

from ...support.devices.cpu import host_cpu
from .objects import linked, machine_code

_SPARE_REGISTERS = 4
_ITERATIONS = 100_000
_TILE_CHAINS, _TILE_ITERATIONS = 6, 10_000
_TRIES = 30  # The best counts, so neither a waking core nor another process spoils it.


@dataclass(frozen=True)
class _Instruction:
    """`call` takes the accumulator as {c}, or cast to a factor as {narrow}, and a factor as {x}."""

    name: str
    feature: str
    accumulator: str
    factor: str
    call: str
    multiply_adds: int


def _float(name: str, feature: str, lanes: int) -> _Instruction:
    vector, call = f"<{lanes} x float>", f"fmuladd.v{lanes}f32({{c}}, {{x}}, {{x}})"
    return _Instruction(name, feature, vector, vector, call, lanes)


def _dot(name: str, feature: str, lanes: int, factor: str, intrinsic: str) -> _Instruction:
    accumulator = "float" if factor == "bfloat" else "i32"
    count = lanes * (4 if factor == "i8" else 2)
    types = f"<{lanes} x {accumulator}>", f"<{count} x {factor}>"
    return _Instruction(name, feature, *types, f"{intrinsic}({{c}}, {{x}}, {{x}})", count)


def _pmaddwd(feature: str, lanes: int, intrinsic: str) -> _Instruction:
    """The additions that must follow it are not counted."""
    types = f"<{lanes} x i32>", f"<{2 * lanes} x i16>"
    return _Instruction("pmaddwd", feature, *types, f"{intrinsic}({{narrow}}, {{x}})", 2 * lanes)


# By the type of the factors, best first. What a CPU has no instruction for is widened.
_F32 = [
    _float("FMA", "avx512f", 16),
    _float("FMA", "fma", 8),
    _float("FMA", "neon", 4),
    _float("mulps", "sse2", 4),
]
_I16 = [
    _dot("VNNI", "avx512vnni", 16, "i16", "x86.avx512.vpdpwssd.512"),
    _dot("VNNI", "avxvnni", 8, "i16", "x86.avx512.vpdpwssd.256"),
    _pmaddwd("avx512bw", 16, "x86.avx512.pmaddw.d.512"),
    _pmaddwd("avx2", 8, "x86.avx2.pmadd.wd"),
    _pmaddwd("sse2", 4, "x86.sse2.pmadd.wd"),
]
_I8 = [
    _dot("VNNI", "avx512vnni", 16, "i8", "x86.avx512.vpdpbusd.512"),
    _dot("VNNI", "avxvnni", 8, "i8", "x86.avx512.vpdpbusd.256"),
    _dot("sdot", "dotprod", 4, "i8", "aarch64.neon.sdot.v4i32.v16i8"),
]
_BF16 = [_dot("dpbf16ps", "avx512bf16", 16, "bfloat", "x86.avx512bf16.dpbf16ps.512")]
_INSTRUCTIONS = {"f32": _F32, "bf16": _BF16 + _F32, "i16": _I16 + _F32, "i8": _I8 + _I16 + _F32}
# The feature, the instruction and its multiply-adds.
_TILES = {
    "bf16": ("amx-bf16", "tdpbf16ps", 16 * 16 * 32),
    "i8": ("amx-int8", "tdpbssd", 16 * 16 * 64),
}


def _loop(instruction: _Instruction, chains: int) -> str:
    vector, factor, cpu = instruction.accumulator, instruction.factor, host_cpu()
    starts = phis = calls = stores = ""
    for n in range(chains):
        call = instruction.call.format(
            c=f"{vector} %c{n}", x=f"{factor} %x", narrow=f"{factor} %narrow{n}"
        )
        starts += f"%start{n} = load volatile {vector}, ptr %memory, align 1\n"
        phis += f"%c{n} = phi {vector} [%start{n}, %entry], [%next{n}, %loop]\n"
        calls += f"%narrow{n} = bitcast {vector} %c{n} to {factor}\n"
        calls += f"%next{n} = call {vector} @llvm.{call}\n"
        stores += f"store volatile {vector} %next{n}, ptr %memory, align 1\n"
    signature = instruction.call.format(c=vector, x=factor, narrow=factor)
    features = ",".join(f"+{name}" for name in cpu.features.split())
    return f"""
target triple = "{cpu.triple}"
declare {vector} @llvm.{signature}

define void @peak(ptr %memory) "target-features"="{features}" {{
entry:
  %x = load {factor}, ptr %memory, align 1
  {starts}
  br label %loop
loop:
  %iteration = phi i64 [0, %entry], [%following, %loop]
  {phis}
  {calls}
  %following = add i64 %iteration, 1
  %more = icmp ult i64 %following, {_ITERATIONS}
  br i1 %more, label %loop, label %done
done:
  {stores}
  ret void
}}
"""


def _tile_loop(feature: str, mnemonic: str) -> str:
    """Six accumulators, as many as AMX has beside two factors. All tiles have the largest shape."""
    table = bytes([1, *[0] * 15, *[64, 0] * 8, *[0] * 16, *[16] * 8, *[0] * 8])
    calls = (f"call void @llvm.x86.{mnemonic}(i8 {n}, i8 6, i8 7)" for n in range(_TILE_CHAINS))
    body, escaped = "\n".join(calls), "\\" + table.hex("\\")
    return f"""
target triple = "{host_cpu().triple}"
@table = private constant [64 x i8] c"{escaped}"

define void @peak(ptr %memory) "target-features"="+amx-tile,+{feature}" {{
entry:
  call void @llvm.x86.ldtilecfg(ptr @table)
  br label %loop
loop:
  %iteration = phi i64 [0, %entry], [%following, %loop]
  {body}
  %following = add i64 %iteration, 1
  %more = icmp ult i64 %following, {_TILE_ITERATIONS}
  br i1 %more, label %loop, label %done
done:
  call void @llvm.x86.tilerelease()
  ret void
}}
"""


class PeakLoop:
    """Calling it does `operations` on factors of a type, where a multiply-add counts as two."""

    def __init__(self, factors: str, *, in_vectors: bool = False) -> None:
        """It uses tile registers if the host has them, unless it is to stay `in_vectors`."""
        if not in_vectors and factors in _TILES and host_cpu().offers(_TILES[factors][0]):
            feature, mnemonic, multiply_adds = _TILES[factors]
            self.name, text = f"{factors} AMX", _tile_loop(feature, mnemonic)
            self.operations = 2 * multiply_adds * _TILE_CHAINS * _TILE_ITERATIONS
        else:
            instruction = next(x for x in _INSTRUCTIONS[factors] if host_cpu().has(x.feature))
            # As many as fit: Zen 5 needs more than 12 to hide the latency of dpbf16ps.
            chains = host_cpu().vector_registers - _SPARE_REGISTERS
            self.name, text = f"{factors} {instruction.name}", _loop(instruction, chains)
            self.operations = 2 * instruction.multiply_adds * chains * _ITERATIONS
        self._library = linked(machine_code(text), ["peak"])
        self._function = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(self._library["peak"])
        self._memory = ctypes.create_string_buffer(64)

    def __call__(self) -> None:
        self._function(self._memory)


@dataclass(frozen=True)
class Peak:
    """The operations of an instruction in a second: `per_core`, as measured here, on `cores`."""

    name: str
    per_core: float
    cores: int

    @property
    def operations_per_second(self) -> float:
        return self.per_core * self.cores


@functools.cache
def _measured(factors: str, in_vectors: bool) -> tuple[str, float]:
    loop = PeakLoop(factors, in_vectors=in_vectors)
    return loop.name, loop.operations / min(timeit.repeat(loop, number=1, repeat=_TRIES))


def peak_for(instructions: Iterable[str], threads: int) -> Peak:
    """For a kernel with these `tile` instructions, such as `dot.ui8.i8`; without one, f32's."""
    named = {part for instruction in instructions for part in instruction.split(".")}
    in_vectors = "dot" in named and "amx" not in named
    factors = next((each for each in ("i8", "i16", "bf16") if each in named), "f32")
    return Peak(*_measured(factors, in_vectors), min(threads, host_cpu().cores))
