"""mlir-aie's control overlay: routes from each ShimTile to the control ports of its column."""

from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.aie.array import DeviceOp, TileOp, position_of
from ...dialects.aie.flows import CONTROL, PacketDestOp, PacketFlowOp, PacketSourceOp
from ...dialects.aie.raw import controller_id
from ...support.devices.npu import Position
from ...support.ir.locations import inherit_location
from ...support.ir.rewriting import ops_in
from .place_tiles import place_tiles


def add_control_overlay(device: DeviceOp) -> None:
    """The lower half of a column is reached by its ShimTile's channel 0, and the upper by 1."""
    place_tiles(device)
    tiles, npu = {position_of(op.result): op for op in ops_in(device, TileOp)}, device.npu
    declared, rows_per_channel = list(tiles), npu.rows // npu.tiles["shim"].channels
    columns = [tile.column for tile in declared]
    for column in range(min(columns, default=0), max(columns, default=-1) + 1):
        own = [tile for tile in declared if tile.column == column]
        for row in range(max(tile.row for tile in own or declared) + 1):
            if (position := Position(column, row)) not in tiles:
                tiles[position] = TileOp(position)
                Rewriter.insert_op(tiles[position], InsertPoint.at_start(device.block))
            shim, tile = tiles[Position(column, 0)], tiles[position]
            source = PacketSourceOp(shim.result, row // rows_per_channel)
            flow = PacketFlowOp(
                controller_id(tile), [source, PacketDestOp(tile.result, 0, CONTROL)]
            )
            inherit_location(flow, tile.location)
            end = device.block.last_op
            is_closed = end is not None and end.name == "aie.end"
            Rewriter.insert_op(flow, InsertPoint(device.block, end if is_closed else None))
