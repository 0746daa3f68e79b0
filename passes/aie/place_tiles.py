"""Chooses a tile for each that a design leaves open.

Cores fill the array column by column, but stay within reach of the memories that they use, of
their cascades, and of the peers for which they have no DMA channel. A MemTile or ShimTile goes to
the free one that is nearest to the tiles that it talks to, or shares one with channels to spare.
"""

import itertools
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.aie.array import (
    AnyTile,
    CoreOp,
    DeviceOp,
    LogicalTileOp,
    TileOp,
    can_reach,
    position_of,
    tile_kind,
)
from ...dialects.aie.core_ports import CascadeFlowOp
from ...dialects.aie.fifo import FifoOp
from ...dialects.aie.flows import FlowOp
from ...dialects.aie.resources import Resource
from ...support.devices.npu import Position
from ...support.ir.locations import error_at
from ...support.ir.rewriting import move, ops_in
from ...support.ir.watching import each_rewrite

_MOST_TRIES = 5000  # Of a position for a tile, before the search gives up.

_Rule: TypeAlias = Callable[[Position, Position], bool]


def _can_cascade(source: Position, dest: Position) -> bool:
    return (dest.column - source.column, dest.row - source.row) in ((0, -1), (1, 0))


def _pairs(device: DeviceOp) -> Iterator[tuple[_Rule, SSAValue, SSAValue]]:
    """Tiles whose positions must obey a rule."""
    for op in device.block.ops:
        if isinstance(op, CascadeFlowOp):
            yield _can_cascade, op.source, op.dest
        elif isinstance(op, CoreOp):
            owners = (operand.owner for inner in op.body.walk() for operand in inner.operands)
            yield from ((can_reach, op.tile, x.tile) for x in owners if isinstance(x, Resource))


def _fifo_ends(tile: SSAValue) -> Iterator[tuple[FifoOp, bool]]:
    """Each FIFO, and whether it starts here."""
    uses = tile.uses
    return ((use.operation, use.index == 0) for use in uses if isinstance(use.operation, FifoOp))


def _flow_ends(tile: SSAValue) -> set[tuple[bool, str, int]]:
    """The ports that flows name, each with whether it sends."""
    flows = ((use.operation, use.index) for use in tile.uses)
    return {
        (False, op.dest_bundle.data, op.dest_channel.value.data)
        if index
        else (True, op.source_bundle.data, op.source_channel.value.data)
        for op, index in flows
        if isinstance(op, FlowOp)
    }


def _peers(tile: SSAValue) -> list[SSAValue]:
    links = (use.operation for use in tile.uses if isinstance(use.operation, FifoOp | FlowOp))
    return [end for link in links for end in link.operands if end is not tile]


