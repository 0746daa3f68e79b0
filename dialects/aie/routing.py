"""Checks that the stream switches can carry a design's flows.

This does not find routes. It cuts the array in two between each pair of rows or columns, and counts
the streams that must cross: too many can never be routed. A broadcast crosses a cut once.
"""

from collections import defaultdict

from ...support.locations import error_at
from .array import DeviceOp, FlowOp
from .dma import ChannelId, ends_of


def check_capacity(device: DeviceOp) -> None:
    npu = device.npu
    rows_with_sideways_links = npu.rows - 1  # All but the MemTiles' row.
    capacities = {
        ("row", "up"): npu.streams_up * npu.columns,
        ("row", "down"): npu.streams_down * npu.columns,
        ("column", "east"): npu.streams_across * rows_with_sideways_links,
        ("column", "west"): npu.streams_across * rows_with_sideways_links,
    }
    crossing = defaultdict[tuple[str, str, int], set[ChannelId]](set)
    for flow in (op for op in device.block.ops if isinstance(op, FlowOp)):
        source, dest = ends_of(flow)
        for axis, ways, start, end in (
            ("row", ("down", "up"), source.tile.row, dest.tile.row),
            ("column", ("west", "east"), source.tile.column, dest.tile.column),
        ):
            way = ways[end > start]
            for cut in range(min(start, end), max(start, end)):
                crossing[axis, way, cut].add(source)
                if (count := len(crossing[axis, way, cut])) > capacities[axis, way]:
                    where = f"going {way} between {axis}s {cut} and {cut + 1}"
                    limit = f"{npu.name} carries {capacities[axis, way]}"
                    raise error_at(flow, f"'aie.flow' is stream {count} {where}, where {limit}")
