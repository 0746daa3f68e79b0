"""An estimate of the bytes of a core's program, which errs on the large side.

Tegula generates no code for the cores, so no measurement backs it. Bundles have 2 to 16 bytes,
depending on how many of their slots are used, so the estimate counts instructions and not cycles.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from xdsl.dialects import arith, func, memref, scf
from xdsl.ir import Block, Operation, Region
from xdsl.traits import IsTerminator

from ....dialects.aie.array import CoreOp, DeviceOp
from ....dialects.aie.fifo_uses import AcquireOp, FifoUse, ReleaseOp, SubviewAccessOp
from ....dialects.aie.resources import UseLockOp
from ....dialects.aie.symbols import Symbols
from ....dialects.program.npu_overlay import UNPIPELINED
from ....dialects.tile.loops import ForOp, loops_around
from ....dialects.tile.memory import AccessOp
from ....dialects.tile.ops import CallOp
from ....support.devices.npu import Npu
from ....support.ir.rewriting import ops_in
from ....support.maths.shapes import ceil_div
from ....support.tensors.elements import F32
from ..core_fifos import objects_held
from ..fifo_ends import FifoGraph
from .core_cycles import LATENCY_CYCLES, reduction_cycles
from .issue import added_up, busiest_slot, is_function, issued_ops, issues_of
from .microkernels import Microkernel

# All are in bytes.
_INSTRUCTION = 4  # The shortest bundle that does anything. A full one has 16 bytes for six slots.
_NOP = 2  # The pipeline has no interlocks, so a cycle of waiting is a bundle too.
_SCALAR = _INSTRUCTION + _NOP  # An op of control code, with an immediate or a wait for its operand.
_BRANCH = _SCALAR + 5 * _NOP  # With its five delay slots, none of which is taken to be filled.
_LOOP = 3 * _SCALAR + _BRANCH  # To set, step and compare a counter, or to set up a hardware loop.
_LOCK = 2 * _SCALAR  # Its number and its value go to registers.
_FRAME = 2 * _SCALAR + _BRANCH  # To move the stack pointer both ways, and to return.
_START_UP = 512  # To set the stack and the rounding mode, clear static data, and halt at the end.
_COEFFICIENTS = 128  # To broadcast the ten or so constants of a routine's polynomial.

_DEFAULT_DEPTH = 2  # Of a FIFO: double buffering.

_IntegerOp = arith.SignlessIntegerBinaryOperation


@dataclass(frozen=True)
class CodeSize:
    """Bytes of code, and of the library `routines` that it calls, by their names.

    `+` links two pieces of code, which then share their routines.
    """

    own: int = 0
    routines: Mapping[str, int] = field(default_factory=dict[str, int])

    def __add__(self, other: CodeSize) -> CodeSize:
        return CodeSize(self.own + other.own, {**self.routines, **other.routines})

    @property
    def bytes(self) -> int:
        return self.own + sum(self.routines.values())


START_UP = CodeSize(_START_UP)
"""What each core has once, whatever it runs."""


def function_size(function: func.FuncOp, npu: Npu) -> CodeSize:
    """Of a function of `tile` IR."""
    own = _FRAME + _block_bytes(function.body.block, npu)
    return CodeSize(math.ceil(own), _routines(function.body.walk(), npu))


def control_size(
    region: Region, npu: Npu, depth_of: Callable[[FifoUse], int] = lambda _: _DEFAULT_DEPTH
) -> CodeSize:
    """Of control code, without the functions that it calls. Lowering its FIFOs does not add to it.

    `depth_of` gives the number of buffers that the core has for a FIFO.
    """

    @functools.cache
    def is_counted(fifo: object, port: object) -> bool:
        def held_after(op: Operation, held: int) -> int:
            if not (isinstance(op, FifoUse) and (op.fifo, op.port) == (fifo, port)):
                return held
            return max(held, op.count) if isinstance(op, AcquireOp) else max(held - op.count, 0)

        return objects_held(region, held_after) is None

    ops = list(region.walk())
    uses = [op for op in ops if isinstance(op, FifoUse)]
    own = sum(_control_bytes(op) for op in ops if not isinstance(op, FifoUse))
    own += sum(_fifo_bytes(x, depth_of(x), is_counted=is_counted(x.fifo, x.port)) for x in uses)
    own += 2 * _SCALAR * len({(use.fifo, use.port) for use in uses})  # To clear two counters.
    return CodeSize(own, _routines((op for op in ops if not _is_by_constant(op)), npu))


def core_sizes(device: DeviceOp) -> dict[CoreOp, int]:
    """The bytes of each core's whole program. Functions without a body count as nothing."""
    npu, symbols, graph = device.npu, Symbols(device), FifoGraph(device)
    depths = {(x.fifo.sym_name.data, x.tile, x.number > 0): graph.depth(x) for x in graph.ends}

    @functools.cache
    def callees(caller: Operation) -> set[func.FuncOp]:
        calls = (op for op in caller.walk() if isinstance(op, CallOp | func.CallOp))
        return {symbols.find(call.callee, func.FuncOp) for call in calls}

    @functools.cache
    def size_of(function: func.FuncOp) -> CodeSize:
        if function.is_declaration:
            return CodeSize()
        if any(op.dialect_name() == "tile" for op in function.walk()):
            return function_size(function, npu)
        return CodeSize(_FRAME) + control_size(function.body, npu)

    def whole(core: CoreOp) -> int:
        def depth_of(use: FifoUse) -> int:
            ends = ((use.fifo.root_reference.data, core.tile, end) for end in (False, True))
            return max(depths.get(end, 0) for end in ends)

        reached, pending = set[func.FuncOp](), set(callees(core))
        while pending:
            reached.add(function := pending.pop())
            pending |= callees(function) - reached
        own = START_UP + control_size(core.body, npu, depth_of)
        return sum(map(size_of, reached), own).bytes

    return {op: whole(op) for op in device.block.ops if isinstance(op, CoreOp)}


