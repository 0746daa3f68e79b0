"""The ops on vectors in a core's own code. A vector is an array with all its lanes.

Those that only compute have the meaning that the interpreter of kernels gives them.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from xdsl.dialects import vector
from xdsl.dialects.builtin import VectorType
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr

from .....dialects.aie.core_ports import bits_of
from .....dialects.tile.interpreter.batches import Batch
from .....dialects.tile.interpreter.machine import Machine
from .....dialects.tile.interpreter.values import ENTRIES, lanes_of
from .....dialects.vector.types import lane_type
from .....support.devices.npu import Npu
from .....support.errors import TegulaError, out_of_range
from .....support.ir.ir_types import element_of
from .....support.tensors.elements import Array
from ..engine.events import Process, fault
from ..engine.memory import MemRefView
from .functions import TimedFunction, touch

_Transfer: TypeAlias = vector.TransferReadOp | vector.TransferWriteOp
VectorAccessOp: TypeAlias = (
    vector.LoadOp | vector.StoreOp | vector.MaskedLoadOp | vector.MaskedStoreOp | _Transfer
)


def _value(array: Array, result: SSAValue) -> Any:
    is_vector = isinstance(result.type, VectorType)
    return np.broadcast_to(array, lanes_of(result)) if is_vector else array.item()


def _further_cycles(op: Operation, npu: Npu) -> int:
    """Beyond the one that each op takes: one for each further register."""
    widest = max(map(bits_of, (*op.operand_types, *op.result_types)))
    return max(math.ceil(widest / npu.timing.vector_bits) - 1, 0)


def computation(op: Operation, npu: Npu) -> TimedFunction:
    if op.name not in ENTRIES:
        raise TegulaError(f"the simulator does not model '{op.name}' here")
    machine, cycles = Machine(ENTRIES, sequential=True), _further_cycles(op, npu)
    action, values = machine.compile([op]), machine.values
    types = [element_of(lane_type(type)).dtype for type in op.operand_types]

    def run(_: Process, *operands: Any) -> tuple[Sequence[Any], float]:
        if any(operand is None for operand in operands):
            return [None] * len(op.results), cycles
        for operand, value, type in zip(op.operands, operands, types, strict=True):
            values[operand] = np.atleast_1d(value).astype(type)
        try:
            action(Batch())
        except TegulaError as error:
            raise fault(op, error.message) from None
        return [_value(values[result], result) for result in op.results], cycles

    return run


class _Roles(NamedTuple):
    """The operands of an access. `other` gives the lanes that a load does not."""

    buffer: SSAValue
    stored: SSAValue | None = None
    mask: SSAValue | None = None
    other: SSAValue | None = None


def _roles(op: VectorAccessOp) -> _Roles:
    match op:
        case vector.LoadOp():
            return _Roles(op.base)
        case vector.StoreOp():
            return _Roles(op.base, op.vector)
        case vector.MaskedLoadOp():
            return _Roles(op.base, None, op.mask, op.pass_thru)
        case vector.MaskedStoreOp():
            return _Roles(op.base, op.value_to_store, op.mask)
        case vector.TransferReadOp():
            return _Roles(op.source, None, op.mask, op.padding)
        case vector.TransferWriteOp():
            return _Roles(op.source, op.vector, op.mask)


def _axis(op: _Transfer) -> int | None:
    """That along which its lanes lie. None if they are all one element."""
    match op.permutation_map.data.results:
        case (AffineDimExpr(position=axis),):
            return axis
        case (AffineConstantExpr(),) | ():
            return None
        case _:
            raise TegulaError("the simulator models transfers of vectors with one axis")


class VectorAccess:
    """The lanes of a load or store may run past the end of a row. Those of a transfer may not."""

    def __init__(self, op: VectorAccessOp, npu: Npu) -> None:
        self._op, self._roles, self._cycles = op, _roles(op), _further_cycles(op, npu)
        data = self._roles.stored or op.results[0]
        self._steps = np.arange(lanes_of(data))
        self._type = element_of(lane_type(data.type)).dtype
        self._axis = _axis(op) if isinstance(op, _Transfer) else None
        self._is_clipped = isinstance(op, _Transfer) and not all(op.in_bounds)
        self.addressing = [*op.indices, *filter(None, [self._roles.mask])]
        """The operands that it cannot do without."""

    def __call__(self, process: Process, *operands: Any) -> tuple[Sequence[Any], float]:
        given = dict(zip(self._op.operands, operands, strict=True))
        view, stored, mask, other = (given[x] if x else None for x in self._roles)
        assert isinstance(view, MemRefView)
        chosen = np.ones(len(self._steps), bool) if mask is None else mask
        offsets, chosen = self._locate(view, [given[x] for x in self._op.indices], chosen)
        memory, offsets = view.memory, offsets[chosen]
        elements = memory.data[view.start : view.stop].view(self._type)
        self._watch(process, view, offsets)
        if self._roles.stored:
            if stored is None:
                memory.is_known = False
            else:
                elements[offsets] = stored[chosen]
            return (), self._cycles
        if not memory.is_known or (self._roles.other and other is None):
            return [None], self._cycles
        loaded = np.full(len(chosen), 0 if other is None else other, self._type)
        loaded[chosen] = elements[offsets]
        return [loaded], self._cycles

    def _locate(self, view: MemRefView, index: list[int], chosen: Array) -> tuple[Array, Array]:
        """The offset of each lane, and those that touch memory."""
        first = sum(i * stride for i, stride in zip(index, view.strides, strict=True))
        positions = [np.full(len(chosen), i) for i in index]
        if self._axis is not None:
            positions[self._axis] += self._steps
            offsets = first + self._steps * view.strides[self._axis]
            if self._is_clipped:
                chosen = chosen & (positions[self._axis] < view.shape[self._axis])
        elif isinstance(self._op, _Transfer):
            offsets = np.full(len(chosen), first)
        elif view.strides[-1:] in ((), (1,)):
            offsets = first + self._steps
        else:
            raise fault(self._op, "a vector needs a buffer whose last stride is 1")
        count = (view.stop - view.start) // self._type.itemsize
        for numbers, extent in (*zip(positions, view.shape, strict=True), (offsets, count)):
            if (wrong := chosen & ((numbers < 0) | (numbers >= extent))).any():
                raise fault(self._op, out_of_range(int(numbers[wrong][0]), extent))
        return offsets, chosen

    def _watch(self, process: Process, view: MemRefView, offsets: Array) -> None:
        if (monitor := process.engine.monitor) is None or not offsets.size:
            return
        size, is_write = self._type.itemsize, self._roles.stored is not None
        starts, written = view.start + size * offsets, np.asarray(view.flags)
        if is_write:
            written[offsets] = -1
        elif not (flags := written[offsets]).all():
            monitor.unwritten(process, self._op, view.memory, int(starts[flags.argmin()]))
        low, high = int(starts[0]), int(starts[-1]) + size
        touch(process, self._op, view.memory, low, high, is_write=is_write)
