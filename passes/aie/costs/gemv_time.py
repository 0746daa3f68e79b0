"""The choice of tiles for a product that streams its weight, and their time, as plain maths."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from ....dialects.program.npu_overlay import INPUT_DEPTH, OBJECT_ALIGNMENT, Overlay
from ....support.devices.npu import WORD_BYTES, Npu
from ....support.maths.shapes import ceil_div, round_up
from .dram_time import read_cycles
from .overlay_time import OBJECT_CYCLES, PhaseWork, Traffic, phase_seconds

PANEL = 16  # Columns of the weight that a core takes at once: a vector of sums.

_FEWEST_COLUMNS = 2  # One would get its rows on the column channel, and need a program of its own.
_RUN_BYTES = 256  # Of a row. DRAM is slower for shorter runs.
_MOST_STEPS = 128  # In a chunk.
_TYPICAL_STEPS = 128
_OBJECT_BYTES = 10 * 1024, 5 * 1024  # The most that the objects have which it asks for.
_ROUNDS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256, 1024)
_ITERATIONS_IN_TASK = 64


class RowMessage(NamedTuple):
    """One that all cores get, `runs` times in a row."""

    bytes: int
    runs: int
    is_constant: bool


class GemvCycles(NamedTuple):
    """Those of one core."""

    prologue: float
    rows: float
    """To prepare its rows for one step of the sum."""
    step: float
    """To multiply them by that step of a panel."""
    column: float
    """For each column of the result, outside the sum."""


class GemvMemory(NamedTuple):
    """Bytes of L1, without the copies of the weight."""

    prologue: int
    fixed: int
    step: int
    column: int


@dataclass(frozen=True)
class GemvShape:
    """Sizes are those of one core's tile of rows, and in bytes where they are not counts."""

    row_tiles: int
    """How many tiles of rows a core takes in turn."""
    sharing: int
    """How many cores of a column have rows of their own, and so share the weight."""
    columns: int
    """Of the result."""
    granule: int
    """The fewest columns of the result that a core can make by itself."""
    panels: int
    """Of the weight, for those columns."""
    sums: int
    steps: int
    """Those of each of the `sums` that an element of the result has."""
    weight: int
    """For a step of a panel."""
    weight_tasks: int
    """Its operands that are not constants, each of whose chunks takes a task."""
    prologue: tuple[RowMessage, ...]
    streamed: tuple[int, ...]
    """The operands that describe the rows, for one step, unless the prologue has them whole."""
    tables: tuple[int, ...]
    """The operands outside the sum that are the same for all columns."""
    operands: tuple[int, ...]
    """The others, for one column."""
    result: int
    """For one column."""
    rows: int
    cycles: GemvCycles
    memory: GemvMemory


class StreamTiling(NamedTuple):
    """A core makes `block` columns of the result at a time, and gets `chunk` steps at a time."""

    columns: int
    block: int
    chunk: int


def _cores_across(shape: GemvShape, npu: Npu) -> int:
    """How many cores of a column have a part of the weight to themselves."""
    return npu.compute_rows // shape.sharing


def _filled(sizes: Sequence[int], size: int) -> Traffic:
    """For one message of these copies, which lie in DRAM."""
    total = sum(sizes)
    return Traffic(round_up(total, size), len(sizes) + bool(total % size))


def _prologue_seconds(shape: GemvShape, overlay: Overlay, npu: Npu) -> float:
    """The weight waits meanwhile."""
    timing, sent, tasks = npu.timing, 0.0, 0.0
    for message in shape.prologue:
        each = _filled([message.bytes], overlay.row_bytes)
        sent += each.bytes * message.runs
        tasks += each.tasks * message.runs if each.tasks > 1 and not message.is_constant else 1
    streaming = sent * read_cycles(timing, 1) / timing.clock_hz
    arrival = streaming + tasks * npu.compute_rows * timing.transfer_seconds
    cycles = shape.cycles.prologue + sent / overlay.row_bytes * OBJECT_CYCLES
    return max(arrival, cycles / timing.clock_hz)


def _own_bytes(shape: GemvShape, tiling: StreamTiling, overlay: Overlay, npu: Npu) -> int:
    memory, weight = shape.memory, tiling.chunk * shape.weight
    copied = weight if weight * _cores_across(shape, npu) > overlay.column_bytes else 0
    tile = memory.fixed + memory.step * tiling.chunk + memory.column * tiling.block
    return max(memory.prologue, tile + copied)


def _message_cycles(shape: GemvShape, chunk: int, columns: int, size: int, npu: Npu) -> float:
    """A core cannot start before the last object, and only the first ones arrive while it works."""
    timing, objects = npu.timing, ceil_div(chunk * shape.weight * _cores_across(shape, npu), size)
    byte = max(read_cycles(timing, 1), columns * timing.clock_hz / timing.dram_bytes_per_second)
    waiting = max(objects - INPUT_DEPTH, 0) * size * byte
    copying = chunk * shape.weight * 8 / timing.vector_bits if objects > 1 else 0
    return chunk * shape.cycles.step + objects * OBJECT_CYCLES + waiting + copying


def _results(shape: GemvShape, tiling: StreamTiling, rounds: int, size: int, npu: Npu) -> Traffic:
    total, cores = tiling.block * shape.result, npu.compute_rows
    run, sent = total // shape.rows, round_up(total, size) * cores
    is_regular = total % size == 0 and (shape.rows == 1 or not (size % run and run % size))
    tasks = ceil_div(rounds, _ITERATIONS_IN_TASK) if shape.rows == 1 else rounds
    if not is_regular:
        tasks = rounds * (2 * cores + (total > size) * (1 if shape.rows == 1 else 2 * cores))
    return Traffic(sent * rounds, tasks, sent)


