"""The balance model of a GEMM on the array, as plain maths, after Taka et al., arXiv 2512.13282.

A deeper tile makes a core more efficient, and a wider one makes the array read less from DRAM.
Both compete for L1, and the best design is where the two times meet. Holding A in parts frees some
of L1 for either, and costs only the control code for each part.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ....dialects.program.npu_tiling import Tiling
from ....support.devices.npu import MatrixInstruction, Npu
from ....support.maths.shapes import ceil_div, round_up
from ....support.tensors.elements import Element
from .dram_time import Runs, mixed_seconds, read_cycles, service_seconds, write_cycles

_CONTROL_CYCLES = 40  # Of a core's locks and counters, for each tile of K.
_PART_CYCLES = 20  # The same for each further part of A.
_WRITES_PER_CORE = 4  # Its three trip counts, and the lock that starts it.
_SHARPNESS = 24  # Two resources that are about as busy delay each other a little.
_WATCHDOG_SHARE = 0.5


@dataclass(frozen=True)
class Problem:
    m: int
    k: int
    n: int
    instruction: MatrixInstruction
    output: Element
    b_layout: str = "row"
    batch: int = 1

    @property
    def operations(self) -> int:
        return 2 * self.batch * self.m * self.k * self.n


class Sizes(NamedTuple):
    """Those of a `Tiling`. Each may be an array, for many designs at once."""

    m: Any
    k: Any
    n: Any
    k_mt: Any
    c_buffers: Any
    along_m: Any
    along_n: Any
    a_parts: Any = 1

    @staticmethod
    def of(tiling: Tiling) -> "Sizes":
        return Sizes(*(getattr(tiling, name) for name in Sizes._fields))


def l1_bytes(problem: Problem, tile: Sizes) -> Any:
    operands = 2 * tile.k * (tile.m // tile.a_parts + tile.n) * problem.instruction.input.size
    return operands + tile.c_buffers * tile.m * tile.n * problem.output.size


def _rows_per_channel(tile: Sizes, npu: Npu) -> Any:
    """Each column brings A for at most one group of rows, and the groups are equal."""
    least = ceil_div(tile.along_m, npu.columns)
    return np.where(tile.along_m % least, tile.along_m, least)


def fits_l2(problem: Problem, tile: Sizes, npu: Npu) -> Any:
    """A MemTile has its column's B and C, and may have a row's A, of which half can spill."""
    size = problem.instruction.input.size
    b_depth = tile.k_mt if problem.b_layout == "col" else tile.k
    own = (
        2 * b_depth * tile.n * size
        + tile.c_buffers * tile.along_m * tile.m * tile.n * problem.output.size
    )
    a_buffers = np.where(2 * tile.along_m <= npu.columns, 1, 2) * _rows_per_channel(tile, npu)
    return own + a_buffers * tile.m * tile.k_mt * size <= npu.tiles["memory"].usable_bytes


def kernel_cycles(problem: Problem, tile: Sizes, npu: Npu) -> Any:
    instruction, outputs = problem.instruction, tile.m * tile.n
    if npu.timing.kernel_rate:
        return outputs * tile.k / npu.timing.kernel_rate
    visit = npu.output_cycles(instruction, problem.output)
    return outputs * (tile.k / instruction.macs_per_cycle + visit)


def step_cycles(problem: Problem, tile: Sizes, npu: Npu) -> Any:
    """For one tile of K: the kernel's, unless the streams cannot bring its operands in time."""
    size = np.maximum(tile.m, tile.n) * tile.k * problem.instruction.input.size
    busy = kernel_cycles(problem, tile, npu) + _CONTROL_CYCLES + (tile.a_parts - 1) * _PART_CYCLES
    return np.maximum(busy, size / npu.timing.stream_bytes_per_cycle)


class Estimate(NamedTuple):
    """Seconds in all, and those that the cores and DRAM would need by themselves."""

    seconds: Any
    compute_seconds: Any
    dram_seconds: Any


def _runs(size: Any, joined: Any, pitch: Any, count: Any) -> Runs:
    """`count` runs that fill their rows of a matrix are one."""
    is_whole = size == pitch
    return Runs(*(np.where(is_whole, count * size, each) for each in (size, joined, pitch)))


