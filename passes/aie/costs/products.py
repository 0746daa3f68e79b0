"""The time of a matrix product in a core, as plain maths."""

from xdsl.ir import Operation

from ....dialects.ccuo.ops import OperatorOp
from ....dialects.program.npu_tiling import instruction_for
from ....dialects.task.ops import BFP16
from ....support.devices.npu import MatrixInstruction, Npu
from ....support.tensors.elements import I8, U8, Element


def matrix_instruction(op: Operation, element: Element, npu: Npu) -> MatrixInstruction:
    """The fastest for factors of this type that a kernel or an operator allows."""
    exact = instruction_for(npu, I8 if element == U8 else element)
    is_operator = isinstance(op, OperatorOp)
    may_round = getattr(op.contract, "bfp16", False) if is_operator else BFP16 in op.attributes
    rounding = (x for x in npu.instructions if x.is_bfp16 and x.input == element and may_round)
    return next(rounding, exact)


def microkernel_cycles(m: int, k: int, n: int, mac: MatrixInstruction, npu: Npu) -> float:
    """To add the product of whole tiles to accumulators of 32 bits."""
    rate = npu.timing.kernel_rate
    if rate:
        return m * k * n / rate
    return m * n * (k / mac.macs_per_cycle + npu.output_cycles(mac, mac.accumulator))
