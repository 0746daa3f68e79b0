"""The cycles that a core takes for a function of `tile` IR, from its loops and instructions.

A core is a VLIW machine that issues two loads, one store and one arithmetic op in a cycle, each on
a scalar or one vector register. Arithmetic on floats takes longer. Matrix instructions are
pipelined, which hides their loops and the loading of their factors. What shows is each time that
sums come into the accumulators.
"""

import math
from collections import Counter
from collections.abc import Iterable

from xdsl.dialects import arith, func
from xdsl.ir import Operation

from ....dialects.tile.copies import perfect_nest
from ....dialects.tile.instructions.catalog import find_instruction, known_instructions, name_of
from ....dialects.tile.instructions.matching import marked_regions
from ....dialects.tile.instructions.record import Form
from ....dialects.tile.loops import ForOp, loops_around
from ....dialects.tile.memory import AccessOp, BufferOp, LoadOp, StoreOp
from ....support.devices.npu import MatrixInstruction, Npu
from ....support.errors import unknown
from ....support.ir.ir_types import element_of, spec_of
from ....support.ir.locations import blaming, error_at
from ....support.ir.rewriting import ops_in
from ....support.tensors.elements import F32, Element

ISSUE_WIDTH = {"load": 2, "store": 1, "arithmetic": 1}
_SIGN_OPS = ("math.absf", "math.copysign")
_SUMS_AND_PRODUCTS = arith.AddfOp | arith.SubfOp | arith.MulfOp | arith.ExtFOp | arith.TruncFOp
_OTHER = "comparisons and integer arithmetic"


def cycles_of(function: func.FuncOp, npu: Npu) -> float:
    return _block_cycles(function.body.ops, npu, 1)


def multiply_adds(function: func.FuncOp) -> Counter[str]:
    """By the name of the matrix instruction."""
    counts = Counter[str]()
    for nest in ops_in(function, ForOp):
        if nest.instruction and nest.instruction.data.startswith("mac."):
            loops = *loops_around(nest), *perfect_nest(nest)
            counts[nest.instruction.data] += math.prod(loop.trips for loop in loops)
    return counts


def is_function(op: Operation) -> bool:
    """Whether no single instruction computes it."""
    is_division = op.name.startswith(("arith.div", "arith.rem"))
    return is_division or (op.dialect_name() == "math" and op.name not in _SIGN_OPS)


def assumptions(function: func.FuncOp, npu: Npu) -> list[str]:
    """The kinds of its work whose cycles no measurement on this device backs."""
    nests = [op for op in ops_in(function, ForOp) if op.instruction]
    kinds = list(multiply_adds(function)) if not npu.timing.kernel_rate else []
    loops = ops_in(function, ForOp)
    if npu.timing.kernel_rate and any(map(_is_product, loops)) and not nests:
        return []
    for op in function.walk() if not nests else ():
        if op.dialect_name() in ("arith", "math") and not _is_folded(op):
            kinds.append(_kind_of(op))
        elif isinstance(op, StoreOp) and op.combiner not in (None, "add"):
            kinds.append(_OTHER)
    if not (kinds or nests) and ops_in(function, LoadOp):
        kinds = ["copies in a core"]
    return [kind for kind in dict.fromkeys(kinds) if kind not in npu.measured.split(", ")]


def _kind_of(op: Operation) -> str:
    if is_function(op):
        return "functions and division"
    return "float sums and products" if isinstance(op, _SUMS_AND_PRODUCTS) else _OTHER


def _is_folded(op: Operation) -> bool:
    return all(isinstance(operand.owner, arith.ConstantOp) for operand in op.operands)


def _is_accumulated(op: Operation) -> bool:
    """Whether it is the product of a multiply-add, which is one instruction."""
    user = op.result.get_user_of_unique_use() if isinstance(op, arith.MulfOp) else None
    return isinstance(user, StoreOp) and user.combiner == "add"


def _block_cycles(ops: Iterable[Operation], npu: Npu, lanes: int) -> float:
    slots, nested = dict.fromkeys(ISSUE_WIDTH, 0.0), 0.0
    for op in ops:
        if isinstance(op, ForOp):
            nested += _loop_cycles(op, npu)
        elif not (_is_folded(op) or _is_accumulated(op)):
            element = element_of((op.results or op.operands)[0].type)
            for slot in _slots_of(op):
                is_arithmetic = slot == "arithmetic"
                slots[slot] += (
                    _arithmetic_cycles(op, element, lanes, npu)
                    if is_arithmetic
                    else math.ceil(lanes * element.bits / npu.timing.vector_bits)
                )
    return nested + max((slots[slot] / width for slot, width in ISSUE_WIDTH.items()))


