"""The buffers and locks that stand for an object FIFO on one tile."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from xdsl.dialects.builtin import DictionaryAttr
from xdsl.ir import Attribute, SSAValue

from ...dialects.aie.array import device_of
from ...dialects.aie.resources import FIFO_ROLE, BufferOp, FifoRole, LockOp, Resource
from ...dialects.aie.symbols import Symbols
from ...support.errors import TegulaError
from ...support.ir.records import to_attributes
from ...support.ir.rewriting import fresh_name
from .fifo_ends import FifoEnd, FifoGraph


class LockPair(NamedTuple):
    """They count the buffers in which one part is free, and those in which it is full."""

    free: SSAValue
    full: SSAValue


@dataclass(frozen=True)
class BufferPool:
    """A ring of buffers."""

    buffers: list[SSAValue]
    locks: list[LockPair]
    """One pair, or one for each part of a join or a split, or none without synchronisation."""
    weight: int = 1
    """What one buffer counts in the locks: the number of times that it is sent."""


@lru_cache(maxsize=8)  # All ends of a FIFO mostly have the same, and attributes are slow to make.
def _attribute(role: FifoRole) -> DictionaryAttr:
    return DictionaryAttr(to_attributes(role))


def _initial_values(owner: FifoEnd, graph: FifoGraph) -> list[Attribute]:
    produces = owner.is_producer or not graph.uses_dma(owner)
    return list(owner.fifo.initial_values or ()) if produces else []


def _is_synchronised(owner: FifoEnd, graph: FifoGraph) -> bool:
    """Constants that are sent over and over have no locks, since nothing would refill them."""
    rounds = owner.fifo.iter_count
    cycles = rounds is not None and rounds.value.data > 1 and owner not in graph.links
    is_constant = len(_initial_values(owner, graph)) == graph.depth(owner)
    return not (owner.fifo.disable_synchronization or (cycles and is_constant))


def new_pool(
    owner: FifoEnd, graph: FifoGraph, symbols: Symbols, tiles: Sequence[SSAValue]
) -> tuple[BufferPool, list[Resource]]:
    """With the ops that declare it. `tiles` has the tile of each buffer."""
    fifo, depth, declarations = owner.fifo, len(tiles), list[Resource]()
    initial, link = _initial_values(owner, graph), graph.links.get(owner)
    senders = [end for end in (link.ends if link else [owner]) if end.is_producer]
    weight = math.lcm(*(end.fifo.repeats for end in senders))

    def declare(op: Resource, role: str) -> SSAValue:
        side = "prod" if owner.is_producer else f"cons{owner.number - 1}"
        name = fresh_name(f"{fifo.sym_name.data}.{side}.{role}", symbols)
        symbols.add(name, op.named(name))
        op.location = fifo.location
        declarations.append(op)
        return op.results[0]

    def lock(role: str, suffix: str, objects: int) -> SSAValue:
        op = LockOp(graph.home(owner), objects * weight)
        op.attributes[FIFO_ROLE] = _attribute(FifoRole(fifo.sym_name.data, role, depth, weight))
        return declare(op, role + suffix)

    buffers: list[SSAValue] = []
    for number, tile in enumerate(tiles):
        content = initial[number] if number < len(initial) else None
        buffers.append(declare(BufferOp(tile, owner.object, content), f"buf{number}"))
    if not _is_synchronised(owner, graph):
        return BufferPool(buffers, []), declarations
    if depth * weight > (most := device_of(fifo).npu.max_lock_value):
        raise TegulaError(f"needs locks that count to {depth * weight}, but they stop at {most}")
    parts = len(link.parts) if link else 1
    locks = [
        LockPair(lock("free", suffix, depth - len(initial)), lock("full", suffix, len(initial)))
        for suffix in (map(str, range(parts)) if parts > 1 else [""])
    ]
    return BufferPool(buffers, locks, weight), declarations
