"""The ways that data takes between a design's tiles, in the user's own names."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from ...backends.npu.simulator.accounts import fifos_by_channel
from ...dialects.aie.array import CoreOp, DeviceOp, position_of
from ...dialects.aie.core_ports import CascadeFlowOp
from ...dialects.aie.flows import ChannelId, FlowOp, PacketDestOp, PacketFlowOp, PacketSourceOp
from ...dialects.aie.resources import FIFO_ROLE, FifoRole, LockOp, UseLockOp
from ...dialects.aie.routing import SwitchLink, routes_of
from ...support.devices.npu import FIRST_COMPUTE_ROW, Position
from ...support.ir.records import get_record
from ...support.ir.rewriting import ops_in

CIRCUIT = "a stream"


class DataWay(NamedTuple):
    """`fifo` may be empty. Only the `links` of a `CIRCUIT` have been routed."""

    fifo: str
    kind: str
    source: ChannelId | Position
    destinations: Sequence[ChannelId | Position]
    links: Sequence[SwitchLink]


def _between(first: int, last: int) -> range:
    return range(first, last, 1 if first < last else -1)


def _links(source: Position, ends: Sequence[Position]) -> list[SwitchLink]:
    """Across and then up or down. Nothing goes across between MemTiles."""
    links: list[SwitchLink] = []
    for end in ends:
        is_detour = source.kind == "memory" and source.column != end.column
        row = FIRST_COMPUTE_ROW if is_detour else source.row
        tiles = [source._replace(row=n) for n in _between(source.row, row)]
        tiles += (Position(n, row) for n in _between(source.column, end.column))
        tiles += (end._replace(row=n) for n in _between(row, end.row))
        links += pairwise([*tiles, end])
    return list(dict.fromkeys(links))


def _streams(device: DeviceOp) -> Iterator[DataWay]:
    fifos, routes = fifos_by_channel(device), routes_of(device)
    destinations = defaultdict[ChannelId, dict[ChannelId, None]](dict)
    for source, dest in (flow.channels for flow in ops_in(device, FlowOp) if flow.carries_data):
        destinations[source][dest] = None
    for flow in (flow for flow in ops_in(device, PacketFlowOp) if flow.carries_data):
        for port in flow.ports(PacketSourceOp):
            destinations[port.channel] |= dict.fromkeys(x.channel for x in flow.ports(PacketDestOp))
    for source, ends in destinations.items():
        kind = CIRCUIT if source in routes else "packets"
        links = routes.get(source) or _links(source.tile, [end.tile for end in ends])
        yield DataWay(fifos.get(str(source), ""), kind, source, list(ends), links)


def _shared_fifos(device: DeviceOp) -> Iterator[DataWay]:
    """Those with a lock that one core releases and another acquires."""
    users = defaultdict[LockOp, dict[bool, Position]](dict)
    for core in ops_in(device, CoreOp):
        for use in ops_in(core, UseLockOp):
            if isinstance(use.lock.owner, LockOp):
                users[use.lock.owner][use.acquires] = core.position
    for lock, ends in users.items():
        role = get_record(lock, FIFO_ROLE, FifoRole)
        if role and role.counts == "full" and len(ends) == 2:
            source, dest = ends[False], [ends[True]]
            yield DataWay(f"@{role.fifo}", "shared memory", source, dest, _links(source, dest))


def ways_of(device: DeviceOp) -> list[DataWay]:
    cascades = (map(position_of, op.operands) for op in ops_in(device, CascadeFlowOp))
    return [
        *_streams(device),
        *_shared_fifos(device),
        *(DataWay("", "a cascade", source, [dest], [(source, dest)]) for source, dest in cascades),
    ]
