"""`memref`, and the ops of `vector` that touch memory.

Neighbouring lanes move together, in up to 16 bytes, where their address is proved to be aligned.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from ...support.ir.ir_types import spec_of
from ...support.ir.labels import label_of
from ...support.tensors.elements import Element
from . import integers
from .arithmetic import element_of, lane_count
from .expressions import Code, Precedence, integer, stored_type, variable
from .frame import CBuffer, Entry, FunctionWriter, Lanes
from .lanes import joined, split

WIDEST_ACCESS = 16  # Bytes that one instruction of a GPU loads or stores.
_MEMBERS = "xyzw"  # CUDA's vectors have no more.
_WORD = "uint"  # More lanes than that are packed into these.


def declare_array(writer: FunctionWriter, buffer: SSAValue, space: str) -> None:
    spec, name = spec_of(buffer), writer.identifiers.fresh(label_of(buffer) or "buffer")
    type, count = stored_type(spec.element), max(spec.count, 1)
    qualifier = "" if space == "__private" else f"{space} "
    is_long = spec.nbytes >= WIDEST_ACCESS
    attribute = f" __attribute__((aligned({WIDEST_ACCESS})))" if is_long else ""
    writer.line(f"{qualifier}{type} {name}[{count}]{attribute};")
    alignment = WIDEST_ACCESS if is_long else spec.element.size
    writer.buffers[buffer] = CBuffer(name, space, type, alignment)


def _alloca(writer: FunctionWriter, op: Operation) -> None:
    declare_array(writer, op.results[0], "__private")


def _view(writer: FunctionWriter, op: Operation) -> None:
    writer.buffers[op.results[0]] = writer.buffers[op.operands[0]]


def _ignore(writer: FunctionWriter, op: Operation) -> None:
    """A GPU hides the latency of memory with other threads."""


@dataclass(frozen=True)
class Address:
    """An element of a buffer, and those that follow it."""

    memory: CBuffer
    element: Element
    position: Code

    def plus(self, offset: Code) -> "Address":
        return Address(self.memory, self.element, integers.add(64, self.position, offset))

    @property
    def scalar(self) -> Code:
        """To read, or to assign."""
        own = variable(f"{self.memory.name}[{self._index}]", self.memory.type)
        return own._replace(precedence=Precedence.POSTFIX, reads=True)

    def vector(self, type: str, qualifier: str = "") -> str:
        return f"*({self.memory.space} {qualifier}{type} *)&{self.scalar}"

    @property
    def _index(self) -> Code:
        return integers.signed(64, self.position)

    def pieces(self, lanes: int) -> Iterator[tuple["Address", slice]]:
        """Cuts that many elements into aligned accesses. Registers need none that is wide."""
        first, size = 0, self.element.size
        while first < lanes:
            start = self.plus(integer(first))
            offset = start.position.known.multiple * size
            count = math.gcd(self.memory.alignment, offset, WIDEST_ACCESS) // size
            while count > 1 and (count > lanes - first or self.memory.space == "__private"):
                count //= 2
            yield start, slice(first, first + count)
            first += count


def _address(writer: FunctionWriter, operands: Sequence[SSAValue], lanes: int = 1) -> Address:
    """Of a buffer and its indices. Its position may be repeated if there are several lanes."""
    buffer, *indices = operands
    spec, position = spec_of(buffer), integer(0)
    for axis, index in enumerate(indices):
        stride = integer(math.prod(spec.shape[axis + 1 :]))
        position = integers.add(64, position, integers.multiply(64, writer.scalar(index), stride))
    position = writer.named(position, "at") if lanes > 1 else position
    return Address(writer.buffers[buffer], spec.element, position)


def _vector_type(address: Address, count: int) -> tuple[str, int]:
    """The type of its members, and how many lanes each holds."""
    if count <= len(_MEMBERS):
        return address.memory.type, 1
    return _WORD, 4 // address.element.size


def _read_piece(writer: FunctionWriter, start: Address, count: int) -> Lanes:
    if count == 1:
        return [start.scalar]
    member, each = _vector_type(start, count)
    type, name = f"{member}{count // each}", writer.identifiers.fresh(None)
    writer.line(f"const {type} {name} = {start.vector(type, 'const ')};")
    members = [variable(f"{name}.{letter}", member) for letter in _MEMBERS[: count // each]]
    if each == 1:
        return members
    return [lane for word in members for lane in split(word, 32, start.element.bits)]


def _read(writer: FunctionWriter, address: Address, lanes: int) -> Lanes:
    pieces = address.pieces(lanes)
    return [x for start, own in pieces for x in _read_piece(writer, start, own.stop - own.start)]


def _write_piece(writer: FunctionWriter, start: Address, lanes: Lanes) -> None:
    if len(lanes) == 1:
        writer.statement(f"{start.scalar} = {lanes[0]};")
        return
    member, each = _vector_type(start, len(lanes))
    if each > 1:
        bits = start.element.bits
        lanes = [joined(lanes[at : at + each], bits) for at in range(0, len(lanes), each)]
    type, name = f"{member}{len(lanes)}", writer.identifiers.fresh(None)
    writer.line(f"{type} {name};")
    for letter, x in zip(_MEMBERS, lanes, strict=False):
        writer.line(f"{name}.{letter} = {x};")
    writer.statement(f"{start.vector(type)} = {name};")


def _write(writer: FunctionWriter, address: Address, lanes: Lanes) -> None:
    for start, own in address.pieces(len(lanes)):
        _write_piece(writer, start, lanes[own])


def _load(writer: FunctionWriter, op: Operation) -> Lanes:
    lanes = lane_count(op.results[0])
    return _read(writer, _address(writer, op.operands, lanes), lanes)


def _store(writer: FunctionWriter, op: Operation) -> None:
    lanes = writer.lanes(op.operands[0])
    _write(writer, _address(writer, op.operands[1:], len(lanes)), lanes)


def _mask(writer: FunctionWriter, mask: SSAValue) -> Lanes:
    return [integers.unsigned(1, x) for x in writer.named_lanes(mask)]


def _all(conditions: Lanes) -> Code:
    return functools.reduce(integers.both, dict.fromkeys(conditions))


def _read_where(live: Code, address: Address, other: Code) -> Code:
    return integers.select(address.element.bits, live, address.scalar, other)


def _write_where(writer: FunctionWriter, live: Code, address: Address, x: Code) -> None:
    if live.known.constant != 0:
        test = "" if live.known.constant else f"if ({live}) "
        writer.statement(f"{test}{address.scalar} = {x};")


def _each(start: Address, count: int) -> list[Address]:
    return [start.plus(integer(lane)) for lane in range(count)]


def _read_masked_piece(writer: FunctionWriter, start: Address, mask: Lanes, others: Lanes) -> Lanes:
    """In one access if all its lanes are live."""
    count, is_whole = len(mask), _all(mask)
    one_by_one = list(map(_read_where, mask, _each(start, count), others))
    if count == 1 or is_whole.known.constant == 0:
        return one_by_one
    if is_whole.known.constant:
        return _read_piece(writer, start, count)
    type = start.memory.type
    results = [variable(writer.identifiers.fresh(None), type) for _ in mask]
    writer.line(f"{type} {', '.join(map(str, results))};")

    def assign(lanes: Lanes) -> None:
        for result, x in zip(results, lanes, strict=True):
            writer.line(f"{result} = {x};")

    with writer.braces(f"if ({is_whole})"):
        assign(_read_piece(writer, start, count))
    with writer.braces("else"):
        assign(others if len(set(mask)) == 1 else one_by_one)
    return results


def _write_masked_piece(writer: FunctionWriter, start: Address, mask: Lanes, lanes: Lanes) -> None:
    def one_by_one() -> None:
        for live, address, x in zip(mask, _each(start, len(mask)), lanes, strict=True):
            _write_where(writer, live, address, x)

    is_whole = _all(mask)
    if len(mask) == 1 or is_whole.known.constant == 0:
        one_by_one()
    elif is_whole.known.constant:
        _write_piece(writer, start, lanes)
    else:
        with writer.braces(f"if ({is_whole})"):
            _write_piece(writer, start, lanes)
        if len(set(mask)) > 1:
            with writer.braces("else"):
                one_by_one()


def _masked_load(writer: FunctionWriter, op: Operation) -> Lanes:
    mask, others = _mask(writer, op.operands[-2]), writer.named_lanes(op.operands[-1])
    lanes: list[Code] = []
    for start, own in _address(writer, op.operands[:-2], len(mask)).pieces(len(mask)):
        lanes += _read_masked_piece(writer, start, mask[own], others[own])
    return lanes


def _masked_store(writer: FunctionWriter, op: Operation) -> None:
    mask, lanes = _mask(writer, op.operands[-2]), writer.named_lanes(op.operands[-1])
    for start, own in _address(writer, op.operands[:-2], len(mask)).pieces(len(mask)):
        _write_masked_piece(writer, start, mask[own], lanes[own])


def _scattered(writer: FunctionWriter, operands: Sequence[SSAValue]) -> list[Address]:
    *where, offsets = operands
    base, bits = _address(writer, where, lane_count(offsets)), element_of(offsets).bits
    return [base.plus(integers.signed(bits, offset)) for offset in writer.lanes(offsets)]


def _gather(writer: FunctionWriter, op: Operation) -> Lanes:
    *where, mask, others = op.operands
    addresses = _scattered(writer, where)
    return list(map(_read_where, _mask(writer, mask), addresses, writer.lanes(others)))


def _scatter(writer: FunctionWriter, op: Operation) -> None:
    *where, mask, value = op.operands
    addresses, lanes = _scattered(writer, where), writer.lanes(value)
    for live, address, x in zip(_mask(writer, mask), addresses, lanes, strict=True):
        _write_where(writer, live, address, x)


ENTRIES: dict[str, Entry] = {
    "memref.alloca": _alloca,
    "memref.reinterpret_cast": _view,
    "memref.load": _load,
    "memref.store": _store,
    "memref.prefetch": _ignore,
    "vector.load": _load,
    "vector.store": _store,
    "vector.maskedload": _masked_load,
    "vector.maskedstore": _masked_store,
    "vector.gather": _gather,
    "vector.scatter": _scatter,
}
