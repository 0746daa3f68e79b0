"""What a core waits at besides its own `aie.use_lock`s: cascades, streams, and locks by number."""

from collections.abc import Generator, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Attribute, Operation

from .....dialects.aie.attributes import Direction
from .....dialects.aie.core_ports import (
    GetCascadeOp,
    PortOp,
    PutCascadeOp,
    PutStreamOp,
    bits_of,
    neighbour,
)
from .....dialects.aie.flows import CORE, ChannelId
from .....dialects.vector.types import lane_shape, lane_type
from .....support.devices.npu import WORD_BYTES, Position
from .....support.errors import TegulaError
from .....support.ir.ir_types import element_of
from .....support.ir.locations import blaming, error_at
from .....support.python.lazy import cached_property
from ..engine.events import Activity, Process, Wait
from ..engine.locks import Lock
from ..movement.ports import WordPort
from ..movement.wiring import Wiring

T = TypeVar("T")
Waiting: TypeAlias = Generator[float | Wait, None, T]
"""An activity with a result."""

_LOCK_NEIGHBOURS = "South", "West", "North"  # In the order of their numbers. Its own come last.


def _encoded(value: Any, type: Attribute) -> bytes | None:
    if value is None:
        return None
    if isinstance(type, IntegerType):
        return (value % (1 << type.bitwidth)).to_bytes(type.bitwidth // 8, "little")
    return np.asarray(value, element_of(lane_type(type)).signless.dtype).tobytes()


def _decoded(data: bytes | None, type: Attribute) -> Any:
    if data is None:
        return None
    if isinstance(type, IntegerType):
        return int.from_bytes(data, "little", signed=True)
    element = element_of(lane_type(type)).signless
    if 8 * element.size != element.bits:
        raise TegulaError(f"the simulator does not pack lanes of {element} into a cascade")
    lanes = np.frombuffer(data, element.dtype)
    return lanes.reshape(shape) if (shape := lane_shape(type)) else lanes.item()


class Connections:
    """Those of the core on `tile`. None is data that the run does not compute."""

    def __init__(
        self, tile: Position, process: Process, wiring: Wiring, values: Iterable[object]
    ) -> None:
        self.tile, self.process, self._wiring, self._values = tile, process, wiring, values
        self.cascade_in, self.cascade_out = wiring.cascades.attach(tile, process)

    def use(self, op: PortOp, *operands: Any) -> Waiting[Sequence[Any]]:
        """The results of the op."""
        with blaming(op):
            if isinstance(op, PutCascadeOp):
                word = _encoded(operands[0], op.value.type)
                yield from self.cascade_out.put(word, op, self.process)
                return ()
            if isinstance(op, GetCascadeOp):
                return [_decoded((yield from self.cascade_in.get(op, self.process)), op.value.type)]
            if operands[0] != 0:
                raise TegulaError(f"a core has only the stream port 0, not {operands[0]}")
            if isinstance(op, PutStreamOp):
                type = op.value.type
                yield from self.send(_encoded(operands[1], type), bits_of(type) // 8, op)
                return ()
            (type,) = op.result_types
            return [_decoded((yield from self.receive(bits_of(type) // 8, op)), type)]

    def _port(self, direction: Direction) -> WordPort:
        channel = self._wiring.channel(ChannelId(self.tile, direction, 0, CORE))
        if channel.send_packet:
            raise TegulaError("the simulator does not model packets that a core sends")
        return WordPort(channel, self.process)

    def send(self, data: bytes | None, size: int, op: Operation) -> Activity:
        unknown = [None] * (size // WORD_BYTES)
        words = unknown if data is None else np.frombuffer(data, np.uint32).tolist()
        yield from self._port(Direction.MM2S).send(words, op)

    def receive(self, size: int, op: Operation) -> Waiting[bytes | None]:
        words = yield from self._port(Direction.S2MM).receive(size // WORD_BYTES, op)
        return None if words is None else np.array(words, np.uint32).tobytes()

    @cached_property
    def _numbered_locks(self) -> dict[int, Lock]:
        """Those with an id, by the number that the core's instructions have for them."""
        tiles = [*(neighbour(self.tile, way) for way in _LOCK_NEIGHBOURS), self.tile]
        each = self._wiring.npu.limits(self.tile).locks
        first = {tile: n * each for n, tile in enumerate(tiles) if tile.kind == "compute"}
        return {
            first[lock.op.position] + lock.op.id.value.data: lock
            for lock in self._values
            if isinstance(lock, Lock) and lock.op.id is not None and lock.op.position in first
        }

    def lock(self, number: int, op: Operation) -> Lock:
        if number not in self._numbered_locks:
            known = ", ".join(map(str, sorted(self._numbered_locks))) or "none"
            notes = [f"the 'aie.lock's with an id that this core reaches have the numbers: {known}"]
            raise error_at(op, f"this kernel uses lock {number}, which the design lacks", notes)
        return self._numbered_locks[number]

    def may_release_any(self) -> None:
        """For the report of a deadlock."""
        for lock in self._numbered_locks.values():
            lock.releasers.append(self.process)

    def acquire(self, lock: Lock, amount: int, op: Operation, *, is_exact: bool) -> Activity:
        while lock.value != amount if is_exact else lock.value < amount:
            yield lock, op
        if is_exact:
            lock.observe(self.process)
        else:
            lock.take(amount, self.process)
