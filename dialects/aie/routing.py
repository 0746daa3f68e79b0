"""Routes a design's flows through the stream switches."""

import functools
from itertools import product
from typing import TypeAlias

from ...support.devices.npu import Npu, Position
from ...support.ir.locations import error_at
from ...support.maths.routing import Routing, route
from .array import DeviceOp
from .flows import ChannelId, FlowOp

SwitchLink: TypeAlias = tuple[Position, Position]


def _capacities(npu: Npu) -> dict[SwitchLink, int]:
    links: dict[SwitchLink, int] = {}
    for tile in map(Position._make, product(range(npu.columns), range(npu.rows))):
        above, east = tile._replace(row=tile.row + 1), tile._replace(column=tile.column + 1)
        if above.row < npu.rows:
            links |= {(tile, above): npu.streams_up, (above, tile): npu.streams_down}
        if east.column < npu.columns and tile.kind != "memory":
            links |= dict.fromkeys([(tile, east), (east, tile)], npu.streams_across)
    return links


@functools.lru_cache(maxsize=16)  # A design is verified after every pass.
def _routed(
    links: tuple[tuple[SwitchLink, int], ...],
    nets: tuple[tuple[Position, tuple[Position, ...]], ...],
) -> Routing[Position]:
    return route(dict(links), nets)


def routes_of(device: DeviceOp) -> dict[ChannelId, list[SwitchLink]]:
    """The links that each source's stream takes. Refuses flows for which there is no room."""
    flows: dict[ChannelId, list[FlowOp]] = {}
    for flow in (op for op in device.block.ops if isinstance(op, FlowOp)):
        flows.setdefault(flow.channels[0], []).append(flow)
    capacities = _capacities(device.npu)
    nets = (
        (source.tile, tuple(op.channels[1].tile for op in ops)) for source, ops in flows.items()
    )
    trees, overfull = _routed(tuple(capacities.items()), tuple(nets))
    for start, end in overfull:
        users = [
            ops[0] for ops, tree in zip(flows.values(), trees, strict=True) if (start, end) in tree
        ]
        wanted = f"{len(users)} streams need the way from {start} to {end}"
        limit = f"which carries {capacities[start, end]}"
        raise error_at(users[-1], f"'aie.flow' cannot be routed: {wanted}, {limit}")
    return dict(zip(flows, trees, strict=True))
