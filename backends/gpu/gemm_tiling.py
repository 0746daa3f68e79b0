"""How a matmul is cut up for a GPU's work-groups, threads and local memory, as plain maths."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product, takewhile
from typing import NamedTuple

from ...support.devices.gpu import Gpu
from ...support.errors import TegulaError
from ...support.maths.shapes import ceil_div
from ...support.sizes import is_static

VECTOR_BYTES = 16  # The widest load of one thread.
_MOST_THREADS = 256  # More would leave each thread too few registers.
_MOST_SUM_BYTES = 512  # Of one thread: half of its registers.
_MOST_STAGED = 64  # Elements of a slab that pass through one thread's registers.
_EXTENTS = [16 << doublings for doublings in range(11)]  # That calls may have, if it varies.
_LEAST_GAIN = 1.5  # At some extent, for which a second version is worth its compile time.

# A compute unit, as NVIDIA's have been since 2016. Others differ by small factors.
_LANES, _SCHEDULERS, _REGISTERS, _LOCAL_BYTES, _MOST_GROUPS = 32, 4, 1 << 16, 192 << 10, 16
_SPARE_REGISTERS = 32  # Of a thread, for addresses and indices.
# In cycles. They are fitted to an H100's times.
_LOCAL_LOAD = 2.5  # Of local memory, for a subgroup's vectors.
_STAGING = 8  # Of a scheduler, for a vector on its way to local memory.
_SLAB = 120  # At a barrier, and until the first operands are in registers.
_LATENCY = 550  # Of a load that hits L2.
_BYTES_PER_CYCLE = 32  # From L2 to one compute unit.
_LAUNCH = 6000


@dataclass(frozen=True)
class GemmTiling:
    """All sizes are powers of two, but `parts`. Any that is 0 is derived."""

    rows: int = 0
    """Of the block of results that a work-group computes."""
    columns: int = 0
    depth: int = 0
    """How much of K is in local memory at a time: a slab."""
    thread_rows: int = 0
    """Of the results that one thread has in registers."""
    thread_columns: int = 0
    slices: int = 0
    """Among how many sets of a work-group's threads each slab is split."""
    parts: int = 0
    """Among how many work-groups K is split. A second launch adds their sums."""

    def __post_init__(self) -> None:
        for name, size in vars(self).items():
            if not is_static(size) or size < 0:
                raise TegulaError(f"needs '{name}' to be a number that is not negative: {size}")
            if name != "parts" and size & (size - 1):
                raise TegulaError(f"needs '{name}' to be a power of two, but it is {size}")

    @property
    def sums(self) -> int:
        """Of one thread."""
        return self.thread_rows * self.thread_columns

    @property
    def threads(self) -> int:
        return self.rows * self.columns // self.sums * self.slices


@dataclass(frozen=True)
class GemmProblem:
    """Sizes are the typical ones."""

    batch: int
    m: int
    n: int
    k: int
    element_bytes: int = 4
    """Of a sum, and of a factor in local memory."""
    may_use_scratch: bool = True
    """False if the result's size has no bound, which partial sums in memory would multiply."""


def padding_of(problem: GemmProblem) -> int:
    """After each row of a slab, so that a transposing copy reaches all banks."""
    return VECTOR_BYTES // problem.element_bytes


def local_bytes(tiling: GemmTiling, problem: GemmProblem) -> int:
    """Two slabs of each operand, and the slices' sums."""
    slab = tiling.depth * (tiling.rows + tiling.columns + 2 * padding_of(problem))
    sums = tiling.slices * tiling.rows * tiling.columns if tiling.slices > 1 else 0
    buffers = 1 if problem.k <= tiling.depth else 2
    return (max(buffers, 2) * slab + sums) * problem.element_bytes


def _staged(tiling: GemmTiling) -> int:
    """Elements of each slab that one thread copies."""
    return ceil_div(tiling.depth * (tiling.rows + tiling.columns), tiling.threads)


