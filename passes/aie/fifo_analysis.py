"""What the lowering of one FIFO must know about the rest of its design."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from ...dialects.aie.array import CoreOp, DeviceOp, MemOp, MemTileDmaOp, can_reach, position_of
from ...dialects.aie.attributes import FifoPort
from ...dialects.aie.chains import chains_of
from ...dialects.aie.dma import ShimAllocationOp
from ...dialects.aie.fifo import FifoOp, LinkOp
from ...dialects.aie.fifo_uses import AcquireOp
from ...dialects.aie.flows import DMA, ChannelId, FlowOp, PacketPort, ends_of
from ...dialects.aie.symbols import Symbols
from ...dialects.aie.tasks import ConfigureOp
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import ops_in


class End(NamedTuple):
    """A FIFO's producer, whose number is 0, or one of its consumers."""

    fifo: FifoOp
    number: int

    @property
    def tile(self) -> SSAValue:
        return self.fifo.tiles[self.number]

    @property
    def is_producer(self) -> bool:
        return self.number == 0


def channels_in_use(device: DeviceOp) -> Iterator[ChannelId]:
    for op in device.walk():
        if isinstance(op, FlowOp):
            yield from ends_of(op)
        elif isinstance(op, ShimAllocationOp | ConfigureOp) or (
            isinstance(op, PacketPort) and op.bundle.data == DMA
        ):
            yield op.channel
        elif isinstance(op, MemOp | MemTileDmaOp):
            yield from (chain.channel for chain in chains_of(op))


def most_acquired(device: DeviceOp) -> Counter[tuple[SSAValue, str]]:
    """By tile and FIFO, the most objects that the core holds at once."""
    most = Counter[tuple[SSAValue, str]]()
    for core in (op for op in device.block.ops if isinstance(op, CoreOp)):
        for acquire in ops_in(core, AcquireOp):
            key = core.tile, acquire.fifo.string_value()
            most[key] = max(most[key], acquire.count)
    return most


def depth_of(end: End, acquired: int) -> int:
    """Given one depth, mlir-aie lets a core have one more than it ever holds, to prefetch."""
    given = end.fifo.endpoints[end.number].depth
    is_fixed = len(end.fifo.depths) > 1 or (end.is_producer and end.fifo.initial_values)
    if is_fixed or acquired == 0 or acquired == given == 1:
        return given
    return acquired + 1


def sides_of(link: LinkOp, symbols: Symbols) -> tuple[End, list[End]]:
    """The end that has the whole objects, and so owns the buffers, and those that have parts."""
    inputs = [symbols.find(symbol, FifoOp) for symbol in link.inputs]
    outputs = [symbols.find(symbol, FifoOp) for symbol in link.outputs]
    tile = position_of(outputs[0].tiles[0])
    arriving = [End(fifo, fifo.end_at(tile, FifoPort.CONSUME)) for fifo in inputs]
    leaving = [End(fifo, fifo.end_at(tile, FifoPort.PRODUCE)) for fifo in outputs]
    (whole,), parts = sorted((arriving, leaving), key=_owner_first)
    return whole, parts


def _owner_first(side: Sequence[End]) -> tuple[int, bool, int]:
    """Objects that are padded as they leave are not stored so."""
    fifo = side[0].fifo
    is_padded = side[0].is_producer and fifo.padding is not None
    return len(side), is_padded, -spec_of(fifo.type.object).nbytes


def shared_memory(fifo: FifoOp, linked: Container[End]) -> End | None:
    """The end whose memory both of a FIFO's two cores reach, if they can do without DMA."""
    ends = fifo.endpoints
    if len(ends) > 2 or any(end.pattern or end.position.kind != "compute" for end in ends):
        return None
    producer, consumer = End(fifo, 0), End(fifo, 1)
    if fifo.via_dma or fifo.repeat_count is not None or producer in linked or consumer in linked:
        return None
    if can_reach(ends[1].position, ends[0].position):
        return producer
    return consumer if can_reach(ends[0].position, ends[1].position) else None
