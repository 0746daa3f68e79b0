"""A product of many rows on an overlay: its operands, a core's tile, and the messages of that.

The axes are called `i`, `j` and `k`, as the loops over M, N and K are.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ....dialects.program.npu_overlay import Overlay
from ....support.devices.npu import MatrixInstruction, Npu
from ....support.maths.shapes import ceil_div
from ....support.python.lazy import cached_property

_KEPT_VECTOR_BYTES = 4096  # Up to so many, a core takes its part of a vector at once.
_TASKS_FOR_FILLER = 8  # For a result that does not fill its objects.


@dataclass(frozen=True)
class ProductOperand:
    """An argument of the kernel. `axes` are those that index it, by falling stride in DRAM."""

    axes: str
    size: int
    """Of an element, in bytes."""
    run: int = 1
    """The elements that are contiguous along the last axis."""
    pitch: int = 0
    """The bytes between runs."""
    is_constant: bool = False
    in_words: bool = True
    """If its runs are not aligned words, only a box of whole rows is."""
    cycles: float = 0
    """For each element of a factor that the core computes, as by rounding it."""


@dataclass(frozen=True)
class ManyRows:
    """`batch` products. The epilogue reads the `others`, and takes `cycles` for each element."""

    batch: int
    m: int
    k: int
    n: int
    mac: MatrixInstruction
    a: ProductOperand
    b: ProductOperand
    others: tuple[ProductOperand, ...]
    results: tuple[ProductOperand, ...]
    cycles: float
    prologue_bytes: int | None = None
    """The scratch that it takes, if A is computed from whole rows. A core must then keep A."""

    def extent(self, axis: str) -> int:
        return {"i": self.m, "j": self.n, "k": self.k}[axis]


class CoreTile(NamedTuple):
    """A core sums `m` x `n` results in steps of `k`, and finishes them `strip` rows at a time.

    M goes across the array's rows and N across its columns, or if `swapped` the other way round.
    A factor that is `kept` stays in the core, for all of K, while the other's tiles pass.
    """

    m: int
    k: int
    n: int
    strip: int
    swapped: bool = False
    kept: Literal["", "a", "b"] = ""

    def side(self, axis: str) -> int:
        return {"i": self.m, "j": self.n, "k": self.k}[axis]

    @property
    def across(self) -> str:
        """The axes that go across the rows and across the columns."""
        return "ji" if self.swapped else "ij"

    @property
    def order(self) -> str:
        """Of the loops over a core's tiles."""
        return "ji" if self.kept == "b" else "ij"


class Spread(NamedTuple):
    """So many cores share an axis, and each takes so many tiles of it."""

    cores: int
    tiles: int


def spread_of(problem: ManyRows, tile: CoreTile, axis: str, npu: Npu) -> Spread:
    """The fewest cores that need no more tiles than all would."""
    cores = npu.compute_rows if axis == tile.across[0] else npu.columns
    tiles = ceil_div(problem.extent(axis), tile.side(axis) * cores)
    return Spread(ceil_div(problem.extent(axis), tile.side(axis) * tiles), tiles)


class TileMessage(NamedTuple):
    """`loops` are those around its copy, innermost first, with their trips. Sizes are in bytes."""

    operand: ProductOperand
    box: int
    run: int
    loops: dict[str, int]
    on_column: bool
    boxes: int
    """Side by side in a stream: one, or one for each core of a column."""
    object_bytes: int
    is_result: bool

    @property
    def times(self) -> int:
        return math.prod(self.loops.values())

    @property
    def objects(self) -> int:
        """That one core takes or gives."""
        return ceil_div(self.box * (1 if self.is_result else self.boxes), self.object_bytes)

    @property
    def filled(self) -> int:
        """What a stream carries for it."""
        return self.objects * self.object_bytes * (self.boxes if self.is_result else 1)

    @property
    def has_filler(self) -> bool:
        return self.filled != self.box * self.boxes


