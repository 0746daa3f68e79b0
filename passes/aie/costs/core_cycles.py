"""The cycles that a core takes for a function of `tile` IR, from its loops and instructions.

A block takes as long as its busiest issue slot, and a loop of matrix instructions is a microkernel.
"""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects import arith, func
from xdsl.ir import Block, Operation

from ....dialects.program.npu_overlay import UNPIPELINED
from ....dialects.tile.copies import perfect_nest
from ....dialects.tile.loops import ForOp, loops_around
from ....dialects.tile.memory import LoadOp, StoreOp
from ....support.devices.npu import Npu, listed_name
from ....support.ir.ir_types import element_of
from ....support.ir.rewriting import ops_in
from .issue import IntegerConversion, added_up, busiest_slot, is_function, issued_ops, issues_of
from .microkernels import Microkernel

LATENCY_CYCLES = 14  # From a load, which takes seven, through an op or two to the store.
COPIES = "copies in a core"
_SUMS, _OTHER = "float sums and products", "comparisons and integer arithmetic"
_SHUFFLES, _WAITS = "shuffles and gathers", "loops without software pipelining"
_SUMS_AND_PRODUCTS = arith.AddfOp | arith.SubfOp | arith.MulfOp | arith.ExtFOp | arith.TruncFOp


class _CyclePart(NamedTuple):
    """Cycles that go to these kinds of work together."""

    cycles: float
    kinds: tuple[str, ...] = ()


def cycles_of(function: func.FuncOp, npu: Npu) -> float:
    return sum(part.cycles for part in _block_parts(function.body.block, npu))


def loop_cycles(loop: ForOp, npu: Npu) -> float:
    """For one run of a loop of such a function."""
    return sum(part.cycles for part in _loop_parts(loop, npu))


def multiply_adds(function: func.FuncOp) -> Counter[str]:
    """By the name of the matrix instruction."""
    counts = Counter[str]()
    for nest in ops_in(function, ForOp):
        if nest.instruction and nest.instruction.data.startswith("mac."):
            loops = *loops_around(nest), *perfect_nest(nest)
            counts[listed_name(nest.instruction.data)] += math.prod(loop.trips for loop in loops)
    return counts


def assumptions(function: func.FuncOp, npu: Npu) -> list[str]:
    """The kinds of its work whose cycles no measurement on this device backs."""
    kinds = (kind for part in _block_parts(function.body.block, npu) for kind in part.kinds)
    return [kind for kind in dict.fromkeys(kinds) if kind not in npu.measured.split(", ")]


def assumed_cycles(function: func.FuncOp, npu: Npu) -> float:
    """Those of its blocks that have any work of those kinds."""
    measured, parts = set(npu.measured.split(", ")), _block_parts(function.body.block, npu)
    return sum(part.cycles for part in parts if not measured.issuperset(part.kinds))


def _kind_of(op: Operation) -> str | None:
    if isinstance(op, StoreOp) and op.combiner:
        return _SUMS if op.combiner == "add" and element_of(op.value.type).is_float else _OTHER
    if op.dialect_name() not in ("arith", "math"):
        return None
    if is_function(op):
        return "functions and division"
    if isinstance(op, IntegerConversion):
        return "conversions between integers and floats"
    return _SUMS if isinstance(op, _SUMS_AND_PRODUCTS) else _OTHER


def _block_parts(block: Block, npu: Npu) -> Iterator[_CyclePart]:
    for op in block.ops:
        if isinstance(op, ForOp):
            yield from _loop_parts(op, npu)
    if ops := issued_ops(block.ops):
        issues = added_up(issues_of(op, npu) for op in ops)
        kinds = list(filter(None, map(_kind_of, ops)))
        if not kinds and "load" in issues:
            kinds.append(COPIES)
        if "move" in issues:
            kinds.append(_SHUFFLES)
        yield _CyclePart(busiest_slot(issues), tuple(kinds))


def _loop_parts(loop: ForOp, npu: Npu) -> list[_CyclePart]:
    """Without software pipelining, each iteration waits for its loads and its results."""
    parts = _pipelined_parts(loop, npu)
    if UNPIPELINED not in loop.attributes:
        return parts
    if kernel := Microkernel.of(loop, npu):
        iterations = math.ceil(kernel.runs / kernel.unrolled)
    else:
        iterations = _iterations(loop)
    return [*parts, _CyclePart(iterations * LATENCY_CYCLES, (_WAITS,))]


def _iterations(loop: ForOp) -> int:
    return math.ceil(loop.trips / loop.lanes / (loop.unroll.value.data if loop.unroll else 1))


def _pipelined_parts(loop: ForOp, npu: Npu) -> list[_CyclePart]:
    given_rate = npu.timing.kernel_rate
    if kernel := Microkernel.of(loop, npu):
        names = (x.instruction.data for x in kernel.nests if x.instruction and not given_rate)
        macs = tuple(listed_name(x) for x in names if x.startswith("mac."))
        own = _CyclePart(kernel.instruction_cycles, macs)
        feeding = kernel.feeding_cycles
        return [own, _CyclePart(feeding, (_SHUFFLES,))] if feeding else [own]
    if given_rate and _is_product(loop):
        return [_CyclePart(loop.trips / given_rate)]
    steps, iterations = math.ceil(loop.trips / loop.lanes), _iterations(loop)
    overhead = iterations * npu.timing.loop_cycles if iterations > 1 else 0
    parts = [_CyclePart(steps * x.cycles, x.kinds) for x in _block_parts(loop.block, npu)]
    longest = max(parts, default=_CyclePart(0))
    return [*parts, _CyclePart(overhead + reduction_cycles(loop, npu), longest.kinds)]


def _is_product(loop: ForOp) -> bool:
    """Whether all that it does is to add up products of two buffers, as a GEMV's kernel does."""
    ops = list(loop.block.ops)
    loaded = {op.buffer for op in ops if isinstance(op, LoadOp)}
    work = [op for op in ops if not isinstance(op, LoadOp | arith.ExtFOp | arith.ExtSIOp)]
    match work:
        case [arith.MulfOp() | arith.MuliOp(), StoreOp(combiner="add")]:
            return len(loaded) == 2
        case _:
            return False


def reduction_cycles(loop: ForOp, npu: Npu) -> float:
    """After the loop, a shuffle and an op halve each accumulator's lanes until one is left."""
    stores = (op for op in loop.block.ops if isinstance(op, StoreOp) and op.combiner)
    elements = [element_of(op.value.type) for op in stores if op.is_invariant_in(loop)]
    halving = sum(2 * npu.timing.float_op_cycles if x.is_float else 2 for x in elements)
    return math.ceil(math.log2(loop.lanes)) * halving
