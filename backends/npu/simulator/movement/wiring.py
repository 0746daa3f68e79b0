"""A design's channels, and the streams that its flows lay between them."""

from collections import defaultdict

from .....dialects.aie.array import DeviceOp
from .....dialects.aie.flows import (
    CONTROL,
    ChannelId,
    FlowOp,
    PacketDestOp,
    PacketFlowOp,
    PacketPort,
    PacketSourceOp,
)
from .....support.devices.npu import Npu, Position
from .....support.ir.locations import error_at
from .....support.ir.rewriting import ops_in
from ..engine.events import Engine
from .cascades import Cascades
from .dma import Channel
from .dram import Dram
from .packets import PacketStream, Switch
from .streams import Stream

_OTHER_PROCESSES = 6  # In a tile: its core, its control unit, and a port each way for both.


def most_processes(npu: Npu) -> int:
    """Those of all tiles, and the runtime sequence."""
    channels = (2 * npu.limits(Position(0, row)).channels for row in range(npu.rows))
    return npu.columns * (sum(channels) + npu.rows * _OTHER_PROCESSES) + 1


class Wiring:
    def __init__(self, device: DeviceOp, engine: Engine, dram: Dram) -> None:
        self.npu, self.dram, self._engine = device.npu, dram, engine
        self.channels: dict[ChannelId, Channel] = {}
        self.cascades = Cascades(device)
        self._connect_circuits([op for op in ops_in(device, FlowOp) if op.carries_data])
        self._connect_packets([op for op in ops_in(device, PacketFlowOp) if op.carries_data])

    def channel(self, id: ChannelId) -> Channel:
        if id not in self.channels:
            self.channels[id] = Channel(id, self._engine, self.npu, self.dram)
        return self.channels[id]

    def _connect_circuits(self, flows: list[FlowOp]) -> None:
        destinations = defaultdict[ChannelId, list[ChannelId]](list)
        for source, dest in (flow.channels for flow in flows):
            destinations[source].append(dest)
        for source, others in destinations.items():
            stream = Stream(self._engine, self.npu, [self.channel(x) for x in (source, *others)])
            for end in stream.ends:
                end.stream = stream

    def _connect_packets(self, flows: list[PacketFlowOp]) -> None:
        routes = defaultdict[tuple[ChannelId, int], dict[ChannelId, bool]](dict)
        for flow in flows:
            for port in flow.ports(PacketPort):
                if self.channel(port.channel).stream:
                    raise error_at(port, f"{port.channel} has an 'aie.flow', so it has no packets")
            destinations = [port.channel for port in flow.ports(PacketDestOp)]
            for port in flow.ports(PacketSourceOp):
                route = routes[port.channel, flow.id.value.data]
                route.update(dict.fromkeys(destinations, bool(flow.keep_pkt_header)))
        switch = Switch()
        for (source, number), route in routes.items():
            stream = PacketStream(self._engine, self.npu, list(map(self.channel, (source, *route))))
            stream.keeps_header = any(keeps or x.bundle == CONTROL for x, keeps in route.items())
            switch.add(number, stream)
