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
_CHOICES = {
    "rows": (16, 32, 64, 128),
    "columns": (16, 32, 64, 128),
    "depth": (8, 16, 32, 64, 128),
    "thread_rows": (8, 4, 2, 1),
    "thread_columns": (8, 4, 2, 1),
    "slices": (1, 2, 4, 8, 16),
}
_LEAST_THREADS, _MOST_THREADS = 128, 256
_USUALLY_STAGED = 24  # Elements of a slab that pass through one thread's registers, at most.
_EXTENTS = [16 << doublings for doublings in range(11)]  # That calls may have, if it varies.
_LEAST_GAIN = 1.5  # At some extent, for which a second version is worth its compile time.

# A compute unit, as NVIDIA's have been since 2016. Others differ by small factors.
_LANES, _SCHEDULERS, _REGISTERS, _LOCAL_BYTES, _MOST_GROUPS = 32, 4, 1 << 16, 192 << 10, 16
_THREAD_REGISTERS = 255
_SPARE_REGISTERS = 32  # Of a thread, for addresses and indices.
# In cycles, roughly.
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


def local_bytes(tiling: GemmTiling, element_bytes: int) -> int:
    """Two slabs of each operand, with a vector of padding in each row, and the slices' sums."""
    row = (tiling.rows + tiling.columns) * element_bytes + 2 * VECTOR_BYTES
    sums = tiling.slices * tiling.rows * tiling.columns if tiling.slices > 1 else 0
    return 2 * tiling.depth * row + sums * element_bytes


def _blocks(tiling: GemmTiling, problem: GemmProblem) -> int:
    return problem.batch * ceil_div(problem.m, tiling.rows) * ceil_div(problem.n, tiling.columns)


def _words(tiling: GemmTiling, element_bytes: int) -> int:
    """That a thread keeps in registers."""
    elements = tiling.sums + tiling.thread_rows + tiling.thread_columns + _staged(tiling)
    return elements * element_bytes // 4


def _staged(tiling: GemmTiling) -> int:
    """Elements of each slab that one thread copies."""
    return ceil_div(tiling.depth * (tiling.rows + tiling.columns), tiling.threads)


def obstacle(tiling: GemmTiling, element_bytes: int, gpu: Gpu) -> str | None:
    """Why a tiling with all its sizes cannot run, if so."""
    if tiling.thread_rows > tiling.rows or tiling.thread_columns > tiling.columns:
        return "a thread's tile is larger than the block"
    if tiling.slices > tiling.depth:
        return f"a slab of {tiling.depth} cannot have {tiling.slices} slices"
    if tiling.slices > 1 and tiling.parts > 1:
        return "K is split either into slices or into parts"
    if tiling.threads > gpu.max_threads:
        return f"it has {tiling.threads} threads, but '{gpu.name}' allows {gpu.max_threads}"
    registers = _words(tiling, element_bytes) + _SPARE_REGISTERS
    if registers > min(_THREAD_REGISTERS, _REGISTERS // tiling.threads):
        return "its threads would need too many registers"
    if (needed := local_bytes(tiling, element_bytes)) > gpu.local_bytes:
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
    slab = SlabCost(busy, instructions, _words(tiling, size), local_bytes(tiling, size))
    return grid_cycles(tiling, problem, gpu, slab)


def grid_cycles(tiling: GemmTiling, problem: GemmProblem, gpu: Gpu, slab: SlabCost) -> float:
    """An estimate for the busiest compute unit, from its rates and from latencies."""
    groups = ceil_div(_blocks(tiling, problem) * tiling.parts, gpu.compute_units)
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


def _combinations(asked: GemmTiling) -> Iterator[GemmTiling]:
    """All that have the sizes which were asked for, with the largest tile for a thread first."""
    sizes = ([given] if (given := getattr(asked, name)) else x for name, x in _CHOICES.items())
    return (GemmTiling(*each, parts=asked.parts or 1) for each in product(*sizes))


def _is_usual(tiling: GemmTiling) -> bool:
    """Whether it is worth an estimate. With oblong tiles, an H100's times were erratic."""
    return (
        _LEAST_THREADS <= tiling.threads <= _MOST_THREADS
        and tiling.thread_rows == tiling.thread_columns
        and 8 <= tiling.depth // tiling.slices <= 32
        and _staged(tiling) <= _USUALLY_STAGED
    )


@functools.lru_cache(16)
def _possible(asked: GemmTiling, element_bytes: int, gpu: Gpu) -> list[GemmTiling]:
    """The usual ones, unless the device or the sizes that were asked for allow none of those."""
    tilings = list(_combinations(asked))
    for some in filter(_is_usual, tilings), tilings:
        if possible := [x for x in some if not obstacle(x, element_bytes, gpu)]:
            return possible
    given = ", ".join(f"{name} = {size}" for name, size in vars(asked).items() if size)
    reason = obstacle(tilings[0], element_bytes, gpu)
    raise TegulaError(f"a GEMM cannot be tiled with {given or 'any sizes'}: {reason}")


def candidates(asked: GemmTiling, problem: GemmProblem, gpu: Gpu) -> Iterator[GemmTiling]:
    """With K in parts too, if the blocks are too few to keep all compute units busy."""
    for tiling in _possible(asked, problem.element_bytes, gpu):
        yield tiling
        if asked.parts or tiling.slices > 1 or not problem.may_use_scratch:
            continue
        slabs, blocks = ceil_div(problem.k, tiling.depth), _blocks(tiling, problem)
        for parts in (groups * gpu.compute_units // blocks for groups in (1, 2, 3)):
            if (parts := min(parts, slabs // 2)) > 1:  # No part is to be empty.
                yield replace(tiling, parts=ceil_div(slabs, ceil_div(slabs, parts)))


def derived(asked: GemmTiling, problem: GemmProblem, gpu: Gpu) -> GemmTiling:
    """The fastest by the estimate."""
    return min(candidates(asked, problem, gpu), key=lambda tiling: cycles(tiling, problem, gpu))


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
