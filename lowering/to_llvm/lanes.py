"""The ops of `vector` that make, move and combine lanes."""

from typing import Any

from xdsl.dialects import vector
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Operation

from ...dialects.vector.lanes import ConstantMaskOp, ExtractStridedSliceOp, InsertStridedSliceOp
from ...dialects.vector.values import kind_of
from .arithmetic import INSTRUCTIONS, INTRINSICS
from .builder import Value
from .frame import Entry, Frame, type_of


def _numbers(op: Operation, name: str) -> list[int]:
    attribute: Any = op.properties[name]
    return list(attribute.get_values())


def _broadcast(frame: Frame, op: Operation) -> Value:
    return frame.value(op.operands[0]).widened(type_of(op.results[0])[1])


def _step(frame: Frame, op: Operation) -> Value:
    return frame.builder.vector(range(type_of(op.results[0])[1]), "i64")


def _create_mask(frame: Frame, op: Operation) -> Value:
    return _step(frame, op).compare("slt", frame.value(op.operands[0]))


def _constant_mask(frame: Frame, op: ConstantMaskOp) -> Value:
    return frame.builder.vector([n < op.count for n in range(type_of(op.result)[1])], "i1")


def _shuffle(frame: Frame, op: vector.ShuffleOp) -> Value:
    (a, b), sources = frame.operands(op), [max(lane, 0) for lane in _numbers(op, "mask")]
    if max(sources) < a.lanes:
        return a.shuffled(sources)
    if len(sources) == 1:
        return b.shuffled([sources[0] - a.lanes])
    lanes = max(a.lanes, b.lanes, 2)  # LLVM takes two vectors of one size.
    sources = [lane if lane < a.lanes else lane - a.lanes + lanes for lane in sources]
    return a.shuffled(range(lanes)).joined(b.shuffled(range(lanes)), sources)


def _extract(frame: Frame, op: vector.ExtractOp) -> Value:
    source, *position = frame.operands(op)
    if position and source.lanes > 1:
        return frame.builder.emit(f"extractelement {source}, {position[0]}", source.scalar)
    lanes = range(source.lanes)
    return source.shuffled(lanes if position else _numbers(op, "static_position") or lanes)


def _insert(frame: Frame, op: vector.InsertOp) -> Value:
    source, destination, *position = frame.operands(op)
    lane = position or _numbers(op, "static_position")
    return destination.inserted(source, lane[0]) if lane else source


def _extract_slice(frame: Frame, op: ExtractStridedSliceOp) -> Value:
    lanes = type_of(op.result)[1]
    return frame.value(op.vector).shuffled(range(op.offset, op.offset + lanes))


def _insert_slice(frame: Frame, op: InsertStridedSliceOp) -> Value:
    source, destination = frame.operands(op)
    return destination.overlaid(source, range(op.offset, op.offset + source.lanes))


def _bitcast(frame: Frame, op: Operation) -> Value:
    return frame.value(op.operands[0]).viewed(*type_of(op.results[0]))


def _reduction(frame: Frame, op: vector.ReductionOp) -> Value:
    (lanes, *accumulator), kind = frame.operands(op), kind_of(op)
    if intrinsic := INTRINSICS.get(kind):
        result = lanes.reduced(f"f{intrinsic}" if lanes.is_float else intrinsic)
        return result.intrinsic(intrinsic, *accumulator) if accumulator else result
    instruction = INSTRUCTIONS[f"{kind}f" if lanes.is_float else f"{kind}i"]
    if lanes.is_float and lanes.lanes > 1:  # LLVM's reduction of floats takes a first number.
        start = accumulator[0] if accumulator else lanes.like(-0.0 if kind == "add" else 1.0)
        in_order = FastMathFlag.REASSOC not in op.fastmath.data
        return lanes.reduced(instruction, start, in_order=in_order)
    result = lanes.reduced(instruction)
    return result.op(instruction, accumulator[0]) if accumulator else result


ENTRIES: dict[str, Entry] = {
    "vector.broadcast": _broadcast,
    "vector.splat": _broadcast,
    "vector.step": _step,
    "vector.create_mask": _create_mask,
    "vector.constant_mask": _constant_mask,
    "vector.shuffle": _shuffle,
    "vector.extract": _extract,
    "vector.insert": _insert,
    "vector.extract_strided_slice": _extract_slice,
    "vector.insert_strided_slice": _insert_slice,
    "vector.bitcast": _bitcast,
    "vector.reduction": _reduction,
}
