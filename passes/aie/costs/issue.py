"""What the ops of `tile` IR take of a core's issue slots.

A core is a VLIW machine that issues two loads, one store, one shuffle and one arithmetic op in a
cycle, each on a scalar or one vector register. Arithmetic on floats takes longer.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from ....dialects.tile.loops import ForOp
from ....dialects.tile.memory import AccessOp, StoreOp
from ....support.devices.npu import Npu
from ....support.ir.ir_types import element_of, spec_of
from ....support.maths.shapes import ceil_div
from ....support.tensors.elements import F32
from .vector_access import access_issues

ISSUE_WIDTH = {"load": 2, "store": 1, "move": 1, "arithmetic": 1}
_SIGN_OPS = ("math.absf", "math.copysign")

IntegerConversion = arith.SIToFPOp | arith.UIToFPOp | arith.FPToSIOp | arith.FPToUIOp


def is_function(op: Operation) -> bool:
    """Whether no single instruction computes it."""
    is_division = op.name.startswith(("arith.div", "arith.rem", "arith.floordiv"))
    return is_division or (op.dialect_name() == "math" and op.name not in _SIGN_OPS)


def is_folded(op: Operation) -> bool:
    """Whether its value is known before the program runs."""
    return all(isinstance(operand.owner, arith.ConstantOp) for operand in op.operands)


def _is_accumulated(op: Operation) -> bool:
    """Whether it is the product of a multiply-add, which is one instruction."""
    user = op.result.get_user_of_unique_use() if isinstance(op, arith.MulfOp) else None
    return isinstance(user, StoreOp) and user.combiner == "add"


def issued_ops(ops: Iterable[Operation]) -> list[Operation]:
    """Those that are instructions of their own, without the loops."""
    return [x for x in ops if not (isinstance(x, ForOp) or is_folded(x) or _is_accumulated(x))]


def added_up(issues: Iterable[Mapping[str, float]]) -> dict[str, float]:
    total = defaultdict[str, float](float)
    for slot, count in itertools.chain.from_iterable(each.items() for each in issues):
        total[slot] += count
    return total


def busiest_slot(issues: Mapping[str, float]) -> float:
    """The cycles that they take when they are pipelined."""
    return max(issues.get(slot, 0) / width for slot, width in ISSUE_WIDTH.items())


def issues_of(op: Operation, npu: Npu) -> dict[str, float]:
    """By slot, for one step of the loop around it. Arithmetic counts each cycle that it takes."""
    loop = op.parent_op()
    vector = loop if isinstance(loop, ForOp) and loop.lanes > 1 else None
    lanes = vector.lanes if vector else 1
    if not isinstance(op, AccessOp):
        return {"arithmetic": _arithmetic_cycles(op, lanes, npu)}
    if vector and any(_varies(x, vector) for x in op.indices if x is not vector.index):
        read, write = ({slot: lanes, "move": lanes} for slot in ("load", "store"))  # Lane by lane.
    else:
        offsets = offsets_of(op, [(vector, lanes)] if vector else [])
        read, write = (moves_of(op, offsets, npu, is_store=x) for x in (False, True))
    if isinstance(op, StoreOp) and op.combiner:
        return added_up([read, write, {"arithmetic": _arithmetic_cycles(op, lanes, npu)}])
    return added_up([write if isinstance(op, StoreOp) else read])


def offsets_of(access: AccessOp, loops: Sequence[tuple[ForOp, int]]) -> list[int]:
    """The elements that it touches in so many iterations of each loop, and the first of others."""
    position, keys = access.position, [loop.index for loop, _ in loops]
    points = itertools.product(*(range(count) for _, count in loops))
    values = (dict[object, int](zip(keys, point, strict=True)) for point in points)
    return [position.evaluate(lambda var, at=at: at.get(var.key, 0)) for at in values]


def moves_of(access: AccessOp, offsets: Sequence[int], npu: Npu, *, is_store: bool) -> Counter[str]:
    """To read or write these elements of its buffer as one vector."""
    lanes = npu.timing.vector_bits // spec_of(access.buffer).element.bits
    return access_issues(offsets, max(lanes, 1), is_store=is_store)


def _varies(value: SSAValue, loop: ForOp) -> bool:
    op = value.owner
    if not (isinstance(op, Operation) and loop.is_ancestor(op)):
        return value is loop.index
    return any(_varies(operand, loop) for operand in op.operands)


def _arithmetic_cycles(op: Operation, lanes: int, npu: Npu) -> float:
    """Floats are computed in f32, so an op on narrower ones converts its operands and result."""
    timing, count = npu.timing, npu.timing.function_ops if is_function(op) else 1
    reads_wider = isinstance(op, arith.CmpiOp | arith.CmpfOp | arith.TruncIOp)
    is_from_float = isinstance(op, arith.FPToSIOp | arith.FPToUIOp)
    typed = op.operands if reads_wider or is_from_float else op.results or op.operands
    element = element_of(typed[0].type)
    if not element.is_float:
        return count * ceil_div(lanes * element.bits, timing.vector_bits)
    if element.bits < F32.bits and not isinstance(op, arith.TruncFOp | arith.SelectOp):
        count += min(len(op.operands), 2) + 1
    vectors = ceil_div(lanes * max(element.bits, F32.bits), timing.vector_bits)
    # No instruction converts integers: an integer op and a float op on a biased number do.
    biasing = 1 if isinstance(op, IntegerConversion) else 0
    return vectors * (count * timing.float_op_cycles + biasing)
