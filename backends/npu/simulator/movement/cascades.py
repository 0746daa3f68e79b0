"""The cascades, which carry accumulators from a core to its neighbour."""

from collections import deque
from collections.abc import Generator, Sequence

from xdsl.ir import Operation

from .....dialects.aie.array import DeviceOp
from .....dialects.aie.core_ports import CascadeSides, cascade_sides, neighbour
from .....support.devices.npu import Position
from ..engine.events import Activity, Process, Wait, wake
from ..engine.ordering import Clock

# Words of 512 bits, two at each end. Assumed to be as in the first AI Engines (AMD's UG1079).
CAPACITY = 4


class _CascadeEnd:
    """What the core at one end waits for."""

    def __init__(self, cause: str, what: str) -> None:
        self.cause, self._what = cause, what
        self.waiters: list[Process] = []
        self.other: list[Process] = []

    def explain(self) -> tuple[str, Sequence[Process]]:
        nobody = "" if self.other else ", where no core has its cascade turned this way"
        return self._what + nobody, self.other


class Cascade:
    """A word is None if it is data that the run does not compute."""

    def __init__(self, source: Position, dest: Position) -> None:
        self.title = f"the cascade from {source} to {dest}"
        self.sender = _CascadeEnd("room in the cascade", f"room in the cascade to {dest}")
        self.receiver = _CascadeEnd("data in the cascade", f"the cascade from {source}")
        self.words = deque[tuple[bytes | None, Clock | None]]()
        self._room = deque[Clock | None]([None] * CAPACITY)
        """For each free word, what the receiver knew when it made room."""

    def put(self, word: bytes | None, op: Operation, process: Process) -> Activity:
        while not self._room:
            yield self.sender, op
        self.words.append((word, _exchanged(process, self._room.popleft())))
        wake(self.receiver)

    def get(self, op: Operation, process: Process) -> Generator[Wait, None, bytes | None]:
        while not self.words:
            yield self.receiver, op
        word, clock = self.words.popleft()
        self._room.append(_exchanged(process, clock))
        wake(self.sender)
        return word


def _exchanged(process: Process, clock: Clock | None) -> Clock | None:
    """It learns what the other end knew, and tells what it knows itself."""
    if monitor := process.engine.monitor:
        monitor.learn(process, clock)
        return monitor.signal(process)
    return None


class Cascades:
    """Two cores are joined if the output of one and the input of the other face each other."""

    def __init__(self, device: DeviceOp) -> None:
        self._sides = cascade_sides(device)
        self._between: dict[tuple[Position, Position], Cascade] = {}

    def attach(self, tile: Position, process: Process) -> tuple[Cascade, Cascade]:
        """The one into this core, and the one out of it."""
        sides = self._sides.get(tile, CascadeSides())
        pairs = (neighbour(tile, sides.input), tile), (tile, neighbour(tile, sides.output))
        incoming, outgoing = (self._between.setdefault(pair, Cascade(*pair)) for pair in pairs)
        incoming.sender.other.append(process)
        outgoing.receiver.other.append(process)
        return incoming, outgoing

    def leftovers(self) -> list[str]:
        full = (cascade for cascade in self._between.values() if cascade.words)
        return [f"{x.title} still has {len(x.words)} of its {CAPACITY} words" for x in full]
