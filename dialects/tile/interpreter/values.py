"""The entries of the ops that compute a value from values, on scalars and on vectors."""

from __future__ import annotations

import functools
from operator import methodcaller
from typing import TYPE_CHECKING

import numpy as np
from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from ....support.errors import TegulaError
from ....support.ir.ir_types import element_of
from ....support.tensors.elements import I64, U64, Array, Element
from ...vector.types import lane_shape, lane_type
from ..scalars import KERNEL_OPS, constant_value, evaluator, named_evaluator
from .batches import Batch
from .machine import Action, Entry, Machine

if TYPE_CHECKING:  # Kernels that have none of these ops need not wait for their dialect.
    from xdsl.dialects import vector

    from ...vector import lanes


def lanes_of(value: SSAValue) -> int:
    """A scalar has one."""
    shape = lane_shape(value.type)
    if len(shape) > 1:
        raise TegulaError(f"a kernel's vectors have one axis, but got {value.type}")
    return shape[0] if shape else 1


def _element(value: SSAValue) -> Element:
    return element_of(lane_type(value.type))


def _spread(array: Array, count: int) -> Array:
    """With all its lanes, even if they are equal."""
    return np.broadcast_to(array, (*array.shape[:-1], count))


def _joined(*parts: Array) -> Array:
    batch = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
    return np.concatenate([np.broadcast_to(part, (*batch, part.shape[-1])) for part in parts], -1)


def _scalar_op(op: Operation, machine: Machine) -> Action:
    lanes_of(op.results[0])
    return machine.computing(op, evaluator(op))


def _constant(op: arith.ConstantOp, machine: Machine) -> None:
    lanes_of(op.result)
    machine.values[op.result] = constant_value(op)


def _extended_product(extension: str, wide: Element, op: Operation, machine: Machine) -> Action:
    """Both halves of a product, which only Python's integers can hold."""
    values, element = machine.values, _element(op.results[0])
    extend, truncate = named_evaluator(extension, wide), named_evaluator("arith.trunci", element)

    def multiply(batch: Batch) -> None:
        a, b = (np.atleast_1d(extend(values[x])).astype(object) for x in op.operands)
        for result, shift in zip(op.results, (0, element.bits), strict=True):
            values[result] = truncate(((a * b >> shift) % 2**64).astype(np.uint64))

    return multiply


def _conversion_cast(op: Operation, machine: Machine) -> Action:
    """The same bytes as another type, such as `ui8` as `i8`."""
    sides = [
        [(lane_shape(value.type), _element(value).size) for value in side]
        for side in (op.operands, op.results)
    ]
    if sides[0] != sides[1] or len(sides[0]) != 1:
        raise TegulaError("a kernel can cast only one value, to a type of the same size")
    return machine.computing(op, methodcaller("view", _element(op.results[0]).dtype))


def _first(source: Array, *_: Array) -> Array:
    return source


def _broadcast(op: Operation, machine: Machine) -> Action:
    lanes_of(op.results[0])
    return machine.computing(op, _first)


def _step(op: lanes.StepOp, machine: Machine) -> None:
    machine.values[op.result] = np.arange(lanes_of(op.result))


def _constant_mask(op: lanes.ConstantMaskOp, machine: Machine) -> None:
    machine.values[op.result] = np.arange(lanes_of(op.result)) < op.count


def _create_mask(op: vector.CreateMaskOp, machine: Machine) -> Action:
    steps = np.arange(lanes_of(op.mask_vector))
    return machine.computing(op, functools.partial(np.less, steps))


def _shuffle(op: vector.ShuffleOp, machine: Machine) -> Action:
    first, second, chosen = lanes_of(op.v1), lanes_of(op.v2), list(op.mask.get_values())

    def shuffled(a: Array, b: Array) -> Array:
        return _joined(_spread(a, first), _spread(b, second))[..., chosen]

    return machine.computing(op, shuffled)


def _lane(
    op: vector.ExtractOp | vector.InsertOp, count: int, machine: Machine, batch: Batch
) -> Array:
    (position,) = op.get_mixed_position() or [0]
    lane = np.array(position) if isinstance(position, int) else machine.values[position]
    return batch.checked(op, lane, count)


