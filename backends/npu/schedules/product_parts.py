"""Describes the parts of a product's kernel, for the plain maths that chooses its tile."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, Operation

from ....dialects.program.npu_placement import CONSTANTS
from ....dialects.task.ops import launches_by_callee
from ....dialects.tile.dependence import describe_access
from ....dialects.tile.loops import ForOp, loops_around
from ....dialects.tile.memory import AccessOp, LoadOp, StoreOp
from ....lowering.tile_to_aie.overlay import constant_positions
from ....passes.aie.costs.issue import added_up, busiest_slot, issued_ops, issues_of
from ....passes.aie.costs.overlay_time import LANES
from ....passes.aie.costs.product_tiles import ProductOperand
from ....support.devices.npu import WORD_BYTES, Npu
from ....support.ir.ir_types import spec_of
from ....support.ir.locations import error_at
from ....support.ir.records import plain_value
from ....support.tensors.elements import Array


def constant_arguments(function: func.FuncOp) -> frozenset[int]:
    """The positions of those that are constants at every launch."""
    if CONSTANTS in function.attributes:
        return frozenset(plain_value(function.attributes[CONSTANTS]))
    module = function.parent_op()
    launches = launches_by_callee(module).get(function, []) if isinstance(module, ModuleOp) else []
    return (
        frozenset[int].intersection(*map(constant_positions, launches)) if launches else frozenset()
    )


def _steps(access: AccessOp, loop: ForOp) -> Array:
    """From each iteration of `loop` to the next, of which there is at least one, in elements."""
    indices = np.arange(max(loop.trips, 2))
    return np.diff(access.position.evaluate(lambda var: indices if var.key is loop.index else 0))


def described(
    access: AccessOp, axes: Mapping[str, ForOp], constants: Collection[int]
) -> ProductOperand:
    """`access` is to an argument, and `axes` are the product's loops by the names `i`, `j`, `k`."""
    around, element = loops_around(access), spec_of(access.buffer).element
    indices, size = {loop.index for loop in around}, element.size
    if any(var.key not in indices for var in access.position.variables()):
        raise error_at(access, f"data decide where {describe_access(access)} is")
    if size > WORD_BYTES:
        raise error_at(access, f"the cores have no vectors of {element}")
    steps = {x: _steps(access, x) for x in around if not access.is_invariant_in(x)}
    strides = {name: abs(int(steps[x][0])) for name, x in axes.items() if x in steps}
    order = "".join(sorted(strides, key=lambda name: (-strides[name], -axes[name].trips)))
    if (is_constant := argument_position(access) in constants) or not order:
        return ProductOperand(order, size, is_constant=is_constant)
    extent = axes[order[-1]].trips
    along = steps.pop(axes[order[-1]])[: extent - 1]
    run, pitch = 1 + int(np.argmax(np.append(along, 0) != 1)), strides[order[0]] if order[1:] else 0
    starts = [access.position.evaluate(lambda _: 0), *np.unique(along[along != 1] + run - 1)]
    for loop, each in steps.items():
        starts += np.unique(each).tolist() if loop.trips > 1 or loop in axes.values() else []
    if run < extent or isinstance(access, StoreOp):  # Otherwise a row's end may be read with junk.
        starts.append(run)
    in_words = all(start * size % WORD_BYTES == 0 for start in starts)
    if not (in_words or run == extent == pitch):
        problem = f"the runs of {describe_access(access)} are not whole words, which a DMA moves"
        raise error_at(access, problem)
    return ProductOperand(order, size, run, pitch * size, in_words=in_words)


def argument_accesses(ops: Iterable[Operation]) -> list[AccessOp]:
    accesses = (x for op in ops for x in op.walk() if isinstance(x, LoadOp | StoreOp))
    return [x for x in accesses if isinstance(x.buffer, BlockArgument)]


def argument_position(access: AccessOp) -> int:
    assert isinstance(access.buffer, BlockArgument)
    return access.buffer.index


def cycles_per_element(ops: Iterable[Operation], npu: Npu) -> float:
    """Of scalar ops, once they are in a loop of vectors of 32 bits."""
    arithmetic = (op for op in issued_ops(ops) if not isinstance(op, AccessOp))
    issues = added_up(issues_of(op, npu) for op in arithmetic)
    return (max(busiest_slot(issues), 1) + npu.timing.loop_cycles) / LANES