def _seconds(shape: GemvShape, tiling: StreamTiling, overlay: Overlay, npu: Npu) -> float:
    (columns, block, chunk), cores = tiling, _cores_across(shape, npu)
    rounds = shape.row_tiles * ceil_div(shape.columns, columns * cores * block)
    chunks = rounds * shape.sums * ceil_div(shape.steps, chunk)
    messages = chunks * block // shape.granule * shape.panels

    weight = round_up(chunk * shape.weight * cores, overlay.column_bytes)
    others = _filled([size * block * cores for size in shape.operands], overlay.column_bytes)
    tasks = rounds * (others.tasks + 1) if shape.operands else 1
    tasks += messages * (shape.weight_tasks + 1) if shape.weight_tasks else 0
    column = Traffic(messages * weight + rounds * others.bytes, tasks, overlay.column_bytes)

    rows = _filled([size * chunk for size in shape.streamed], overlay.row_bytes)
    tables = _filled(shape.tables, overlay.row_bytes)
    tasks = chunks * rows.tasks + rounds * tables.tasks
    row = Traffic(chunks * rows.bytes + rounds * tables.bytes, tasks, rows.bytes)

    results = _results(shape, tiling, rounds, overlay.result_bytes, npu)
    objects = (
        row.bytes / overlay.row_bytes + results.bytes / overlay.result_bytes / npu.compute_rows
    )
    cycles = messages * _message_cycles(shape, chunk, columns, overlay.column_bytes, npu)
    cycles += chunks * chunk * shape.cycles.rows + objects * OBJECT_CYCLES
    last = block * shape.cycles.column  # Nothing is left to overlap with it.
    work = PhaseWork(cycles + (rounds - 1) * last, row, column, results, columns)
    return phase_seconds(work, npu) + last / npu.timing.clock_hz


def _chunks(shape: GemvShape, overlay: Overlay, npu: Npu) -> list[int]:
    """Those with which an endless sum passes fastest, so that all sums get the same code."""
    timing, step = npu.timing, shape.weight * _cores_across(shape, npu)
    tasks = len(shape.streamed) * npu.compute_rows + shape.weight_tasks * npu.columns
    commands = tasks * timing.transfer_seconds

    def seconds(chunk: int) -> float:
        cycles = _message_cycles(shape, chunk, npu.columns, overlay.column_bytes, npu)
        reading = round_up(chunk * step, overlay.column_bytes) * npu.columns
        own = max(reading / timing.dram_bytes_per_second, cycles / timing.clock_hz, commands)
        return own / chunk * (1 + chunk / _TYPICAL_STEPS / 2)  # The last chunk is half empty.

    def fits(chunk: int, granules: int) -> bool:
        tiling = StreamTiling(1, shape.granule * granules, chunk)
        return _own_bytes(shape, tiling, overlay, npu) <= overlay.own_bytes(npu)

    unit = WORD_BYTES if shape.weight_tasks else 1  # A step's zero point is one byte.
    if shape.sharing > 1:  # The cores are the limit, and would only work on a long chunk's tail.
        for_whole_runs = ceil_div(_RUN_BYTES * shape.rows, max(shape.streamed, default=1))
        ranked = range(round_up(for_whole_runs, unit), 0, -unit)
    else:
        ranked = sorted(range(unit, _MOST_STEPS + 1, unit), key=seconds)
    fitting = (next((x for x in ranked if fits(x, granules)), 0) for granules in (1, 8))
    return sorted(set(filter(None, fitting)))


def _blocks(shape: GemvShape, columns: int, overlay: Overlay, npu: Npu) -> set[int]:
    """For some numbers of rounds, the least that will do, and the least that fills its objects."""
    share = ceil_div(shape.columns, columns * _cores_across(shape, npu))
    whole = overlay.result_bytes // math.gcd(overlay.result_bytes, shape.result)
    units = shape.granule, math.lcm(shape.granule, whole)
    return {round_up(ceil_div(share, rounds), unit) for rounds in _ROUNDS for unit in units}


def fastest_tiling(
    shape: GemvShape, overlay: Overlay, npu: Npu
) -> tuple[float, StreamTiling | None]:
    """With its seconds, which are infinite if none fits."""
    chunks, best = _chunks(shape, overlay, npu), (math.inf, None)
    for columns in range(_FEWEST_COLUMNS, npu.columns + 1):
        for block, chunk in product(sorted(_blocks(shape, columns, overlay, npu)), chunks):
            tiling = StreamTiling(columns, block, chunk)
            idle = columns - ceil_div(shape.columns, _cores_across(shape, npu) * block)
            is_busy = idle <= 0 or columns == _FEWEST_COLUMNS
            if is_busy and _own_bytes(shape, tiling, overlay, npu) <= overlay.own_bytes(npu):
                seconds = _seconds(shape, tiling, overlay, npu)
                best = (seconds, tiling) if seconds < best[0] else best
    return best[0] + _prologue_seconds(shape, overlay, npu), best[1]


def suitable_overlays(shape: GemvShape, npu: Npu) -> Iterator[Overlay]:
    """A chunk of the weight is exactly one object, and so is the least block of results."""
    step = shape.weight * _cores_across(shape, npu)
    least = round_up(shape.granule * shape.result, OBJECT_ALIGNMENT)
    for most in _OBJECT_BYTES:
        chunks = range(1, min(shape.steps, max(most // step, 1)) + 1)
        chunk = min(chunks, key=lambda n: ceil_div(shape.steps, n) * (n * step + most / 32))
        size = round_up(chunk * step, OBJECT_ALIGNMENT)
        yield from (Overlay(2048, size, results) for results in (least, 2 * least))
