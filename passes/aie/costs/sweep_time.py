"""The time of a sweep's blocks on an overlay, as plain maths."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ....dialects.program.npu_overlay import INPUT_DEPTH, Overlay
from ....support.devices.npu import Npu
from ....support.maths.shapes import ceil_div
from ....support.maths.strided_boxes import StridedAxis, joined_axes, volume
from ...loop.block_spreading import SpreadBlocks
from .dram_time import read_cycles
from .overlay_time import OBJECT_CYCLES, PhaseWork, Traffic, phase_seconds
from .sweep_blocks import (
    BlockCopy,
    CoreGrid,
    SweepShape,
    SweptBlock,
    candidate_blocks,
    candidate_grids,
    least_bytes,
)

_MOST_TASKS = 1 << 14  # Beyond this a runtime sequence takes too long to compile.


class _SweptMessage(NamedTuple):
    """Adjacent copies on one channel, which run `runs` times."""

    copies: list[BlockCopy]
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
    """A core waits for what a message has beyond the objects that its channel buffers."""

    def __init__(
        self, shape: SweepShape, block: SweptBlock, grid: CoreGrid, overlay: Overlay, npu: Npu
    ) -> None:
        self._shape, self._block, self._grid = shape, block, grid
        self._overlay, self._npu = overlay, npu
        timing, columns = npu.timing, grid.columns[1]
        dram = timing.clock_hz / timing.dram_bytes_per_second
        self._byte_cycles = max(read_cycles(timing, 1), columns * dram)
        channels = self._messages()
        row = self._inputs(channels["row"], overlay.row_bytes)
        column = self._inputs(channels["column"], overlay.column_bytes)
        results = self._results(channels["results"])
        self.own_bytes = least_bytes(block) - row.viewed - column.viewed - results.viewed
        cycles = math.prod(grid.steps) * block.cycles + row.cycles + column.cycles + results.cycles
        busiest = max(cycles, self._short_runs(channels))
        self.work = PhaseWork(busiest, row.traffic, column.traffic, results.traffic, columns)

    def _messages(self) -> defaultdict[str, list[_SweptMessage]]:
        """For each channel, the most frequent last."""
        (across, columns), (down, rows), steps = self._grid
        groups = defaultdict[tuple[int, str, int | None, bool], list[BlockCopy]](list)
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
                tasks += max(self._tasks([*boxes[0], *message.repeats]), min(others, message.runs))
            else:
                tasks += message.runs * (sum(map(self._tasks, boxes)) + bool(total % size))
            own = sum(copy.size for copy in message.copies)
            is_view = objects == 1 and message is messages[-1]
            waiting = max(objects - INPUT_DEPTH, 0) * size * self._byte_cycles
            cycles += message.runs * (objects * OBJECT_CYCLES + waiting)
            sent, viewed = sent + message.runs * objects * size, own * is_view
            first += min(objects, INPUT_DEPTH) * size
        return _ChannelUse(Traffic(sent, tasks, first), cycles, viewed)

    def _tasks(self, axes: Sequence[StridedAxis]) -> int:
        """For a transfer with these axes, innermost first."""
        outer = [axis.extent for axis in joined_axes(axes)[self._npu.tiles["shim"].dimensions :]]
        return ceil_div(outer[0], self._npu.max_iteration) * math.prod(outer[1:]) if outer else 1

    def _is_constant(self, copy: BlockCopy) -> bool:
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
            # Junk takes a task, and so does each valid part between two stretches of it.
            each = (1 if is_even else 2 * rows * whole) if whole else 0
            each += 2 * message.cores if total % size else 0
            each += 2 * whole - 1 if whole and message.cores < rows else 0
            if each == 1 and len(messages) == 1:
                own, pitch = copy.axes, StridedAxis(message.pitches[0], rows)
                inner = [StridedAxis(1, size), pitch, StridedAxis(size, objects)]
                axes = inner if len(own) == 1 else [*own, pitch, StridedAxis(0, objects)]
                tasks += self._tasks([*axes, *message.repeats])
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
        (across, columns), (down, rows), steps = self._grid
        tasks = 0
        for axis, extent in enumerate(self._shape.extents):
            size, sharing = self._block.sizes[axis], rows if axis == down else 1
            if extent % (size * sharing):
                each = 2 * objects * (message.cores // sharing if extent % size else 1)
                tasks += each * message.runs // steps[axis] * (1 if axis == across else columns)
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
    ranked: list[tuple[float, SweptBlock, CoreGrid]] = []
    for block in candidate_blocks(shape, overlay, npu):
        counts = tuple(map(ceil_div, shape.extents, block.sizes))
        for grid in candidate_grids(counts, npu.columns, npu.compute_rows):
            work = (estimate := _SweepEstimate(shape, block, grid, overlay, npu)).work
            tasks = (work.column.tasks + work.results.tasks) * work.columns
            if estimate.own_bytes <= overlay.own_bytes(npu) and tasks <= _MOST_TASKS:
                ranked.append((phase_seconds(work, npu), block, grid))
    return [
        (seconds, SpreadBlocks(x.sizes, grid.columns, grid.rows, x.chunk, shape.innermost))
        for seconds, x, grid in sorted(ranked, key=lambda each: each[0])
    ]
