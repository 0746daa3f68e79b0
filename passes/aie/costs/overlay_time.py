"""The time of one kernel on an overlay, as plain maths."""

from dataclasses import dataclass

from ....support.devices.npu import Npu
from .dram_time import mixed_seconds, read_cycles

LANES = 16  # Of a vector of accumulators.
OBJECT_CYCLES = 40  # Of a core's locks and counters, for each object that it takes or gives.


@dataclass(frozen=True)
class Traffic:
    """What each stream of a channel carries, with the filler, and in how many tasks."""

    bytes: float = 0
    tasks: float = 0
    first_bytes: float = 0
    """Those that cannot overlap with compute: the first inputs, or the last results."""


@dataclass(frozen=True)
class PhaseWork:
    """`cycles` are those of the busiest core. `results` are a column's, of all its cores."""

    cycles: float
    row: Traffic
    column: Traffic
    results: Traffic
    columns: int


def phase_seconds(work: PhaseWork, npu: Npu) -> float:
    """That of the busiest of cores, streams, DRAM and commands, and then the start and the end.

    It has no dispatch, and takes DRAM's runs to be long.
    """
    timing, rate = npu.timing, npu.timing.dram_bytes_per_second
    streams = (
        (work.row, npu.compute_rows),
        (work.column, work.columns),
        (work.results, work.columns),
    )
    between_tasks = timing.task_gap_seconds + timing.dram_latency_seconds

    def streaming(size: float) -> float:
        return read_cycles(timing, 1) * size / timing.clock_hz

    *reads, writes = (traffic.bytes * count / rate for traffic, count in streams)
    busiest = max(
        work.cycles / timing.clock_hz,
        *(streaming(x.bytes) + x.tasks * between_tasks for x, _ in streams),
        float(mixed_seconds(timing, sum(reads), writes)),
        sum(x.tasks * count for x, count in streams) * timing.transfer_seconds,
    )
    *first, last = (max(streaming(x.first_bytes), x.first_bytes * n / rate) for x, n in streams)
    commands = npu.compute_rows * timing.transfer_seconds + work.columns * timing.token_seconds
    return timing.startup_seconds + commands + max(first) + busiest + last
