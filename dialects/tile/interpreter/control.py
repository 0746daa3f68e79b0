"""The entries of `scf` and `cf`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from xdsl.dialects import arith
from xdsl.ir import Block, Operation, SSAValue

from ....support.errors import TegulaError, out_of_range
from ....support.ir.ir_types import is_buffer
from ....support.ir.locations import error_at
from ....support.tensors.elements import Array
from ...vector.values import EXTENT
from ..barrier import holds_barrier
from .batches import Batch
from .iterating import Iterations
from .machine import Action, Entry, Machine, nothing

if TYPE_CHECKING:  # Kernels that have none of these ops need not wait for their dialects.
    from xdsl.dialects import cf, scf


def _yielded(block: Block) -> Sequence[SSAValue]:
    assert block.last_op is not None
    if any(map(is_buffer, block.last_op.operands)):
        raise TegulaError("a kernel's loops and branches cannot yield buffers")
    return tuple(block.last_op.operands)


def _loop(
    op: Operation,
    index: SSAValue,
    bounds: Sequence[SSAValue],
    body: Action,
    machine: Machine,
) -> Action:
    """Its start, stop and step may differ between the iterations of the loops around it."""
    values = machine.values

    def analysis() -> bool | None:
        return False if machine.sequential or op.results or holds_barrier(op) else None

    iterations = Iterations(index, analysis)

    def run(batch: Batch) -> None:
        start, stop, step = (values[bound] for bound in bounds)
        if (wrong := batch.first(step < 1, step)) is not None:
            raise error_at(op, f"the step of a loop must be positive, but is {wrong}")
        trips = (stop.astype(np.int64) - start + step - 1) // step
        if batch.mask is not None and trips.ndim:
            trips = np.where(batch.mask, trips, 0)

        def iterate(numbers: Array, batch: Batch) -> None:
            values[index] = np.asarray(start + numbers * step).astype(start.dtype, copy=False)
            if active := batch.where(numbers < trips) if trips.ndim else batch:
                body(active)

        iterations.run(int(trips.max()), iterate, batch)

    return run


def _for(op: scf.ForOp, machine: Machine) -> Action:
    values, block = machine.values, op.body.block
    index, *carried = block.args
    initial, yielded, inner = op.iter_args, _yielded(block), machine.compile(block.ops)
    outer_mask: Array | None = None

    def body(batch: Batch) -> None:
        inner(batch)
        following = [values[value] for value in yielded]
        for argument, value in zip(carried, following, strict=True):
            if batch.mask is not None and batch.mask is not outer_mask:  # Some have finished.
                value = np.where(batch.mask, value, values[argument])
            values[argument] = value

    loop = _loop(op, index, (op.lb, op.ub, op.step), body, machine)

    def run(batch: Batch) -> None:
        nonlocal outer_mask
        outer_mask = batch.mask
        values.update(zip(carried, [values[value] for value in initial], strict=True))
        loop(batch)
        values.update(zip(op.results, [values[value] for value in carried], strict=True))

    return run


def _parallel(op: scf.ParallelOp, machine: Machine) -> Action:
    """It is a claim that the iterations are independent, which the interpreter does not rely on."""
    if op.results:
        raise TegulaError("a kernel's 'scf.parallel' cannot have reductions")
    action = machine.compile(op.body.block.ops)
    axes = zip(op.body.block.args, op.lowerBound, op.upperBound, op.step, strict=True)
    for index, *bounds in reversed(list(axes)):
        action = _loop(op, index, bounds, action, machine)
    return action


def _if(op: scf.IfOp, machine: Machine) -> Action:
    values = machine.values
    blocks = [region.block for region in op.regions if region.blocks]
    branches = [(machine.compile(block.ops), _yielded(block)) for block in blocks]

    def run(batch: Batch) -> None:
        condition = values[op.cond]
        outcomes: list[list[Array]] = []
        for (body, yielded), taken in zip(branches, (condition, ~condition), strict=False):
            if active := batch.where(taken):
                body(active)
                outcomes.append([values[value] for value in yielded])
        for result, *choices in zip(op.results, *outcomes, strict=True):
            values[result] = np.where(condition, *choices) if len(choices) == 2 else choices[0]

    return run


def _assert(op: cf.AssertOp, machine: Machine) -> Action:
    """With `{tile.extent = N}` it is a bounds check of the left operand of a comparison."""
    values, condition, extent = machine.values, op.arg, op.attributes.get(EXTENT)
    shown, limit = condition, None
    if extent is not None and isinstance(condition.owner, arith.CmpiOp):
        shown, limit = condition.owner.lhs, condition.owner.rhs

    def check(batch: Batch) -> None:
        if (wrong := batch.first(~values[condition], values[shown])) is not None:
            if limit is None:
                raise error_at(op, op.msg.data)
            raise error_at(op, out_of_range(wrong, int(values[limit].flat[0])))

    return check


ENTRIES: dict[str, Entry] = {
    "scf.for": _for,
    "scf.parallel": _parallel,
    "scf.if": _if,
    "scf.yield": nothing,
    "scf.reduce": nothing,
    "cf.assert": _assert,
    "func.return": nothing,
}
