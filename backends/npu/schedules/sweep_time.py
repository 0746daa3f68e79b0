"""The choice of a sweep's blocks and cores, and their time on an overlay, as plain maths."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from ....dialects.program.npu_overlay import INPUT_DEPTH, OBJECT_ALIGNMENT, Overlay
from ....passes.aie.costs.dram_time import read_cycles
from ....passes.aie.costs.overlay_time import OBJECT_CYCLES, PhaseWork, Traffic, phase_seconds
from ....passes.loop.block_spreading import SpreadBlocks, staged_box
from ....passes.loop.sweep_nest import SweptPart
from ....support.devices.npu import WORD_BYTES, Npu
from ....support.maths.shapes import ceil_div, round_up
from ....support.maths.strided_boxes import StridedAxis, joined_axes, volume

LANES = 16
_BD_AXES, _BD_ITERATIONS = 3, 64
_RUNS = (16, 64)  # Elements that a block has along the rows of an input that it transposes.
_CHUNKS = (1, 4, 16, 64, 256, 512, 1024, 2048, 4096)
_SIZES_TRIED = 7  # The largest that fit, of each kind of block.
_MOST_TASKS = 1 << 14  # Beyond this a runtime sequence takes too long to compile.


@dataclass(frozen=True)
class SweepShape:
    """A kernel as `sweep_nest` sees it, at the typical sizes."""

    extents: tuple[int, ...]
    passes: tuple[int, ...]
    parts: tuple[SweptPart, ...]
    innermost: int | None
    """The axis whose items fill the lanes, unless the loops of the body do."""
    cycles: float
    """For each item, in full vectors."""
    scratch: int
    """The bytes of an item's own buffers."""
    constants: frozenset[int]
    """The arguments that are packed in the order of their streams."""
    sized: frozenset[int]
    """The axes along which a result has a symbolic stride, so that no task goes along them."""


class _BlockCopy(NamedTuple):
    """That of a part, for one block. `axes` count bytes, and the first is the contiguous run."""

    part: SweptPart
    axes: list[StridedAxis]
    size: int
    chunks: int


class _SweptBlock(NamedTuple):
    sizes: tuple[int, ...]
    chunk: int
    copies: list[_BlockCopy]
    scratch: int
    cycles: float


@functools.lru_cache(1 << 14)
def _block(shape: SweepShape, sizes: tuple[int, ...], chunk: int) -> _SweptBlock | None:
    """None if a DMA cannot move it in whole words."""
    copies: list[_BlockCopy] = []
    for part in shape.parts:
        length = 1 if part.in_pass is None else shape.passes[part.in_pass]
        own, extents = (*sizes, min(chunk or 1, length)), (*shape.extents, length)
        box, unit = staged_box(part, own), part.element_bytes
        axes = joined_axes([StridedAxis(1, unit), *(StridedAxis(s * unit, n) for s, n in box.axes)])
        cut = [
            (x * unit, n, e) for x, n, e in zip(part.strides, own, extents, strict=True) if n < e
        ]
        aligned = [box.start * unit, *(x * n for x, n, _ in cut), *(x.stride for x in axes[1:])]
        if len(axes) > 1 or len(cut) > 1:  # A single run may end with its buffer, within a word.
            aligned += [axes[0].extent, *(x * e for x, _, e in cut if part.is_result)]
        if part.argument not in shape.constants and any(n % WORD_BYTES for n in aligned):
            return None
        copies.append(_BlockCopy(part, axes, volume(axes), ceil_div(length, own[-1])))
    items, along = math.prod(sizes), 1 if shape.innermost is None else sizes[shape.innermost]
    lanes = 1 if shape.innermost is None else min(LANES, shape.extents[shape.innermost])
    cycles = shape.cycles * items * round_up(along, lanes) / along
    return _SweptBlock(sizes, chunk, copies, shape.scratch * (items if chunk else along), cycles)


def _ladder(unit: int, extent: int, most: int) -> list[int]:
    """Sizes that do not depend on the extent, so that kernels share their programs."""
    powers = [1 << n for n in range(most.bit_length())]
    sizes = {extent, *powers, *(unit * n for n in powers), *(3 * unit * n for n in powers)}
    return sorted((size for size in sizes if size <= min(extent, most)), reverse=True)


