"""Buffer descriptors as a DMA engine holds them, and the words that they move."""

import functools
from dataclasses import dataclass

import numpy as np
from xdsl.ir import Operation

from ....dialects.aie import patterns
from ....dialects.aie.array import UseLockOp
from ....dialects.aie.patterns import Pattern
from ....support.elements import Array
from .events import Lock
from .memory import Memory

_offsets = functools.lru_cache(maxsize=32)(patterns.offsets)


@dataclass(frozen=True)
class Access:
    """The words that a BD moves, in stream order. `start` and `pattern` count words."""

    memory: Memory
    start: int
    pattern: Pattern
    padding: tuple[tuple[int, int], ...] = ()

    @staticmethod
    def of_elements(
        memory: Memory, start: int, pattern: Pattern, padding: tuple[tuple[int, int], ...] = ()
    ) -> "Access":
        size = memory.spec.element.size
        dims = patterns.in_words(pattern, size)
        if padding:
            before, after = (patterns.words("padding", pad, size) for pad in padding[-1])
            padding = (*padding[:-1], (before, after), *[(0, 0)] * (len(dims) - len(padding)))
        first = patterns.words("an offset", start, size)
        return Access(memory, first, dims if padding else patterns.merged(dims), padding)

    @functools.cached_property
    def length(self) -> int:
        pads = self.padding or [()] * len(self.pattern)
        padded = zip(self.pattern, pads, strict=True)
        return patterns.length(dim._replace(size=dim.size + sum(pad)) for dim, pad in padded)

    @property
    def run(self) -> int:
        """The words that are contiguous in memory."""
        size, stride = self.pattern[-1]
        return size if stride == 1 else 1

    def _where(self, begin: int, end: int) -> slice | Array:
        """Offsets from the start. Only those of one turn of the outermost dimension are stored."""
        (outer, *inner), count = self.pattern, end - begin
        if not inner:
            return slice(begin * outer.stride, (end - 1) * outer.stride + 1, outer.stride)
        if count == self.length:
            return _offsets(self.pattern)
        turn = _offsets(tuple(inner))
        first, skipped = divmod(begin, turn.size)
        bases = np.arange(first, (end - 1) // turn.size + 1) * outer.stride
        return np.add.outer(bases, turn).ravel()[skipped : skipped + count]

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


@dataclass(frozen=True)
class Descriptor:
    op: Operation
    access: Access
    acquire: LockUse | None = None
    release: LockUse | None = None
