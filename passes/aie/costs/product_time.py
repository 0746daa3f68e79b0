"""The memory and the time of a product of many rows on an overlay, for one tile, as plain maths.

The axes are called `i`, `j` and `k`, as the loops over M, N and K are.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ....dialects.program.npu_overlay import INPUT_DEPTH, JOIN_DEPTH, Overlay
from ....support.devices.npu import MatrixInstruction, Npu
from ....support.maths.shapes import ceil_div, round_up
from ....support.python.lazy import cached_property
from .dram_time import Runs, mixed_seconds, service_seconds
from .overlay_time import OBJECT_CYCLES, PhaseWork, Traffic, phase_seconds
from .products import microkernel_cycles

LANES = 16  # Of a vector of accumulators.
_MOVED_BYTES = 64  # In a cycle, by a plain copy in a core.
_BLOCKING_CYCLES = 9 / 64  # For each element that is moved into blocks: 8 in a cycle, and a loop.
_TASK_DIMENSIONS, _MOST_REPEATS = 3, 64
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

    @property
    def order(self) -> str:
        """Of the loops over a core's tiles."""
        return "ji" if self.kept == "b" else "ij"

    def level_of(self, other: ProductOperand) -> str:
        """The loop in which an operand of the epilogue comes: `strip`, or one of `order`."""
        outer, inner = self.order
        if len(other.axes) == 2:
            return "strip"
        return inner if other.axes == inner and not self.kept else outer


class Spread(NamedTuple):
    """So many cores share an axis, and each takes so many tiles of it."""

    cores: int
    tiles: int


def spread_of(extent: int, tile: int, cores: int) -> Spread:
    """The fewest cores that need no more tiles than all would."""
    tiles = ceil_div(extent, tile * cores)
    return Spread(ceil_div(extent, tile * tiles), tiles)


class _Message(NamedTuple):
    """`box` is in bytes. `loops` are those around its copy, innermost first, with their trips."""

    operand: ProductOperand
    box: int
    run: int
    loops: dict[str, int]
    on_column: bool
    cores: int = 1
    """Of a column, that each have a box of their own."""

    @property
    def count(self) -> int:
        return math.prod(self.loops.values())


