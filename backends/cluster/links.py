"""Links with bounded buffers. The bytes of a message are nowhere else while they travel.

A sender may use only the room that it knows of. Bytes arrive one latency after they are sent, and
word of the room that they leave takes another latency to come back.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from xdsl.ir import Operation

from ...support.devices.cluster import Link
from ...support.maths.shapes import ceil_div
from ..npu.simulator.engine.events import Activity, Engine, Process, wake

_PIECES = 2  # Of a buffer, so that one can be filled while the other is emptied.


@dataclass
class Awaited:
    """A condition that the engine's processes can sleep on."""

    cause: str
    explain: Callable[[], tuple[str, Sequence[Process]]]
    waiters: list[Process] = field(default_factory=list[Process])


class LinkChannel:
    """One link in one run. `senders` and `receivers` give the processes at its ends."""

    def __init__(
        self,
        engine: Engine,
        link: Link,
        title: str,
        senders: Callable[[], Sequence[Process]],
        receivers: Callable[[], Sequence[Process]],
    ) -> None:
        self._engine, self._link, self.title = engine, link, title
        self._room, self._arrived = link.buffer_bytes, bytearray()
        self.unclaimed = 0
        """Bytes that are sent and not received."""
        self._full = Awaited(
            "room", lambda: (f"room in {title}, which holds {self.unclaimed} bytes", receivers())
        )
        self._empty = Awaited("data", lambda: (f"data from {title}", senders()))

    def send(
        self, message: bytes, op: Operation, on_wire: Callable[[float, int], None]
    ) -> Activity:
        """`on_wire` is told the seconds and the bytes of each piece as it starts."""
        link, sent = self._link, 0
        while sent < len(message):
            size = min(len(message) - sent, ceil_div(link.buffer_bytes, _PIECES))
            while not self._room:
                yield self._full, op
            size = min(size, self._room)
            self._room -= size
            self.unclaimed += size
            on_wire(seconds := size / link.bytes_per_second, size)
            yield seconds
            piece, sent = message[sent : sent + size], sent + size
            self._engine.after(link.latency_seconds, partial(self._arrive, piece))

    def receive(self, places: Sequence[memoryview], op: Operation) -> Activity:
        for place in places:
            filled = 0
            while filled < len(place):
                while not self._arrived:
                    yield self._empty, op
                size = min(len(place) - filled, len(self._arrived))
                place[filled : filled + size] = self._arrived[:size]
                del self._arrived[:size]
                filled += size
                self.unclaimed -= size
                self._engine.after(self._link.latency_seconds, partial(self._free, size))

    def _arrive(self, piece: bytes) -> None:
        self._arrived += piece
        wake(self._empty)

    def _free(self, size: int) -> None:
        self._room += size
        wake(self._full)