def _arithmetic_cycles(op: Operation, element: Element, lanes: int, npu: Npu) -> float:
    """Floats are computed in f32, so an op on narrower ones converts its operands and result."""
    timing, count = npu.timing, npu.timing.function_ops if is_function(op) else 1
    if not element.is_float:
        return count * math.ceil(lanes * element.bits / timing.vector_bits)
    if element.bits < F32.bits and not isinstance(op, arith.TruncFOp | arith.SelectOp):
        count += min(len(op.operands), 2) + 1
    vectors = math.ceil(lanes * max(element.bits, F32.bits) / timing.vector_bits)
    return count * vectors * timing.float_op_cycles


def _slots_of(op: Operation) -> tuple[str, ...]:
    if isinstance(op, StoreOp):
        return tuple(ISSUE_WIDTH) if op.combiner else ("store",)
    return ("load",) if isinstance(op, LoadOp) else ("arithmetic",)


def _loop_cycles(loop: ForOp, npu: Npu) -> float:
    marked = [op for op in ops_in(loop, ForOp) if op.instruction]
    if marked and _is_pipelined(loop, marked):
        return sum(_instruction_cycles(op, loop, npu) for op in marked)
    if npu.timing.kernel_rate and _is_product(loop):
        return loop.trips / npu.timing.kernel_rate
    steps = math.ceil(loop.trips / loop.lanes)
    iterations = math.ceil(steps / (loop.unroll.value.data if loop.unroll else 1))
    overhead = iterations * npu.timing.loop_cycles if iterations > 1 else 0
    body = _block_cycles(loop.block.ops, npu, loop.lanes)
    return steps * body + overhead + _reduction_cycles(loop, npu)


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


def _reduction_cycles(loop: ForOp, npu: Npu) -> float:
    """After the loop, a shuffle and an op halve each accumulator's lanes until one is left."""
    stores = (op for op in loop.block.ops if isinstance(op, StoreOp) and op.combiner)
    elements = [element_of(op.value.type) for op in stores if op.is_invariant_in(loop)]
    halving = sum(2 * npu.timing.float_op_cycles if x.is_float else 2 for x in elements)
    return math.ceil(math.log2(loop.lanes)) * halving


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
    instruction, rate = _matrix_instruction(nest, npu), _form_of(nest, npu).rate_on(npu)
    loops = loops_around(nest, scope.parent_op())
    products = math.prod(loop.trips for loop in (*loops, *perfect_nest(nest)))
    if instruction is None:
        return products / rate
    if npu.timing.kernel_rate:
        return products / npu.timing.kernel_rate
    (update,) = ops_in(nest, StoreOp)
    while (
        loops
        and update.is_invariant_in(loops[-1])
        and not loops[-1].is_ancestor(update.buffer.owner)
    ):
        loops.pop()  # The sums stay in the accumulators for all of this loop.
    spills = (
        op for op in ops_in(scope, StoreOp) if (x := _source(op)) and x.buffer is update.buffer
    )
    kept_in = spec_of(next(spills, update).buffer).element
    rows, _, columns = instruction.shape
    visits = rows * columns * math.prod(loop.trips for loop in loops)
    return products / rate + visits * npu.output_cycles(instruction, kept_in)


def _form_of(nest: ForOp, npu: Npu) -> Form:
    """Refuses a nest that is not an instruction of this device."""
    name = nest.instruction.data if nest.instruction else ""
    with blaming(nest):
        instruction = find_instruction(name)
        if not (instruction and (form := instruction.form_on(npu))):
            own = (name_of(each) for each in known_instructions() if each.form_on(npu))
            raise unknown(f"{npu.name} instruction", name, own)
    if instruction.meaning is not None:
        layouts = [region.layout for region in marked_regions(nest, instruction)]
        if not (form := instruction.form_on(npu, layouts)):
            raise error_at(nest, f"{npu.name} has no form of '{name}' for these operands")
    return form


def _matrix_instruction(nest: ForOp, npu: Npu) -> MatrixInstruction | None:
    """The figures that the device's file has for it, if any."""
    name = nest.instruction.data if nest.instruction else ""
    listed = next((each for each in npu.instructions if each.name == name), None)
    shape = tuple(inner.trips for inner in perfect_nest(nest))
    if listed and shape != listed.shape:
        raise error_at(nest, f"'{name}' is a nest of {list(listed.shape)}, not {list(shape)}")
    return listed
