"""How a matmul is cut up for tensor cores, as plain maths.

A `GemmTiling` means what it does without them. A subgroup is 8 threads high and 4 wide.
"""

import functools
from collections.abc import Iterator
from itertools import product

from ...support.devices.gpu import Gpu
from ...support.maths.shapes import ceil_div
from .gemm_tiling import VECTOR_BYTES, GemmProblem, GemmTiling, SlabCost, grid_cycles, up_to
from .instructions import QUAD, QUADS, SUBGROUP_THREADS, Mma

PADDING_BYTES = VECTOR_BYTES  # After each row of a slab, so that 8 rows reach all banks.
_WORD_BYTES = 4
_LEAST_K = 16  # A shorter sum gains nothing, and its truncation would show as a bias.
_MOST_THREADS = 256  # More would leave each thread too few registers.
_MOST_WORDS = 224  # Of one thread's sums, fragments and next slab. It has 255 registers.

# A compute unit of an H100 or an H200.
_TENSOR_CORES = 4
_INSTRUCTION = 8  # Cycles of one tensor core, fitted to an H200's times.
_BANK_BYTES = 128  # What local memory gives in a cycle.
_BYTES_PER_CYCLE = 32  # From L2.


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
        and _words(tiling, mma) <= _MOST_WORDS
        and tiling.threads <= min(_MOST_THREADS, gpu.max_threads)
        and _local_bytes(tiling, mma) <= gpu.local_bytes
    )


def cycles(tiling: GemmTiling, problem: GemmProblem, mma: Mma, gpu: Gpu) -> float:
    steps, slab = tiling.depth // mma.depth, _slab_bytes(tiling, mma)
    issuing = steps * tiling.sums // QUAD * _INSTRUCTION
    fragments = steps * _fragment_words(tiling) * _WORD_BYTES * tiling.threads
    moving = (fragments + slab) / _BANK_BYTES
    multiplying = issuing * tiling.threads / SUBGROUP_THREADS / _TENSOR_CORES
    busy = max(multiplying, moving, slab / _BYTES_PER_CYCLE)
    cost = SlabCost(busy, issuing + moving, _words(tiling, mma), _local_bytes(tiling, mma))
    return grid_cycles(tiling, problem, gpu, cost)


def candidates(asked: GemmTiling, problem: GemmProblem, mma: Mma) -> Iterator[GemmTiling]:
    """With the sizes that were asked for."""
    depths = [mma.depth * steps for steps in (1, 2, 4, 8)]
    many = (2, 3, 4, 6, 8, 12, 16, 32, 64, 128) if problem.may_use_scratch else ()
    choices = {
        "rows": up_to(problem.m, (16, 32, 64, 128, 256)),
        "columns": up_to(problem.n, (16, 32, 64, 128, 256)),
        "depth": up_to(problem.k, depths)[-3:],
        "thread_rows": (8, 4, 2),
        "thread_columns": (16, 8, 4),
        "slices": (1,),
        "parts": [1, *(x for x in many if 2 * x * depths[1] <= problem.k)],
    }
    sizes = [[given] if (given := getattr(asked, name)) else x for name, x in choices.items()]
    return (GemmTiling(*each) for each in product(*sizes))


@functools.lru_cache(256)
def derived(asked: GemmTiling, problem: GemmProblem, mma: Mma, gpu: Gpu) -> GemmTiling | None:
    """The fastest by the estimate. None if K or the sizes asked for rule tensor cores out."""
    if problem.k < _LEAST_K:
        return None
    possible = [x for x in candidates(asked, problem, mma) if is_possible(x, mma, gpu)]
    usual = [x for x in possible if x.threads > SUBGROUP_THREADS]  # One alone hides no latency.
    return min(usual or possible, key=lambda x: cycles(x, problem, mma, gpu), default=None)
