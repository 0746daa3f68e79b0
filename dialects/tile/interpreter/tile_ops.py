"""The entries of the `tile` ops."""

from collections.abc import Callable

import numpy as np
from xdsl.ir import Block, Operation

from ....support.ir.ir_types import element_of, is_buffer
from ....support.ir.size_attributes import size_in
from ....support.maths.affine import Var
from ....support.maths.shapes import ceil_div
from ....support.tensors.elements import Array
from ..barrier import barriers_of, holds_barrier
from ..dependence import is_parallel
from ..indexed import IndexedOp
from ..indexing import value_of
from ..loops import ForOp
from ..memory import AccessOp, BufferOp, LoadOp, StoreOp
from ..ops import ApplyOp, CheckedIndexOp, CheckOp
from ..races import require_no_race
from ..scalars import COMBINERS
from .accesses import allocate
from .batches import Batch
from .iterating import Iterations
from .machine import Action, Entry, Machine, nothing


def index_evaluator(op: IndexedOp, machine: Machine) -> Callable[[], list[Array]]:
    """Gives the present values of `op`'s index expressions."""
    expressions, values = op.expressions, machine.values

    def look_up(var: Var) -> Array:
        return values[value_of(var)]

    return lambda: [np.asarray(expression.evaluate(look_up)) for expression in expressions]


def _is_analysed(op: Operation) -> bool:
    """Whether the analysis of dependences sees all that `op` does to memory."""
    if isinstance(op, AccessOp):
        return isinstance(op.buffer.owner, Block | BufferOp)  # It knows nothing of views.
    return isinstance(op, ForOp) or not (op.regions or any(map(is_buffer, op.operands)))


def _for(loop: ForOp, machine: Machine) -> Action:
    conditions, body = index_evaluator(loop, machine), machine.compile(loop.block.ops)
    values, index, trips = machine.values, loop.index, loop.trips

    def analysis() -> bool | None:
        if machine.sequential or holds_barrier(loop):
            return False
        return is_parallel(loop) if all(map(_is_analysed, loop.walk())) else None

    def iterate(numbers: Array, batch: Batch) -> None:
        values[index] = numbers
        for condition in conditions():
            if (active := batch.where(condition < 0)) is None:
                return
            batch = active
        body(batch)

    if trips and barriers_of(loop):
        # In one batch all iterations reach each op before any goes on, so they wait everywhere.
        require_no_race(loop)
        return lambda batch: iterate(batch.axis(0, trips), batch.widened(trips))
    iterations = Iterations(index, analysis)
    if not any(strides := [condition.stride(index) or 0 for condition in loop.conditions]):
        return lambda batch: iterations.run(trips, iterate, batch)

    def run(batch: Batch) -> None:
        """A loop that data bound may have a vast extent, so stop where its conditions do."""
        values[index] = np.array(0)
        pairs = zip(conditions(), strides, strict=True)
        ends = [ceil_div(-int(first.min()), stride) for first, stride in pairs if stride > 0]
        iterations.run(max(min([trips, *ends]), 0), iterate, batch)

    return run


def _load(op: LoadOp, machine: Machine) -> Action:
    values, indices = machine.values, index_evaluator(op, machine)
    source, mask, result = op.buffer, op.mask, op.result
    zero = np.zeros((), element_of(result.type).dtype)

    def load(batch: Batch) -> None:
        if (active := batch.where(values[mask]) if mask else batch) is None:
            values[result] = zero
            return
        buffer = machine.buffers[source]
        loaded = buffer.load(buffer.checked_offset(op, indices(), active), active).view(zero.dtype)
        values[result] = np.where(values[mask], loaded, zero) if mask else loaded

    return load


def _store(op: StoreOp, machine: Machine) -> Action:
    values, indices = machine.values, index_evaluator(op, machine)
    value, destination, mask = op.value, op.buffer, op.mask
    combiner = COMBINERS[op.combiner] if op.combiner else None

    def store(batch: Batch) -> None:
        if active := batch.where(values[mask]) if mask else batch:
            buffer = machine.buffers[destination]
            offsets = buffer.checked_offset(op, indices(), active)
            buffer.store(offsets, values[value], active, combiner)

    return store


def _apply(op: ApplyOp, machine: Machine) -> Action:
    expressions = index_evaluator(op, machine)

    def apply(batch: Batch) -> None:
        machine.values[op.result] = expressions()[0]

    return apply


def _checked_index(op: CheckedIndexOp, machine: Machine) -> Action:
    values, extent = machine.values, size_in(op.extent)
    low = 0 if op.nonnegative else -extent

    def check(batch: Batch) -> None:
        index = batch.checked(op, values[op.value].astype(np.int64), extent, low=low)
        values[op.result] = np.where(index < 0, index + extent, index)

    return check


def _check(op: CheckOp, machine: Machine) -> Action:
    index_of, extent = index_evaluator(op, machine), size_in(op.extent)

    def check(batch: Batch) -> None:
        live = batch.where(machine.values[op.mask]) if op.mask else batch
        if live is not None:
            live.checked(op, index_of()[0], extent)

    return check


ENTRIES: dict[str, Entry] = {
    "tile.for": _for,
    "tile.buffer": allocate,
    "tile.load": _load,
    "tile.store": _store,
    "tile.barrier": nothing,  # The loops that wait at it run in lockstep.
    "tile.apply": _apply,
    "tile.check": _check,
    "tile.checked_index": _checked_index,
}
