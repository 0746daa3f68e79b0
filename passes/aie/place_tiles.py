"""Chooses a tile for each that a design leaves open.

Cores fill the array column by column. A MemTile or ShimTile goes to the free one that is nearest to
the tiles that its FIFOs lead to, or else shares one that has channels to spare.
"""

import itertools
import statistics
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.aie.array import DeviceOp, LogicalTileOp, TileOp, position_of, tile_kind
from ...dialects.aie.fifo import FifoOp
from ...support.devices.npu import Npu, Position
from ...support.ir.locations import error_at
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import each_rewrite


def _channels(tile: SSAValue) -> Counter[bool]:
    """How many FIFOs start here (True), and how many end here."""
    return Counter(use.index == 0 for use in tile.uses if isinstance(use.operation, FifoOp))


def _neighbours(tile: SSAValue) -> list[int]:
    fifos = (use.operation for use in tile.uses if isinstance(use.operation, FifoOp))
    ends = (end for fifo in fifos for end in fifo.operands)
    return [position_of(end).column for end in ends if isinstance(end.owner, TileOp)]


def _choose(op: LogicalTileOp, taken: Mapping[Position, TileOp], npu: Npu) -> Position:
    kind, (column, row) = tile_kind(op.result), op.wishes
    places = [
        place
        for place in map(Position._make, itertools.product(range(npu.columns), range(npu.rows)))
        if place.kind == kind and column in (None, place.column) and row in (None, place.row)
    ]

    def has_room(place: Position) -> bool:
        if place not in taken:
            return True
        needed = _channels(op.result) + _channels(taken[place].result)
        return kind != "compute" and max(needed.values(), default=0) <= npu.limits(place).channels

    if not (free := list(filter(has_room, places))):
        raise error_at(op, f"{npu.name} has no {npu.tiles[kind].title} left for this tile")
    near = statistics.fmean(_neighbours(op.result) or [0]) if kind != "compute" else 0
    return min(free, key=lambda place: (place in taken, abs(place.column - near)))


def place_tiles(device: DeviceOp) -> None:
    taken = {position_of(op.result): op for op in ops_in(device, TileOp)}
    kinds = "compute", "memory", "shim"

    def priority(op: LogicalTileOp) -> tuple[int, int]:
        return kinds.index(tile_kind(op.result)), op.wishes.count(None)

    for op in sorted(ops_in(device, LogicalTileOp), key=priority):
        if (place := _choose(op, taken, device.npu)) not in taken:
            tile = taken[place] = TileOp(place)
            tile.location = op.location
            Rewriter.insert_op(tile, InsertPoint.at_start(device.block))
        op.result.name_hint = None
        Rewriter.replace_op(op, [], [taken[place].result])


@dataclass(frozen=True)
class PlaceTiles(ModulePass):
    """Replace each `aie.logical_tile` by a tile of the device."""

    name = "place-tiles"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for device in each_rewrite("device", ops_in(op, DeviceOp)):
            place_tiles(device)

    def lowers(self, op: Operation) -> bool:
        return isinstance(op, LogicalTileOp)
