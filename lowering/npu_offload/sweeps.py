"""The NPU's schedule for a kernel with independent outer loops: elementwise chains, softmax, norms.

for columns, rows across cores
  for steps                       a block of each operand comes to L1 when it changes
    for the block's iterations    the kernel's own statements, with innermost loops in vectors
"""

import math
from contextlib import suppress

from xdsl.ir import SSAValue

from ...dialects.tile.copies import perfect_nest
from ...dialects.tile.dependence import carried
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import AccessOp, BufferOp, StoreOp
from ...dialects.tile.ops import CheckedIndexOp
from ...passes.aie.costs.core_cycles import cycles_of
from ...passes.loop.editing import accesses_to
from ...passes.loop.relabeling import with_labels
from ...passes.loop.schedule import Kernel
from ...support.devices.npu import Npu
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import ops_in
from .spreading import LoopSweep, Spread, SweptOperand

_LANES = 32


def _independent_loops(kernel: Kernel) -> list[ForOp]:
    nests = [op for op in kernel.function.body.ops if isinstance(op, ForOp | AccessOp)]
    if len(nests) != 1 or not isinstance(nests[0], ForOp):
        raise TegulaError("it is not one nest of loops")
    if ops_in(kernel.function, CheckedIndexOp):
        raise TegulaError("data decide what it reads, and a DMA's addresses are fixed")
    loops: list[ForOp] = []
    for loop in perfect_nest(nests[0]):
        if loop.conditions or next(carried(loop), None):
            break
        loops.append(loop)
    if not loops or not all(loop.trips for loop in ops_in(kernel.function, ForOp)):
        raise TegulaError("its outermost loop has no independent iterations")
    return loops


def _accesses(kernel: Kernel) -> dict[SSAValue, AccessOp]:
    """The first of each argument that is used."""
    function = kernel.function
    return {x: accesses_to(x, function)[0] for x in function.args if x.uses}


def _vectorized(kernel: Kernel) -> Kernel:
    for name in kernel.loop_names:
        if all(len(ops_in(loop, ForOp)) == 1 for loop in kernel.loops(name)):
            with suppress(TegulaError):
                lanes = min(_LANES, kernel.loops(name)[0].trips)
                kernel = kernel.vectorize(name, lanes, reassociate=True)
    return kernel


def sweep_of(kernel: Kernel, npu: Npu) -> LoopSweep:
    """An error says why the kernel is not of this kind."""
    loops, operands = _independent_loops(kernel), list[SweptOperand]()
    for buffer, access in _accesses(kernel).items():
        if (element := spec_of(buffer).element).bits > 32:
            raise TegulaError(f"the cores have no vectors of {element}")
        varying = [loop for loop in loops_around(access) if not access.is_invariant_in(loop)]
        outer = frozenset(loops.index(loop) for loop in varying if loop in loops)
        size = element.size * math.prod(loop.trips for loop in varying if loop not in loops)
        is_result = any(isinstance(use.operation, StoreOp) for use in buffer.uses)
        operands.append(SweptOperand(outer, size, is_result))
    scratch = sum(spec_of(op.result).nbytes for op in ops_in(kernel.function, BufferOp))
    cycles = cycles_of(_vectorized(kernel).function, npu)
    return LoopSweep(tuple(loop.trips for loop in loops), operands, cycles, scratch)


def _passes_labelled_alike(kernel: Kernel) -> Kernel:
    """Loops side by side, such as the passes of a softmax, share a staged copy by their label."""
    first: dict[tuple[int, int], str] = {}
    labels = {
        loop.index: first.setdefault((len(loops_around(loop)), loop.trips), loop.label.data)
        for loop in ops_in(kernel.function, ForOp)
    }
    return with_labels(kernel, labels)


def schedule_sweep(
    kernel: Kernel, sweep: LoopSweep, spread: Spread, *, borrows_fifos: bool
) -> Kernel:
    kernel = _passes_labelled_alike(kernel)
    names = [loop.label.data for loop in _independent_loops(kernel)]
    shares = {"columns": spread.columns} | ({"rows": spread.rows} if spread.rows.cores > 1 else {})
    bound, steps, once = dict.fromkeys(shares, ""), list[str](), ""
    for position, name in enumerate(names[: spread.cut + 1]):
        axes = [axis for axis, share in shares.items() if share.loop == position]
        sizes = [shares[axis].cores for axis in axes]
        if position == spread.cut:
            sizes += [1, spread.block]
        kernel = kernel.tile({name: sizes}) if sizes else kernel
        bound.update((axis, f"{name}.{level}") for level, axis in enumerate(axes, 1))
        steps.append(f"{name}.0" if sizes else name)
        once = f"{name}.{len(axes) + 1}"  # One iteration, for the copy of a single element.
    kernel = _vectorized(kernel.reorder(*bound.values(), *steps))
    for axis, loop in bound.items():
        kernel = kernel.bind(loop, axis)

    # What is staged first arrives last, and so gets a channel of its own if any does.
    scopes = [list(bound.values())[-1], *steps]
    arguments = [value.index for value in kernel.function.args if value.uses]
    sizes = [(spread.level_of(x, sweep), spread.bytes_of(x, sweep)) for x in sweep.operands]
    for n in sorted(range(len(arguments)), key=lambda n: sizes[n], reverse=True):
        at = scopes[sizes[n][0]]
        layout = _layout(kernel, arguments[n], at) or [once]
        copies = 1 if borrows_fifos else 2
        kernel = kernel.stage(arguments[n], at=at, level="l1", copies=copies, layout=layout)
    return kernel


def _layout(kernel: Kernel, argument: int, at: str) -> list[str]:
    """As in DRAM, so that a DMA moves whole words."""
    access = _accesses(kernel)[kernel.function.args[argument]]
    loops = [x for x in loops_around(access, kernel.loops(at)[0]) if not access.is_invariant_in(x)]
    strides = {loop.label.data: access.position.stride(loop.index) or 0 for loop in loops}
    return sorted(strides, key=lambda name: -strides[name])
