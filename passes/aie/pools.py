"""The buffers and locks that stand for an object FIFO on one tile."""

from dataclasses import dataclass

from xdsl.ir import SSAValue


@dataclass(frozen=True)
class Part:
    """A range of elements in each buffer. Its locks count the buffers where it is free or full."""

    offset: int
    length: int
    free: SSAValue
    full: SSAValue


@dataclass(frozen=True)
class Pool:
    """Buffers that are used in turn. Only the pool of a join or a split has several parts."""

    buffers: list[SSAValue]
    parts: list[Part]
    weight: int = 1
    """What one buffer counts in the locks: the number of times that it is sent."""

    def only(self, part: int) -> "Pool":
        return Pool(self.buffers, [self.parts[part]], self.weight)
