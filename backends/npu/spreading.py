"""How to spread the independent iterations of a kernel over the cores, as plain maths.

A core takes a block of them at a time: all of the innermost loops, and a part of the next. What
remains of one loop goes across the columns, and of one across the rows. Nothing is padded, so each
of those numbers is a divisor.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from ...lowering.tile_to_aie import Room
from ...support.devices.npu import WORD_BYTES, Npu

_MOST_TRANSFERS = 1 << 15  # Beyond this a runtime sequence takes too long to compile.
_SLACK_BYTES = 512  # Of L1, for alignment and for the core's counters.
_CONTROL_CYCLES = 40  # Of a core's locks and counters, for each object.


class Operand(NamedTuple):
    """One iteration touches `size` bytes, which depend on the loops at these positions."""

    loops: frozenset[int]
    size: int
    is_result: bool


@dataclass(frozen=True)
class Sweep:
    """`cycles` is what one core would take for all iterations, and `scratch` its own bytes."""

    extents: tuple[int, ...]
    operands: Sequence[Operand]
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

    def steps(self, sweep: Sweep) -> list[int]:
        """What is left of each loop up to the cut, for a core to run one after another."""
        left = [*sweep.extents[: self.cut], sweep.extents[self.cut] // self.block]
        for loop, cores in (self.columns, self.rows):
            left[loop] //= cores
        return left

    def bytes_of(self, operand: Operand, sweep: Sweep) -> int:
        inside = [*[1] * self.cut, self.block, *sweep.extents[self.cut + 1 :]]
        return operand.size * math.prod(inside[loop] for loop in operand.loops)

    def level_of(self, operand: Operand, sweep: Sweep) -> int:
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
                (Share(a, across), Share(b, _divisors(left[b] // across ** (a == b), rows)[-1]))
                for a, b in product(range(cut + 1), repeat=2)
                for across in _divisors(left[a], columns)
            )
            yield Spread(
                cut, block, *max(pairs, key=lambda x: (x[0].cores * x[1].cores, x[0].cores))
            )


def _seconds(sweep: Sweep, spread: Spread, room: Room | None, most: int, npu: Npu) -> float:
    """Infinite if it does not fit."""
    timing, steps, columns = npu.timing, spread.steps(sweep), spread.columns.cores
    rate, latency = timing.stream_bytes_per_cycle, timing.dram_latency_seconds * timing.clock_hz
    sizes = [spread.bytes_of(operand, sweep) for operand in sweep.operands]
    turns = [math.prod(steps[: spread.level_of(operand, sweep)]) for operand in sweep.operands]
    arriving = (n for n, operand in enumerate(sweep.operands) if not operand.is_result)
    carriers = sorted(arriving, key=lambda n: (turns[n], sizes[n]))[-2:]
    needed, busy = sweep.scratch + _SLACK_BYTES, sweep.cycles / columns / spread.rows.cores
    streams, traffic, transfers, ends = dict[int, float](), 0.0, 0, 0.0
    for n, (operand, size) in enumerate(zip(sweep.operands, sizes, strict=True)):
        has_fifo = not room and (operand.is_result or n in carriers)
        channel, carried, parts = n, size, 1
        if room and operand.is_result:
            channel, carried, parts = -2, -(-size // room.load_out) * room.load_out, room.rows
        elif not has_fifo:
            load = room.load_in if room else sizes[carriers[-1]]
            cores = spread.rows.cores if spread.rows.loop in operand.loops else 1
            channel, carried = -1 if room else carriers[-1], -(-cores * size // load) * load
        pieces = parts * -(-carried // size) if operand.is_result else 1 + (carried != size)
        moving = parts * carried / rate + pieces * latency
        streams[channel] = streams.get(channel, 0) + turns[n] * moving
        busy += turns[n] * (_CONTROL_CYCLES + carried / rate * (not has_fifo))
        share = timing.dram_write_share if operand.is_result else 1
        traffic += turns[n] * columns * parts * carried * share
        transfers += turns[n] * columns * min(pieces, 2 * parts) * bool(room or len(sizes) > 3)
        needed, ends = needed + size * (1 + has_fifo), ends + moving
    if needed > most or transfers > _MOST_TRANSFERS or any(n % WORD_BYTES for n in sizes):
        return math.inf
    commands = transfers * (timing.bd_write_seconds + timing.push_seconds + timing.token_seconds)
    cycles = max(busy, *streams.values())
    slowest = max(cycles / timing.clock_hz, traffic / timing.dram_bytes_per_second, commands)
    return timing.dispatch_seconds + timing.restart_seconds + ends / timing.clock_hz + slowest


def ranked_spreads(
    sweep: Sweep, npu: Npu, room: Room | None = None, reserved: int = 0
) -> list[tuple[float, Spread]]:
    """With their estimated seconds, the fastest first.

    Without the `room` of a guest, one core in each column has FIFOs of its own, straight from DRAM,
    and leaves `reserved` bytes of L1 free.
    """
    most = room.free_bytes if room else npu.tiles["compute"].usable_bytes - reserved
    shape = (room.columns, room.rows) if room else (npu.columns, 1)
    timed = (
        (_seconds(sweep, x, room, most, npu), x) for x in _spreads(sweep.extents, *shape, most)
    )
    return sorted((each for each in timed if each[0] < math.inf), key=lambda each: each[0])
