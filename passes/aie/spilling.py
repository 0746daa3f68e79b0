"""Finds room for the buffers of a MemTile that is too full, in the ones to its west and east.

This is bin packing. mlir-aie has had two greedy rules for it, and each fits designs that the other
does not. Each function here gives every pool the tiles of its buffers, or None if it fails.
"""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from ...support.devices.npu import Npu, Position

Placement: TypeAlias = list[list[Position]]


class PoolDemand(NamedTuple):
    home: Position
    buffer_bytes: int
    buffers: int


@dataclass(frozen=True)
class MemTileRow:
    npu: Npu
    reserved: Mapping[Position, int]
    """The bytes of buffers that belong to no FIFO."""

    def neighbours(self, tile: Position) -> list[Position]:
        """The west one first."""
        columns = (tile.column - 1, tile.column + 1)
        return [tile._replace(column=x) for x in columns if 0 <= x < self.npu.columns]

    def holds(self, tile: Position, size: int) -> bool:
        return self.reserved.get(tile, 0) + size <= self.npu.tiles["memory"].usable_bytes


def _first_fit(
    pools: Sequence[PoolDemand], order: Sequence[int], row: MemTileRow, *, balances: bool
) -> Placement | None:
    used, placement = Counter[Position](), [list[Position]() for _ in pools]
    for number in order:
        home, size, buffers = pools[number]
        for _ in range(buffers):
            beside = row.neighbours(home)
            tiles = [home, *(sorted(beside, key=used.__getitem__) if balances else beside)]
            if (tile := next((x for x in tiles if row.holds(x, used[x] + size)), None)) is None:
                return None
            used[tile] += size
            placement[number].append(tile)
    return placement


def _by_size(pools: Sequence[PoolDemand]) -> list[int]:
    return sorted(range(len(pools)), key=lambda number: -pools[number].buffer_bytes)


def in_program_order(pools: Sequence[PoolDemand], row: MemTileRow) -> Placement | None:
    """mlir-aie's rule of April 2026: at home, else to the west, else to the east."""
    return _first_fit(pools, range(len(pools)), row, balances=False)


def largest_first(pools: Sequence[PoolDemand], row: MemTileRow) -> Placement | None:
    """mlir-aie's rule of August 2026: at home, else in the emptier neighbour."""
    return _first_fit(pools, _by_size(pools), row, balances=True)


def evicting_largest(
    pools: Sequence[PoolDemand], row: MemTileRow, fixed: Container[int]
) -> Placement | None:
    """All start at home, and the largest leave, so that few channels must reach a neighbour."""
    used, placement = Counter[Position](), [[pool.home] * pool.buffers for pool in pools]
    for pool in pools:
        used[pool.home] += pool.buffer_bytes * pool.buffers
    for number in (number for number in _by_size(pools) if number not in fixed):
        home, size, buffers = pools[number]
        for buffer in range(buffers):
            free = [x for x in row.neighbours(home) if row.holds(x, used[x] + size)]
            if free and not row.holds(home, used[home]):
                placement[number][buffer] = free[-1]
                used.update({home: -size, free[-1]: size})
    return placement if all(row.holds(*each) for each in used.items()) else None
