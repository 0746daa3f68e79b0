"""The steps that all families of schedules share."""

from dataclasses import dataclass
from typing import Self

from xdsl.ir import Operation

from ....dialects.program.module import DEVICE
from ....dialects.program.npu_overlay import OVERLAY, Overlay
from ....dialects.tile.dependence import is_parallel
from ....dialects.tile.loops import ForOp, first_step, loops_around
from ....dialects.tile.memory import AccessOp
from ....passes.aie.costs.issue import is_function
from ....passes.loop.editing import accesses_to
from ....passes.loop.marking import vector_obstacle
from ....passes.loop.primitive import Primitive
from ....passes.loop.schedule import Kernel
from ....support.devices.npu import Npu
from ....support.ir.ir_types import element_of
from ....support.ir.locations import blaming
from ....support.ir.records import set_record, to_attribute
from ....support.ir.rewriting import ops_in
from ....support.sizes import typical
from ....support.tensors.elements import F32


@dataclass(frozen=True, eq=False, repr=False)
class InPlaceKernel(Kernel):
    """Its steps change its own function, which spares their copies. A refusal leaves it spoilt."""

    def apply(self, step: Primitive, /) -> Self:
        with blaming(self.function):
            step.rewrite(self)
        return self


def _is_arithmetic(op: Operation) -> bool:
    return op.dialect_name() in ("arith", "math") and bool(op.operands)


def is_over_groups(loop: ForOp) -> bool:
    """Whether each iteration has inner loops, and between them a division or the like."""
    inner = [op for op in loop.block.ops if isinstance(op, ForOp)]
    is_flat = len(inner) + 1 == len(ops_in(loop, ForOp)) > 1
    return (
        is_flat and loop.trips > 1 and any(map(is_function, loop.block.ops)) and is_parallel(loop)
    )


def lanes_for(loop: ForOp, npu: Npu) -> int:
    """One vector of the widest type in the loop, as wider ones cost program memory."""
    arithmetic = [op for op in loop.block.ops if _is_arithmetic(op)]
    moved = [(op.results or op.operands)[0] for op in ops_in(loop, AccessOp)]
    computed = [
        element_of(op.results[0].type) for op in arithmetic if op.name != "arith.index_cast"
    ]
    bits = [
        *(element_of(value.type).bits for value in moved),
        *(max(x.bits, F32.bits) if x.is_float else x.bits for x in computed),
    ]
    return min(npu.timing.vector_bits // max([8, *bits]), typical(loop.trips))


def vectorize_innermost(scope: Operation, npu: Npu) -> None:
    """In place: mark each innermost loop that has no mark yet, where dependences allow it."""
    for loop in ops_in(scope, ForOp):
        is_marked = loop.vector or loop.unroll or loop.bind
        is_instruction = any(each.instruction for each in (*loops_around(loop), loop))
        if is_marked or is_instruction or len(ops_in(loop, ForOp)) > 1:
            continue
        lanes = lanes_for(loop, npu)
        if lanes > 1 and not vector_obstacle(loop, lanes, reassociate=True):
            loop.lanes = lanes


def vectorized(kernel: Kernel, npu: Npu) -> Kernel:
    """With all unmarked innermost loops in vectors. Sums of floats may change their order."""
    vectorize_innermost(function := kernel.function.clone(), npu)
    return Kernel(function)


def dram_order(access: AccessOp, scope: ForOp) -> list[str]:
    """The loops inside `scope` that move the access, by falling stride: a layout for `stage`."""
    loops = [loop for loop in loops_around(access, scope) if not access.is_invariant_in(loop)]
    loops.sort(key=lambda loop: -first_step(access.position, loop))
    return [loop.label.data for loop in loops]


def staged_in_dram_order(kernel: Kernel, argument: int, at: str, into: str | None = None) -> Kernel:
    """A plain copy in L1 of what each iteration of `at` touches, with loops of its own."""
    scope = kernel.loops(at)[0]
    layout = dram_order(accesses_to(kernel.function.args[argument], scope)[0], scope)
    return kernel.stage(argument, at=at, level="l1", layout=layout, into=into, own_loops=True)


def on_overlay(kernel: Kernel, overlay: Overlay) -> Kernel:
    """The last step, which gives the kernel the attributes that `tile-to-aie` looks for."""
    function = kernel.function.clone()
    set_record(function, OVERLAY, overlay)
    function.attributes[DEVICE] = to_attribute("npu")
    return Kernel(function)
