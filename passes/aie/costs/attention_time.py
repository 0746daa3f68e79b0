"""The memory and the time that attention takes with one choice of blocks, as plain maths."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ....dialects.program.npu_overlay import OBJECT_ALIGNMENT, Overlay
from ....support.devices.npu import Npu
from ....support.maths.shapes import ceil_div, round_up
from .attention_blocks import (
    BY_BLOCK,
    BY_ROUND,
    BY_TILE,
    GRID,
    ONCE,
    SUM_BYTES,
    HeadNest,
    HeadOperand,
    HeadShape,
    HeadSpread,
)
from .overlay_time import LANES, OBJECT_CYCLES, PhaseWork, Traffic, phase_seconds
from .products import microkernel_cycles

_SPARE = 0.1  # The share of a core's time that is taken not to overlap with other bounds.
_FACTOR_BYTES = 2
_BYTES_PER_QUERY = 64  # Its peak, its sum, its window and the like.
_BUFFERS = 16  # At most, each of which may be padded.


class _HeadMessage(NamedTuple):
    operand: HeadOperand
    depth: int
    box_bytes: int
    run_bytes: int
    boxes: int


class HeadEstimate:
    def __init__(self, shape: HeadShape, spread: HeadSpread, overlay: Overlay, npu: Npu) -> None:
        self._shape, self.spread, self._overlay, self._npu = shape, spread, overlay, npu
        rounds, blocks = math.prod(spread.rounds), ceil_div(shape.keys, spread.keys)
        # Around the typical length, half of the last block is empty on average.
        blocks = max(shape.keys / spread.keys + 0.5, 1) if shape.is_growing else blocks
        tiles = blocks * spread.keys / spread.tile
        self._runs = 1, rounds, rounds * blocks, rounds * tiles
        """By depth."""
        self._padded_queries = round_up(spread.queries, shape.mac.shape[0] if shape.mac else 1)
        self._row, self._column, self._results = (list[_HeadMessage]() for _ in range(3))
        for operand in shape.operands:
            self._add_message(operand)

    def _extents(self, kind: str, depth: int) -> dict[str, int]:
        """Of the axes in one run of a nest."""
        shape, spread = self._shape, self.spread
        keys = {ONCE: round_up(shape.keys, spread.keys), BY_TILE: spread.tile}.get(
            depth, spread.keys
        )
        width = shape.width if kind in ("in", "qk") else shape.value_width
        return {"query": spread.queries, "key": keys, "channel": width}

    def _add_message(self, operand: HeadOperand) -> None:
        shape, spread = self._shape, self.spread
        depth = ONCE if spread.keeps(operand, shape) else operand.depth
        extents = self._extents(operand.kind, depth)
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

    def _copied_bytes(self, depth: int) -> list[int]:
        """Of each message at this depth whose buffer cannot be a view of an object."""
        overlay = self._overlay
        fitting = [
            *((x, x.box_bytes <= overlay.row_bytes) for x in self._row),
            *((x, x.box_bytes * x.boxes <= overlay.column_bytes) for x in self._column),
            *((x, x.box_bytes <= overlay.result_bytes) for x in self._results),
        ]
        copied = (x for x, fits in fitting if x.depth == depth and (depth == ONCE or not fits))
        return [round_up(x.box_bytes, OBJECT_ALIGNMENT) for x in copied]

    @property
    def own_bytes(self) -> int:
        """At the busier of two moments: while a tile is multiplied, or while results are made."""
        shape, spread, queries = self._shape, self.spread, self._padded_queries
        width, value_width = round_up(shape.width, LANES), round_up(shape.value_width, LANES)
        factor = _FACTOR_BYTES if shape.mac else 0
        per_query = width * (factor or SUM_BYTES) + value_width * SUM_BYTES + _BYTES_PER_QUERY
        lasting = sum(self._copied_bytes(ONCE)) + queries * per_query
        block = queries * spread.keys * (SUM_BYTES + factor) + sum(self._copied_bytes(BY_BLOCK))
        tile = spread.tile * max(width, value_width) * factor
        tile += max(self._copied_bytes(BY_TILE), default=0)
        ends = sum(self._copied_bytes(BY_ROUND))
        return lasting + max(block + tile, ends) + _BUFFERS * OBJECT_ALIGNMENT

    def _nest_cycles(self, nest: HeadNest) -> float:
        extents = self._extents(nest.kind, nest.depth)
        *outer, inner = (extents[axis] for axis in nest.axes)
        each = ceil_div(inner, LANES) * nest.cycles + nest.combining + self._npu.timing.loop_cycles
        return self._runs[nest.depth] * math.prod(outer) * each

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
        size, rows = self._overlay.result_bytes, self._npu.compute_rows
        rounds = self._runs[BY_ROUND]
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
