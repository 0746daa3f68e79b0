"""The ends of a FIFO: who uses them, and which buffers `lower-objectfifos` will give them."""

from collections import Counter
from collections.abc import Container, Sequence
from typing import NamedTuple, TypeVar

from xdsl.dialects.builtin import ArrayAttr
from xdsl.ir import SSAValue

from ...dialects.aie.array import can_reach, core_on, device_of, position_of, tile_kind
from ...dialects.aie.attributes import Direction, FifoPort
from ...dialects.aie.fifo import FifoOp, LinkOp
from ...dialects.aie.fifo_uses import AcquireOp, FifoUse, ReleaseOp
from ...dialects.aie.numbers import int32
from ...support.devices.npu import Position
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import ops_in

UseT = TypeVar("UseT", bound=FifoUse)


class FifoEnd(NamedTuple):
    """A FIFO's producer, whose number is 0, or one of its consumers.

    Each member reads the IR as it is now, so no rewrite makes one stale.
    """

    fifo: FifoOp
    number: int

    def __str__(self) -> str:
        role = "the producer" if self.is_producer else "a consumer"
        return f"{role} of @{self.fifo.sym_name.data}"

    @property
    def tile(self) -> SSAValue:
        """The result of its `aie.tile`."""
        return self.fifo.tiles[self.number]

    @property
    def position(self) -> Position:
        """The column and the row of its tile."""
        return position_of(self.tile)

    @property
    def is_producer(self) -> bool:
        """False for a consumer."""
        return self.number == 0

    @property
    def port(self) -> FifoPort:
        """The port by which a core acquires and releases it."""
        return FifoPort.PRODUCE if self.is_producer else FifoPort.CONSUME

    @property
    def direction(self) -> Direction:
        """The direction of its DMA channel."""
        return Direction.MM2S if self.is_producer else Direction.S2MM

    @property
    def acquires(self) -> list[AcquireOp]:
        """Those of its tile's core, in program order."""
        return self._uses(AcquireOp)

    @property
    def releases(self) -> list[ReleaseOp]:
        """Those of its tile's core, in program order."""
        return self._uses(ReleaseOp)

    def _uses(self, kind: type[UseT]) -> list[UseT]:
        uses = ops_in(core, kind) if (core := core_on(self.tile)) else []
        return [use for use in uses if use.port.data == self.port and use.resolve() is self.fifo]

    @property
    def link(self) -> LinkOp | None:
        """The link that joins it to other FIFOs on its tile, if any."""
        for link in (op for op in device_of(self.fifo).block.ops if isinstance(op, LinkOp)):
            symbols = link.outputs if self.is_producer else link.inputs
            is_named = any(symbol.root_reference == self.fifo.sym_name for symbol in symbols)
            if is_named and position_of(link.output_fifos[0].tiles[0]) == self.position:
                return link
        return None

    @property
    def uses_dma(self) -> bool:
        """False if the FIFO joins two cores that share its buffers."""
        return self._shared_memory() is None

    def _shared_memory(self) -> "FifoEnd | None":
        return shared_memory(self.fifo, [end for end in ends_of(self.fifo)[:2] if end.link])

    @property
    def owner(self) -> "FifoEnd":
        """The end whose buffers it uses: itself, unless it is linked or shares memory."""
        if link := self.link:
            return sides_of(link)[0]
        return self._shared_memory() or self

    @property
    def depth(self) -> int:
        """How many buffers it will have, which is not always the depth that is written.

        They are on the tile of its `owner`. A ShimTile has none.
        """
        if tile_kind(self.tile) == "shim":
            return 0
        if not self.uses_dma:
            return max(end.depth for end in self.fifo.endpoints)
        owner = self.owner
        return depth_of(owner, most_acquired(owner.tile)[owner.fifo.sym_name.data])

    def set_depth(self, depth: int) -> None:
        """Give it, and the ends that share its buffers, this many. All others keep theirs.

        Whether they fit is not checked until the FIFO is lowered; see `TileUsage`.
        """
        if tile_kind(self.tile) == "shim":
            raise TegulaError(f"{self} is on a ShimTile, which has no buffers, and so no depth")
        if link := self.link:
            whole, parts = sides_of(link)
            sharing = [whole, *parts]
        else:
            sharing = [self] if self.uses_dma else ends_of(self.fifo)
        least = max([1, *(acquire.count for end in sharing for acquire in end.acquires)])
        if depth < least:
            raise TegulaError(f"{self} needs a depth of at least {least}, but is given {depth}")
        for end in sharing:
            written = zip(ends_of(end.fifo), end.fifo.endpoints, strict=True)
            depths = [each.depth or endpoint.depth for each, endpoint in written]
            depths[end.number] = depth
            end.fifo.depths = ArrayAttr(map(int32, depths))


def ends_of(fifo: FifoOp) -> list[FifoEnd]:
    """The FIFO's producer, and then its consumers."""
    return [FifoEnd(fifo, number) for number in range(len(fifo.tiles))]


def ends_on(tile: SSAValue) -> list[FifoEnd]:
    """The ends of all FIFOs on a tile, in program order."""
    fifos = (op for op in device_of(tile).block.ops if isinstance(op, FifoOp))
    return [end for fifo in fifos for end in ends_of(fifo) if end.tile is tile]


def most_acquired(tile: SSAValue) -> Counter[str]:
    """By FIFO, the most objects that the tile's core holds at once."""
    most = Counter[str]()
    for acquire in ops_in(core, AcquireOp) if (core := core_on(tile)) else ():
        name = acquire.fifo.string_value()
        most[name] = max(most[name], acquire.count)
    return most


def depth_of(end: FifoEnd, acquired: int) -> int:
    """Given one depth, mlir-aie lets a core have one more than it ever holds, to prefetch."""
    given = end.fifo.endpoints[end.number].depth
    is_fixed = len(end.fifo.depths) > 1 or (end.is_producer and end.fifo.initial_values)
    if is_fixed or acquired == 0 or acquired == given == 1:
        return given
    return acquired + 1


def sides_of(link: LinkOp) -> tuple[FifoEnd, list[FifoEnd]]:
    """The end that has the whole objects, and so owns the buffers, and those that have parts."""
    inputs, outputs = link.input_fifos, link.output_fifos
    tile = position_of(outputs[0].tiles[0])
    arriving = [FifoEnd(fifo, fifo.end_at(tile, FifoPort.CONSUME)) for fifo in inputs]
    leaving = [FifoEnd(fifo, fifo.end_at(tile, FifoPort.PRODUCE)) for fifo in outputs]
    (whole,), parts = sorted((arriving, leaving), key=_owner_first)
    return whole, parts


def _owner_first(side: Sequence[FifoEnd]) -> tuple[int, bool, int]:
    """Objects that are padded as they leave are not stored so."""
    fifo = side[0].fifo
    is_padded = side[0].is_producer and fifo.padding is not None
    return len(side), is_padded, -spec_of(fifo.type.object).nbytes


def shared_memory(fifo: FifoOp, linked: Container[FifoEnd]) -> FifoEnd | None:
    """The end whose memory both of a FIFO's two cores reach, if they can do without DMA."""
    ends = fifo.endpoints
    if len(ends) > 2 or any(end.pattern or end.position.kind != "compute" for end in ends):
        return None
    producer, consumer = ends_of(fifo)
    if fifo.via_dma or fifo.repeat_count is not None or producer in linked or consumer in linked:
        return None
    if can_reach(ends[1].position, ends[0].position):
        return producer
    return consumer if can_reach(ends[0].position, ends[1].position) else None