def obstacle(tiling: GemmTiling, problem: GemmProblem, gpu: Gpu) -> str | None:
    """Why a tiling with all its sizes cannot run, if so."""
    if tiling.thread_rows > tiling.rows or tiling.thread_columns > tiling.columns:
        return "a thread's tile is larger than the block"
    if tiling.slices > tiling.depth:
        return f"a slab of {tiling.depth} cannot have {tiling.slices} slices"
    if tiling.slices > 1 and tiling.parts > 1:
        return "K is split either into slices or into parts"
    if tiling.threads > gpu.max_threads:
        return f"it has {tiling.threads} threads, but '{gpu.name}' allows {gpu.max_threads}"
    if tiling.sums * problem.element_bytes > _MOST_SUM_BYTES or _staged(tiling) > _MOST_STAGED:
        return "a thread would need too many registers"
    if (needed := local_bytes(tiling, problem)) > gpu.local_bytes:
        return f"it needs {needed} bytes of local memory, but '{gpu.name}' has {gpu.local_bytes}"
    return None


class SlabCost(NamedTuple):
    """Of one slab of one work-group."""

    busy: float
    """Cycles of the compute unit's scarcest resource."""
    serial: float
    """Cycles of a work-group that has the unit to itself, and whose loads have arrived."""
    words: int
    """That a thread keeps in registers."""
    local_bytes: int


