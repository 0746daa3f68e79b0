"""The buffers and locks that stand for an object FIFO on one tile."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from xdsl.dialects.builtin import DictionaryAttr
from xdsl.ir import SSAValue

from ...dialects.aie.array import device_of
from ...dialects.aie.resources import FIFO_ROLE, BufferOp, FifoRole, LockOp, Resource
from ...dialects.aie.symbols import Symbols
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.records import to_attributes
from ...support.ir.rewriting import fresh_name
from .fifo_ends import FifoEnd


@dataclass(frozen=True)
class Part:
    """A range of elements in each buffer. Its locks count the buffers where it is free or full."""

    offset: int
    length: int
    free: SSAValue
    full: SSAValue


@dataclass(frozen=True)
class BufferPool:
    """A ring of buffers. Only the pool of a join or a split has several parts."""

    buffers: list[SSAValue]
    parts: list[Part]
    weight: int = 1
    """What one buffer counts in the locks: the number of times that it is sent."""

    def only(self, part: int) -> "BufferPool":
        return BufferPool(self.buffers, [self.parts[part]], self.weight)


@lru_cache(maxsize=8)  # All ends of a FIFO mostly have the same, and attributes are slow to make.
def _attribute(role: FifoRole) -> DictionaryAttr:
    return DictionaryAttr(to_attributes(role))


def new_pool(
    end: FifoEnd,
    symbols: Symbols,
    depth: int,
    *,
    produces: bool,
    weight: int | None = None,
    offsets: Sequence[int] = (0,),
) -> tuple[BufferPool, list[Resource]]:
    """With the ops that declare it. The pool that `produces` has the FIFO's initial values."""
    fifo, declarations = end.fifo, list[Resource]()
    initial = list(fifo.initial_values or ()) if produces else []
    if weight is None:
        weight = fifo.repeats if produces else 1
    if depth * weight > (most := device_of(fifo).npu.max_lock_value):
        raise TegulaError(f"needs locks that count to {depth * weight}, but they stop at {most}")

    def declare(op: Resource, role: str) -> SSAValue:
        side = "prod" if end.is_producer else f"cons{end.number - 1}"
        name = fresh_name(f"{fifo.sym_name.data}.{side}.{role}", symbols)
        symbols.add(name, op.named(name))
        op.location = fifo.location
        declarations.append(op)
        return op.results[0]

    def lock(role: str, suffix: str, objects: int) -> SSAValue:
        op = LockOp(end.tile, objects * weight)
        op.attributes[FIFO_ROLE] = _attribute(FifoRole(fifo.sym_name.data, role, depth, weight))
        return declare(op, role + suffix)

    buffers: list[SSAValue] = []
    for number in range(max(depth, len(initial))):
        content = initial[number] if number < len(initial) else None
        buffers.append(declare(BufferOp(end.tile, fifo.type.object, content), f"buf{number}"))
    parts: list[Part] = []
    for number, (start, stop) in enumerate(pairwise([*offsets, spec_of(fifo.type.object).count])):
        suffix = str(number) if len(offsets) > 1 else ""
        free, full = lock("free", suffix, depth - len(initial)), lock("full", suffix, len(initial))
        parts.append(Part(start, stop - start, free, full))
    return BufferPool(buffers, parts, weight), declarations
