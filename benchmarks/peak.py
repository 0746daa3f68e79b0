"""The most that one core can multiply and add: independent chains of one instruction, no memory.

The loops are written here in LLVM IR, so that they owe nothing to the compiler that they measure.
"""

import ctypes
import platform
from dataclasses import dataclass

import llvmlite.binding as llvm

_CHAINS = 12  # More than any core's latency times its pipes.
_TURNS = 500_000


@dataclass(frozen=True)
class Instruction:
    """`call` takes the total as {c} and a factor as {x}."""

    name: str
    feature: str
    total: str
    factor: str
    call: str
    multiply_adds: int


def _fma(feature: str, lanes: int) -> Instruction:
    vector = f"<{lanes} x float>"
    return Instruction(
        "FMA", feature, vector, vector, f"fma.v{lanes}f32({{x}}, {{x}}, {{c}})", lanes
    )


def _dot(name: str, feature: str, lanes: int, intrinsic: str) -> Instruction:
    types = f"<{lanes} x i32>", f"<{4 * lanes} x i8>"
    return Instruction(name, feature, *types, f"{intrinsic}({{c}}, {{x}}, {{x}})", 4 * lanes)


def _pmaddwd(feature: str, lanes: int, intrinsic: str) -> Instruction:
    """With no exact instruction on bytes, 16-bit products are the limit. Adds are not counted."""
    types = f"<{lanes} x i32>", f"<{2 * lanes} x i16>"
    return Instruction("pmaddwd", feature, *types, f"{intrinsic}({{narrow}}, {{x}})", 2 * lanes)


INSTRUCTIONS = {
    "f32": [_fma("avx512f", 16), _fma("fma", 8), _fma("neon", 4)],
    "int8": [
        _dot("VNNI", "avx512vnni", 16, "x86.avx512.vpdpbusd.512"),
        _dot("VNNI", "avxvnni", 8, "x86.avx512.vpdpbusd.256"),
        _dot("sdot", "dotprod", 4, "aarch64.neon.sdot.v4i32.v16i8"),
        _pmaddwd("avx512bw", 16, "x86.avx512.pmaddw.d.512"),
        _pmaddwd("avx2", 8, "x86.avx2.pmadd.wd"),
    ],
}


def has(feature: str) -> bool:
    return llvm.get_host_cpu_features().get(
        feature, feature == "neon" and "arm" in platform.machine()
    )


def _loop(instruction: Instruction) -> str:
    total, factor = instruction.total, instruction.factor
    starts, phis, calls, stores = [], [], [], []
    for n in range(_CHAINS):
        operands = {"c": f"{total} %c{n}", "x": f"{factor} %x", "narrow": f"{factor} %narrow{n}"}
        starts.append(f"%start{n} = load volatile {total}, ptr %memory, align 1")
        phis.append(f"%c{n} = phi {total} [%start{n}, %entry], [%next{n}, %loop]")
        calls.append(f"%narrow{n} = bitcast {total} %c{n} to {factor}")
        calls.append(f"%next{n} = call {total} @llvm.{instruction.call.format(**operands)}")
        stores.append(f"store volatile {total} %next{n}, ptr %memory, align 1")
    signature = instruction.call.format(c=total, x=factor, narrow=factor)
    return "\n".join([
        f"declare {total} @llvm.{signature}",
        "define void @peak(ptr %memory) {",
        "entry:", f"%x = load {factor}, ptr %memory, align 1", *starts, "br label %loop",
        "loop:", "%turn = phi i64 [0, %entry], [%following, %loop]", *phis, *calls,
        "%following = add i64 %turn, 1", f"%more = icmp ult i64 %following, {_TURNS}",
        "br i1 %more, label %loop, label %done",
        "done:", *stores, "ret void", "}",
    ])  # fmt: skip


class Peak:
    """Calling it does `operations`, where a multiply-add counts as two."""

    def __init__(self, kind: str) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        instruction = next(each for each in INSTRUCTIONS[kind] if has(each.feature))
        self.name = instruction.name
        self.operations = 2 * instruction.multiply_adds * _CHAINS * _TURNS
        host = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
        machine = llvm.Target.from_default_triple().create_target_machine(*host)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(_loop(instruction)), machine)
        self._engine.finalize_object()
        address = self._engine.get_function_address("peak")
        self._function = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(address)
        self._memory = ctypes.create_string_buffer(64)

    def __call__(self) -> None:
        self._function(self._memory)