def _routines(ops: Iterable[Operation], npu: Npu) -> dict[str, int]:
    """One for each function, on a vector of f32 or of integers, with a wait after each op."""
    timing, routines = npu.timing, dict[str, int]()
    for op in filter(is_function, issued_ops(x for x in ops if not _is_in_instruction(x))):
        each = 1 if isinstance(op, _IntegerOp) else timing.float_op_cycles
        body = math.ceil(timing.function_ops * each * _SCALAR)
        routines[op.name] = _FRAME + _COEFFICIENTS + body
    return routines


def _is_in_instruction(op: Operation) -> bool:
    return any(loop.instruction for loop in loops_around(op))


def _is_by_constant(op: Operation) -> bool:
    """A scalar division that becomes a product and a shift."""
    is_division = isinstance(op, _IntegerOp) and is_function(op)
    return is_division and isinstance(op.operands[1].owner, arith.ConstantOp)


def _call_bytes(arguments: int) -> int:
    return arguments * _SCALAR + _BRANCH


def _control_bytes(op: Operation) -> int:
    match op:
        case arith.ConstantOp() | SubviewAccessOp():
            return 0
        case arith.IndexCastOp() if isinstance(op.input.owner, memref.LoadOp):
            return 0  # An index is a word, and a load extends what is shorter.
        case memref.ViewOp() if isinstance(op.byte_shift.owner, arith.ConstantOp):
            return 0  # An immediate of the instruction that passes or uses the address.
        case UseLockOp():
            return _LOCK
        case CallOp() | func.CallOp():
            return _call_bytes(len(op.operands))
        case scf.IfOp() | scf.IndexSwitchOp():  # A test for each region, and a jump out of it.
            regions = sum(1 for region in op.regions if region.blocks)
            return max(regions - 1, 1) * (_SCALAR + _BRANCH) + (regions - 1) * _BRANCH
        case _ if op.regions:
            return _LOOP
        case _ if op.has_trait(IsTerminator):
            return len(op.successors) * _BRANCH
        case _ if is_function(op):
            return 2 * _SCALAR if _is_by_constant(op) else _call_bytes(len(op.operands))
        case _:
            return _SCALAR