class _Search:
    """Depth first. Each tile tries the positions in the order in which it prefers them."""

    def __init__(self, device: DeviceOp) -> None:
        self._npu, self._tries = device.npu, 0
        placed = [op.result for op in ops_in(device, TileOp)]
        self.positions: dict[SSAValue, Position] = {tile: position_of(tile) for tile in placed}
        self._pairs = defaultdict[SSAValue, set[tuple[_Rule, SSAValue, SSAValue]]](set)
        for pair in _pairs(device):
            for tile in pair[1:]:
                self._pairs[tile].add(pair)

    def _are_beside(self, first: SSAValue, second: SSAValue) -> bool:
        """Two cores that share a memory, or may yet."""
        if first not in self.positions or second not in self.positions:
            return tile_kind(first) == tile_kind(second) == "compute"
        one, other = self.positions[first], self.positions[second]
        return one.kind == other.kind and (can_reach(one, other) or can_reach(other, one))

    def _has_channels(self, tile: SSAValue) -> bool:
        here = [x for x, position in self.positions.items() if position == self.positions[tile]]
        ports = [port for each in here for port in _flow_ends(each)]
        needed = Counter(sends for sends, _, _ in ports)
        for fifo, sends in (end for each in here for end in _fifo_ends(each)):
            if len(fifo.tiles) != 2 or not self._are_beside(*fifo.tiles):
                needed[sends] += 1
        most = self._npu.limits(self.positions[tile]).channels
        return len(set(ports)) == len(ports) and max(needed.values(), default=0) <= most

    def _fits(self, tile: SSAValue) -> bool:
        at = self.positions
        pairs = (x for x in self._pairs[tile] if x[1] in at and x[2] in at)
        cores = (x for x in _peers(tile) if x in at and at[x].kind == "compute")
        return all(rule(at[first], at[second]) for rule, first, second in pairs) and all(
            map(self._has_channels, (tile, *(cores if at[tile].kind == "compute" else ())))
        )

    def _candidates(self, op: LogicalTileOp) -> list[Position]:
        kind, (column, row), npu = tile_kind(op.result), op.wishes, self._npu
        taken = set(self.positions.values())
        places = [
            place
            for place in map(Position._make, itertools.product(range(npu.columns), range(npu.rows)))
            if place.kind == kind and column in (None, place.column) and row in (None, place.row)
        ]
        if kind == "compute":
            return [place for place in places if place not in taken]
        columns = [self.positions[x].column for x in _peers(op.result) if x in self.positions]
        near = statistics.fmean(columns or [0])
        return sorted(places, key=lambda place: (place in taken, abs(place.column - near)))

    def _search(self, ops: Sequence[LogicalTileOp]) -> bool:
        if not ops:
            return True
        tile = ops[0].result
        for position in self._candidates(ops[0]):
            self._tries += 1
            self.positions[tile] = position
            if self._tries <= _MOST_TRIES and self._fits(tile) and self._search(ops[1:]):
                return True
            del self.positions[tile]
        return False

    def place(self, ops: Sequence[LogicalTileOp]) -> None:
        """If cores have no legal placement they get any, so that the verifier names the cause."""
        self._tries = 0
        for op in () if self._search(ops) else ops:
            kind = tile_kind(op.result)
            for position in self._candidates(op):
                self.positions[op.result] = position
                if kind == "compute" or self._fits(op.result):
                    break
            else:
                lacks = f"{self._npu.name} has no {self._npu.tiles[kind].title} left for this tile"
                raise error_at(op, lacks)


def _demand(op: LogicalTileOp) -> int:
    """The channels that it needs in its busier direction."""
    return max(Counter(sends for _, sends in _fifo_ends(op.result)).values(), default=0)


def _positions(device: DeviceOp) -> dict[SSAValue, Position]:
    kinds, search = ("compute", "memory", "shim"), _Search(device)

    def priority(op: LogicalTileOp) -> tuple[int, int]:
        return op.wishes.count(None), 0 if tile_kind(op.result) == "compute" else -_demand(op)

    for kind in kinds:
        ops = [op for op in ops_in(device, LogicalTileOp) if tile_kind(op.result) == kind]
        search.place(sorted(ops, key=priority))
    return search.positions


def _merge(op: AnyTile, into: TileOp) -> None:
    for name, value in op.attributes.items():
        if into.attributes.setdefault(name, value) != value:
            other = f"{position_of(into.result)} already has {into.attributes[name]}"
            raise error_at(op, f"'{op.name}' has {value} as its '{name}', but {other}")
    op.result.name_hint = None
    Rewriter.replace_op(op, [], [into.result])


def place_tiles(device: DeviceOp) -> None:
    """Afterwards each position has one `aie.tile`."""
    tiles = [op for op in device.block.ops if isinstance(op, AnyTile)]
    taken = {position_of(op.result): op for op in reversed(tiles) if isinstance(op, TileOp)}
    if len(taken) == len(tiles):
        return
    positions = _positions(device)
    for op in tiles:
        if (position := positions[op.result]) not in taken:
            tile = taken[position] = TileOp(position)
            tile.location = op.location
            Rewriter.insert_op(tile, InsertPoint.at_start(device.block))
        if taken[position] is not op:
            if op.is_before_in_block(taken[position]):
                move([taken[position]], InsertPoint.before(op))
            _merge(op, taken[position])


@dataclass(frozen=True)
class PlaceTiles(ModulePass):
    """Replace each `aie.logical_tile` by a tile of the device, and declare each tile once."""

    name = "place-tiles"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for device in each_rewrite("device", ops_in(op, DeviceOp)):
            place_tiles(device)

    def lowers(self, op: Operation) -> bool:
        return isinstance(op, LogicalTileOp)