def _outer_sizes(shape: SweepShape, axis: int) -> Sequence[int]:
    """What a block may have of an axis outside the one that it cuts."""
    extent = shape.extents[axis]
    if axis in shape.sized:
        return sorted({1, extent})
    if axis != shape.innermost and all(abs(x.strides[axis]) != 1 for x in shape.parts):
        return [1]
    return sorted({min(extent, run) for run in _RUNS})


def _blocks(shape: SweepShape, overlay: Overlay, npu: Npu) -> Iterator[_SweptBlock]:
    """All of the inner axes, and a part of the next."""
    results = [part for part in shape.parts if part.is_result]
    widest = max(results, key=lambda part: volume(part.inner) * part.element_bytes)
    room = overlay.own_bytes(npu) + overlay.column_bytes + overlay.result_bytes
    chunks = sorted({min(n, max(shape.passes)) for n in _CHUNKS}) if shape.passes else [0]
    for cut, chunk in product(range(len(shape.extents)), chunks):
        inner = shape.extents[cut + 1 :]
        for outer in product(*(_outer_sizes(shape, axis) for axis in range(cut))):
            each = math.prod((*outer, *inner)) * volume(widest.inner) * widest.element_bytes
            unit = overlay.result_bytes // math.gcd(overlay.result_bytes, each)
            sizes = _ladder(unit, shape.extents[cut], room // each)
            blocks = (_block(shape, (*outer, size, *inner), chunk) for size in sizes)
            fitting = [x for x in blocks if x and _least_bytes(x) <= room]
            worthwhile = (x for x in fitting if x.sizes[cut] * 64 <= shape.extents[cut])
            yield from fitting[: len(fitting) - len([*worthwhile]) + _SIZES_TRIED]


def _least_bytes(block: _SweptBlock) -> int:
    """The copies of different passes are not live together."""
    by_pass = defaultdict[int | None, int](int)
    for copy in block.copies:
        by_pass[copy.part.in_pass] += round_up(copy.size, OBJECT_ALIGNMENT)
    return block.scratch + by_pass.pop(None, 0) + max(by_pass.values(), default=0)


class _CoreGrid(NamedTuple):
    """Each of `columns` and `rows` is an axis and a number of cores."""

    columns: tuple[int, int]
    rows: tuple[int, int]
    steps: tuple[int, ...]


@functools.lru_cache(1 << 12)
def _grids(blocks: tuple[int, ...], most_columns: int, most_rows: int) -> list[_CoreGrid]:
    """For so many blocks along each axis, and some numbers of columns: one of fewest steps."""

    def grid(across: int, down: int, columns: int) -> _CoreGrid:
        steps, rows = list(blocks), min(most_rows, blocks[down])
        steps[down] = ceil_div(steps[down], rows)
        each = ceil_div(steps[across], columns)
        columns, steps[across] = ceil_div(steps[across], each), each
        return _CoreGrid((across, columns), (down, rows), tuple(steps))

    def cost(each: _CoreGrid) -> tuple[int, ...]:
        return math.prod(each.steps), each.columns[1], -each.rows[1], -each.rows[0]

    pairs = list(product(range(len(blocks)), repeat=2))
    counts = {min(1 << n, most_columns) for n in range(most_columns.bit_length() + 1)}
    return list(
        {min((grid(a, b, count) for a, b in pairs), key=cost): None for count in sorted(counts)}
    )


def _tasks(axes: Sequence[StridedAxis]) -> int:
    """For a transfer with these axes, innermost first."""
    outer = [axis.extent for axis in joined_axes(axes)[_BD_AXES:]]
    return ceil_div(outer[0], _BD_ITERATIONS) * math.prod(outer[1:]) if outer else 1


class _SweptMessage(NamedTuple):
    """Adjacent copies on one channel, which run `runs` times."""

    copies: list[_BlockCopy]
    runs: int
    cores: int
    """How many cores' boxes it has in a stream of inputs, or how many give results."""
    pitches: list[int]
    """The bytes between those boxes, for each copy."""
    repeats: list[StridedAxis]
    """How the first copy moves from run to run."""


class _ChannelUse(NamedTuple):
    """What a channel costs: its traffic, a core's cycles, and the bytes that need no copy."""

    traffic: Traffic
    cycles: float
    viewed: int


class _SweepEstimate:
    def __init__(
        self, shape: SweepShape, block: _SweptBlock, grid: _CoreGrid, overlay: Overlay, npu: Npu
    ) -> None:
        self._block, self._grid, self._overlay, self._npu = block, grid, overlay, npu
        timing, columns = npu.timing, grid.columns[1]
        dram = timing.clock_hz / timing.dram_bytes_per_second
        self._byte_cycles = max(read_cycles(timing, 1), columns * dram)
        self._shape = shape
        channels = self._messages()
        row = self._inputs(channels["row"], overlay.row_bytes)
        column = self._inputs(channels["column"], overlay.column_bytes)
        results = self._results(channels["results"])
        self.own_bytes = _least_bytes(block) - row.viewed - column.viewed - results.viewed
        cycles = math.prod(grid.steps) * block.cycles + row.cycles + column.cycles + results.cycles
        busiest = max(cycles, self._short_runs(channels))
        self.work = PhaseWork(busiest, row.traffic, column.traffic, results.traffic, columns)

    def _messages(self) -> defaultdict[str, list[_SweptMessage]]:
        """For each channel, the most frequent last."""
        (across, columns), (down, rows), steps = self._grid
        groups = defaultdict[tuple[int, str, int | None, bool], list[_BlockCopy]](list)
        for copy in self._block.copies:
            strides, number = copy.part.strides, copy.part.in_pass
            moving = [axis + 1 for axis, n in enumerate(steps) if strides[axis] and n > 1]
            is_inner = copy.part.is_result or number is not None
            runs = math.prod(steps if is_inner else steps[: max(moving, default=0)]) * copy.chunks
            channel = "column" if strides[across] or columns == 1 else "row"
            if copy.part.is_result:  # Each is a message of its own.
                channel, number = "results", copy.part.argument
            groups[runs, channel, number, self._is_constant(copy)].append(copy)
        channels = defaultdict[str, list[_SweptMessage]](list)
        for key in sorted(groups, key=lambda key: key[0]):
            (runs, channel, *_), copies = key, groups[key]
            first, sizes = copies[0].part, self._block.sizes
            moves = [
                x * n * first.element_bytes for x, n in zip(first.strides, sizes, strict=False)
            ]
            pitches = [x.part.strides[down] * sizes[down] * x.part.element_bytes for x in copies]
            moves[down] *= rows
            chunks = first.strides[-1] * self._block.chunk * first.element_bytes
            repeats = [*map(StridedAxis, moves, steps), StridedAxis(chunks, copies[0].chunks)]
            channels[channel].append(_SweptMessage(copies, runs, rows, pitches, repeats[::-1]))
        return channels

    def _inputs(self, messages: Sequence[_SweptMessage], size: int) -> _ChannelUse:
        sent, tasks, cycles, first, viewed = 0, 0, 0.0, 0, 0
        for message in messages:
            is_own = self._is_by_rows(message)
            boxes = [
                [*copy.axes, StridedAxis(pitch, message.cores if pitch and is_own else 1)]
                for copy, pitch in zip(message.copies, message.pitches, strict=True)
            ]
            objects = ceil_div(total := sum(map(volume, boxes)), size)
            others = sum(x.runs for x in messages if x is not message)
            if self._is_constant(message.copies[0]):
                tasks += min(others + 1, message.runs)
            elif len(boxes) == 1 and total % size == 0 and message is messages[-1]:
                tasks += max(_tasks([*boxes[0], *message.repeats]), min(others, message.runs))
            else:
                tasks += message.runs * (sum(map(_tasks, boxes)) + bool(total % size))
            own = sum(copy.size for copy in message.copies)
            is_view = objects == 1 and message is messages[-1]
            waiting = max(objects - INPUT_DEPTH, 0) * size * self._byte_cycles
            cycles += message.runs * (objects * OBJECT_CYCLES + waiting)
            sent, viewed = sent + message.runs * objects * size, own * is_view
            first += min(objects, INPUT_DEPTH) * size
        return _ChannelUse(Traffic(sent, tasks, first), cycles, viewed)

    def _is_constant(self, copy: _BlockCopy) -> bool:
        return copy.part.argument in self._shape.constants

    def _is_by_rows(self, message: _SweptMessage) -> bool:
        """Whether its stream has the boxes of a column's cores one after another."""
        across, columns = self._grid.columns
        return bool(message.copies[0].part.strides[across]) or columns == 1

    def _results(self, messages: Sequence[_SweptMessage]) -> _ChannelUse:
        size, rows = self._overlay.result_bytes, self._npu.compute_rows
        sent, tasks, tails, cycles, last, viewed = 0, 0, 0, 0.0, 0, 0
        for message in messages:
            (copy,) = message.copies
            total, run = copy.size, copy.axes[0].extent
            objects, whole = ceil_div(total, size), total // size
            is_even = len(copy.axes) == 1 or not (size % run and run % size)
            each = (1 if is_even else 2 * rows * whole) if whole else 0
            each += 2 * message.cores if total % size else 0
            each += 2 * whole - 1 if whole and message.cores < rows else 0
            if each == 1 and len(messages) == 1:
                own, pitch = copy.axes, StridedAxis(message.pitches[0], rows)
                inner = [StridedAxis(1, size), pitch, StridedAxis(size, objects)]
                axes = inner if len(own) == 1 else [*own, pitch, StridedAxis(0, objects)]
                tasks += _tasks([*axes, *message.repeats])
            else:
                tasks += message.runs * each
            tasks += self._along_sizes(message, objects)
            tails += self._in_tails(message, whole if message.cores == rows else 0)
            depth = self._overlay.result_depth
            waiting = max(objects - 2 * depth, 0) * size * rows * self._byte_cycles
            cycles += message.runs * (objects * OBJECT_CYCLES + waiting)
            sent += message.runs * objects * size * rows
            last = min(objects, 2 * depth) * size * rows
            viewed = total if objects == 1 and len(messages) == 1 else 0
        # One column has most of the tails, and waits for each of their tasks.
        cycles += tails * self._npu.timing.task_gap_seconds * self._npu.timing.clock_hz
        tasks += ceil_div(tails, self._grid.columns[1])
        return _ChannelUse(Traffic(sent, tasks, last), cycles, viewed)

    def _along_sizes(self, message: _SweptMessage, objects: int) -> int:
        """The further tasks of a column for indices with a symbolic stride."""
        sized, (down, rows), steps = self._shape.sized, self._grid.rows, self._grid.steps
        if down in sized and rows > 1:  # The cores' objects alternate in the stream.
            return message.runs * objects * rows - 1
        return math.prod(steps[axis] * self._block.sizes[axis] for axis in sized) - 1

    def _in_tails(self, message: _SweptMessage, objects: int) -> int:
        """The further tasks, of all columns, where results that are valid alternate with junk."""
        (*shares, steps), tasks = self._grid, 0
        for axis, (extent, size) in enumerate(
            zip(self._shape.extents, self._block.sizes, strict=True)
        ):
            columns, rows = (cores if own == axis else 1 for own, cores in shares)
            if extent % (size * rows):
                each = 2 * objects * (message.cores // rows if extent % size else 1)
                tasks += each * message.runs // steps[axis] * (shares[0][1] // columns)
        return tasks

    def _short_runs(self, channels: dict[str, list[_SweptMessage]]) -> float:
        """The cycles of DRAM for the runs that are read, or of a ShimTile for those it writes."""

        def runs(channel: str) -> float:
            copies = ((x, copy) for x in channels[channel] for copy in x.copies)
            unpacked = ((x, copy) for x, copy in copies if not self._is_constant(copy))
            return sum(x.runs * x.cores * volume(copy.axes[1:]) for x, copy in unpacked)

        timing = self._npu.timing
        reads = (runs("column") * self._grid.columns[1] + runs("row")) * timing.dram_run_seconds
        return max(reads, runs("results") * timing.shim_write_run_seconds) * timing.clock_hz


def ranked_spreads(
    shape: SweepShape, overlay: Overlay, npu: Npu
) -> list[tuple[float, SpreadBlocks]]:
    """Those that fit, with their estimated seconds, the fastest first."""
    ranked: list[tuple[float, _SweptBlock, _CoreGrid]] = []
    for block in _blocks(shape, overlay, npu):
        counts = tuple(map(ceil_div, shape.extents, block.sizes))
        for grid in _grids(counts, npu.columns, npu.compute_rows):
            work = (estimate := _SweepEstimate(shape, block, grid, overlay, npu)).work
            tasks = (work.column.tasks + work.results.tasks) * work.columns
            if estimate.own_bytes <= overlay.own_bytes(npu) and tasks <= _MOST_TASKS:
                ranked.append((phase_seconds(work, npu), block, grid))
    return [
        (seconds, SpreadBlocks(x.sizes, grid.columns, grid.rows, x.chunk, shape.innermost))
        for seconds, x, grid in sorted(ranked, key=lambda each: each[0])
    ]
