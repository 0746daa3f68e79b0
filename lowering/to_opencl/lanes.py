"""The ops of `vector` that make, move and combine lanes. Most need no code."""

import functools
from typing import Any

from xdsl.dialects import vector
from xdsl.ir import Operation

from ...dialects.vector.lanes import ConstantMaskOp, ExtractStridedSliceOp, InsertStridedSliceOp
from ...dialects.vector.values import kind_of
from . import floats, integers
from .arithmetic import binary, element_of, lane_count
from .expressions import Code, integer
from .frame import Entry, FunctionWriter, Lanes


def _numbers(op: Operation, name: str) -> list[int]:
    attribute: Any = op.properties[name]
    return list(attribute.get_values())


def _broadcast(writer: FunctionWriter, op: Operation) -> Lanes:
    source = writer.named_lanes(op.operands[0])
    return list(source) * (lane_count(op.results[0]) // len(source))


def _step(writer: FunctionWriter, op: Operation) -> Lanes:
    return list(map(integer, range(lane_count(op.results[0]))))


def _create_mask(writer: FunctionWriter, op: Operation) -> Lanes:
    (count,) = writer.named_lanes(op.operands[0])
    return [integers.compare("slt", 64, lane, count) for lane in _step(writer, op)]


def _constant_mask(writer: FunctionWriter, op: ConstantMaskOp) -> Lanes:
    return [integer(int(lane < op.count)) for lane in range(lane_count(op.result))]


def _shuffle(writer: FunctionWriter, op: vector.ShuffleOp) -> Lanes:
    both = [*writer.named_lanes(op.v1), *writer.named_lanes(op.v2)]
    return [both[max(lane, 0)] for lane in _numbers(op, "mask")]


def _is_at(position: Code, lane: int) -> Code:
    return integers.compare("eq", 64, position, integer(lane))


def _extract(writer: FunctionWriter, op: vector.ExtractOp) -> Lanes:
    """An array that is indexed by data would leave the registers, so this selects."""
    source, *position = map(writer.named_lanes, op.operands)
    if not position:
        return [source[lane] for lane in _numbers(op, "static_position")] or source
    bits, chosen = element_of(op.result).bits, source[0]
    for lane, x in enumerate(source[1:], 1):
        chosen = writer.named(integers.select(bits, _is_at(position[0][0], lane), x, chosen))
    return [chosen]


def _insert(writer: FunctionWriter, op: vector.InsertOp) -> Lanes:
    source, destination, *position = map(writer.named_lanes, op.operands)
    lane = position[0] if position else list(map(integer, _numbers(op, "static_position")))
    if not lane:
        return source
    bits = element_of(op.result).bits
    return [
        integers.select(bits, _is_at(lane[0], number), source[0], old)
        for number, old in enumerate(destination)
    ]


def _extract_slice(writer: FunctionWriter, op: ExtractStridedSliceOp) -> Lanes:
    return writer.lanes(op.vector)[op.offset : op.offset + lane_count(op.result)]


def _insert_slice(writer: FunctionWriter, op: InsertStridedSliceOp) -> Lanes:
    source, destination = map(writer.lanes, op.operands)
    return [*destination[: op.offset], *source, *destination[op.offset + len(source) :]]


def split(word: Code, word_bits: int, bits: int) -> Lanes:
    """An integer as narrower ones, from its low end. It is repeated."""
    offsets = map(integer, range(0, word_bits, bits))
    return [integers.shift_right(integers.unsigned, word_bits, word, by) for by in offsets]


def joined(parts: Lanes, bits: int) -> Code:
    """The inverse of `split`."""
    word_bits = bits * len(parts)
    shifted = (
        integers.shift_left(word_bits, integers.unsigned(bits, part), integer(bits * number))
        for number, part in enumerate(parts)
    )
    return functools.reduce(functools.partial(integers.BINARY["ori"], word_bits), shifted)


def _bitcast(writer: FunctionWriter, op: Operation) -> Lanes:
    source, to = element_of(op.operands[0]), element_of(op.results[0])
    words = list(map(floats.to_bits, writer.named_lanes(op.operands[0])))
    if source.bits >= to.bits:
        words = [part for word in words for part in split(word, source.bits, to.bits)]
    else:
        each = to.bits // source.bits
        words = [joined(words[at : at + each], source.bits) for at in range(0, len(words), each)]
    return [floats.from_bits(word, to) for word in words]


def _reduction(writer: FunctionWriter, op: vector.ReductionOp) -> Lanes:
    """In order, from the accumulator on."""
    element, kind = element_of(op.results[0]), kind_of(op)
    if kind in ("add", "mul", "and", "or", "xor"):
        kind += "f" if element.is_float else "i"
    total, *others = (x for operand in reversed(op.operands) for x in writer.lanes(operand))
    for lane in others:
        total = binary(kind, element)(writer.shortened(total), lane)
    return [total]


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
