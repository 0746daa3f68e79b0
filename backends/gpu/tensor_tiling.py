"""How a matmul is cut up for tensor cores, as plain maths.

A `GemmTiling` means what it does without them. A subgroup is 8 threads high and 4 wide.
"""

import functools
from collections.abc import Iterator
from itertools import product

from ...support.devices.gpu import Gpu
from ...support.maths.shapes import ceil_div
from .gemm_tiling import VECTOR_BYTES, GemmProblem, GemmTiling, _up_to
from .instructions import QUAD, QUADS, SUBGROUP_THREADS, Mma

PADDING_BYTES = VECTOR_BYTES  # After each row of a slab, so that 8 rows reach all banks.
_WORD_BYTES = 4
_MOST_THREADS = 256
_MOST_WORDS = 224  # Of one thread's sums, fragments and next slab. It has 255 registers.
_SPARE_REGISTERS = 32
_BANK_BYTES = 128  # What local memory gives in a cycle.

# A compute unit of an H100. The cycles are fitted to its times.
_REGISTERS, _LOCAL_BYTES, _MOST_GROUPS, _SCHEDULERS = 1 << 16, 192 << 10, 16, 4
_INSTRUCTION = 6  # Of a scheduler.
_SLAB = 120  # At a barrier, and until the first fragments are in registers.
_LATENCY = 550  # Of a load that hits L2.
_BYTES_PER_CYCLE = 32  # From L2 to one compute unit.
_LAUNCH = 6000


def _slab_bytes(tiling: GemmTiling, mma: Mma) -> int:
    return tiling.depth * (tiling.rows + tiling.columns) * mma.a.size


def _local_bytes(tiling: GemmTiling, mma: Mma) -> int:
    """Two slabs of each operand, in whichever order has more padding."""
    rows = max(tiling.rows, tiling.depth) + max(tiling.columns, tiling.depth)
    return 2 * (_slab_bytes(tiling, mma) + rows * PADDING_BYTES)


def _fragment_words(tiling: GemmTiling) -> int:
    """Of one thread, for one step."""
    return 2 * tiling.thread_rows + tiling.thread_columns


def _words(tiling: GemmTiling, mma: Mma) -> int:
    staged = ceil_div(_slab_bytes(tiling, mma), tiling.threads * _WORD_BYTES)
    return tiling.sums + _fragment_words(tiling) + staged


def is_possible(tiling: GemmTiling, mma: Mma, gpu: Gpu) -> bool:
    return (
        2 <= tiling.thread_rows <= tiling.rows // QUADS
        and 4 <= tiling.thread_columns <= tiling.columns // QUAD
        and tiling.depth >= mma.depth
        and tiling.slices == 1
        and tiling.threads <= gpu.max_threads
        and _words(tiling, mma) <= _MOST_WORDS
        and tiling.threads * (_words(tiling, mma) + _SPARE_REGISTERS) <= _REGISTERS
        and _local_bytes(tiling, mma) <= gpu.local_bytes
    )


def cycles(tiling: GemmTiling, problem: GemmProblem, mma: Mma, gpu: Gpu) -> float:
    """An estimate for the busiest compute unit, from its rates and from latencies."""
    blocks = ceil_div(problem.m, tiling.rows) * ceil_div(problem.n, tiling.columns)
    groups = ceil_div(problem.batch * blocks * tiling.parts, gpu.compute_units)
    slabs = ceil_div(ceil_div(problem.k, tiling.depth), tiling.parts)
    subgroups, slab = tiling.threads // SUBGROUP_THREADS, _slab_bytes(tiling, mma)

    steps = tiling.depth // mma.depth
    issuing = steps * tiling.sums // 4 * _INSTRUCTION
    fragments = steps * _fragment_words(tiling) * _WORD_BYTES * tiling.threads
    moving = (fragments + slab) / _BANK_BYTES
    busy = max(issuing * subgroups / _SCHEDULERS, moving, slab / _BYTES_PER_CYCLE)
    alone = max(busy, issuing + moving, _LATENCY) + _SLAB

    registers = tiling.threads * (_words(tiling, mma) + _SPARE_REGISTERS)
    resident = min(_REGISTERS // registers, _LOCAL_BYTES // _local_bytes(tiling, mma))
    waves = ceil_div(groups, min(max(resident, 1), _MOST_GROUPS))
    results = tiling.rows * tiling.columns * problem.element_bytes / _BYTES_PER_CYCLE
    total = max(groups * (slabs * busy + results), waves * (slabs * alone + results))
    return total + waves * _LATENCY + (_LAUNCH + groups * results if tiling.parts > 1 else 0)


def candidates(asked: GemmTiling, problem: GemmProblem, mma: Mma) -> Iterator[GemmTiling]:
    """With the sizes that were asked for."""
    depths = [mma.depth * steps for steps in (1, 2, 4, 8)]
    many = (2, 3, 4, 6, 8, 12, 16, 32, 64, 128) if problem.may_use_scratch else ()
    choices = {
        "rows": _up_to(problem.m, (16, 32, 64, 128, 256)),
        "columns": _up_to(problem.n, (16, 32, 64, 128, 256)),
        "depth": _up_to(problem.k, depths)[-3:],
        "thread_rows": (8, 4, 2),
        "thread_columns": (16, 8, 4),
        "slices": (1,),
        "parts": [1, *(x for x in many if 2 * x * depths[1] <= problem.k)],
    }
    sizes = [[given] if (given := getattr(asked, name)) else x for name, x in choices.items()]
    return (GemmTiling(*each) for each in product(*sizes))


@functools.lru_cache(256)
def derived(asked: GemmTiling, problem: GemmProblem, mma: Mma, gpu: Gpu) -> GemmTiling | None:
    """The fastest by the estimate. None if the sizes that were asked for rule tensor cores out."""
    possible = [x for x in candidates(asked, problem, mma) if is_possible(x, mma, gpu)]
    usual = [x for x in possible if x.threads <= _MOST_THREADS]
    return min(usual or possible, key=lambda x: cycles(x, problem, mma, gpu), default=None)