def _soft_maximum(a: Any, b: Any) -> Any:
    larger = np.maximum(a, b)
    return larger * ((a / larger) ** _SHARPNESS + (b / larger) ** _SHARPNESS) ** (1 / _SHARPNESS)


def estimate(problem: Problem, tile: Sizes, npu: Npu) -> Estimate:
    """For one dispatch, with the padding."""
    timing, a, c = npu.timing, problem.instruction.input.size, problem.output.size
    rate = timing.stream_bytes_per_cycle
    rows, columns, is_col = tile.along_m * tile.m, tile.along_n * tile.n, problem.b_layout == "col"
    rounds = problem.batch * ceil_div(problem.m, rows) * ceil_div(problem.n, columns)
    blocks, steps = ceil_div(problem.k, tile.k_mt), tile.k_mt // tile.k

    widest = np.maximum(_rows_per_channel(tile, npu) * tile.m, tile.n)
    arrives = read_cycles(timing, widest * tile.k_mt * a)
    block = np.maximum(steps * step_cycles(problem, tile, npu), arrives)
    drain, zeroing = tile.m * tile.n * c / rate, tile.m * tile.n / problem.instruction.shape[2]
    busy = blocks * block + zeroing + np.where(tile.c_buffers == 1, drain, 0)
    run, width = tile.k_mt * a, round_up(problem.n, columns)
    c_runs = _runs(tile.n * c, columns * c, width * c, rows)
    leaves = write_cycles(timing, rows * tile.n * c, c_runs.size)
    c_cycles = leaves + np.where(tile.c_buffers == 1, drain, 0)
    compute = np.maximum(busy, c_cycles) / timing.clock_hz

    a_runs = _runs(run, run, blocks * run, tile.m)
    b_runs = _runs(run, run, blocks * run, tile.n)
    if not is_col:
        b_runs = _runs(tile.n * a, columns * a, width * a, tile.k)
    reads = service_seconds(timing, rows * run, a_runs)
    reads += service_seconds(timing, columns * run, b_runs)
    writes = service_seconds(timing, rows * columns * c, c_runs)
    dram = mixed_seconds(timing, blocks * reads, writes)
    # C holds up the next round's reads, and the cores feel less of that with long blocks in L2.
    delay = timing.dram_write_share * writes
    both = _soft_maximum(compute + delay**2 / (delay + 2 * block / timing.clock_hz), dram)
    transfers, cores = tile.along_m + 2 * tile.along_n, tile.along_m * tile.along_n
    start = timing.dispatch_seconds + cores * _WRITES_PER_CORE * timing.word_write_seconds
    start += transfers * (timing.bd_write_seconds + timing.push_seconds) + timing.startup_seconds

    # The first round's reads and the last one's writes have nothing to hide behind.
    first_read = np.maximum(reads, arrives / timing.clock_hz)
    computing = first_read + (busy + step_cycles(problem, tile, npu)) / timing.clock_hz
    reading = blocks * reads + (block + drain) / timing.clock_hz
    alone = np.maximum(computing, reading) + np.maximum(writes, leaves / timing.clock_hz)
    others = (rounds - 1) * np.maximum(both, transfers * timing.transfer_seconds)
    return Estimate(start + alone + others, rounds * compute, rounds * dram)


def dispatch_sizes(problem: Problem, tiling: Tiling, npu: Npu) -> tuple[int, int]:
    """The rows and columns of C for one dispatch, so that it ends well before the watchdog.

    A block's time is that in a matrix whose rows are whole pages, which is the worst. It does not
    depend on M and N, so what has been cut is never cut again.
    """
    (rows, _, columns), timing = tiling.block, npu.timing
    down, across = math.ceil(problem.m / rows), math.ceil(problem.n / columns)
    strip = replace(problem, m=rows, n=columns * timing.dram_page_bytes)
    each = float(estimate(strip, Sizes.of(tiling), npu).seconds) / timing.dram_page_bytes
    most = max(int(_WATCHDOG_SHARE * (timing.watchdog_seconds - timing.dispatch_seconds) / each), 1)
    own_across = math.ceil(across / math.ceil(across / most))
    own_down = math.ceil(down / math.ceil(down / (most // own_across)))
    return own_down * rows, own_across * columns
