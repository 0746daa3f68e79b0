"""Buffer descriptors as a DMA engine holds them, and the words that they move."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from ....dialects.aie import addressing
from ....dialects.aie.addressing import AccessPattern
from ....dialects.aie.attributes import Direction, PacketAttr
from ....dialects.aie.flows import ChannelId
from ....dialects.aie.resources import UseLockOp
from ....support.python.lazy import cached_property
from ....support.tensors.elements import Array
from .locks import Lock
from .memory import Memory, MemRefView

_offsets = functools.lru_cache(maxsize=32)(addressing.offsets)


@dataclass(frozen=True)
class Access:
    """The words that a BD moves, in stream order. `start` and `pattern` count words."""

    memory: Memory
    start: int
    pattern: AccessPattern
    padding: tuple[tuple[int, int], ...] = ()

    @staticmethod
    def of(
        view: MemRefView,
        start: int,
        pattern: AccessPattern,
        padding: tuple[tuple[int, int], ...] = (),
    ) -> "Access":
        """From numbers that count elements."""
        memory, size = view.memory, view.spec.element.size
        dims = addressing.in_words(pattern, size)
        if padding:
            before, after = (addressing.words("padding", pad, size) for pad in padding[-1])
            padding = (*padding[:-1], (before, after), *[(0, 0)] * (len(dims) - len(padding)))
        first = addressing.words("an offset", start, size)
        return Access(memory, first, dims if padding else addressing.merged(dims), padding)

    @cached_property
    def length(self) -> int:
        return addressing.padded_length(self.pattern, self.padding)

    @property
    def run(self) -> int:
        """The words that are contiguous in memory."""
        size, stride = self.pattern[-1]
        return size if stride == 1 else 1

    def _where(self, begin: int, end: int) -> slice | Array:
        """Offsets from the start. Only those of one step of the outermost dimension are stored."""
        (outer, *inner), count = self.pattern, end - begin
        if not inner:
            return slice(begin * outer.stride, (end - 1) * outer.stride + 1, outer.stride)
        if count == self.length:
            return _offsets(self.pattern)
        within = _offsets(tuple(inner))
        first, skipped = divmod(begin, within.size)
        if skipped + count <= within.size:
            return within[skipped : skipped + count] + first * outer.stride
        bases = np.arange(first, (end - 1) // within.size + 1) * outer.stride
        return np.add.outer(bases, within).ravel()[skipped : skipped + count]

    def places(self, begin: int, end: int) -> slice | Array:
        """The words of the memory that this part of the stream is, or for padding all."""
        where = _offsets(self.pattern) if self.padding else self._where(begin, end)
        if isinstance(where, slice):
            return slice(self.start + where.start, self.start + where.stop, where.step)
        return where + self.start

    def read(self, begin: int, end: int) -> Array:
        words = self.memory.words[self.start :]
        if not self.padding:
            return words[self._where(begin, end)]
        block = words[_offsets(self.pattern)].reshape([dim.size for dim in self.pattern])
        return np.pad(block, self.padding).ravel()[begin:end]

    def write(self, begin: int, words: Array) -> None:
        self.memory.words[self.start :][self._where(begin, begin + words.size)] = words


@dataclass(frozen=True)
class LockUse:
    lock: Lock
    op: UseLockOp
    amount: int
    is_exact: bool


class Packet(NamedTuple):
    id: int
    header: int

    @staticmethod
    def of(info: PacketAttr | None, channel: ChannelId) -> "Packet | None":
        """The header has the id, the type, the sender's row and column, and odd parity."""
        if info is None or channel.direction != Direction.MM2S:
            return None
        (type, id), (column, row) = info.data, channel.tile
        header = id & 31 | (type & 7) << 12 | row << 16 | column << 21
        return Packet(id, header | (1 - header.bit_count() % 2) << 31)


@dataclass(eq=False)
class Descriptor:
    """`access` is that of its latest load, which differs from load to load if it iterates."""

    op: Operation
    id: int
    access: Access
    acquire: LockUse | None = None
    release: LockUse | None = None
    packet: Packet | None = None
    _iterations: Iterator[Access] | None = None

    def __post_init__(self) -> None:
        self.length = self.access.length if self.packet is None else self.access.length + 1
        """Words on the stream, where a packet has a header."""

    def iterate(self, view: MemRefView, size: int, stride: int, current: int = 0) -> None:
        if size > 1 and stride:
            first, step = self.access, addressing.words("a stride", stride, view.spec.element.size)
            starts = (first.start + (current + n) % size * step for n in range(size))
            self._iterations = itertools.cycle([replace(first, start=start) for start in starts])

    def load(self) -> None:
        if self._iterations:
            self.access = next(self._iterations)

    def read(self, begin: int, end: int) -> Array:
        if self.packet is None:
            return self.access.read(begin, end)
        data = self.access.read(max(begin - 1, 0), end - 1) if end > 1 else np.empty(0, np.uint32)
        return data if begin else np.concatenate([np.array([self.packet.header], np.uint32), data])
