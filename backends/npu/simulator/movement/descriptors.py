"""Buffer descriptors as a DMA engine holds them, and the words that they move."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from .....dialects.aie import addressing
from .....dialects.aie.attributes import Direction, PacketAttr
from .....dialects.aie.flows import ChannelId
from .....support.tensors.elements import Array
from ..engine.access import Access
from ..engine.locks import Lock
from ..engine.memory import MemRefView


@dataclass(frozen=True)
class LockUse:
    lock: Lock
    op: Operation
    amount: int
    is_exact: bool


class Packet(NamedTuple):
    id: int
    header: int

    @property
    def type(self) -> int:
        return self.header >> 12 & 7

    @staticmethod
    def of(info: PacketAttr | None, channel: ChannelId) -> "Packet | None":
        """The header has the id, the type, the sender's row and column, and odd parity."""
        if info is None or channel.direction != Direction.MM2S:
            return None
        (type, id), (column, row) = info.data, channel.tile
        header = id & 31 | (type & 7) << 12 | row << 16 | column << 21
        return Packet(id, header | (1 - header.bit_count() % 2) << 31)


@dataclass(eq=False)
class BdIteration:
    """Each load of a BD starts `current` strides on, and advances that. `stride` counts words."""

    size: int
    stride: int
    current: int = 0

    def advance(self) -> int:
        """Gives the offset of this load."""
        offset = self.current * self.stride
        self.current = (self.current + 1) % self.size
        return offset


@dataclass(eq=False)
class Descriptor:
    """`access` is that of its latest load, which differs from load to load if it iterates."""

    op: Operation
    id: int
    access: Access
    acquire: LockUse | None = None
    release: LockUse | None = None
    packet: Packet | None = None
    iteration: BdIteration | None = None
    successor: "Callable[[], Descriptor] | None" = None
    """If the BD has been rewritten under a task, this gives what its next load finds."""

    def __post_init__(self) -> None:
        self.base = self.access
        """The access without the iteration's offset."""
        self.length = self.access.length if self.packet is None else self.access.length + 1
        """Words on the stream, where a packet has a header."""

    def iterate(self, view: MemRefView, size: int, stride: int, current: int = 0) -> None:
        if size > 1 and stride:
            step = addressing.words("a stride", stride, view.spec.element.size)
            self.iteration = BdIteration(size, step, current % size)

    def pad_with(self, value: int) -> None:
        self.base = replace(self.base, pad_value=value)
        self.access = replace(self.access, pad_value=value)

    def load(self) -> None:
        if self.successor:
            vars(self).update(vars(self.successor()))
        if self.iteration:
            self.access = replace(self.base, start=self.base.start + self.iteration.advance())

    def read(self, begin: int, end: int) -> Array:
        if self.packet is None:
            return self.access.read(begin, end)
        data = self.access.read(max(begin - 1, 0), end - 1) if end > 1 else np.empty(0, np.uint32)
        return data if begin else np.concatenate([np.array([self.packet.header], np.uint32), data])
