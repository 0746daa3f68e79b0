"""The ends of a FIFO: who uses them, and which buffers `lower-objectfifos` will give them."""

import functools
from collections import Counter
from itertools import pairwise
from typing import NamedTuple, TypeVar

from xdsl.dialects.builtin import ArrayAttr, MemRefType
from xdsl.ir import SSAValue

from ...dialects.aie.addressing import AccessPattern
from ...dialects.aie.array import DeviceOp, can_reach, core_on, device_of, position_of, tile_kind
from ...dialects.aie.attributes import Direction, FifoPort
from ...dialects.aie.fifo import AllocateOp, FifoOp, LinkOp, fifo_named
from ...dialects.aie.fifo_uses import AcquireOp, FifoUse, ReleaseOp
from ...dialects.aie.numbers import int32
from ...support.devices.npu import Position
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import naming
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
    def object(self) -> MemRefType:
        """The type of its objects."""
        return self.fifo.object_for(self.port)

    @property
    def pattern(self) -> AccessPattern:
        """Its `dimensionsToStream` or `dimensionsFromStream`, which may be empty."""
        return self.fifo.dimensions.data[self.number].pattern

    @property
    def stream_port(self) -> int | None:
        """The port of its core that `aie_stream` gives it, if any."""
        return self.fifo.stream_port(self.number)

    @property
    def has_buffers(self) -> bool:
        """False on a ShimTile, and at a core's stream port."""
        return tile_kind(self.tile) != "shim" and self.stream_port is None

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
        link = self._graph.links.get(self)
        return link.op if link else None

    @property
    def uses_dma(self) -> bool:
        """False if the FIFO joins two cores that share its buffers, or at a core's stream port."""
        return self._graph.uses_dma(self)

    @property
    def owner(self) -> "FifoEnd":
        """The end whose buffers it uses: itself, unless it is linked or shares memory."""
        return self._graph.owner(self)

    @property
    def home(self) -> SSAValue:
        """The tile that has those buffers: its `owner`'s, unless an `AllocateOp` names another."""
        return self._graph.home(self)

    @property
    def depth(self) -> int:
        """How many buffers it will have, which is not always the depth that is written.

        They are on its `home`. A ShimTile has none, and neither has a core's stream port.
        """
        return self._graph.depth(self)

    @property
    def _graph(self) -> "FifoGraph":
        return FifoGraph(device_of(self.fifo))

    def set_depth(self, depth: int) -> None:
        """Give it, and the ends that share its buffers, this many. All others keep theirs.

        Whether they fit is not checked until the FIFO is lowered; see `TileUsage`.
        """
        if not self.has_buffers:
            where = "on a ShimTile" if self.stream_port is None else "at a stream port"
            raise TegulaError(f"{self} is {where}, which has no buffers, and so no depth")
        graph = self._graph
        sharing = [end for end in graph.ends if graph.owner(end) == graph.owner(self)]
        least = max([1, *(acquire.count for end in sharing for acquire in end.acquires)])
        if depth < least:
            raise TegulaError(f"{self} needs a depth of at least {least}, but is given {depth}")
        for fifo in {end.fifo for end in sharing}:
            ends = zip(ends_of(fifo), fifo.endpoints, strict=True)
            depths = [depth if x in sharing else graph.depth(x) or given.depth for x, given in ends]
            fifo.depths = ArrayAttr(map(int32, depths))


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


def adapted_depth(given: int, acquired: int) -> int:
    """Given one depth, mlir-aie lets a core have one more than it ever holds, to prefetch."""
    return given if acquired == 0 or acquired == given == 1 else acquired + 1


def can_share(user: Position, memory: Position) -> bool:
    """Whether a core, or a MemTile's DMA, reaches the memory of a tile of its own kind."""
    if user.kind == "memory":
        return memory.kind == "memory" and abs(user.column - memory.column) <= 1
    return user.kind == "compute" and can_reach(user, memory)


class FifoLink(NamedTuple):
    """The ends that meet at a link. The one with the whole objects owns the buffers."""

    op: LinkOp
    whole: FifoEnd
    parts: list[FifoEnd]

    @staticmethod
    def of(op: LinkOp) -> "FifoLink":
        inputs, outputs = op.input_fifos, op.output_fifos
        tile = position_of(outputs[0].tiles[0])
        arriving = [FifoEnd(fifo, fifo.end_at(tile, FifoPort.CONSUME)) for fifo in inputs]
        leaving = [FifoEnd(fifo, fifo.end_at(tile, FifoPort.PRODUCE)) for fifo in outputs]
        if len(arriving) > 1 or (len(leaving) == 1 and _output_owns(arriving[0], leaving[0])):
            return FifoLink(op, leaving[0], arriving)
        return FifoLink(op, arriving[0], leaving)

    @property
    def ends(self) -> list[FifoEnd]:
        return [self.whole, *self.parts]


