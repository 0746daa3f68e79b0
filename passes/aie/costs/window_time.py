"""The memory and the time of a convolution or a pooling on an overlay, as plain maths."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ....dialects.aie.addressing import Dim, merged
from ....dialects.program.npu_overlay import INPUT_DEPTH, JOIN_DEPTH, Overlay
from ....support.devices.npu import WORD_BYTES, Npu
from ....support.maths.shapes import ceil_div, round_up
from ....support.python.lazy import cached_property
from .dram_time import Runs, mixed_seconds, service_seconds
from .overlay_time import LANES, OBJECT_CYCLES, PhaseWork, Traffic, phase_seconds
from .products import microkernel_cycles
from .window_tiling import PatchTiling, WindowBox, WindowOperand, WindowProblem, product_of

_ACCUMULATOR_BYTES = 4
_VECTOR_BYTES = 64
_TASK_DIMENSIONS = 3  # Besides one that repeats the task.


class _Message(NamedTuple):
    operand: WindowOperand
    box: WindowBox
    loops: Mapping[str, Dim]
    """Those around its copy, outermost first, with their strides in bytes."""
    times: int
    on_column: bool
    cores: Dim
    """Of a column, whose boxes lie side by side in the stream."""

    @property
    def bytes(self) -> int:
        return self.cores.size * self.box.bytes

    def in_parts(self, depth: int, terms: int) -> "_Message":
        """Of constants, which come for `depth` of a step's terms at a time, if that is given."""
        if not depth:
            return self
        elements = self.box.elements // terms * depth
        box = self.box._replace(elements=elements, bytes=elements * self.operand.size)
        return self._replace(box=box, times=self.times * ceil_div(terms, depth))

    @property
    def pattern(self) -> list[Dim]:
        """Of its box, in bytes."""
        size = self.operand.size
        return [*(Dim(x.length, x.step * size) for x in self.box.strided), Dim(self.box.run, 1)]


