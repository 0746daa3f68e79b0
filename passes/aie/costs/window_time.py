"""The memory and the time of a convolution or a pooling on an overlay, as plain maths.

Its loops go by their names. Each moves every operand in even steps.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ....dialects.program.npu_overlay import INPUT_DEPTH, Overlay
from ....support.devices.npu import WORD_BYTES, MatrixInstruction, Npu
from ....support.maths.patches import PatchAxis, contiguous_axes, in_whole_words, patch_axes
from ....support.maths.shapes import ceil_div, round_up
from ....support.python.lazy import cached_property
from .dram_time import Runs, mixed_seconds, service_seconds
from .overlay_time import OBJECT_CYCLES, PhaseWork, Traffic, phase_seconds
from .products import microkernel_cycles

_LANES = 16  # Of a vector of accumulators.
_ACCUMULATOR_BYTES = 4
_VECTOR_BYTES = 64
_TASK_DIMENSIONS = 4
_EDGE_TASKS = 2  # For a box that overhangs its buffer.


@dataclass(frozen=True)
class WindowOperand:
    """An argument. Each of its `indices` has the strides, in elements, of the loops that move it."""

    indices: Sequence[Mapping[str, int]]
    size: int
    """Of an element, in bytes."""
    start: int = 0
    is_constant: bool = False
    cycles: float = 0
    """For each vector that the core converts or pads as it comes, and 0 for a plain copy."""
    converted_size: int = 0

    @cached_property
    def strides(self) -> dict[str, int]:
        return {loop: stride for index in self.indices for loop, stride in index.items()}


@dataclass(frozen=True)
class WindowProblem:
    """For each of the `batch`, `pixels` and `filters`, terms are combined over the `taps`.

    A product has a matrix instruction, and its channels are the last of its taps. Otherwise the
    channels are the filters, and a vector of terms takes `term_cycles`.
    """

    extents: Mapping[str, int]
    batch: Sequence[str]
    pixels: Sequence[str]
    filters: Sequence[str]
    taps: Sequence[str]
    image: WindowOperand
    weights: Sequence[WindowOperand]
    others: Sequence[WindowOperand]
    """Those that the epilogue reads."""
    results: Sequence[WindowOperand]
    epilogue_cycles: float
    mac: MatrixInstruction | None = None
    term_cycles: float = 0

    @property
    def parallel(self) -> list[str]:
        return [*self.batch, *self.pixels, *self.filters]


class Share(NamedTuple):
    """So many cores of a row, or of a column, take neighbouring tiles of a loop."""

    loop: str
    cores: int


class WindowTiling(NamedTuple):
    """A core finishes a tile of these `sizes` at a time.

    A `patch` of the image, with so many of each tap, comes to L1 at once. Its terms are combined
    in steps of the sizes `step`. If the patch has one tap, the DMA makes the windows.
    """

    sizes: Mapping[str, int]
    columns: Share
    rows: Share
    patch: Mapping[str, int]
    step: Mapping[str, int]

    def cores_along(self, loop: str) -> int:
        return math.prod(x.cores for x in (self.columns, self.rows) if x.loop == loop)


class WindowBox(NamedTuple):
    """What one core gets or gives of an operand at once."""

    axes: Sequence[PatchAxis]
    size: int

    @staticmethod
    def of(operand: WindowOperand, sizes: Mapping[str, int], *, widened: bool) -> "WindowBox":
        axes = patch_axes(
            [PatchAxis.of(loop, stride, sizes.get(loop, 1)) for loop, stride in index.items()]
            for index in operand.indices
        )
        if widened:
            axes = in_whole_words(axes, operand.start, WORD_BYTES // operand.size)
        return WindowBox(axes, operand.size)

    @property
    def elements(self) -> int:
        return math.prod(axis.length for axis in self.axes)

    @property
    def bytes(self) -> int:
        return self.elements * self.size

    @property
    def strided(self) -> Sequence[PatchAxis]:
        """The axes along which its runs follow each other."""
        return self.axes[: len(self.axes) - contiguous_axes(self.axes)]

    @property
    def run(self) -> int:
        """In bytes."""
        return self.bytes // math.prod(axis.length for axis in self.strided)


class _Message(NamedTuple):
    operand: WindowOperand
    box: WindowBox
    times: int
    on_column: bool
    boxes: int
    """Side by side in the stream: one, or one for each core of a column."""


@dataclass(frozen=True)
class TiledWindows:
    """All that does not depend on the overlay is worked out once."""

    problem: WindowProblem
    tiling: WindowTiling
    npu: Npu

    def _count(self, loops: Sequence[str], sizes: Mapping[str, int]) -> int:
        return math.prod(sizes[loop] for loop in loops)

    @cached_property
    def rounds(self) -> int:
        """The tiles of the busiest core."""
        extents, tiling = self.problem.extents, self.tiling
        tiles = tiling.sizes.items()
        return math.prod(ceil_div(extents[x], size * tiling.cores_along(x)) for x, size in tiles)

    @cached_property
    def _patches(self) -> int:
        sizes = self.tiling.patch.items()
        return self.rounds * math.prod(ceil_div(self.problem.extents[x], n) for x, n in sizes)

    @cached_property
    def _steps(self) -> int:
        patch, step = self.tiling.patch, self.tiling.step
        return self._patches * math.prod(patch[loop] // step[loop] for loop in patch)

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        """The pixels, terms and filters of a step, in whole instructions."""
        problem, sizes = self.problem, {**self.tiling.sizes, **self.tiling.step}
        r, s, t = problem.mac.shape if problem.mac else (1, 1, 1)
        m, k, n = (self._count(x, sizes) for x in (problem.pixels, problem.taps, problem.filters))
        return round_up(m, r), round_up(k, s), round_up(n, t)

    def _message(self, operand: WindowOperand, taps: Mapping[str, int], times: int) -> _Message:
        tiling, is_patch = self.tiling, bool(taps) and not operand.is_constant
        box = WindowBox.of(operand, {**tiling.sizes, **taps}, widened=is_patch)
        on_column, by_row = (x.loop in operand.strides for x in (tiling.columns, tiling.rows))
        return _Message(
            operand, box, times, on_column, tiling.rows.cores if on_column and by_row else 1
        )

    @cached_property
    def _image(self) -> _Message:
        return self._message(self.problem.image, self.tiling.patch, self._patches)

    @cached_property
    def _weights(self) -> list[_Message]:
        return [self._message(x, self.tiling.step, self._steps) for x in self.problem.weights]

    @cached_property
    def _others(self) -> list[_Message]:
        return [self._message(x, {}, self.rounds) for x in self.problem.others]

    @cached_property
    def _results(self) -> list[_Message]:
        return [self._message(x, {}, self.rounds) for x in self.problem.results]

    @cached_property
    def _inputs(self) -> list[_Message]:
        return [self._image, *self._weights, *self._others]

    @cached_property
    def is_aligned(self) -> bool:
        """Whether each run of each box is whole words."""
        return all(
            offset * x.operand.size % WORD_BYTES == 0
            for x in (*self._inputs, *self._results)
            if not x.operand.is_constant and x.operand.size < WORD_BYTES
            for offset in self._offsets(x)
        )

    def _offsets(self, message: _Message) -> Iterator[int]:
        """In elements: where runs start and end, and how far they are apart."""
        box, tiling, operand = message.box, self.tiling, message.operand
        yield operand.start + sum(axis.first for axis in box.axes)
        yield box.run // box.size
        yield from (axis.step for axis in box.strided)
        taps = tiling.patch if message is self._image else tiling.step
        for loop, stride in operand.strides.items():
            if (size := tiling.sizes.get(loop) or taps[loop]) < self.problem.extents[loop]:
                yield size * stride
                if message in self._results:
                    yield self.problem.extents[loop] % size * stride

    @cached_property
    def _summing_cycles(self) -> float:
        problem, (m, k, n) = self.problem, self.shape
        loop = self.npu.timing.loop_cycles
        cycles = self.rounds * m * ceil_div(n, _LANES) * (1 + loop)
        for x in self._image, *self._weights:
            if x.operand.cycles:
                last = x.box.axes[-1].length if x.box.axes else 1
                vectors = x.box.elements // last * ceil_div(last, _LANES)
                cycles += x.times * vectors * (x.operand.cycles + loop)
        if not problem.mac:
            return cycles + self._steps * m * k * (
                ceil_div(n, _LANES) * (problem.term_cycles + loop) + loop
            )
        # A store for each row of each block, or for each run of the patch if those are shorter.
        run = min(self._image.box.run // problem.image.size, problem.mac.shape[1])
        windows = m * (
            k / run + (ceil_div(k * problem.mac.input.size, 2 * _VECTOR_BYTES) + 1) * loop
        )
        return cycles + self._steps * (windows + microkernel_cycles(m, k, n, problem.mac, self.npu))

    @cached_property
    def _finishing_cycles(self) -> float:
        m, _, n = self.shape
        each = self.problem.epilogue_cycles + self.npu.timing.loop_cycles
        return self.rounds * m * ceil_div(n, _LANES) * each

    @cached_property
    def _dram_seconds(self) -> tuple[float, float]:
        """To read the inputs and to write the results, without filler."""

        def seconds(message: _Message, cores: int) -> float:
            box, timing = message.box, self.npu.timing
            if message.operand.is_constant:
                return message.times * cores * box.bytes / timing.dram_bytes_per_second
            pitch = box.strided[-1].step * box.size if box.strided else box.run
            runs = Runs(box.run, box.run, pitch)
            return float(service_seconds(timing, message.times * cores * box.bytes, runs))

        columns, rows = self.tiling.columns.cores, self.npu.compute_rows
        reading = (seconds(x, columns * x.boxes if x.on_column else rows) for x in self._inputs)
        return sum(reading), sum(seconds(x, columns * rows) for x in self._results)

    def _object_bytes(self, message: _Message, overlay: Overlay) -> int:
        return overlay.column_bytes if message.on_column else overlay.row_bytes

    def _filled(self, message: _Message, overlay: Overlay) -> int:
        return round_up(message.boxes * message.box.bytes, self._object_bytes(message, overlay))

    def own_bytes(self, overlay: Overlay) -> int:
        """The buffers of the terms are gone before those of the epilogue come."""
        m, k, n = self.shape

        def landing(x: _Message) -> int:
            is_view = self._filled(x, overlay) == self._object_bytes(x, overlay)
            return 0 if is_view or not x.operand.cycles else x.box.bytes

        mac, image = self.problem.mac, self._image
        step = sum(x.box.elements * x.operand.converted_size + landing(x) for x in self._weights)
        step += k * m * mac.input.size if mac else 0
        if mac and (
            self._weights[0].box.elements < k * n
            or self.problem.extents[self.problem.taps[-1]]
            % self.tiling.patch[self.problem.taps[-1]]
        ):
            step += k * n * mac.input.size
        patch = image.box.elements * image.operand.converted_size
        finishing = sum(x.box.bytes for x in (*self._others, *self._results))
        buffers = 2 + 2 * len(self._inputs)
        unaligned = buffers * _VECTOR_BYTES
        return (
            m * n * _ACCUMULATOR_BYTES
            + max(patch + max(landing(image), step), finishing)
            + unaligned
        )

    def _input_traffic(self, overlay: Overlay, *, on_column: bool) -> Traffic:
        messages = [x for x in self._inputs if x.on_column == on_column]
        tasks = 0
        for message in messages:
            if message.operand.is_constant:
                tasks += min(
                    message.times,
                    max((x.times for x in messages if x is not message), default=1),
                    key=int,
                )
                continue
            lengths = [message.boxes] * (message.boxes > 1) + [
                x.length for x in message.box.strided
            ]
            has_filler = self._filled(message, overlay) > message.boxes * message.box.bytes
            tasks += message.times * (_tasks_for(lengths) + has_filler) + _EDGE_TASKS
        size = sum(x.times * self._filled(x, overlay) for x in messages)
        return Traffic(size, tasks, self._filled(messages[0], overlay) if messages else 0)

    def _result_tasks(self, box: WindowBox, size: int) -> int:
        """The MemTile takes an object from each core in turn."""
        cores, objects = self.npu.compute_rows, ceil_div(box.bytes, size)
        lengths, inner = [axis.length for axis in box.strided], box.run
        within: list[int] = []
        while inner < size and lengths:
            within.insert(0, lengths.pop())
            inner *= within[0]
        unit = inner // within[0] if within else 1
        if size % unit or (lengths and inner % size):
            return 2 * cores * objects
        across = [*lengths, *[inner // size] * (inner >= 2 * size)]
        tasks = _tasks_for([*across, cores, *within]) if box.bytes >= size else 0
        return tasks + (2 * cores if box.bytes % size else 0)

    def _tail_tasks(self, box: WindowBox, size: int) -> float:
        """For each stream, of the results that are junk."""
        tiling, tasks = self.tiling, 0.0
        for loop, tile in tiling.sizes.items():
            extent, cores = self.problem.extents[loop], tiling.cores_along(loop)
            if extent % (tile * cores):
                inner = [x.length for x in box.axes if x.members == (loop,)]
                pieces = (
                    box.elements
                    // math.prod(
                        x.length
                        for x in box.axes[
                            max(
                                (n for n, x in enumerate(box.axes) if x.members == (loop,)),
                                default=0,
                            ) :
                        ]
                    )
                    if inner
                    else 1
                )
                share = self.rounds / ceil_div(extent, tile * cores)
                share /= (
                    tiling.columns.cores
                    if tiling.columns.loop == loop and extent % tile and extent > tile * (cores - 1)
                    else 1
                )
                tasks += share * 2 * max(pieces, ceil_div(box.bytes, size))
        idle = self.npu.compute_rows > tiling.rows.cores
        return tasks + idle * self.rounds * 2 * ceil_div(box.bytes, size)

    def seconds(self, overlay: Overlay) -> float:
        """A core waits for what its channels cannot fetch ahead, and for room for its results."""
        npu, timing, size = self.npu, self.npu.timing, overlay.result_bytes
        row, column = (self._input_traffic(overlay, on_column=side) for side in (False, True))
        cycles = self._summing_cycles
        for x in self._inputs:
            filled, one = self._filled(x, overlay), self._object_bytes(x, overlay)
            moving = x.box.bytes / _VECTOR_BYTES if filled > one else 0
            waiting = max(filled - INPUT_DEPTH * one, 0) / timing.stream_bytes_per_cycle
            cycles += x.times * (filled // one * OBJECT_CYCLES + moving + waiting)
        objects = self.rounds * sum(ceil_div(x.box.bytes, size) for x in self._results)
        written = objects * size * npu.compute_rows
        tasks = sum(
            self.rounds * self._result_tasks(x.box, size) + self._tail_tasks(x.box, size)
            for x in self._results
        )
        runs = sum(self.rounds * ceil_div(x.box.bytes, min(x.box.run, size)) for x in self._results)
        reading, writing = self._dram_seconds
        draining = max(
            writing,
            written / timing.stream_bytes_per_cycle / timing.clock_hz,
            runs * npu.compute_rows * timing.shim_write_run_seconds,
            tasks * self.tiling.columns.cores * timing.transfer_seconds,
        )
        cycles += self._finishing_cycles + objects * OBJECT_CYCLES
        busy = max(
            cycles / timing.clock_hz + draining, float(mixed_seconds(timing, reading, writing))
        )
        work = PhaseWork(
            busy * timing.clock_hz, row, column, Traffic(written, tasks), self.tiling.columns.cores
        )
        return phase_seconds(work, npu)


def _tasks_for(lengths: Sequence[int]) -> int:
    """For a run that is repeated along axes of these lengths."""
    return math.prod(lengths[: max(len(lengths) + 1 - _TASK_DIMENSIONS, 0)])
