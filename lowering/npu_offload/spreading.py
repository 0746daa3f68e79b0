"""How to spread the independent iterations of a kernel over the cores, as plain maths.

A core takes a block of them at a time: all of the innermost loops, and a part of the next. What
remains of one loop goes across the columns, and of one across the rows. Nothing is padded, so each
of those numbers is a divisor.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from ...passes.aie.costs.dram_time import mixed_seconds, read_cycles, write_cycles
from ...support.devices.npu import WORD_BYTES, Npu
from ...support.maths.shapes import ceil_div, round_up
from ..tile_to_aie import Room

_MOST_TRANSFERS = 1 << 15  # Beyond this a runtime sequence takes too long to compile.
_SLACK_BYTES = 512  # Of L1, for alignment and for the core's counters.
_CONTROL_CYCLES = 40  # Of a core's locks and counters, for each object.


class SweptOperand(NamedTuple):
    """One iteration touches `size` bytes, which depend on the loops at these positions."""

    loops: frozenset[int]
    size: int
    is_result: bool


@dataclass(frozen=True)
class LoopSweep:
    """`cycles` is what one core would take for all iterations, and `scratch` its own bytes."""

    extents: tuple[int, ...]
    operands: Sequence[SweptOperand]
    cycles: float
    scratch: int


class Share(NamedTuple):
    loop: int
    cores: int


@dataclass(frozen=True)
class Spread:
    """A block has `block` iterations of the loop at `cut`, and all of those within it."""

    cut: int
    block: int
    columns: Share
    rows: Share

    def steps(self, sweep: LoopSweep) -> list[int]:
        """What is left of each loop up to the cut, for a core to run one after another."""
        left = [*sweep.extents[: self.cut], sweep.extents[self.cut] // self.block]
        for loop, cores in (self.columns, self.rows):
            left[loop] //= cores
        return left

    def bytes_of(self, operand: SweptOperand, sweep: LoopSweep) -> int:
        inside = [*[1] * self.cut, self.block, *sweep.extents[self.cut + 1 :]]
        return operand.size * math.prod(inside[loop] for loop in operand.loops)

    def level_of(self, operand: SweptOperand, sweep: LoopSweep) -> int:
        """How many loops of steps are around its copy."""
        steps = self.steps(sweep)
        moving = (n + 1 for n in operand.loops if n <= self.cut and steps[n] > 1)
        return len(steps) if operand.is_result else max(moving, default=0)


def _divisors(extent: int, most: int) -> list[int]:
    return [n for n in range(1, min(extent, most) + 1) if extent % n == 0]


def _spreads(extents: Sequence[int], columns: int, rows: int, most: int) -> Iterator[Spread]:
    """For each block, one that has the most cores."""
    for cut, extent in enumerate(extents):
        for block in _divisors(extent, most // math.prod(extents[cut + 1 :])):
            left = [*extents[:cut], extent // block]
            pairs = (
                (
                    Share(a, across),
                    Share(b, _divisors(left[b] // across if a == b else left[b], rows)[-1]),
                )
                for a, b in product(range(cut + 1), repeat=2)
                for across in _divisors(left[a], columns)
            )
            yield Spread(
                cut, block, *max(pairs, key=lambda x: (x[0].cores * x[1].cores, x[0].cores))
            )


class _Traffic(NamedTuple):
    """An operand's, on a column's `channel`: `iterations` times `size` bytes, in `pieces`."""

    channel: int
    iterations: int
    size: int
    pieces: int
    copied: int
    """The bytes that a core copies in each iteration, if its channel is multiplexed."""
    held: int
    """Its bytes of L1."""


def _traffic(sweep: LoopSweep, spread: Spread, room: Room | None) -> Iterator[_Traffic]:
    sizes = [spread.bytes_of(operand, sweep) for operand in sweep.operands]
    iterations = [
        math.prod(spread.steps(sweep)[: spread.level_of(x, sweep)]) for x in sweep.operands
    ]
    arriving = [n for n, operand in enumerate(sweep.operands) if not operand.is_result]
    with_fifos = sorted(arriving, key=lambda n: (iterations[n], sizes[n]))[-2:]
    for n, (operand, size) in enumerate(zip(sweep.operands, sizes, strict=True)):
        if room and operand.is_result:
            sent = round_up(size, room.load_out)
            yield _Traffic(
                -1, iterations[n], room.rows * sent, room.rows * ceil_div(sent, size), sent, size
            )
        elif room or not (operand.is_result or n in with_fifos):
            load = room.load_in if room else sizes[with_fifos[-1]]
            cores = spread.rows.cores if spread.rows.loop in operand.loops else 1
            sent = round_up(cores * size, load)
            yield _Traffic(
                with_fifos[-1], iterations[n], sent, 2 if sent > cores * size else 1, sent, size
            )
        else:
            yield _Traffic(n, iterations[n], size, 1, 0, 2 * size)


def _seconds(sweep: LoopSweep, spread: Spread, room: Room | None, most: int, npu: Npu) -> float:
    """That of the busiest of cores, streams, DRAM and commands. Infinite if it does not fit."""
    timing, columns, flows = npu.timing, spread.columns.cores, list(_traffic(sweep, spread, room))
    rate = timing.stream_bytes_per_cycle
    between_tasks = (timing.task_gap_seconds + timing.dram_latency_seconds) * timing.clock_hz
    # Only a multiplexed channel needs commands in each iteration, and its repeats need none.
    transfers = columns * sum(
        x.iterations * min(x.pieces, 2 * spread.rows.cores) for x in flows if x.copied
    )
    needed = sweep.scratch + _SLACK_BYTES + sum(x.held for x in flows)
    is_in_words = all(spread.bytes_of(x, sweep) % WORD_BYTES == 0 for x in sweep.operands)
    if needed > most or transfers > _MOST_TRANSFERS or not is_in_words:
        return math.inf
    core = sweep.cycles / columns / spread.rows.cores
    core += sum(x.iterations * (_CONTROL_CYCLES + x.copied / rate) for x in flows)
    streams, ends, dram = defaultdict[int, float](float), 0.0, {False: 0.0, True: 0.0}
    for operand, flow in zip(sweep.operands, flows, strict=True):
        once = read_cycles(timing, flow.size)
        if operand.is_result:
            once = float(write_cycles(timing, flow.size, flow.size))
        once += between_tasks * min(flow.pieces, 2 * spread.rows.cores) if flow.copied else 0
        streams[flow.channel] += flow.iterations * once
        ends += once
        moved = columns * flow.iterations * flow.size
        dram[operand.is_result] += moved / timing.dram_bytes_per_second
    busiest = max(
        max(core, *streams.values()) / timing.clock_hz,
        mixed_seconds(timing, reads=dram[False], writes=dram[True]),
        transfers * timing.transfer_seconds,
    )
    commands = columns * len(flows) * (timing.bd_write_seconds + timing.push_seconds)
    start = timing.dispatch_seconds + commands + timing.startup_seconds
    return start + ends / timing.clock_hz + float(busiest)


def ranked_spreads(
    sweep: LoopSweep, npu: Npu, room: Room | None = None, reserved: int = 0
) -> list[tuple[float, Spread]]:
    """With their estimated seconds, the fastest first.

    Without `room` in another configuration, one core in each column has its own FIFOs from DRAM,
    and leaves `reserved` bytes of L1 free.
    """
    most = room.free_bytes if room else npu.tiles["compute"].usable_bytes - reserved
    shape = (room.columns, room.rows) if room else (npu.columns, 1)
    timed = (
        (_seconds(sweep, x, room, most, npu), x) for x in _spreads(sweep.extents, *shape, most)
    )
    return sorted((each for each in timed if each[0] < math.inf), key=lambda each: each[0])
