"""How much of a tile's memory and channels a design uses, before or after its FIFOs are lowered."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.ir import SSAValue

from ...dialects.aie.allocation import stack_on
from ...dialects.aie.array import DeviceOp, MemOp, MemTileDmaOp, device_of, position_of
from ...dialects.aie.attributes import Direction
from ...dialects.aie.chains import chains_of
from ...dialects.aie.dma import ShimAllocationOp
from ...dialects.aie.flows import DMA, ChannelId, FlowOp, PacketPort
from ...dialects.aie.resources import BufferOp, stored_bytes
from ...dialects.aie.tasks import ConfigureOp
from ...support.devices.npu import TileLimits
from .core_fifos import PORT_BYTES
from .fifo_ends import FifoGraph, ends_on


@dataclass(frozen=True)
class TileUsage:
    """What a design takes of one tile, with what its FIFOs will take once they are lowered.

    Each member reads the IR as it is now, so no rewrite makes one stale.
    """

    tile: SSAValue

    @property
    def limits(self) -> TileLimits:
        """What the tile has."""
        return device_of(self.tile).npu.limits(position_of(self.tile))

    @property
    def used_bytes(self) -> int:
        """Its buffers, those of its FIFOs, its core's stack, and room for the core's counters."""
        users = (use.operation for use in self.tile.uses)
        buffers = sum(stored_bytes(op.result.type) for op in users if isinstance(op, BufferOp))
        ends, graph = ends_on(self.tile), FifoGraph(device_of(self.tile))
        pools = (owner for owner in graph.owners if graph.home(owner) is self.tile)
        fifos = sum(graph.depth(owner) * stored_bytes(owner.object) for owner in pools)
        counters = sum(PORT_BYTES for end in ends if end.acquires or end.releases)
        return buffers + fifos + counters + stack_on(self.tile, self.limits.stack_bytes)

    @property
    def free_bytes(self) -> int:
        """Negative if the design does not fit, or if a MemTile must spill into its neighbours."""
        return self.limits.memory_bytes - self.used_bytes

    def free_channels(self, direction: Direction) -> int:
        """How many of its DMA channels in this direction no FIFO, flow, program or task takes."""
        own, in_use = (
            (position_of(self.tile), direction, DMA),
            channels_in_use(device_of(self.tile)),
        )
        taken = {x for x in in_use if (x.tile, x.direction, x.bundle) == own}
        ends = [end for end in ends_on(self.tile) if end.direction == direction and end.uses_dma]
        return self.limits.channels - len(taken) - len(ends)


def channels_in_use(device: DeviceOp) -> Iterator[ChannelId]:
    """Those that the design names, and cores' ports. A FIFO gets its own when it is lowered."""
    for op in device.walk():
        if isinstance(op, FlowOp):
            yield from op.channels
        elif isinstance(op, ShimAllocationOp | ConfigureOp) or (
            isinstance(op, PacketPort) and op.bundle.data == DMA
        ):
            yield op.channel
        elif isinstance(op, MemOp | MemTileDmaOp):
            yield from (chain.channel for chain in chains_of(op))
