"""The cycles that a core takes for a function of `tile` IR, from its loops and instructions.

A core is a VLIW machine that issues two loads, one store and one arithmetic op in a cycle, each on
a scalar or one vector register. Matrix instructions are pipelined, which hides their loops and the
loading of their factors. What shows is each time that totals come into the accumulators.
"""

import math
from collections import Counter
from collections.abc import Iterable

from xdsl.dialects import arith, func
from xdsl.ir import Operation

from ....dialects.tile.copies import perfect_nest
from ....dialects.tile.loops import ForOp, loops_around
from ....dialects.tile.memory import AccessOp, BufferOp, LoadOp, StoreOp
from ....support.devices.npu import MatrixInstruction, Npu
from ....support.errors import unknown
from ....support.ir_types import element_of, spec_of
from ....support.locations import blaming, error_at
from ....support.rewriting import ops_in

_ISSUE_WIDTH = {"load": 2, "store": 1, "arithmetic": 1}


def cycles_of(function: func.FuncOp, npu: Npu) -> float:
    return _block_cycles(function.body.ops, npu, 1)


def multiply_adds(function: func.FuncOp) -> Counter[str]:
    """By the name of the matrix instruction."""
    counts = Counter[str]()
    for nest in ops_in(function, ForOp):
        if nest.instruction and nest.instruction.data.startswith("mac"):
            loops = *loops_around(nest), *perfect_nest(nest)
            counts[nest.instruction.data] += math.prod(loop.trips for loop in loops)
    return counts


def _block_cycles(ops: Iterable[Operation], npu: Npu, lanes: int) -> float:
    slots, nested = Counter[str](), 0.0
    for op in ops:
        if isinstance(op, ForOp):
            nested += _loop_cycles(op, npu)
        elif not isinstance(op, BufferOp | arith.ConstantOp | func.ReturnOp):
            bits = element_of((op.results or op.operands)[0].type).bits
            for slot in _slots_of(op):
                slots[slot] += math.ceil(lanes * bits / npu.timing.vector_bits)
    return nested + max((slots[slot] / width for slot, width in _ISSUE_WIDTH.items()))


def _slots_of(op: Operation) -> tuple[str, ...]:
    if isinstance(op, StoreOp):
        return tuple(_ISSUE_WIDTH) if op.combiner else ("store",)
    return ("load",) if isinstance(op, LoadOp) else ("arithmetic",)


def _loop_cycles(loop: ForOp, npu: Npu) -> float:
    marked = [op for op in ops_in(loop, ForOp) if op.instruction]
    if marked and _is_pipelined(loop, marked):
        return sum(_instruction_cycles(op, loop, npu) for op in marked)
    steps = math.ceil(loop.trips / loop.lanes)
    turns = math.ceil(steps / (loop.unroll.value.data if loop.unroll else 1))
    overhead = turns * npu.timing.loop_cycles if turns > 1 else 0
    return steps * _block_cycles(loop.block.ops, npu, loop.lanes) + overhead


def _is_pipelined(loop: ForOp, instructions: list[ForOp]) -> bool:
    """Whether the loop has only these instructions, and the moves to and from their registers."""
    own = {access.buffer for op in instructions for access in ops_in(op, AccessOp)}
    registers = {x for x in own if isinstance(x.owner, BufferOp) and loop.is_ancestor(x.owner)}
    for op in loop.walk():
        if isinstance(op, StoreOp) and not any(each.is_ancestor(op) for each in instructions):
            source = _source(op)
            if source is None or registers.isdisjoint((op.buffer, source.buffer)):
                return False
    return True


def _source(store: StoreOp) -> LoadOp | None:
    """The load whose value is stored, if it is at most converted on the way."""
    op = store.value.owner
    if isinstance(op, arith.ExtFOp | arith.ExtSIOp | arith.TruncFOp | arith.TruncIOp):
        op = op.input.owner
    return op if isinstance(op, LoadOp) and not store.combiner else None


def _instruction_cycles(nest: ForOp, scope: ForOp, npu: Npu) -> float:
    """For all its runs within `scope`."""
    if (instruction := _matrix_instruction(nest, npu)) is None:
        return 0
    loops, (r, s, t) = loops_around(nest, scope.parent_op()), instruction.shape
    products = r * s * t * math.prod(loop.trips for loop in loops)
    if npu.timing.kernel_rate:
        return products / npu.timing.kernel_rate
    (update,) = ops_in(nest, StoreOp)
    while (
        loops
        and update.is_invariant_in(loops[-1])
        and not loops[-1].is_ancestor(update.buffer.owner)
    ):
        loops.pop()  # The totals stay in the accumulators for all of this loop.
    spills = (
        op for op in ops_in(scope, StoreOp) if (x := _source(op)) and x.buffer is update.buffer
    )
    kept_in = spec_of(next(spills, update).buffer).element
    visits = r * t * math.prod(loop.trips for loop in loops)
    return products / instruction.macs_per_cycle + visits * npu.output_cycles(instruction, kept_in)


def _matrix_instruction(nest: ForOp, npu: Npu) -> MatrixInstruction | None:
    """None for the rounding to bfp16, which is part of the rate of the product that needs it."""
    name = nest.instruction.data if nest.instruction else ""
    known = {instruction.name: instruction for instruction in npu.instructions}
    if name == "round.bfp16" and any(each.endswith("bfp16") for each in known):
        return None
    if name not in known:
        with blaming(nest):
            raise unknown(f"{npu.name} instruction", name, known)
    shape = tuple(inner.trips for inner in perfect_nest(nest))
    if shape != known[name].shape:
        raise error_at(nest, f"'{name}' is a nest of {list(known[name].shape)}, not {list(shape)}")
    return known[name]