def _output_owns(arriving: FifoEnd, leaving: FifoEnd) -> bool:
    """As in mlir-aie, elements count, not bytes. What is padded as it leaves is not stored so."""
    is_larger = spec_of(leaving.object).count > spec_of(arriving.object).count
    return bool(leaving.fifo.initial_values) or (is_larger and leaving.fifo.padding is None)


class FifoGraph:
    """Which ends of a device's FIFOs share buffers, where those are, and how many there are.

    It reads the links once, so it does not follow later changes to the design.
    """

    def __init__(self, device: DeviceOp) -> None:
        self.ends: list[FifoEnd] = []
        self.links: dict[FifoEnd, FifoLink] = {}
        self.allocations: dict[FifoOp, AllocateOp] = {}
        self.acquired = functools.cache(most_acquired)
        self.sharer = functools.cache(self._sharer)
        for op in device.block.ops:
            if isinstance(op, FifoOp):
                self.ends += ends_of(op)
            elif isinstance(op, LinkOp):
                with naming(op):
                    self._add_link(FifoLink.of(op))
            elif isinstance(op, AllocateOp):
                with naming(op):
                    if self.allocations.setdefault(fifo_named(op, op.fifo), op) is not op:
                        raise TegulaError(f"is the second for {op.fifo}")

    def _add_link(self, link: FifoLink) -> None:
        if not all(end.has_buffers and end not in self.links for end in link.ends):
            raise TegulaError("needs FIFO ends that have buffers, and are in no other link")
        offsets, size = link.op.offsets, spec_of(link.whole.object).count
        if any(start >= stop for start, stop in pairwise([-1, *offsets, size])):
            raise TegulaError(f"needs rising offsets below {size}, but has {offsets}")
        if any(end.is_producer and end.fifo.initial_values for end in link.parts):
            raise TegulaError("splits into FIFOs with initial values, but they have no buffers")
        self.links.update(dict.fromkeys(link.ends, link))

    def _sharer(self, fifo: FifoOp) -> FifoEnd | None:
        """The end whose buffers both of a FIFO's ends use, if they can do without DMA."""
        needs_dma = (fifo.repeat_count, fifo.aie_stream, fifo.consumer_type)
        if len(fifo.tiles) > 2 or fifo.via_dma or any(option is not None for option in needs_dma):
            return None
        producer, consumer = ends = ends_of(fifo)
        if any(end.pattern for end in ends):
            return None
        if can_share(consumer.position, producer.position):
            sharer = producer
        elif can_share(producer.position, consumer.position):
            sharer = consumer
        else:
            return None
        if not (linked := [end for end in ends if end in self.links]):
            return sharer
        others = self.links[linked[0]].ends
        is_plain = len(linked) == 1 and [end.object for end in others] == [producer.object] * 2
        return linked[0] if is_plain and self.is_reached(fifo) else None

    def is_reached(self, fifo: FifoOp) -> bool:
        """Whether the FIFO is allocated on a tile whose memory both of its ends reach."""
        op = self.allocations.get(fifo)
        return op is not None and all(
            can_share(position_of(tile), position_of(op.tile)) for tile in fifo.tiles
        )

    def uses_dma(self, end: FifoEnd) -> bool:
        return end.stream_port is None and self.sharer(end.fifo) is None

    def owner(self, end: FifoEnd) -> FifoEnd:
        end = self.sharer(end.fifo) or end
        return self.links[end].whole if end in self.links else end

    @property
    def owners(self) -> list[FifoEnd]:
        """The ends that have buffers of their own."""
        return [end for end in self.ends if end.has_buffers and self.owner(end) == end]

    def allocation(self, owner: FifoEnd) -> AllocateOp | None:
        """The op that moves an owner's buffers. With DMA, it moves only the producer's."""
        is_moved = owner.is_producer or not self.uses_dma(owner)
        return self.allocations.get(owner.fifo) if is_moved else None

    def home(self, end: FifoEnd) -> SSAValue:
        owner = self.owner(end)
        return (self.allocation(owner) or owner).tile

    def depth(self, end: FifoEnd) -> int:
        return self.own_depth(self.owner(end)) if end.has_buffers else 0

    def own_depth(self, end: FifoEnd) -> int:
        """The buffers that it would have if it were not linked."""
        fifo = end.fifo
        if not self.uses_dma(end):
            return fifo.endpoints[0].depth
        given = fifo.endpoints[end.number].depth
        if len(fifo.depths) > 1 or (end.is_producer and fifo.initial_values):
            return given
        return adapted_depth(given, self.acquired(end.tile)[fifo.sym_name.data])
