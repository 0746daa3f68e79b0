"""How a product that streams its matrix is divided among a GPU's threads, as plain maths."""

from dataclasses import dataclass

from ...support.devices.gpu import Gpu
from ...support.errors import TegulaError
from ...support.maths.shapes import ceil_div

FEW_ROWS = 8  # Up to here a product waits for its matrix, and not for arithmetic.
LOAD_BYTES = 16  # The widest load.
COMBINERS = 8  # Threads that add up the partial sums of one result, if there are many.

_LINE_LOADS = 8  # That many loads fill a cache line of 128 bytes.
_SECTOR_LOADS = 2  # Memory is read in sectors of 32 bytes.
_LEAST_THREADS, _MOST_THREADS = 128, 512  # More would leave a thread under 128 registers.
_THREADS_PER_UNIT = 1024  # With a few loads in flight each, these hide the latency of memory.
_LOADS_IN_FLIGHT = 4
_MOST_ACCUMULATORS = 128


@dataclass(frozen=True)
class GemvTiling:
    """A thread has `rows` x `columns` accumulators. Any parameter that is 0 is derived."""

    rows: int = 0
    columns: int = 0
    column_threads: int = 0
    """Threads of a work-group that take different columns."""
    slices: int = 0
    """Threads that share one sum."""
    adjacent: int = 0
    """At most this many of those have consecutive numbers, and so read along K together."""
    unroll: int = 0

    def __post_init__(self) -> None:
        if any(size < 0 for size in vars(self).values()):
            raise TegulaError("may have no negative size")


@dataclass(frozen=True)
class GemvProblem:
    """The sizes are typical ones. A step is the part of a sum that a thread takes at once."""

    matrices: int
    rows: int
    columns: int
    steps: int
    column_lanes: int
    """How many columns one load has: 1 if the matrix is contiguous along K."""
    row_bytes: int
    """How much a step reads of each row."""
    accumulator_bytes: int = 4


def is_tree(slices: int) -> bool:
    """Whether so many partial sums are too many for one thread to add."""
    return slices > 2 * COMBINERS


def _local_bytes(results: int, slices: int, problem: GemvProblem) -> int:
    """For the sums at each level."""
    return (
        results * (slices + (COMBINERS if is_tree(slices) else 0) + 1) * problem.accumulator_bytes
    )


def _greatest_divisor(number: int, most: int) -> int:
    return next(each for each in range(max(min(number, most), 1), 0, -1) if number % each == 0)


def _even_part(extent: int, most: int) -> int:
    """A divisor of `extent` if one is near `most`, since a tail keeps loads from overlapping."""
    divisor = _greatest_divisor(extent, most)
    return divisor if 2 * divisor > min(extent, most) else most


def _groups(problem: GemvProblem, rows: int, columns: int) -> int:
    return problem.matrices * ceil_div(problem.rows, rows) * ceil_div(problem.columns, columns)


def _thread_columns(problem: GemvProblem, rows: int, gpu: Gpu) -> int:
    """Columns share the loads of a row, which may be larger than their own."""
    if problem.column_lanes > 1:
        return min(problem.column_lanes, problem.columns)
    columns = 4 if rows * problem.row_bytes > 2 * LOAD_BYTES else 1
    wanted = gpu.compute_units * _LEAST_THREADS
    while columns > 1 and _groups(problem, rows, columns) * problem.steps < wanted:
        columns //= 2
    return _even_part(problem.columns, columns)


def derived(asked: GemvTiling, problem: GemvProblem, gpu: Gpu) -> GemvTiling:
    """With no parameter left at 0. Sums are split only as far as it takes to fill the device."""
    rows = asked.rows or ceil_div(problem.rows, ceil_div(problem.rows, FEW_ROWS))
    columns = asked.columns or _thread_columns(problem, rows, gpu)
    if rows * columns > _MOST_ACCUMULATORS:
        has = f"{rows} rows of {columns} columns"
        raise TegulaError(f"a thread may have {_MOST_ACCUMULATORS} accumulators, but not {has}")
    tiles, is_along_k = _groups(problem, rows, columns), problem.column_lanes == 1
    # A quarter is left for the second level of the sum.
    room = gpu.local_bytes * 3 // 4 // (rows * columns * problem.accumulator_bytes)
    most = max(min(gpu.max_threads, _MOST_THREADS, room), 1)
    # Where a step reads a cache line of the row, more columns in a subgroup beat more slices.
    sharing = 2 if rows <= 2 and problem.row_bytes >= _LINE_LOADS * LOAD_BYTES else 1
    slices = ceil_div(gpu.compute_units * _THREADS_PER_UNIT // sharing, tiles)

    if is_along_k:  # The more rows there are, the more the threads should share their loads.
        adjacent = asked.adjacent or (_LINE_LOADS // sharing if rows <= 2 else _SECTOR_LOADS)
        slices = asked.slices or _even_part(
            problem.steps, min(max(slices, adjacent), most // 4 or 1)
        )
        across = ceil_div(min(_LEAST_THREADS, most), slices)
    else:
        adjacent, across = asked.adjacent or 1, _LINE_LOADS
        while across > _SECTOR_LOADS and tiles < across * gpu.compute_units * 3 // 4:
            across //= 2
        limit = max(most // (asked.column_threads or across), 1)
        slices = asked.slices or _even_part(problem.steps, min(slices, limit))
        across = max(across, min(_LEAST_THREADS, most) // slices)
    fitting = gpu.local_bytes // _local_bytes(rows * columns, slices, problem)
    across = max(min(across, ceil_div(problem.columns, columns), most // slices, fitting), 1)

    unroll = max(_LOADS_IN_FLIGHT // (columns if is_along_k else 1), 1)
    tiling = GemvTiling(
        rows,
        columns,
        asked.column_threads or across,
        slices,
        _greatest_divisor(slices, adjacent),
        asked.unroll or unroll,
    )
    _require_room(tiling, problem, gpu)
    return tiling


def _require_room(tiling: GemvTiling, problem: GemvProblem, gpu: Gpu) -> None:
    if (threads := tiling.slices * tiling.column_threads) > gpu.max_threads:
        raise TegulaError(f"a work-group may have {gpu.max_threads} threads, but not {threads}")
    results = tiling.rows * tiling.columns * tiling.column_threads
    if (needed := _local_bytes(results, tiling.slices, problem)) > gpu.local_bytes:
        has = f"a work-group has {gpu.local_bytes}"
        raise TegulaError(f"the partial sums need {needed} bytes of local memory, but {has}")
