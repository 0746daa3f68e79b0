"""The memory and the time that a product of many rows takes with one tile, as plain maths."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ....dialects.program.npu_overlay import INPUT_DEPTH, JOIN_DEPTH
from ....support.devices.npu import NpuTiming
from ....support.maths.shapes import round_up
from ....support.python.lazy import cached_property
from .dram_time import Runs, mixed_seconds, read_cycles, service_seconds
from .overlay_time import LANES, OBJECT_CYCLES, PhaseWork, Traffic, phase_seconds
from .product_tiles import CoreTile, ManyRows, ProductMessages, ProductOperand, TileMessage
from .products import microkernel_cycles

_ALIGNMENT_BYTES = 256  # What the alignment of a core's buffers may waste.
_MOVED_BYTES = 64  # In a cycle, by a plain copy in a core.
_BLOCKING_CYCLES = 9 / 64  # For each element that moves into blocks: 8 in a cycle, and a loop.


def least_bytes(problem: ManyRows, tile: CoreTile) -> int:
    """A quick lower bound of what a core needs: the sums, and the factors that it lays out."""
    size = tile.m * tile.n * problem.mac.accumulator.size
    for name, operand, side in ("a", problem.a, tile.m), ("b", problem.b, tile.n):
        if name == tile.kept:
            size += side * problem.k * problem.mac.input.size
        elif not operand.is_constant:
            size += side * tile.k * problem.mac.input.size
    return size


@dataclass(frozen=True)
class TiledProduct(ProductMessages):
    @cached_property
    def own_bytes(self) -> int:
        """The factors' buffers are gone before those of the epilogue come."""
        tile, mac = self.tile, self.problem.mac
        lasting, summing = tile.m * tile.n * mac.accumulator.size, 0
        for (name, message), side in zip(self.factors.items(), (tile.m, tile.n), strict=True):
            packed, is_plain = side * tile.k * mac.input.size, self.is_plain(message.operand)
            if name == tile.kept:
                lasting += packed * self.steps
            elif not is_plain or message.objects > 1:
                summing += packed
            if not is_plain and (message.objects > 1 or not message.operand.in_words):
                summing += message.box
            if not message.operand.in_words:
                summing += side * tile.k * message.operand.size
        if (scratch := self.problem.prologue_bytes) is not None:
            summing += scratch + self.group * self.problem.k * mac.input.size
        lasting += sum(x.box for x in self.others if "strip" not in x.loops)
        finishing = sum(x.box for x in self.others if "strip" in x.loops)
        for result in self.results:
            is_plain = result.operand.axes == "ij" and result.operand.in_words
            finishing += result.box if is_plain else 3 * result.box
        return lasting + max(summing, finishing)

    def is_plain(self, operand: ProductOperand) -> bool:
        """Whether a factor comes as the instruction needs it."""
        return operand.is_constant and not operand.cycles and self.problem.k % self.tile.k == 0

    @property
    def fits(self) -> bool:
        return self.own_bytes + _ALIGNMENT_BYTES <= self.overlay.own_bytes(self.npu)

    @cached_property
    def seconds(self) -> float:
        return phase_seconds(self.work, self.npu)

    @property
    def least_seconds(self) -> float:
        """A lower bound of `seconds` from its results alone, which holds for any depth."""
        nothing = Traffic()
        work = PhaseWork(0, nothing, nothing, self._result_traffic, self._columns)
        return phase_seconds(work, self.npu)

    @cached_property
    def _result_traffic(self) -> Traffic:
        return Traffic(
            sum(x.times * x.filled for x in self.results),
            sum(map(self.result_tasks, self.results)),
            self.overlay.result_bytes * self.npu.compute_rows,
        )

    @cached_property
    def work(self) -> PhaseWork:
        """Its `cycles` include those in which a core waits."""
        inputs = [*self.factors.values(), *self.others]
        row = self._traffic([x for x in inputs if not x.on_column])
        column = self._traffic([x for x in inputs if x.on_column])
        results, timing = self._result_traffic, self.npu.timing
        both_ways = mixed_seconds(timing, self._in_dram(inputs), self._in_dram(self.results))
        busy = max(self._core_seconds(max(row.tasks, column.tasks)), float(both_ways))
        return PhaseWork(busy * timing.clock_hz, row, column, results, self._columns)

    @property
    def _columns(self) -> int:
        return self.spreads[self.tile.across[1]].cores

    def _traffic(self, messages: Sequence[TileMessage]) -> Traffic:
        size = sum(x.times * x.filled for x in messages)
        return Traffic(size, self.input_tasks(messages), messages[0].object_bytes)

    def _core_seconds(self, input_tasks: float) -> float:
        """A core takes what it keeps, and then sums and finishes tile after tile.

        Its inputs run only a few objects ahead of it, and its results a few behind.
        """
        tile, timing, tiles, steps = self.tile, self.npu.timing, self.tiles, self.steps
        kept = [x for name, x in self.factors.items() if name == tile.kept]
        kept += [x for x in self.others if "strip" not in x.loops]
        passing = [x for name, x in self.factors.items() if name != tile.kept]
        strips = [x for x in self.others if "strip" in x.loops]

        one_step = microkernel_cycles(tile.m, tile.k, tile.n, self.problem.mac, self.npu)
        clearing = tiles * tile.m * tile.n * 2 / LANES
        summing = self._in_core(passing, tiles * steps * one_step + clearing)
        epilogue = tiles * tile.m * round_up(tile.n, LANES) * self.problem.cycles
        finishing = max(self._in_core([*strips, *self.results], epilogue), self._feeding(strips))
        feeding = self._feeding(passing) + self._gaps(input_tasks)
        prefetched = min(INPUT_DEPTH / (x.objects * steps) for x in passing)
        ahead = (tiles - 1) / tiles * min(feeding * prefetched, finishing)
        keeping = max(self._in_core(kept, 0), self._feeding(kept))
        until_summed = max(summing, feeding - ahead) + keeping

        results, draining = self._result_traffic, self._draining()
        buffered = (self.overlay.result_depth + JOIN_DEPTH) * results.first_bytes / results.bytes
        behind = (tiles - 1) * min(draining * buffered, until_summed / tiles)
        # Tasks beyond a channel's queue are issued only while the results leave.
        late = max(results.tasks - self.npu.queue_depth, 0) * self._columns
        return until_summed + max(finishing, draining - behind) + late * timing.transfer_seconds

    def _gaps(self, tasks: float) -> float:
        """The seconds between so many tasks of one channel."""
        timing = self.npu.timing
        return (tasks - 1) * (timing.task_gap_seconds + timing.dram_latency_seconds)

    def _draining(self) -> float:
        """The seconds in which the results leave, if they never wait for a core."""
        results, timing = self._result_traffic, self.npu.timing
        runs = sum(x.times * x.box * x.boxes / self._written_run(x) for x in self.results)
        streaming = results.bytes / (timing.stream_bytes_per_cycle * timing.clock_hz)
        moving = max(self._in_dram(self.results), streaming, runs * timing.shim_write_run_seconds)
        return moving + self._gaps(results.tasks)

    def _in_core(self, messages: Iterable[TileMessage], cycles: float) -> float:
        """These cycles, and a core's work for the messages. It waits for all but two objects."""
        waiting = 0.0
        for x in messages:
            moving = x.box / _MOVED_BYTES if x.objects > 1 else 0
            each = 0.0
            if "k" in x.loops and not self.is_plain(x.operand):
                each = max(x.operand.cycles, _BLOCKING_CYCLES)
            elif "group" in x.loops:
                each = x.operand.cycles + 2 * _BLOCKING_CYCLES
            elif "strip" in x.loops and x.operand.axes != "ij":
                each = _BLOCKING_CYCLES
            cycles += x.times * (x.objects * OBJECT_CYCLES + moving + x.box / x.operand.size * each)
            if x.objects > INPUT_DEPTH and not x.is_result:
                waiting += self._feeding([x]) * (1 - INPUT_DEPTH / x.objects)
        return cycles / self.npu.timing.clock_hz + waiting

    def _feeding(self, inputs: Sequence[TileMessage]) -> float:
        sides = (sum(x.times * x.filled for x in inputs if x.on_column == y) for y in (False, True))
        timing = self.npu.timing
        return max(read_cycles(timing, max(sides)) / timing.clock_hz, self._in_dram(inputs))

    def _in_dram(self, messages: Iterable[TileMessage]) -> float:
        """DRAM joins the runs of different streams that lie end to end."""
        timing, seconds = self.npu.timing, 0.0
        for x in messages:
            streams = self._columns if x.on_column else self.npu.compute_rows
            size = x.times * x.filled * streams
            if x.operand.is_constant:
                seconds += size / timing.dram_bytes_per_second
                continue
            run, pitch = self._written_run(x) if x.is_result else x.run, x.operand.pitch
            is_shared = x.operand.axes[-1:] == self.tile.across[x.on_column]
            joined = min(run * streams, max(pitch, run)) if is_shared else run
            seconds += size * _seconds_per_byte(timing, Runs(run, joined, pitch))
        return seconds

    def _written_run(self, result: TileMessage) -> int:
        """The objects of a column's cores join if each is one row of a tile."""
        size = result.object_bytes
        is_joined = result.run == size and result.operand.axes[-1] == self.tile.across[0]
        return size * result.boxes if is_joined else min(result.run, size)


@functools.lru_cache(maxsize=1024)
def _seconds_per_byte(timing: NpuTiming, runs: Runs) -> float:
    return float(service_seconds(timing, 1, runs))