def _extract(op: vector.ExtractOp, machine: Machine) -> Action:
    values, count = machine.values, lanes_of(op.vector)
    if lane_shape(op.result.type):
        return _broadcast(op, machine)  # With no position it is the whole vector.

    def extract(batch: Batch) -> None:
        source, lane = np.broadcast_arrays(
            _spread(values[op.vector], count), _lane(op, count, machine, batch)
        )
        values[op.result] = np.take_along_axis(source, lane[..., :1], -1)

    return extract


def _insert(op: vector.InsertOp, machine: Machine) -> Action:
    values, count = machine.values, lanes_of(op.dest)
    if lane_shape(op.source.type):
        return machine.computing(op, _first)

    def insert(batch: Batch) -> None:
        is_chosen = np.arange(count) == _lane(op, count, machine, batch)
        values[op.result] = np.where(is_chosen, values[op.source], values[op.dest])

    return insert


def _extract_slice(op: lanes.ExtractStridedSliceOp, machine: Machine) -> Action:
    count, start, stop = lanes_of(op.vector), op.offset, op.offset + lanes_of(op.result)

    def extracted(whole: Array) -> Array:
        return _spread(whole, count)[..., start:stop]

    return machine.computing(op, extracted)


def _insert_slice(op: lanes.InsertStridedSliceOp, machine: Machine) -> Action:
    count, start, stop = lanes_of(op.dest), op.offset, op.offset + lanes_of(op.source)

    def inserted(part: Array, whole: Array) -> Array:
        whole = _spread(whole, count)
        return _joined(whole[..., :start], _spread(part, stop - start), whole[..., stop:])

    return machine.computing(op, inserted)


def _fma(op: vector.FMAOp, machine: Machine) -> Action:
    lanes_of(op.res)
    return machine.computing(op, named_evaluator("math.fma", _element(op.res)))


def _reduction(op: vector.ReductionOp, machine: Machine) -> Action:
    """From the first lane to the last, starting with the accumulator if there is one."""
    kind, element, count = op.kind.data.value, _element(op.dest), lanes_of(op.vector)
    if kind in ("add", "mul", "and", "or", "xor"):
        kind += "f" if element.is_float else "i"
    combine = named_evaluator(f"arith.{kind}", element)

    def reduced(source: Array, *accumulator: Array) -> Array:
        source = _spread(source, count)
        parts = [source[..., lane : lane + 1] for lane in range(count)]
        return functools.reduce(combine, [*accumulator, *parts])

    return machine.computing(op, reduced)


def _bitcast(op: vector.BitcastOp, machine: Machine) -> Action:
    source, target, count = _element(op.source), _element(op.result), lanes_of(op.source)
    if source.bits == target.bits:
        return machine.computing(op, methodcaller("view", target.dtype))

    def cast(x: Array) -> Array:
        """A lane of fewer than 8 bits has a byte here, but is packed in MLIR."""
        data = np.ascontiguousarray(_spread(x, count))[..., np.newaxis].view(np.uint8)
        bits = np.unpackbits(data, -1, source.bits, "little")
        bits = bits.reshape(*data.shape[:-2], -1, target.bits)
        return np.packbits(bits, -1, "little").view(target.dtype)[..., 0]

    return machine.computing(op, cast)


ENTRIES: dict[str, Entry] = {
    **dict.fromkeys(KERNEL_OPS, _scalar_op),
    "arith.constant": _constant,
    "arith.mulsi_extended": functools.partial(_extended_product, "arith.extsi", I64),
    "arith.mului_extended": functools.partial(_extended_product, "arith.extui", U64),
    "builtin.unrealized_conversion_cast": _conversion_cast,
    "vector.broadcast": _broadcast,
    "vector.splat": _broadcast,
    "vector.step": _step,
    "vector.constant_mask": _constant_mask,
    "vector.create_mask": _create_mask,
    "vector.shuffle": _shuffle,
    "vector.extract": _extract,
    "vector.insert": _insert,
    "vector.extract_strided_slice": _extract_slice,
    "vector.insert_strided_slice": _insert_slice,
    "vector.fma": _fma,
    "vector.reduction": _reduction,
    "vector.bitcast": _bitcast,
}