@dataclass(frozen=True)
class TiledProduct:
    problem: ManyRows
    tile: CoreTile
    overlay: Overlay
    npu: Npu

    @cached_property
    def spreads(self) -> dict[str, Spread]:
        problem, tile, sides = self.problem, self.tile, (self.npu.compute_rows, self.npu.columns)
        along_m, along_n = sides[::-1] if tile.swapped else sides
        return {
            "i": spread_of(problem.m, tile.m, along_m),
            "j": spread_of(problem.n, tile.n, along_n),
        }

    @property
    def column_axis(self) -> str:
        return "i" if self.tile.swapped else "j"

    @property
    def row_axis(self) -> str:
        return "j" if self.tile.swapped else "i"

    @cached_property
    def _loops(self) -> dict[str, int]:
        outer, inner = self.tile.order
        tiles = {inner: self.spreads[inner].tiles, outer: self.spreads[outer].tiles}
        return {**tiles, "batch": self.problem.batch}

    @cached_property
    def _tiles(self) -> int:
        return math.prod(self._loops.values())

    def _message(self, operand: ProductOperand, loops: dict[str, int], **box: int) -> _Message:
        problem, tile = self.problem, self.tile
        sizes = {"i": tile.m, "j": tile.n, "k": tile.k} | box
        extents = [sizes[axis] for axis in operand.axes] or [1]
        if not operand.in_words and len(extents) > 1:
            extents[-1] = {"i": problem.m, "j": problem.n, "k": problem.k}[operand.axes[-1]]
        size, run = math.prod(extents) * operand.size, min(extents[-1], operand.run) * operand.size
        cores = self.npu.compute_rows if set(operand.axes) == {"i", "j"} else 1
        on_column = self.column_axis in operand.axes
        return _Message(
            operand, size, size if run == operand.pitch else run, loops, on_column, cores
        )

    @cached_property
    def _factors(self) -> list[_Message]:
        steps, (_, *outer) = {"k": ceil_div(self.problem.k, self.tile.k)}, self._loops.items()
        return [
            self._message(operand, steps | (dict(outer) if name == self.tile.kept else self._loops))
            for name, operand in (("a", self.problem.a), ("b", self.problem.b))
        ]

    def _in_strips(self, operand: ProductOperand) -> _Message:
        strips = {"strip": self.tile.m // self.tile.strip}
        return self._message(operand, strips | self._loops, i=self.tile.strip)

    @cached_property
    def _others(self) -> list[_Message]:
        (inner, tiles), *outer = self._loops.items()
        whole = {inner: tiles * (self.tile.m if inner == "i" else self.tile.n)}
        messages: list[_Message] = []
        for operand in self.problem.others:
            if (level := self.tile.level_of(operand)) == "strip":
                messages.append(self._in_strips(operand))
            elif level == inner:
                messages.append(self._message(operand, self._loops))
            else:
                messages.append(self._message(operand, dict(outer), **whole))
        return messages

    @cached_property
    def _results(self) -> list[_Message]:
        return list(map(self._in_strips, self.problem.results))

    def _object_bytes(self, message: _Message) -> int:
        return self.overlay.column_bytes if message.on_column else self.overlay.row_bytes

    def _objects(self, message: _Message) -> int:
        return ceil_div(message.box * message.cores, self._object_bytes(message))

    def _filled(self, message: _Message) -> int:
        return self._objects(message) * self._object_bytes(message)

    @cached_property
    def own_bytes(self) -> int:
        """The buffers of the sums are gone before those of the epilogue come."""
        tile, mac = self.tile, self.problem.mac
        lasting = tile.m * tile.n * mac.accumulator.size
        summing, landing = 0, 0
        for name, side, message in zip("ab", (tile.m, tile.n), self._factors, strict=True):
            is_one, packed = self._objects(message) == 1, side * tile.k * mac.input.size
            if name == tile.kept:
                lasting += packed * message.loops["k"]
            elif not (self._is_plain(message) and is_one):
                summing += packed
            landing += 0 if message.operand.in_words else packed
            landing += 0 if is_one or self._is_plain(message) else message.box
        lasting += sum(x.box for x in self._others if "strip" not in x.loops)
        finishing = sum(x.box for x in self._others if "strip" in x.loops)
        for result in self._results:
            is_plain = result.operand.axes == "ij" and result.operand.in_words
            finishing += result.box if is_plain else 2 * result.box
        return lasting + max(summing + landing, finishing)

    def _is_plain(self, factor: _Message) -> bool:
        """Whether it comes as the instruction needs it."""
        operand = factor.operand
        return operand.is_constant and not operand.cycles and self.problem.k % self.tile.k == 0

    def _packing_cycles(self, factor: _Message) -> float:
        objects, operand = self._objects(factor), factor.operand
        cycles = objects * OBJECT_CYCLES + (factor.box / _MOVED_BYTES if objects > 1 else 0)
        each = 0 if self._is_plain(factor) else max(operand.cycles, _BLOCKING_CYCLES)
        return cycles + factor.box / operand.size * each

    @cached_property
    def _summing_cycles(self) -> float:
        tile, problem = self.tile, self.problem
        steps = self._tiles * ceil_div(problem.k, tile.k)
        products = steps * microkernel_cycles(tile.m, tile.k, tile.n, problem.mac, self.npu)
        zeros = self._tiles * tile.m * tile.n * 2 / LANES
        return products + zeros + sum(x.count * self._packing_cycles(x) for x in self._factors)

    @cached_property
    def _finishing_cycles(self) -> float:
        tile, size = self.tile, self.overlay.result_bytes
        cycles = self._tiles * tile.m * round_up(tile.n, LANES) * self.problem.cycles
        for x in self._others:
            cycles += x.count * (self._objects(x) * OBJECT_CYCLES + x.box / _MOVED_BYTES)
        for x in self._results:
            turning = 0 if x.operand.axes == "ij" else x.box / x.operand.size * _BLOCKING_CYCLES
            cycles += x.count * (
                ceil_div(x.box, size) * OBJECT_CYCLES + x.box / _MOVED_BYTES + turning
            )
        return cycles

    def _input_traffic(self, messages: Sequence[_Message]) -> Traffic:
        tasks = 1 if any(x.operand.is_constant for x in messages) else 0
        for message in (x for x in messages if not x.operand.is_constant):
            others = [x for x in messages if x is not message]
            if self._filled(message) != message.box * message.cores:
                own = 2 * message.count
            else:
                own = _tasks(message, others, _box_dimensions(message))
            is_between_constants = any(x.operand.is_constant for x in others)
            tasks += own + (min(own, self._tiles) if is_between_constants else 0)
        size = sum(x.count * self._filled(x) for x in messages)
        return Traffic(size, tasks, max(map(self._filled, messages[:1]), default=0))

    def _result_tasks(self, result: _Message) -> int:
        size = self.overlay.result_bytes
        if result.box % size:
            return _TASKS_FOR_FILLER * result.count
        objects = result.box // size
        if size % result.run and result.run % size:
            return _TASKS_FOR_FILLER * result.count * objects
        is_in_order = (
            result.operand.axes == "ij" and result.run >= self.tile.n * result.operand.size
        )
        if is_in_order:  # The objects of one strip go on where those of the last have ended.
            objects, result = (
                1,
                result._replace(loops=result.loops | {"strip": result.loops["strip"] * objects}),
            )
        dimensions = (2 if result.run < size else 1) + 1 + (objects > 1)
        return _tasks(
            result, [x for x in self._results if x.operand is not result.operand], dimensions
        )

    @property
    def _columns(self) -> int:
        return self.spreads[self.column_axis].cores

    def _dram_seconds(self, message: _Message) -> float:
        """DRAM joins the runs of different channels that lie end to end."""
        operand, run, timing = message.operand, message.run, self.npu.timing
        streams = self._columns if message.on_column else self.npu.compute_rows
        if operand.is_constant:
            return message.count * self._filled(message) * streams / timing.dram_bytes_per_second
        is_shared = operand.axes[-1:] == (self.column_axis if message.on_column else self.row_axis)
        runs = Runs(
            run, min(run * streams, max(operand.pitch, run)) if is_shared else run, operand.pitch
        )
        size = message.count * message.box * message.cores * streams
        return float(service_seconds(timing, size, runs))

    @property
    def fits(self) -> bool:
        return self.own_bytes <= self.overlay.own_bytes(self.npu)

    @cached_property
    def seconds(self) -> float:
        return phase_seconds(self.work, self.npu)

    @property
    def busy_seconds(self) -> float:
        """Without what the start and the end of any kernel take at least."""
        return self.seconds - self.npu.timing.startup_seconds

    @cached_property
    def work(self) -> PhaseWork:
        """Its `cycles` include those in which a core waits."""
        inputs, size = [*self._factors, *self._others], self.overlay.result_bytes
        row = self._input_traffic([x for x in inputs if not x.on_column])
        column = self._input_traffic([x for x in inputs if x.on_column])
        written = sum(x.count * round_up(x.box, size) * x.cores for x in self._results)
        tasks = sum(map(self._result_tasks, self._results))
        results = Traffic(written, tasks, size * self.npu.compute_rows)
        cycles = self._busy_seconds(row, column, results) * self.npu.timing.clock_hz
        return PhaseWork(cycles, row, column, results, self._columns)

    def _busy_seconds(self, row: Traffic, column: Traffic, results: Traffic) -> float:
        """Sums and epilogues take turns, and the channels run only a few objects ahead or behind."""
        timing, overlay, tiles = self.npu.timing, self.overlay, self._tiles
        rate = timing.stream_bytes_per_cycle * timing.clock_hz
        between = timing.task_gap_seconds + timing.dram_latency_seconds
        reading = sum(map(self._dram_seconds, [*self._factors, *self._others]))
        writing = sum(map(self._dram_seconds, self._results))
        streaming = max(x.bytes for x in (row, column)) / (rate * timing.shim_read_efficiency)
        feeding = max(reading, streaming) + max(row.tasks, column.tasks) * between
        runs = sum(x.count * x.cores * x.box / self._written_run(x) for x in self._results)
        draining = max(writing, results.bytes / rate, runs * timing.shim_write_run_seconds)
        draining += results.tasks * between
        summing = self._summing_cycles / timing.clock_hz
        finishing = self._finishing_cycles / timing.clock_hz

        size = overlay.row_bytes if row.bytes > column.bytes else overlay.column_bytes
        ahead = min((tiles - 1) * INPUT_DEPTH * size / rate, finishing)
        first = max(summing, feeding - ahead)
        buffered = (overlay.result_depth + JOIN_DEPTH) * results.first_bytes / results.bytes
        behind = (tiles - 1) * min(draining * buffered, first / tiles)
        in_turns = first + max(finishing, draining - behind)
        return max(in_turns, float(mixed_seconds(timing, reading, writing)))

    def _written_run(self, result: _Message) -> int:
        """The objects of a column's cores join if each is one row of a tile."""
        size = self.overlay.result_bytes
        is_joined = result.run == size and result.operand.axes[-1] != self.column_axis
        return size * result.cores if is_joined else min(result.run, size)


def _box_dimensions(message: _Message) -> int:
    return (1 if message.run == message.box else 2) + (message.cores > 1)


def _tasks(message: _Message, others: Sequence[_Message], dimensions: int) -> int:
    """Its loops fold into a task, from the inside, up to one that another message is in too."""
    tasks, is_folding = 1, True
    for loop, trips in message.loops.items():
        is_folding = is_folding and not any(loop in other.loops for other in others)
        moves = loop in ("strip", "batch") or loop in message.operand.axes
        if not is_folding:
            tasks *= trips
        elif trips > 1 and moves and dimensions < _TASK_DIMENSIONS:
            dimensions += 1
        elif trips > 1:
            tasks, is_folding = (
                ceil_div(trips, _MOST_REPEATS) if dimensions <= _TASK_DIMENSIONS else trips,
                False,
            )
    return tasks
