"""The words of a memory that a BD moves, and the part of them that moves in one step."""

import functools
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from xdsl.ir import Operation

from .....dialects.aie import addressing
from .....dialects.aie.addressing import AccessPattern
from .....dialects.aie.attributes import Direction
from .....dialects.aie.flows import ChannelId
from .....support.python.lazy import cached_property
from .....support.tensors.elements import Array
from .memory import Memory, MemRefView

_offsets = functools.lru_cache(maxsize=32)(addressing.offsets)


def each_word(places: slice | Array) -> Array:
    if isinstance(places, slice):
        return np.arange(int(places.start), int(places.stop), int(places.step))
    return places


@dataclass(frozen=True)
class Access:
    """The words that a BD moves, in stream order. `start` and `pattern` count words."""

    memory: Memory
    start: int
    pattern: AccessPattern
    padding: tuple[tuple[int, int], ...] = ()
    pad_value: int = 0
    count: int | None = None
    """The words that it moves, if it may end before its pattern does."""

    @staticmethod
    def of(
        view: MemRefView,
        start: int,
        pattern: AccessPattern,
        padding: tuple[tuple[int, int], ...] = (),
        pad_value: int = 0,
    ) -> "Access":
        """From numbers that count elements."""
        memory, size = view.memory, view.spec.element.size
        dims = addressing.in_words(pattern, size)
        if padding:
            before, after = (addressing.words("padding", pad, size) for pad in padding[-1])
            padding = (*padding[:-1], (before, after), *[(0, 0)] * (len(dims) - len(padding)))
        first = addressing.words("an offset", view.start + start * size, 1)
        dims = dims if padding else addressing.merged(dims)
        return Access(memory, first, dims, padding, pad_value)

    @cached_property
    def length(self) -> int:
        return self.count or addressing.padded_length(self.pattern, self.padding)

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
            return _offsets(self.pattern)[:count]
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

    def sources(self, begin: int, end: int) -> Array:
        """The word of the memory for each of this part of the stream, or -1 for padding."""
        if not self.padding:
            return each_word(self.places(begin, end))
        block = (_offsets(self.pattern) + self.start).reshape([dim.size for dim in self.pattern])
        return np.pad(block, self.padding, constant_values=-1).ravel()[begin:end]

    def read(self, begin: int, end: int) -> Array:
        words = self.memory.words[self.start :]
        if not self.padding:
            return words[self._where(begin, end)]
        block = words[_offsets(self.pattern)].reshape([dim.size for dim in self.pattern])
        return np.pad(block, self.padding, constant_values=self.pad_value).ravel()[begin:end]

    def write(self, begin: int, words: Array) -> None:
        self.memory.words[self.start :][self._where(begin, begin + words.size)] = words


class Actor(Protocol):
    """What the checks need to know of a process."""

    kind: str
    title: str


class BdTransfer(NamedTuple):
    """The words from `begin` to below `end` of a BD's access. A packet's header is word -1."""

    process: Actor
    channel: ChannelId
    op: Operation
    bd: int
    access: Access
    begin: int
    end: int

    @property
    def is_write(self) -> bool:
        return self.channel.direction == Direction.S2MM

    @property
    def places(self) -> slice | Array:
        return self.access.places(max(self.begin, 0), self.end)

    def part(self, begin: int, end: int) -> "BdTransfer":
        """Counted from its own first word."""
        return self._replace(begin=self.begin + begin, end=self.begin + end)
