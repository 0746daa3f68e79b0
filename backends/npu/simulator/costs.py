"""The cycles that a core takes for a function of `tile` IR, from its loops and instructions.

A core is a VLIW machine that issues two loads, one store and one arithmetic op in a cycle, each on
a scalar or one vector register. A matrix instruction hides its loads and stores.
"""

import math
from collections import Counter
from collections.abc import Iterable

from xdsl.dialects import arith, func
from xdsl.ir import Operation

from ....dialects.tile.copies import perfect_nest
from ....dialects.tile.loops import ForOp
from ....dialects.tile.memory import BufferOp, LoadOp, StoreOp
from ....support.devices.npu import Npu
from ....support.errors import unknown
from ....support.ir_types import element_of
from ....support.locations import blaming, error_at

_ISSUE_WIDTH = {"load": 2, "store": 1, "arithmetic": 1}


def cycles_of(ops: Iterable[Operation], npu: Npu, lanes: int = 1) -> float:
    slots, nested = Counter[str](), 0.0
    for op in ops:
        if isinstance(op, ForOp):
            nested += _instruction_cycles(op, npu) if op.instruction else _loop_cycles(op, npu)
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
    lanes = loop.lanes
    steps = math.ceil(loop.trips / lanes)
    turns = math.ceil(steps / (loop.unroll.value.data if loop.unroll else 1))
    overhead = turns * npu.timing.loop_cycles if turns > 1 else 0
    return steps * cycles_of(loop.block.ops, npu, lanes) + overhead


def _instruction_cycles(loop: ForOp, npu: Npu) -> float:
    name = loop.instruction.data if loop.instruction else ""
    known = {instruction.name: instruction for instruction in npu.instructions}
    if name not in known:
        with blaming(loop):
            raise unknown(f"{npu.name} instruction", name, known)
    shape = tuple(inner.trips for inner in perfect_nest(loop))
    if shape != known[name].shape:
        raise error_at(loop, f"'{name}' is a nest of {list(known[name].shape)}, not {list(shape)}")
    return math.prod(shape) / known[name].macs_per_cycle
