"""Estimates a C++ kernel's cycles from counts of what it did.

The issue model is that of passes/aie/costs/issue.py. A whole call is taken to be pipelined,
so the busiest slot decides. Shuffles, scalar integers and loops have slots of their own.
"""

import math
from collections import Counter
from collections.abc import Iterable
from enum import IntEnum

from ....passes.aie.costs.issue import ISSUE_WIDTH
from ....support.devices.npu import MatrixInstruction, Npu

_LANES = "i4", "i8", "i16", "i32", "i64", "bf16", "f32", "bfp16"  # As in tegula/runtime.hpp.
_BITS = 4, 8, 16, 32, 64, 16, 32, 8
_WIDTHS = ISSUE_WIDTH | {"scalar": 1, "loop": 1}


class _Counted(IntEnum):
    LOADS = 1
    STORES = 2
    MATRIX_PRODUCT = 3
    MATRIX_RESULT = 4
    PRODUCT = 5
    OPERATION = 6
    FUNCTION = 7
    ITERATIONS = 8
    INTEGER_PRODUCTS = 9
    INTEGER_DIVISIONS = 10
    MOVE = 11


def _bits(lane: str) -> int:
    return _BITS[_LANES.index(lane)]


def _is_float(lane: str) -> bool:
    return not lane.startswith("i")


class CycleEstimate:
    """Of one call, so far. It adds to `multiply_adds`, by matrix instruction."""

    def __init__(self, npu: Npu, multiply_adds: Counter[str]) -> None:
        self._npu, self._slots = npu, dict.fromkeys(_WIDTHS, 0.0)
        self._instruction: MatrixInstruction | None = None
        self._multiply_adds = multiply_adds
        self._at_given_rate = self._taken = 0.0

    def take_cycles(self) -> float:
        """Since this was last asked. A kernel's given rate includes all else that it does."""
        busiest = max(self._slots[slot] / width for slot, width in _WIDTHS.items())
        before, self._taken = self._taken, max(self._at_given_rate or busiest, self._taken)
        return self._taken - before

    def add(self, counts: Iterable[tuple[int, int]]) -> None:
        """The keys are those of host/counts.hpp."""
        for key, amount in sorted(counts):  # Products come before their results.
            work, size = _Counted(key >> 56), key % (1 << 48)
            a, b = _LANES[key >> 52 & 15], _LANES[key >> 48 & 15]
            slot, cycles = self._cost(work, a, b, size, amount)
            self._slots[slot] += cycles

    def _cost(self, work: _Counted, a: str, b: str, size: int, amount: int) -> tuple[str, float]:
        match work:
            case _Counted.LOADS:
                return "load", amount
            case _Counted.STORES:
                return "store", amount
            case _Counted.ITERATIONS:
                return "loop", amount * self._npu.timing.loop_cycles
            case _Counted.INTEGER_PRODUCTS:
                return "scalar", amount
            case _Counted.INTEGER_DIVISIONS:
                return "scalar", amount * self._npu.timing.function_ops
            case _Counted.MOVE:
                return "move", amount * math.ceil(size / self._npu.timing.vector_bits)
            case _Counted.MATRIX_PRODUCT:
                return "arithmetic", self._matrix_cycles(a, b, amount * size)
            case _Counted.MATRIX_RESULT:
                return "arithmetic", amount * size * self._output_cycles(a)
            case _:
                return "arithmetic", amount * self._vector_cycles(work, a, b, size)

    def _matrix_cycles(self, a: str, b: str, products: int) -> float:
        """One that the device's file lacks is as much slower as its factors are wider."""
        listed = {each.name: each for each in self._npu.instructions}
        name = "mac.bf16.bfp16" if a == "bfp16" else f"mac.{a}" if a == b else f"mac.{a}.{b}"
        like = "bf16" if _is_float(a) else "i8"
        self._instruction = listed.get(name) or listed[f"mac.{like}"]
        widths = 1 if name in listed else _bits(a) * _bits(b) / _bits(like) ** 2
        if name in listed:
            self._multiply_adds[name] += products
        if rate := self._npu.timing.kernel_rate:
            self._at_given_rate += products / rate
        return products * widths / self._instruction.macs_per_cycle

    def _output_cycles(self, kept_in: str) -> float:
        own = self._instruction.output_cycles if self._instruction else 0
        return own + self._npu.timing.output_byte_cycles * _bits(kept_in) / 8

    def _vector_cycles(self, work: _Counted, a: str, b: str, lanes: int) -> float:
        timing = self._npu.timing
        vectors = math.ceil(lanes * max(_bits(a), _bits(b)) / timing.vector_bits)
        ops = timing.function_ops if work == _Counted.FUNCTION else 1
        return ops * vectors * (timing.float_op_cycles if _is_float(a) else 1)