def cycles(tiling: GemmTiling, problem: GemmProblem, gpu: Gpu) -> float:
    size, subgroups = problem.element_bytes, ceil_div(tiling.threads, _LANES)
    steps = tiling.depth // tiling.slices
    loads = sum(
        ceil_div(x * size, VECTOR_BYTES) for x in (tiling.thread_rows, tiling.thread_columns)
    )
    copies = ceil_div(_staged(tiling) * size, VECTOR_BYTES)
    instructions = steps * (tiling.sums * size / 4 + loads) + copies * _STAGING + _STAGING
    busy = max(
        instructions * subgroups / _SCHEDULERS,
        (steps * loads + 2 * copies) * subgroups * _LOCAL_LOAD,
        tiling.depth * (tiling.rows + tiling.columns) * size / _BYTES_PER_CYCLE,
    )
    words = tiling.sums + tiling.thread_rows + tiling.thread_columns + _staged(tiling)
    slab = SlabCost(busy, instructions, words * size // 4, local_bytes(tiling, problem))
    return grid_cycles(tiling, problem, gpu, slab)


def grid_cycles(tiling: GemmTiling, problem: GemmProblem, gpu: Gpu, slab: SlabCost) -> float:
    """An estimate for the busiest compute unit, from its rates and from latencies."""
    blocks = ceil_div(problem.m, tiling.rows) * ceil_div(problem.n, tiling.columns)
    groups = ceil_div(problem.batch * blocks * tiling.parts, gpu.compute_units)
    slabs = ceil_div(ceil_div(problem.k, tiling.depth), tiling.parts)
    size, busy = problem.element_bytes, slab.busy
    alone = max(busy, slab.serial, _LATENCY) + _SLAB
    registers = tiling.threads * (slab.words + _SPARE_REGISTERS)
    resident = min(_REGISTERS // registers, _LOCAL_BYTES // slab.local_bytes)
    waves = ceil_div(groups, min(max(resident, 1), _MOST_GROUPS))
    results = tiling.rows * tiling.columns * size / _BYTES_PER_CYCLE
    total = max(groups * (slabs * busy + results), waves * (slabs * alone + results))
    total += waves * _LATENCY * (1 + (tiling.slices > 1) / 2)
    if tiling.parts > 1:
        total += _LAUNCH + groups * results
    return total


def up_to(extent: int, sizes: Sequence[int]) -> list[int]:
    """Without those that are larger than the least which covers the extent."""
    return [size for size in sizes if size < 2 * extent or size == sizes[0]]


def candidates(asked: GemmTiling, problem: GemmProblem) -> Iterator[GemmTiling]:
    """The tilings that are worth a look, with the sizes that were asked for."""
    choices = {
        "rows": up_to(problem.m, (8, 16, 32, 64, 128)),
        "columns": up_to(problem.n, (8, 16, 32, 64, 128)),
        "depth": up_to(problem.k, (8, 16, 32, 64, 128)),
        "thread_rows": (8, 4, 2, 1),
        "thread_columns": (8, 4, 2, 1),
    }
    sizes = [[given] if (given := getattr(asked, name)) else x for name, x in choices.items()]
    for rows, columns, depth, thread_rows, thread_columns in product(*sizes):
        is_square = (
            thread_columns // thread_rows in (1, 2) or thread_rows == 2 * thread_columns == 8
        )
        if is_square or asked.thread_rows or asked.thread_columns:
            for slices, parts in _splits(asked, problem, depth):
                yield GemmTiling(rows, columns, depth, thread_rows, thread_columns, slices, parts)


def _splits(asked: GemmTiling, problem: GemmProblem, depth: int) -> list[tuple[int, int]]:
    slices = (
        [asked.slices]
        if asked.slices
        else [x for x in (1, 2, 4, 8, 16) if 4 * x <= depth or x == 1]
    )
    many = (2, 3, 4, 6, 8, 12, 16, 32, 64, 128) if problem.may_use_scratch else ()
    parts = [asked.parts] if asked.parts else [1, *(x for x in many if 2 * x * depth <= problem.k)]
    return [x for x in product(slices, parts) if min(x) == 1] or [(asked.slices, asked.parts)]


@functools.lru_cache(256)
def derived(asked: GemmTiling, problem: GemmProblem, gpu: Gpu) -> GemmTiling:
    """The fastest by the estimate."""
    tilings = list(candidates(asked, problem))
    if not (possible := [x for x in tilings if not obstacle(x, problem, gpu)]):
        given = ", ".join(f"{name} = {size}" for name, size in vars(asked).items() if size)
        reason = obstacle(tilings[0], problem, gpu)
        raise TegulaError(f"a GEMM cannot be tiled with {given or 'any sizes'}: {reason}")
    usual = [x for x in possible if gpu.subgroup_threads <= x.threads <= _MOST_THREADS]
    return min(usual or possible, key=lambda tiling: cycles(tiling, problem, gpu))


class Regime(NamedTuple):
    """A tiling for the calls in which an extent is at most `limit`, or else at least that."""

    tiling: GemmTiling
    limit: int
    is_below: bool


class TilingModel(NamedTuple):
    """Of one kind of inner product, on one device."""

    fastest: Callable[[GemmProblem], GemmTiling | None]
    cycles: Callable[[GemmTiling, GemmProblem], float]


def other_regime(
    usual: GemmTiling, problem: GemmProblem, extent: str, model: TilingModel
) -> Regime | None:
    """The tiling that gains most over the usual one, where the `extent` is far from typical."""

    def gain(tiling: GemmTiling, size: int) -> float:
        resized = replace(problem, **{extent: size})
        return model.cycles(usual, resized) / model.cycles(tiling, resized)

    typical, regimes = getattr(problem, extent), dict[Regime, float]()
    for probe in _EXTENTS[1::2]:
        tiling = model.fastest(replace(problem, **{extent: probe})) or usual
        is_below = probe < typical
        beyond = (x for x in _EXTENTS if x != typical and (x < typical) == is_below)
        gains = {size: gain(tiling, size) for size in sorted(beyond, reverse=not is_below)}
        sizes = list(takewhile(lambda size, gains=gains: gains[size] > 1, gains))
        if sizes and max(gains[size] for size in sizes) >= _LEAST_GAIN:
            regimes[Regime(tiling, sizes[-1], is_below)] = math.prod(gains[x] for x in sizes)
    return max(regimes, key=regimes.__getitem__, default=None)
