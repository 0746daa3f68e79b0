"""The choice of attention's blocks and cores, and their time on an overlay, as plain maths."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ....dialects.program.npu_overlay import OBJECT_ALIGNMENT, Overlay
from ....support.devices.npu import MatrixInstruction, Npu
from ....support.maths.shapes import ceil_div, round_up
from .overlay_time import OBJECT_CYCLES, PhaseWork, Traffic, phase_seconds
from .products import microkernel_cycles

GRID = "batch", "head", "group", "block"
"""The key heads, the heads that share one, and the blocks of queries."""
LANES = 16
ONCE, BY_ROUND, BY_BLOCK, BY_TILE = range(4)
"""The depths: how often a nest runs, within the rounds, the blocks of keys and their tiles."""

_QUERIES = 1, 2, 4, 8, 16, 24, 32, 48, 64
_KEYS = 16, 32, 64, 128, 256, 512, 1024, 2048
_GROWING_KEYS = 256  # A block of a cache may have so many, however short that typically is.
_MOST_KEPT_BYTES = 4096  # Of a mask that is read once for the whole kernel.
_INPUT_BYTES = (1024, 1024), (1024, 4096), (4096, 4096), (4096, 1024)  # For rows, columns.
_BLOCKS_TRIED = 3  # Of keys: the largest that fit.
_SPARE = 0.1  # The share of a core's time that is taken not to overlap with other bounds.
_SUM_BYTES, _FACTOR_BYTES = 4, 2
_BYTES_PER_QUERY = 64  # Its peak, its sum, its window and the like.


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


class _HeadMessage(NamedTuple):
    operand: HeadOperand
    depth: int
    box_bytes: int
    run_bytes: int
    boxes: int


class _HeadEstimate:
    def __init__(self, shape: HeadShape, spread: HeadSpread, overlay: Overlay, npu: Npu) -> None:
        self._shape, self.spread, self._overlay, self._npu = shape, spread, overlay, npu
        rounds, blocks = math.prod(spread.rounds), ceil_div(shape.keys, spread.keys)
        # Around the typical length, half of the last block is empty on average.
        blocks = max(shape.keys / spread.keys + 0.5, 1) if shape.is_growing else blocks
        tiles = blocks * spread.keys / spread.tile
        self._runs = 1, rounds, rounds * blocks, rounds * tiles
        self._padded_queries = round_up(spread.queries, shape.mac.shape[0] if shape.mac else 1)
        self._row, self._column, self._results = (list[_HeadMessage]() for _ in range(3))
        for operand in shape.operands:
            self._add_message(operand)

    def _extents(self, kind: str, keys: int) -> dict[str, int]:
        width = self._shape.width if kind in ("in", "qk") else self._shape.value_width
        return {"query": self.spread.queries, "key": keys, "channel": width}

    def _add_message(self, operand: HeadOperand) -> None:
        shape, spread = self._shape, self.spread
        depth = ONCE if spread.keeps(operand, shape) else operand.depth
        keys = round_up(shape.keys, spread.keys), 0, spread.keys, spread.tile
        extents = self._extents(operand.kind, keys[depth])
        box = operand.element_bytes * math.prod(extents.get(x, 1) for x in operand.axes)
        if not operand.is_result:  # DRAM joins what neighbouring cores read.
            extents |= dict((spread.columns, spread.rows))
        run = operand.element_bytes * math.prod(extents.get(x, 1) for x in operand.run)
        by_column, by_row = (x.name in operand.axes for x in (spread.columns, spread.rows))
        if operand.is_result:
            self._results.append(_HeadMessage(operand, depth, box, run, spread.rows.cores))
        elif by_column or (spread.columns.cores == 1 and not by_row):
            boxes = spread.rows.cores if by_row else 1
            self._column.append(_HeadMessage(operand, depth, box, run, boxes))
        else:
            self._row.append(_HeadMessage(operand, depth, box, run, 1))

    @property
    def own_bytes(self) -> int:
        """At the busier of two moments: while a tile is multiplied, or while results are made."""
        shape, spread, overlay = self._shape, self.spread, self._overlay
        wide, factor = max(shape.width, shape.value_width), _FACTOR_BYTES if shape.mac else 0
        by_depth = [0, 0, self._padded_queries * spread.keys * (_SUM_BYTES + factor), 0]
        copied = [
            *(x for x in self._row if x.box_bytes > overlay.row_bytes or x.depth == ONCE),
            *(
                x
                for x in self._column
                if x.box_bytes * x.boxes > overlay.column_bytes or x.depth == ONCE
            ),
            *(x for x in self._results if x.box_bytes > overlay.result_bytes),
        ]
        for message in copied:
            size, depth = round_up(message.box_bytes, OBJECT_ALIGNMENT), message.depth
            by_depth[depth] = (
                max(by_depth[depth], size) if depth == BY_TILE else by_depth[depth] + size
            )
        by_depth[BY_TILE] += spread.tile * round_up(wide, LANES) * factor
        kept, ends, *keys = by_depth
        each = round_up(shape.width, LANES) * (factor or _SUM_BYTES) + _BYTES_PER_QUERY
        each += round_up(shape.value_width, LANES) * _SUM_BYTES
        return kept + self._padded_queries * each + max(ends, sum(keys)) + LANES * OBJECT_ALIGNMENT

    def _nest_cycles(self, nest: HeadNest) -> float:
        depth = nest.depth
        extents = self._extents(
            nest.kind, self.spread.tile if depth == BY_TILE else self.spread.keys
        )
        *outer, inner = (extents[axis] for axis in nest.axes)
        each = ceil_div(inner, LANES) * nest.cycles + nest.combining + self._npu.timing.loop_cycles
        return self._runs[depth] * math.prod(outer) * each

    def _compute_cycles(self) -> float:
        shape, spread = self._shape, self.spread
        cycles = sum(self._nest_cycles(x) for x in shape.nests if x.depth > BY_ROUND)
        if mac := shape.mac:
            width, value_width = (
                round_up(n, mac.shape[1]) for n in (shape.width, shape.value_width)
            )
            sides = (width, spread.tile), (spread.tile, value_width)
            products = (microkernel_cycles(self._padded_queries, *x, mac, self._npu) for x in sides)
            cycles += self._runs[BY_TILE] * sum(products)
        ends = sum(self._nest_cycles(x) for x in shape.nests if x.depth == BY_ROUND)
        return cycles * self._share_in_band() + ends

    def _share_in_band(self) -> float:
        """Of the blocks of keys, those that any core computes. The others wait for it."""
        shape, spread = self._shape, self.spread
        if not shape.band:
            return 1
        (low, high), rounds = shape.band, spread.rounds[-1]
        cores = math.prod(x.cores for x in (spread.columns, spread.rows) if x.name == GRID[-1])
        step, blocks = cores * spread.queries, ceil_div(shape.keys, spread.keys)
        counts = (
            min(ceil_div(first + step + high, spread.keys), blocks)
            - max((first + low) // spread.keys, 0)
            for first in range(0, rounds * step, step)
        )
        return sum(max(count, 0) for count in counts) / (rounds * blocks)

    def _tasks(self, message: _HeadMessage, size: int, others: Sequence[_HeadMessage]) -> float:
        """Runs that fill their objects fold into one task, while no other comes between them."""
        depth = message.depth
        if message.box_bytes * message.boxes % size:
            return 2 * self._runs[depth]
        if depth == BY_TILE:
            return self._runs[BY_BLOCK]
        is_alone = not any(x.depth >= depth for x in others if x is not message)
        folds = depth and is_alone and not (depth == BY_BLOCK and self._shape.is_growing)
        return self._runs[depth - 1] if folds else self._runs[depth]

    def _inputs(self, messages: Sequence[_HeadMessage], size: int) -> tuple[Traffic, float]:
        """The traffic, and the cycles in which a core takes it."""
        sent = tasks = first = cycles = 0.0
        for message in messages:
            runs = self._runs[message.depth]
            objects = ceil_div(message.box_bytes * message.boxes, size)
            sent += runs * objects * size
            tasks += self._tasks(message, size, messages)
            first += objects * size if message.operand.kind in ("in", "qk") else 0
            cycles += runs * self._moving_cycles(message, objects)
        return Traffic(sent, tasks, first), cycles

    def _moving_cycles(self, message: _HeadMessage, objects: int) -> float:
        vectors = 8 * message.box_bytes / self._npu.timing.vector_bits if objects > 1 else 0
        return objects * OBJECT_CYCLES + vectors

    def _outputs(self) -> tuple[Traffic, float]:
        size, rows, rounds = (
            self._overlay.result_bytes,
            self._npu.compute_rows,
            self._runs[BY_ROUND],
        )
        sent = tasks = cycles = 0.0
        for message in self._results:
            objects = ceil_div(message.box_bytes, size)
            sent += objects * size * rows
            cycles += self._moving_cycles(message, objects)
            if message.box_bytes % size:
                tasks += 2 * message.boxes + (objects > 1)
            elif message.boxes < rows or (size % message.run_bytes and message.run_bytes % size):
                tasks += 2 * objects * (rows if message.boxes == rows else 1)
            else:
                tasks += 1 / rounds if objects == len(self._results) == 1 else 1
        return Traffic(rounds * sent, rounds * tasks, sent), rounds * cycles

    def _runs_of(self, messages: Sequence[_HeadMessage]) -> float:
        return sum(self._runs[x.depth] * x.boxes * x.box_bytes / x.run_bytes for x in messages)

    @property
    def seconds(self) -> float:
        """Short runs may bound it too, in DRAM if they are read and in a ShimTile if written."""
        timing, columns = self._npu.timing, self.spread.columns.cores
        row, by_row = self._inputs(self._row, self._overlay.row_bytes)
        column, by_column = self._inputs(self._column, self._overlay.column_bytes)
        results, giving = self._outputs()
        read = self._runs_of(self._row) * self._npu.compute_rows
        read += self._runs_of(self._column) * columns
        writing = self._runs_of(self._results) * timing.shim_write_run_seconds
        last = writing / self._runs[BY_ROUND]
        moving = max(read * timing.dram_run_seconds, writing - last) * timing.clock_hz
        busiest = max(self._compute_cycles() + by_row + by_column + giving, moving)
        work = PhaseWork(busiest, row, column, results, columns)
        # Of two that are bound alike, the one that does less has room to spare.
        return phase_seconds(work, self._npu) + last + _SPARE * busiest / timing.clock_hz


def _evened(extent: int, most: int, unit: int) -> int:
    """The size, in whole units, of as few equal parts as those of `most` would be."""
    return round_up(ceil_div(extent, ceil_div(extent, most)), unit)


@functools.lru_cache(1 << 10)
def _grids(
    units: tuple[int, ...], most_columns: int, most_rows: int
) -> list[tuple[CoreAxis, CoreAxis, tuple[int, ...]]]:
    """The ways to spread one or two axes that take at most twice the fewest rounds."""
    long = [axis for axis, extent in enumerate(units) if extent > 1] or [0]
    found: dict[tuple[CoreAxis, CoreAxis, tuple[int, ...]], int] = {}
    idle = [axis for axis in range(len(units)) if axis not in long][:1]
    for across, down in itertools.product(long, [*long, *idle]):
        rounds, rows = list(units), min(units[down], most_rows)
        rounds[down] = ceil_div(rounds[down], rows)
        columns = _evened(rounds[across], most_columns, 1)
        rounds[across] = ceil_div(rounds[across], columns)
        grid = CoreAxis(GRID[across], columns), CoreAxis(GRID[down], rows), tuple(rounds)
        found[grid] = math.prod(rounds)
    return [grid for grid, count in found.items() if count <= 2 * min(found.values())]


def _key_blocks(shape: HeadShape, size: int) -> Iterator[tuple[int, int]]:
    """Blocks of keys and their tiles, the largest first, for a channel with objects of `size`."""
    element = next((x.element_bytes for x in shape.operands if x.kind == "qk"), _SUM_BYTES)
    unit = shape.mac.shape[1] if shape.mac else 1
    least = math.lcm(size // math.gcd(size, shape.width * element), unit)
    filling = round_up(LANES, least)
    for most in reversed(_KEYS):
        if shape.is_growing and most > max(shape.keys // 2, _GROWING_KEYS):
            continue
        keys = most if shape.is_growing else _evened(shape.keys, most, LANES)
        yield keys, keys
        if filling < keys:
            tiles = keys // filling if shape.is_growing else ceil_div(keys, filling)
            yield tiles * filling, filling


def _spreads(shape: HeadShape, overlay: Overlay, npu: Npu) -> Iterator[_HeadEstimate]:
    *heads, queries = shape.units
    least = 2 if shape.mac else 1  # The instruction needs a loop over the queries.
    for size in (size for size in _QUERIES if least <= size <= max(2 * queries - 1, least)):
        for grid in _grids((*heads, ceil_div(queries, size)), npu.columns, npu.compute_rows):
            is_by_column = any(x.kind == "qk" and grid[0].name in x.axes for x in shape.operands)
            is_by_column |= grid[0].cores == 1
            objects = overlay.column_bytes if is_by_column else overlay.row_bytes
            spreads = (
                HeadSpread(*grid, size, *x) for x in dict.fromkeys(_key_blocks(shape, objects))
            )
            estimates = (_HeadEstimate(shape, spread, overlay, npu) for spread in spreads)
            fitting = (x for x in estimates if x.own_bytes <= overlay.own_bytes(npu))
            yield from itertools.islice(fitting, _BLOCKS_TRIED)


class HeadSearch:
    def __init__(self, shape: HeadShape, npu: Npu) -> None:
        self._shape, self._npu = shape, npu
        self.best = functools.cache(self._best)

    def _best(self, overlay: Overlay) -> tuple[float, HeadSpread | None]:
        """With its estimated seconds, which are infinite if nothing fits."""
        timed = ((each.seconds, each.spread) for each in _spreads(self._shape, overlay, self._npu))
        return min(timed, key=lambda each: each[0], default=(math.inf, None))

    def overlays(self) -> list[Overlay]:
        """The default, and the best of those whose results fill their objects."""
        shape = self._shape
        size = next(x.element_bytes for x in shape.operands if x.kind == "out" and x.is_result)
        row = round_up(shape.value_width * size, OBJECT_ALIGNMENT)
        results = sorted({row * min(shape.units[-1], count) for count in (1, 4, 16)})
        candidates = (Overlay(*inputs, result) for inputs in _INPUT_BYTES for result in results)
        return [Overlay(), *sorted(candidates, key=lambda each: self.best(each)[0])[:2]]