@dataclass(frozen=True)
class TiledWindows:
    """All that does not depend on the overlay is worked out once."""

    problem: WindowProblem
    tiling: PatchTiling
    npu: Npu

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        """The pixels, terms and filters of a step, in whole instructions."""
        problem, sizes = self.problem, {**self.tiling.sizes, **self.tiling.step}
        r, s, t = problem.mac.shape if problem.mac else (1, 1, 1)
        m, k, n = (product_of(sizes, x) for x in (problem.pixels, problem.taps, problem.filters))
        return round_up(m, r), self.tiling.depth or round_up(k, s), round_up(n, t)

    @property
    def _parts(self) -> int:
        """Of a step."""
        return ceil_div(product_of(self.tiling.step), self.shape[1])

    @cached_property
    def _spans(self) -> dict[str, int]:
        """Along each loop, of the tiles of all cores."""
        return {x: size * self.tiling.cores_along(x) for x, size in self.tiling.sizes.items()}

    def _message(self, operand: WindowOperand, taps: Mapping[str, int]) -> _Message:
        tiling, extents, strides = self.tiling, self.problem.extents, operand.strides
        is_patch = bool(taps) and not operand.is_constant
        box = WindowBox.of(operand, {**tiling.sizes, **taps}, widened=is_patch)
        loops = {
            loop: Dim(ceil_div(extents[loop], span), span * strides.get(loop, 0) * operand.size)
            for loop, span in {**self._spans, **taps}.items()
        }
        ((down, rows),) = tiling.rows.items()
        is_one_stream = product_of(tiling.columns) == 1 and down not in strides
        on_column = is_one_stream or any(loop in strides for loop in tiling.columns)
        apart = tiling.sizes[down] * strides.get(down, 0) * operand.size
        cores = Dim(rows if on_column and down in strides else 1, apart)
        times = math.prod(loop.size for loop in loops.values())
        return _Message(operand, box, loops, times, on_column, cores)

    @cached_property
    def _image(self) -> _Message:
        return self._message(self.problem.image, self.tiling.patch)

    @cached_property
    def _weights(self) -> list[_Message]:
        whole = [self._message(x, self.tiling.step) for x in self.problem.weights]
        return [x.in_parts(self.tiling.depth, product_of(self.tiling.step)) for x in whole]

    @cached_property
    def _others(self) -> list[_Message]:
        return [self._message(x, {}) for x in self.problem.others]

    @cached_property
    def _results(self) -> list[_Message]:
        return [self._message(x, {}) for x in self.problem.results]

    @cached_property
    def _inputs(self) -> list[_Message]:
        return [self._image, *self._weights, *self._others]

    @cached_property
    def is_aligned(self) -> bool:
        """Whether each run of each box is whole words."""
        moved = (x for x in (*self._inputs, *self._results) if not x.operand.is_constant)
        return all(offset % WORD_BYTES == 0 for x in moved for offset in self._offsets(x))

    def _offsets(self, message: _Message) -> Iterator[int]:
        """In bytes: where runs start and end, and how far they are apart."""
        box, operand, extents = message.box, message.operand, self.problem.extents
        yield (operand.start + sum(axis.first for axis in box.axes)) * operand.size
        yield box.run
        yield from (axis.step * operand.size for axis in box.strided)
        yield from (loop.stride for loop in message.loops.values() if loop.size > 1)
        for loop, size in self.tiling.sizes.items():
            stride = operand.strides.get(loop, 0) * operand.size
            yield size * stride if size < extents[loop] else 0
            yield extents[loop] % size * stride if message in self._results else 0

    @property
    def _rounds(self) -> int:
        """The tiles of one core."""
        return self._results[0].times

    def _converting_cycles(self, message: _Message) -> float:
        """To convert or pad all its boxes, row by row."""
        box, cycles = message.box, message.operand.cycles
        if not cycles:
            return 0
        row = box.axes[-1].length if box.axes else 1
        vectors = message.times * box.elements // row * ceil_div(row, LANES)
        return vectors * (cycles + self.npu.timing.loop_cycles)

    @property
    def _step_cycles(self) -> float:
        problem, (m, k, n), loop = self.problem, self.shape, self.npu.timing.loop_cycles
        if not problem.mac:
            return m * k * (ceil_div(n, LANES) * (problem.term_cycles + loop) + loop)
        # A store for each row of each block, or a load for each run of the patch if that is more.
        moves = k / min(self._adjacent_terms, problem.mac.shape[1])
        window = moves + ceil_div(k, 2 * LANES) * loop + loop
        return m * window + microkernel_cycles(m, k, n, problem.mac, self.npu)

    @cached_property
    def _computing_cycles(self) -> float:
        """Of one core: to clear the sums, convert the factors, combine the terms, and finish."""
        (m, _, n), tiling, loop = self.shape, self.tiling, self.npu.timing.loop_cycles
        vectors = self._rounds * m * ceil_div(n, LANES)
        clearing, finishing = 1 + loop, self.problem.epilogue_cycles + loop
        converting = sum(map(self._converting_cycles, [self._image, *self._weights]))
        steps = self._image.times * product_of(tiling.patch) // product_of(tiling.step)
        summing = steps * self._parts * self._step_cycles
        return vectors * (clearing + finishing) + converting + summing

    @property
    def _adjacent_terms(self) -> int:
        """Those of a window that lie side by side in the patch."""
        *taps, last = self.tiling.step.values()
        has_all_channels = last == self.problem.extents[self.problem.taps[-1]]
        return last * taps[-1] if taps and has_all_channels else last

    @cached_property
    def _dram_seconds(self) -> tuple[float, float]:
        """To read the inputs that are not constants, and to write the results."""

        def seconds(message: _Message, boxes: int) -> float:
            box, (*outer, _) = message.box, message.pattern
            runs = Runs(box.run, box.run, outer[-1].stride if outer else box.run)
            return float(service_seconds(self.npu.timing, message.times * boxes * box.bytes, runs))

        columns, rows = product_of(self.tiling.columns), self.npu.compute_rows
        inputs = (x for x in self._inputs if not x.operand.is_constant)
        reading = (seconds(x, columns * x.cores.size if x.on_column else rows) for x in inputs)
        return sum(reading), sum(seconds(x, columns * rows) for x in self._results)

    @property
    def _pads_weights(self) -> bool:
        """Whether they need a buffer beside the one that they come to."""
        (_, k, n), problem, tiling = self.shape, self.problem, self.tiling
        has_tail = problem.extents[problem.taps[-1]] % tiling.step[problem.taps[-1]]
        is_short = product_of(tiling.step) % k or product_of(tiling.sizes, problem.filters) < n
        return bool(has_tail or is_short or not problem.weights[0].is_constant)

    def own_bytes(self, overlay: Overlay) -> int:
        """The buffers of the terms are gone before those of the epilogue come."""
        problem, (m, k, n) = self.problem, self.shape

        def landing(x: _Message) -> int:
            is_view = x.bytes <= _object_bytes(x, overlay) and not overlay.window_tile
            return 0 if is_view or not x.operand.cycles else x.box.bytes

        step = sum(x.box.elements * x.operand.converted_size + landing(x) for x in self._weights)
        if problem.mac:
            step += k * (m + (n if self._pads_weights else 0)) * problem.mac.input.size
        patch = self._image.box.elements * problem.image.converted_size
        summing = patch + max(landing(self._image), step)
        finishing = sum(x.box.bytes for x in (*self._others, *self._results))
        alignment = (2 + 2 * len(self._inputs)) * _VECTOR_BYTES
        return m * n * _ACCUMULATOR_BYTES + max(summing, finishing) + alignment

    def _tasks(self, message: _Message, pattern: Sequence[Dim], others: Sequence[_Message]) -> int:
        """Its loops fold into its tasks, but for those that another message is in too."""
        shared = max((len(x.loops) for x in others if x is not message), default=0)
        loops = list(message.loops.values())
        outer = math.prod(loop.size for loop in loops[:shared])
        return outer * _tasks_for([*loops[shared:], *pattern], self.npu)

    def _input_traffic(self, overlay: Overlay, *, on_column: bool) -> Traffic:
        """Constants that follow each other are packed together."""
        messages = [x for x in self._inputs if x.on_column == on_column]
        tasks = 0
        for x in messages:
            pattern = [x.cores, *x.pattern]
            if x.operand.is_constant:
                tasks += min(x.times, max((y.times for y in messages if y is not x), default=1))
            elif x.bytes % _object_bytes(x, overlay):
                tasks += x.times * (_tasks_for(pattern, self.npu) + 1)
            else:
                tasks += self._tasks(x, pattern, messages)
        filled = [round_up(x.bytes, _object_bytes(x, overlay)) for x in messages]
        size = sum(x.times * each for x, each in zip(messages, filled, strict=True))
        return Traffic(size, tasks, filled[0] if filled else 0)

    def _result_tasks(self, result: _Message, size: int) -> float:
        """Of one column. The MemTile takes an object from each core in turn."""
        cores, objects = self.npu.compute_rows, ceil_div(result.box.bytes, size)
        outer, inner = _parted(result.pattern, size)
        if not inner:  # The objects differ in shape, so each has two or three pieces.
            return result.times * cores * objects * (3 if objects > 1 else 2)
        pattern = [*outer, Dim(cores, result.cores.stride), *inner]
        if result.box.bytes % size:
            return result.times * (_tasks_for(pattern, self.npu) + 2 * cores)
        whole = math.prod(
            self.problem.extents[x] // span / result.loops[x].size
            for x, span in self._spans.items()
        )
        if result.cores.size < cores:
            return result.times * 2 * objects
        if whole == 1:
            return self._tasks(result, pattern, self._results)
        return result.times * (_tasks_for(pattern, self.npu) + (1 - whole) * (objects + 1))

    def _receiving_cycles(self, message: _Message, overlay: Overlay) -> float:
        """A core takes each object, and waits for those that its channel cannot fetch ahead."""
        size = _object_bytes(message, overlay)
        objects = ceil_div(message.bytes, size)
        moving = message.box.bytes / _VECTOR_BYTES if objects > 1 else 0
        waiting = max(objects - INPUT_DEPTH, 0) * size / self.npu.timing.stream_bytes_per_cycle
        return message.times * (objects * OBJECT_CYCLES + max(moving, waiting))

    def _sequential_bytes(self, message: _Message, overlay: Overlay) -> int:
        """What all streams read in long runs: packed constants, and the filler of other boxes."""
        filled = round_up(message.bytes, _object_bytes(message, overlay))
        each = filled if message.operand.is_constant else filled - message.bytes
        streams = product_of(self.tiling.columns) if message.on_column else self.npu.compute_rows
        return message.times * each * streams

    def _draining_seconds(self, results: Traffic, size: int) -> float:
        """For objects of this size, by the slowest of DRAM, a stream, its runs and the tasks."""
        timing, (_, writing) = self.npu.timing, self._dram_seconds
        runs = sum(ceil_div(x.box.bytes, min(x.box.run, size)) for x in self._results)
        return max(
            writing,
            results.bytes / timing.stream_bytes_per_cycle / timing.clock_hz,
            self._rounds * runs * self.npu.compute_rows * timing.shim_write_run_seconds,
            results.tasks * product_of(self.tiling.columns) * timing.transfer_seconds,
        )

    def seconds(self, overlay: Overlay) -> float:
        """Draining overlaps with computing only as far as the results' objects are buffered."""
        npu, timing, size, rounds = self.npu, self.npu.timing, overlay.result_bytes, self._rounds
        objects = rounds * sum(ceil_div(x.box.bytes, size) for x in self._results)
        receiving = sum(self._receiving_cycles(x, overlay) for x in self._inputs)
        computing = (self._computing_cycles + receiving + objects * OBJECT_CYCLES) / timing.clock_hz

        tasks = sum(self._result_tasks(x, size) for x in self._results)
        results = Traffic(objects * size * npu.compute_rows, tasks)
        draining = self._draining_seconds(results, size)
        buffered = min((rounds - 1) * (overlay.result_depth + JOIN_DEPTH) / objects, 1 - 1 / rounds)
        overlap = min(draining * buffered, computing * (1 - 1 / rounds))

        reading, writing = self._dram_seconds
        sequential = sum(self._sequential_bytes(x, overlay) for x in self._inputs)
        reading += sequential / timing.dram_bytes_per_second
        busy = max(computing + draining - overlap, float(mixed_seconds(timing, reading, writing)))

        row, column = (self._input_traffic(overlay, on_column=side) for side in (False, True))
        columns = product_of(self.tiling.columns)
        return phase_seconds(PhaseWork(busy * timing.clock_hz, row, column, results, columns), npu)


def _object_bytes(message: _Message, overlay: Overlay) -> int:
    return overlay.column_bytes if message.on_column else overlay.row_bytes


def _parted(pattern: Sequence[Dim], size: int) -> tuple[list[Dim], list[Dim]]:
    """The dimensions over whole objects and those within one. Both empty if the objects differ."""
    unit = 1
    for axis, (length, stride) in reversed(list(enumerate(pattern))):
        part = size // unit
        if size % unit == 0 and length >= part and (length % part == 0 or axis == 0):
            outer = [*pattern[:axis], Dim(length // part, part * stride)]
            return outer, [Dim(part, stride), *pattern[axis + 1 :]]
        unit *= length
    return [], []


def _tasks_for(pattern: Sequence[Dim], npu: Npu) -> int:
    """The fourth dimension repeats a task, and only that may have a stride of 0."""
    dimensions, inner = list(merged(pattern)), 0
    while dimensions and inner < _TASK_DIMENSIONS and dimensions[-1].stride:
        dimensions.pop()
        inner += 1
    *outer, repeats = [1, *(dimension.size for dimension in dimensions)]
    return math.prod(outer) * ceil_div(repeats, npu.max_iteration)