@dataclass(frozen=True)
class ProductMessages:
    problem: ManyRows
    tile: CoreTile
    overlay: Overlay
    npu: Npu

    @cached_property
    def spreads(self) -> dict[str, Spread]:
        return {axis: spread_of(self.problem, self.tile, axis, self.npu) for axis in "ij"}

    @cached_property
    def _loops(self) -> dict[str, int]:
        tiles = {axis: self.spreads[axis].tiles for axis in reversed(self.tile.order)}
        return tiles | {"batch": self.problem.batch}

    @cached_property
    def tiles(self) -> int:
        """Of one core."""
        return math.prod(self._loops.values())

    @cached_property
    def factors(self) -> dict[str, TileMessage]:
        problem, steps, (_, *outer) = self.problem, {"k": self.steps}, self._loops.items()
        messages = {
            name: self._message(x, steps | (dict(outer) if name == self.tile.kept else self._loops))
            for name, x in (("a", problem.a), ("b", problem.b))
        }
        if problem.prologue_bytes is not None:
            groups = {"group": self.tile.m // self.group} | dict(outer)
            messages["a"] = self._message(problem.a, groups, {"i": self.group, "k": problem.k})
        return messages

    @property
    def steps(self) -> int:
        return ceil_div(self.problem.k, self.tile.k)

    @cached_property
    def group(self) -> int:
        """The rows that come together for a prologue: the fewest that fill their objects."""
        size = self.overlay.column_bytes if self.tile.swapped else self.overlay.row_bytes
        row, m = self.problem.k * self.problem.a.size, self.tile.m
        filling = (x for x in range(1, m + 1) if m % x == 0 and x * row % size == 0)
        return next(filling, self.problem.mac.shape[0])

    def level_of(self, other: ProductOperand) -> str:
        """The loop in which an operand of the epilogue comes: `strip`, `i` or `j`."""
        outer, inner = self.tile.order
        if len(other.axes) == 2:
            return "strip"
        whole = self.spreads[inner].tiles * self.tile.side(inner) * other.size
        return inner if other.axes == inner and whole > _KEPT_VECTOR_BYTES else outer

    @cached_property
    def others(self) -> list[TileMessage]:
        (inner, tiles), *outer = self._loops.items()
        messages: list[TileMessage] = []
        for operand in self.problem.others:
            if (level := self.level_of(operand)) == "strip":
                messages.append(self._in_strips(operand, is_result=False))
            elif level == inner:
                messages.append(self._message(operand, self._loops))
            else:
                whole = {inner: tiles * self.tile.side(inner), "k": self.problem.k}
                messages.append(self._message(operand, dict(outer), whole))
        return messages

    @cached_property
    def results(self) -> list[TileMessage]:
        return [self._in_strips(operand, is_result=True) for operand in self.problem.results]

    def _in_strips(self, operand: ProductOperand, *, is_result: bool) -> TileMessage:
        loops = {"strip": self.tile.m // self.tile.strip} | self._loops
        return self._message(operand, loops, {"i": self.tile.strip}, is_result=is_result)

    def _message(
        self,
        operand: ProductOperand,
        loops: dict[str, int],
        sides: dict[str, int] | None = None,
        *,
        is_result: bool = False,
    ) -> TileMessage:
        extents = [(sides or {}).get(axis, self.tile.side(axis)) for axis in operand.axes] or [1]
        if not operand.in_words:
            extents[-1] = operand.run
        box, run = math.prod(extents) * operand.size, min(extents[-1], operand.run) * operand.size
        row_axis, column_axis = self.tile.across
        on_column, boxes = column_axis in operand.axes, 1
        size = self.overlay.column_bytes if on_column else self.overlay.row_bytes
        if is_result:
            size, boxes = self.overlay.result_bytes, self.npu.compute_rows
        elif on_column and row_axis in operand.axes:
            boxes = self.spreads[row_axis].cores
        run = box if run == operand.pitch else run
        return TileMessage(operand, box, run, loops, on_column, boxes, size, is_result)

    def input_tasks(self, messages: Sequence[TileMessage]) -> int:
        """Of one stream that carries these. Each constant is packed by itself."""
        return sum(
            2 * x.times
            if x.has_filler and not x.operand.is_constant
            else _folded(x, messages, self.npu)
            for x in messages
        )

    def result_tasks(self, result: TileMessage) -> int:
        """Of one column. Junk goes elsewhere, which interrupts each round of the cores' objects."""
        size, row_axis = result.object_bytes, self.tile.across[0]
        if size % result.run and result.run % size:
            return _TASKS_FOR_FILLER * result.times * result.objects
        if result.has_filler:
            return _TASKS_FOR_FILLER * result.times
        if self.spreads[row_axis].cores < self.npu.compute_rows:
            return 2 * result.times * result.objects
        tasks = _folded(result, self.results, self.npu)
        for axis, (cores, tiles) in self.spreads.items():
            if self.problem.extent(axis) % (cores * self.tile.side(axis)) == 0:
                continue
            if axis == row_axis:
                tasks += 2 * result.times * result.objects // tiles
            else:  # Only some columns have these, so they count half.
                is_inner = axis == result.operand.axes[-1]
                tasks += (result.times * result.objects if is_inner else self.tiles) // tiles
        return tasks


def _folded(message: TileMessage, channel: Sequence[TileMessage], npu: Npu) -> int:
    """Its loops fold into one task, from the inside, up to one that has another message too."""
    loops, operand = dict(message.loops), message.operand
    dimensions = (1 if message.run == message.box else 2) + (message.boxes > 1)
    if message.is_result:
        dimensions = 3 if message.run < message.object_bytes else 2
        loops = {"object": message.objects} | loops
        if operand.axes == "ij" and len(channel) == 1:  # A strip goes on where the last has ended.
            loops = {"object": 1, "strip": loops.pop("object") * loops.pop("strip")} | loops
    shared = {loop for other in channel if other is not message for loop in other.loops}
    tasks, is_folding = 1, True
    for loop, trips in loops.items():
        is_folding = is_folding and (trips == 1 or loop not in shared)
        moves = loop not in "ij" or loop in operand.axes
        if not is_folding:
            tasks *= trips
        elif trips == 1 or (moves and operand.is_constant):
            continue
        elif moves and dimensions < npu.tiles["shim"].dimensions:
            dimensions += 1
        else:
            tasks, is_folding = ceil_div(trips, npu.max_iteration), False
    return tasks