def _fifo_bytes(use: FifoUse, depth: int, *, is_counted: bool) -> int:
    """Of what `lower-objectfifos` makes of it. If `is_counted`, it counts the objects it holds."""
    stepping = 3 if depth > 1 else 0  # A sum, and a remainder by a constant.
    if isinstance(use, ReleaseOp):
        return _LOCK + _SCALAR * ((2 + stepping if depth > 1 else 0) + (4 if is_counted else 0))
    assert isinstance(use, AcquireOp)
    choosing = 1 + 2 * (depth - 1) if depth > 1 else 0
    scalars = sum(choosing + (stepping if ahead else 0) for _, ahead in use.objects)
    return _LOCK + _SCALAR * scalars + (_LOOP + 3 * _SCALAR if is_counted else 0)


def _op_bytes(op: Operation, npu: Npu) -> float:
    """Each cycle of float arithmetic is an instruction, since f32 is built from narrower ones."""
    if not is_function(op):
        return _INSTRUCTION * sum(issues_of(op, npu).values())
    loop = op.parent_op()
    lanes = loop.lanes if isinstance(loop, ForOp) else 1
    return ceil_div(lanes * F32.bits, npu.timing.vector_bits) * _call_bytes(len(op.operands))


def _block_bytes(block: Block, npu: Npu) -> float:
    """As straight code, which waits for its first load and its last result."""
    ops = issued_ops(block.ops)
    own = sum(_op_bytes(op, npu) for op in ops) + (LATENCY_CYCLES * _NOP if ops else 0)
    return own + sum(loop_bytes(op, npu) for op in block.ops if isinstance(op, ForOp))


def _overlapped(cycles: float, iterations: int) -> int:
    """The copies of a pipelined loop's body: the kernel, and those in its prologue and epilogue."""
    return min(1 + math.ceil(LATENCY_CYCLES / max(cycles, 1)), iterations)


def _overhead(loop: ForOp) -> int:
    """Its counter and conditions, and a step for each pointer that it moves."""
    moved = {x.buffer for x in ops_in(loop, AccessOp) if not x.is_invariant_in(loop)}
    return _LOOP + _SCALAR * len(moved) + (2 * _SCALAR + _BRANCH) * len(loop.conditions)


def loop_bytes(loop: ForOp, npu: Npu) -> float:
    if kernel := Microkernel.of(loop, npu):
        return _microkernel_bytes(kernel, is_pipelined=UNPIPELINED not in loop.attributes)
    steps, ops = ceil_div(loop.trips, loop.lanes), issued_ops(loop.block.ops)
    unrolled = max(min(loop.unroll.value.data, steps), 1) if loop.unroll else 1
    iterations, rest = divmod(steps, unrolled)
    overhead = _overhead(loop) if iterations > 1 or loop.conditions else 0
    if any(isinstance(op, ForOp) for op in loop.block.ops):
        return overhead + (unrolled + rest) * _block_bytes(loop.block, npu)
    cycles = unrolled * busiest_slot(added_up(issues_of(op, npu) for op in ops))
    # A call ends the overlap of iterations.
    is_in_order = UNPIPELINED in loop.attributes or any(map(is_function, ops))
    copies = 1 if is_in_order else _overlapped(cycles, iterations)
    body = sum(_op_bytes(op, npu) for op in ops)
    folding = _INSTRUCTION * reduction_cycles(loop, npu)
    return overhead + (copies * unrolled + rest) * body + folding + LATENCY_CYCLES * _NOP


def _microkernel_bytes(kernel: Microkernel, *, is_pipelined: bool) -> float:
    moves = sum(sum(kernel.moves(access).values()) for access in kernel.accesses())
    cycles = sum(math.ceil(kernel.issue_cycles(nest)) for nest in kernel.nests)
    loops, unrolled = kernel.outer_loops, kernel.unrolled
    copies = _overlapped(unrolled * cycles, ceil_div(kernel.runs, unrolled)) if is_pipelined else 1
    body = _INSTRUCTION * (moves + cycles)
    return sum(map(_overhead, loops)) + copies * unrolled * body + LATENCY_CYCLES * _NOP
