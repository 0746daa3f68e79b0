"""A streamed attention on an overlay: its operands and nests, and how the cores share it."""

from dataclasses import dataclass
from typing import NamedTuple

from ....support.devices.npu import MatrixInstruction

GRID = "batch", "head", "group", "block"
"""The key heads, the heads that share one, and the blocks of queries."""
ONCE, BY_ROUND, BY_BLOCK, BY_TILE = range(4)
"""The depths: how often a nest runs, within the rounds, the blocks of keys and their tiles."""
SUM_BYTES = 4

_MOST_KEPT_BYTES = 4096  # Of a mask that is read once for the whole kernel.


class HeadOperand(NamedTuple):
    """What one kind of nest reads or writes of an argument.

    It varies along these `axes` of the grid and of the nest, and is contiguous along `run`.
    """

    kind: str
    depth: int
    axes: frozenset[str]
    run: tuple[str, ...]
    element_bytes: int
    is_result: bool


class HeadNest(NamedTuple):
    """It takes `cycles` for each vector along its last axis, and `combining` after the last."""

    kind: str
    depth: int
    axes: tuple[str, ...]
    cycles: float
    combining: float


@dataclass(frozen=True)
class HeadShape:
    """A streamed attention at the typical sizes. `units` are the grid's extents, in queries.

    With a `mac`, the `nests` of the products are only those that pack the keys and the values.
    """

    units: tuple[int, ...]
    keys: int
    is_growing: bool
    band: tuple[int, ...] | None
    """The least and the most by which a key that counts is ahead of its query."""
    width: int
    value_width: int
    mac: MatrixInstruction | None
    operands: tuple[HeadOperand, ...]
    nests: tuple[HeadNest, ...]


class CoreAxis(NamedTuple):
    """One of `GRID`, across so many cores."""

    name: str
    cores: int


@dataclass(frozen=True)
class HeadSpread:
    """A core takes a block of `queries`, and a softmax `keys`, which come in tiles of `tile`."""

    columns: CoreAxis
    rows: CoreAxis
    rounds: tuple[int, ...]
    """How many blocks a core takes, along each axis of the grid."""
    queries: int
    keys: int
    tile: int

    def keeps(self, operand: HeadOperand, shape: HeadShape) -> bool:
        """Whether it is a small mask that a core reads only once."""
        moving = {"query", *(name for name, n in zip(GRID, self.rounds, strict=True) if n > 1)}
        is_small = not shape.is_growing and shape.keys * operand.element_bytes <= _MOST_KEPT_BYTES
        return operand.kind == "softmax" and is_small and moving.isdisjoint(operand.axes)
