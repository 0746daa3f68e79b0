"""An estimate of the machine instructions that an op of a kernel becomes."""

import math

from xdsl.ir import Operation

from ...dialects.tile.loops import ForOp
from ...dialects.tile.scalars import MATH_FUNCTIONS
from ...support.devices.cpu import Cpu
from ...support.ir.ir_types import element_of
from ...support.maths.shapes import ceil_div

_POLYNOMIAL_INSTRUCTIONS = 20


def instructions_in(op: Operation, cpu: Cpu, lanes: int = 1) -> int:
    """In the code, in a loop with so many lanes. Only unrolling repeats a loop's body."""
    if isinstance(op, ForOp):
        copies = min(op.unroll.value.data, ceil_div(op.trips, op.lanes)) if op.unroll else 1
        if op.instruction:
            return 2 * math.ceil(op.trips * 4 / cpu.vector_bytes)
        return copies * sum(instructions_in(inner, cpu, op.lanes) for inner in op.block.ops)
    moved = (op.results or op.operands)[0].type
    if op.name in ("tile.buffer", "arith.constant"):
        return 0
    is_polynomial = op.name.removeprefix("math.") in MATH_FUNCTIONS[2:]
    registers = math.ceil(lanes * element_of(moved).size / cpu.vector_bytes)
    return registers * (_POLYNOMIAL_INSTRUCTIONS if is_polynomial else 1)
