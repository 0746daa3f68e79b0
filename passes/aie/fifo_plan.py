"""Chooses the tile of each buffer of a device's FIFOs, and the channel of each end.

The two go together, since only a MemTile's first channels reach buffers that have spilled.
"""

from collections import Counter
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import NamedTuple, TypeAlias

from ...dialects.aie.array import DeviceOp, position_of
from ...dialects.aie.flows import CORE, ChannelId
from ...dialects.aie.resources import BufferOp, stored_bytes
from ...support.devices.npu import Position
from ...support.errors import TegulaError
from ...support.ir.locations import error_at, naming
from ...support.ir.rewriting import ops_in
from . import spilling
from .fifo_ends import FifoEnd, FifoGraph
from .spilling import MemTileRow, Placement, PoolDemand
from .tile_usage import channels_in_use

SpillRule: TypeAlias = Callable[[Sequence[PoolDemand], MemTileRow], Placement | None]


class FifoPlan(NamedTuple):
    tiles: dict[FifoEnd, list[Position]]
    """For each end that owns buffers, where each of them is."""
    channels: dict[FifoEnd, ChannelId]
    """For each end that is on a stream."""


class FifoPlanner:
    def __init__(self, device: DeviceOp, graph: FifoGraph) -> None:
        self._device, self._graph, self._npu = device, graph, device.npu
        self._in_use = set(channels_in_use(device))
        self._at_home = {end: [self._home(end)] * graph.depth(end) for end in graph.owners}
        self._may_spill = [
            end for end, (home, *_) in self._at_home.items() if home.kind == "memory"
        ]

    def plan(self) -> FifoPlan:
        """As mlir-aie would if it can. What does not fit is left for the verifier to refuse."""
        for rule in (spilling.largest_first, spilling.in_program_order):
            with suppress(TegulaError):  # A channel cannot reach a spilled buffer.
                if plan := self.following(rule):
                    return plan
        channels = self._channels(reaching=())
        out_of_reach = {
            self._graph.owner(end) for end, x in channels.items() if not self._reaches(x)
        }
        fixed = {number for number, end in enumerate(self._may_spill) if end in out_of_reach}
        tiles = self._spilled(partial(spilling.evicting_largest, fixed=fixed))
        return FifoPlan(tiles or self._at_home, channels)

    def following(self, rule: SpillRule) -> FifoPlan | None:
        """None if the rule finds no room. Too few channels are an error."""
        if (tiles := self._spilled(rule)) is None:
            return None
        spilled = {end for end in self._may_spill if tiles[end] != self._at_home[end]}
        reaching = {
            end for end in self._graph.ends if spilled and self._graph.owner(end) in spilled
        }
        return FifoPlan(tiles, self._channels(reaching))

    def _home(self, owner: FifoEnd) -> Position:
        if (op := self._graph.allocation(owner)) and not self._graph.is_reached(owner.fifo):
            ends = " and ".join(str(position_of(tile)) for tile in owner.fifo.tiles)
            message = f"names {position_of(op.tile)}, whose memory {ends} do not both reach"
            raise error_at(op, f"'{op.name}' {message}")
        return position_of(self._graph.home(owner))

    def _spilled(self, rule: SpillRule) -> dict[FifoEnd, list[Position]] | None:
        reserved = Counter[Position]()
        for buffer in ops_in(self._device, BufferOp):
            reserved[buffer.position] += stored_bytes(buffer.result.type)
        pools = [
            PoolDemand(self._at_home[end][0], stored_bytes(end.object), len(self._at_home[end]))
            for end in self._may_spill
        ]
        if (placement := rule(pools, MemTileRow(self._npu, reserved))) is None:
            return None
        return self._at_home | dict(zip(self._may_spill, placement, strict=True))

    def _reaches(self, channel: ChannelId) -> bool:
        return channel.number < self._npu.limits(channel.tile).neighbour_channels

    def _channels(self, reaching: Container[FifoEnd]) -> dict[FifoEnd, ChannelId]:
        """Those that are given come first, then those that must reach a neighbour's memory."""
        streamed = [end for end in self._graph.ends if self._graph.sharer(end.fifo) is None]
        given = {end: _given_channel(end) for end in streamed}
        taken, channels = set(self._in_use), dict[FifoEnd, ChannelId]()
        for end in sorted(streamed, key=lambda end: (given[end] is None, end not in reaching)):
            with naming(end.fifo):
                channel = given[end] or self._first_free(end, taken)
                if channel in taken:
                    raise TegulaError(f"asks for {channel}, which is in use")
                if end in reaching and not self._reaches(channel):
                    raise TegulaError(f"has buffers that spill, which {channel} cannot reach")
            taken.add(channel)
            channels[end] = channel
        return channels

    def _first_free(self, end: FifoEnd, taken: Container[ChannelId]) -> ChannelId:
        tile, direction = end.position, end.direction
        candidates = (ChannelId(tile, direction, number) for number in count())
        channel = next(free for free in candidates if free not in taken)
        if channel.number >= (available := self._npu.limits(tile).channels):
            need = f"@{end.fifo.sym_name.data} needs another {direction} channel on {tile}"
            raise TegulaError(f"{need}, but all {available} are in use")
        return channel


def _given_channel(end: FifoEnd) -> ChannelId | None:
    if end.stream_port is not None:
        return ChannelId(end.position, end.direction, end.stream_port, CORE)
    number = end.fifo.pinned_channel(end.number)
    return None if number is None else ChannelId(end.position, end.direction, number)
