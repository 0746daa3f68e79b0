"""The entries of the `memref` and `vector` ops that touch memory.

The lanes of a vector are consecutive in the buffer. They may run past the end of a row, but not of
the buffer. Under a mask only the lanes matter, so the indices themselves may be out of range.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from xdsl.ir import Operation, SSAValue

from ....support.errors import TegulaError
from ....support.ir.ir_types import spec_of
from ....support.ir.locations import error_at
from ....support.sizes import is_static
from ....support.tensors.elements import Array
from .batches import Batch
from .buffers import DenseBuffer
from .machine import Action, Entry, Machine, nothing
from .values import lanes_of

if TYPE_CHECKING:  # Kernels that have none of these ops need not wait for their dialects.
    from xdsl.dialects import memref, vector

    from ...vector.lanes import GatherOp, ScatterOp

_Locate: TypeAlias = Callable[[DenseBuffer, Batch], Array]
"""Gives the offsets that an access touches, having checked them."""


def allocate(op: Operation, machine: Machine) -> Action:
    result = op.results[0]
    if not (spec := spec_of(result)).is_static:
        raise TegulaError(f"a buffer of {spec} must be an argument, since its size varies")

    def run(batch: Batch) -> None:
        machine.buffers[result] = DenseBuffer.private(result, batch)

    return run


def _reinterpret_cast(op: memref.ReinterpretCastOp, machine: Machine) -> Action:
    view = spec_of(op.result)

    def run(batch: Batch) -> None:
        given = (int(machine.values[size].flat[0]) for size in op.sizes)
        shape = tuple(extent if is_static(extent) else next(given) for extent in view.shape)
        source = machine.buffers[op.source]
        if math.prod(shape) > source.count:
            specs = (view.reshaped(each) for each in (source.shape, shape))
            raise error_at(op, "a buffer of {} cannot be viewed as {}".format(*specs))
        machine.buffers[op.result] = replace(source, shape=shape)

    return run


def _dimension(op: memref.DimOp, machine: Machine) -> Action:
    def run(batch: Batch) -> None:
        shape = machine.buffers[op.source].shape
        axis = batch.checked(op, machine.values[op.index], len(shape))
        machine.values[op.result] = np.array(shape, np.int64)[axis]

    return run


def _within(op: Operation, offsets: Array, buffer: DenseBuffer, batch: Batch) -> Array:
    outside = (offsets < 0) | (offsets >= buffer.count)
    if not outside.any():
        return offsets
    if (wrong := batch.first(outside, offsets)) is not None:
        raise error_at(op, f"a lane is at element {wrong} of a buffer that has {buffer.count}")
    return np.where(outside, 0, offsets)


def _unmasked(
    op: Operation, indices: Sequence[SSAValue], data: SSAValue, machine: Machine
) -> _Locate:
    values, steps = machine.values, np.arange(lanes_of(data))

    def locate(buffer: DenseBuffer, batch: Batch) -> Array:
        first = buffer.checked_offset(op, [values[index] for index in indices], batch)
        return _within(op, first + steps, buffer, batch) if len(steps) > 1 else first

    return locate


def _masked(
    op: Operation, indices: Sequence[SSAValue], steps: SSAValue | int, machine: Machine
) -> _Locate:
    """`steps` are the offsets of the lanes from the first, or the number of consecutive ones."""
    values = machine.values

    def locate(buffer: DenseBuffer, batch: Batch) -> Array:
        first = buffer.offset([values[index] for index in indices])
        lanes = np.arange(steps) if isinstance(steps, int) else values[steps].astype(np.int64)
        return _within(op, first + lanes, buffer, batch)

    return locate


def _loading(base: SSAValue, locate: _Locate, result: SSAValue, machine: Machine) -> Action:
    def load(batch: Batch) -> None:
        buffer = machine.buffers[base]
        machine.values[result] = buffer.load(locate(buffer, batch), batch)

    return load


def _storing(base: SSAValue, locate: _Locate, value: SSAValue, machine: Machine) -> Action:
    def store(batch: Batch) -> None:
        buffer = machine.buffers[base]
        buffer.store(locate(buffer, batch), machine.values[value], batch)

    return store


def _loading_some(op: vector.MaskedLoadOp | GatherOp, locate: _Locate, machine: Machine) -> Action:
    values, mask, otherwise, result = machine.values, op.mask, op.pass_thru, op.result
    load_all = _loading(op.base, locate, result, machine)

    def load(batch: Batch) -> None:
        if active := batch.where(values[mask]):
            load_all(active)
            values[result] = np.where(values[mask], values[result], values[otherwise])
        else:
            values[result] = values[otherwise]

    return load


def _storing_some(
    op: vector.MaskedStoreOp | ScatterOp, locate: _Locate, machine: Machine
) -> Action:
    mask, store_all = op.mask, _storing(op.base, locate, op.value_to_store, machine)

    def store(batch: Batch) -> None:
        if active := batch.where(machine.values[mask]):
            store_all(active)

    return store


def _load(op: memref.LoadOp | vector.LoadOp, machine: Machine) -> Action:
    base, *indices = op.operands
    return _loading(base, _unmasked(op, indices, op.results[0], machine), op.results[0], machine)


def _store(op: memref.StoreOp | vector.StoreOp, machine: Machine) -> Action:
    value, base, *indices = op.operands
    return _storing(base, _unmasked(op, indices, value, machine), value, machine)


def _masked_load(op: vector.MaskedLoadOp, machine: Machine) -> Action:
    return _loading_some(op, _masked(op, op.indices, lanes_of(op.mask), machine), machine)


def _masked_store(op: vector.MaskedStoreOp, machine: Machine) -> Action:
    return _storing_some(op, _masked(op, op.indices, lanes_of(op.mask), machine), machine)


def _gather(op: GatherOp, machine: Machine) -> Action:
    return _loading_some(op, _masked(op, op.indices, op.index_vec, machine), machine)


def _scatter(op: ScatterOp, machine: Machine) -> Action:
    return _storing_some(op, _masked(op, op.indices, op.index_vec, machine), machine)


ENTRIES: dict[str, Entry] = {
    "memref.alloca": allocate,
    "memref.reinterpret_cast": _reinterpret_cast,
    "memref.dim": _dimension,
    "memref.prefetch": nothing,
    "memref.load": _load,
    "memref.store": _store,
    "vector.load": _load,
    "vector.store": _store,
    "vector.maskedload": _masked_load,
    "vector.maskedstore": _masked_store,
    "vector.gather": _gather,
    "vector.scatter": _scatter,
}
