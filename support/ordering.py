"""What streams and events say about the order of tasks, as plain maths."""

from dataclasses import dataclass
from typing import Generic, TypeVar

HOST = "host"  # The device, and the stream of the thread that calls a program.

MemoryT = TypeVar("MemoryT", covariant=True)


@dataclass(frozen=True)
class Extent(Generic[MemoryT]):
    """The bytes in `range(start, stop)` of some memory."""

    memory: MemoryT
    start: int
    stop: int

    def overlaps(self, other: "Extent[object]") -> bool:
        same = self.memory == other.memory
        return same and max(self.start, other.start) < min(self.stop, other.stop)
