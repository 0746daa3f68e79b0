"""The operators that `npu-place` decides on, and their estimated times.

They have no kernels yet, so the estimate for an overlay is a roofline: that of a schedule which
keeps the cores busy and moves each operand once.
"""

import math

from xdsl.ir import Operation

from ....dialects.ccuo.operators.attending import Attending
from ....dialects.ccuo.operators.attention import Attention, FlashAttention
from ....dialects.ccuo.operators.blockwise_int8 import Int8BlockwiseMatmul
from ....dialects.ccuo.operators.linear import Matmul
from ....dialects.ccuo.operators.scaled_products import WeightOnlyMatmul
from ....dialects.ccuo.ops import OperatorOp
from ....support.devices.npu import Npu
from ....support.ir.ir_types import spec_of
from ....support.maths.shapes import ceil_div, round_up
from ....support.sizes import typical
from ....support.tensors.elements import BF16, Element
from ...aie.costs.balance import Problem
from ...aie.costs.overlay_time import PhaseWork, Traffic, phase_seconds
from ...aie.costs.products import matrix_instruction, microkernel_cycles

PRODUCTS = Matmul, WeightOnlyMatmul, Int8BlockwiseMatmul, Attention, FlashAttention
PRODUCT_NAMES = frozenset(contract.name for contract in PRODUCTS)


def is_product(op: Operation) -> bool:
    return isinstance(op, OperatorOp) and op.CONTRACT in PRODUCTS


def problems_of(op: OperatorOp, element: Element, npu: Npu) -> list[Problem]:
    """Its matrix products at typical sizes, with factors of this type. Any float counts as bf16."""
    a, b, *others = ([*map(typical, spec.shape)] for spec in op.operand_specs)
    if issubclass(op.CONTRACT, Attending):
        batch, rows = math.prod(b[:2]), a[1] // max(b[1], 1) * a[2]
        sides = [(rows, a[3], b[2]), (rows, b[2], others[0][3])]
    else:
        batch, sides = math.prod(a[:-2]), [(*a[-2:], typical(spec_of(op.results[0]).shape[-1]))]
    mac = matrix_instruction(op, BF16 if element.is_float else element, npu)
    return [Problem(m, k, n, mac, mac.accumulator, "col", batch) for m, k, n in sides]


def _bytes(op: OperatorOp, element: Element) -> tuple[int, int]:
    """Those that it reads, with its first operand's type changed to `element`, and writes."""
    specs = op.operand_specs
    read = (x.retyped(element) if x.element == specs[0].element else x for x in specs)
    written = map(spec_of, op.results)
    return sum(typical(x.nbytes) for x in read), sum(typical(x.nbytes) for x in written)


def seconds_on_host(op: OperatorOp, npu: Npu) -> float:
    work = typical(op.contract.operations(op.operand_specs)) / npu.host.operations_per_second
    return max(work, sum(_bytes(op, op.operand_specs[0].element)) / npu.host.bytes_per_second)


def seconds_on_overlay(op: OperatorOp, element: Element, npu: Npu) -> float:
    cycles, cores = 0.0, npu.columns * npu.compute_rows
    for problem in problems_of(op, element, npu):
        r, s, t = (mac := problem.instruction).shape
        blocks = problem.batch * ceil_div(problem.m, r) * ceil_div(problem.n, t)
        cycles += ceil_div(blocks, cores) * microkernel_cycles(
            r, round_up(problem.k, s), t, mac, npu
        )
    read, written = (Traffic(size / npu.columns, tasks=1) for size in _bytes(op, element))
    return phase_seconds(PhaseWork(cycles, Traffic(tasks=1), read, written, npu.columns), npu)
