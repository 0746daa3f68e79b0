"""Stream ports that have no DMA behind them: a core's, and a tile's control port."""

from collections.abc import Generator, Sequence

import numpy as np
from xdsl.ir import Operation

from .....dialects.aie.addressing import Dim
from ..engine.access import Access
from ..engine.events import Activity, Process, Wait
from ..engine.memory import Memory
from .descriptors import Descriptor, Packet
from .dma import Channel, DmaTask


class WordPort:
    """`process` waits at the port while words pass. None is data that a run has skipped."""

    def __init__(self, channel: Channel, process: Process) -> None:
        self._channel, self._process = channel, process

    def send(
        self, words: Sequence[int | None], op: Operation, packet: Packet | None = None
    ) -> Activity:
        """Unsigned ones. They are one packet, if there is one."""
        memory = self._register([word or 0 for word in words])
        memory.is_known = None not in words
        yield from self._move(memory, op, packet)

    def receive(self, count: int, op: Operation) -> Generator[float | Wait, None, list[int] | None]:
        memory = self._register([0] * count)
        yield from self._move(memory, op, None)
        return memory.words.tolist() if memory.is_known else None

    @property
    def at_packet_end(self) -> bool:
        """Whether the last word that it received ended a packet."""
        return self._channel.at_packet_end

    def _register(self, words: Sequence[int]) -> Memory:
        data = np.array(words, np.uint32).view(np.uint8)
        return Memory(str(self._channel.id), data, is_written=True)

    def _move(self, memory: Memory, op: Operation, packet: Packet | None) -> Activity:
        access = Access(memory, 0, (Dim(len(memory.words), 1),))
        task = DmaTask(op, [Descriptor(op, 0, access, packet=packet)], None, 1, issues_token=True)
        if monitor := self._process.engine.monitor:
            task.clock = monitor.signal(self._process)
        self._channel.push(task)
        yield from self._channel.tokens.take(op, self._process)
