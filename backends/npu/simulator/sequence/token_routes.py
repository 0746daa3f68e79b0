"""Whether the tokens of a task that was pushed raw can reach the runtime sequence.

A token is a packet from the tile's control port, with the id in its channel's control register.
mlir-aie sets that id for the tasks that it pushes. Whoever writes to a queue must do the same.
"""

from xdsl.ir import Operation

from .....dialects.aie.array import DeviceOp, TileOp, position_of
from .....dialects.aie.flows import CONTROL, ChannelId, PacketFlowOp, PacketSourceOp
from .....dialects.aie.raw import control_bank, controller_id
from .....support.devices.npu import Position
from ..engine.hazards import Hazards


class TokenRoutes:
    def __init__(self, device: DeviceOp, hazards: Hazards) -> None:
        self._device, self._hazards = device, hazards
        self._ids: dict[ChannelId, int | None] = {}
        """None is the one that mlir-aie has chosen."""
        self._unchecked: set[ChannelId] = set()

    def set_id(self, channel: ChannelId, id: int) -> None:
        if id or self._ids.get(channel):  # A masked write of another field leaves mlir-aie's.
            self._ids[channel] = id

    def set_by_compiler(self, channel: ChannelId) -> None:
        self._ids[channel] = None

    def expect(self, channel: ChannelId) -> None:
        """A write to its queue has asked for a token."""
        self._unchecked.add(channel)

    def _routed(self, tile: Position) -> set[int]:
        """mlir-aie adds a route for each ShimTile."""
        ids, ops = set[int](), self._device.block.ops
        for op in ops:
            if isinstance(op, TileOp) and tile.kind == "shim" and position_of(op.result) == tile:
                ids.add(controller_id(op))
            elif isinstance(op, PacketFlowOp) and not op.carries_data:
                sources = (port.channel for port in op.ports(PacketSourceOp))
                if any((x.tile, x.bundle) == (tile, CONTROL) for x in sources):
                    ids.add(op.id.value.data)
        return ids

    def check(self, channel: ChannelId, wait: Operation) -> None:
        if channel not in self._unchecked:
            return
        self._unchecked.remove(channel)
        id, routed = self._ids.get(channel, 0), self._routed(channel.tile)
        if id is None or id in routed:
            return
        offset = control_bank(channel).offset_of(channel.number)
        advice = (
            f"add an 'aie.packet_flow' from the TileControl of {channel.tile} to a ShimTile's South"
        )
        if routed:
            advice = f"write {min(routed)} to bits 8 to 15 of its control register, at {offset:#x}"
        message = f"the tokens of {channel} have the packet id {id}, for which there is no route"
        self._hazards.report("token-route", wait, message, [advice])
