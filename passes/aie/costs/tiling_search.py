"""Finds tilings for a GEMM by the balance model: a core's best, then the balance, then k_mt."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from ....dialects.program.npu_tiling import Tiling
from ....support.devices.npu import MatrixInstruction, Npu
from ....support.errors import TegulaError
from ....support.maths.shapes import round_up
from .balance import Problem, Sizes, estimate, fits_l2, l1_bytes, step_cycles

_LONGEST_SIDE, _DEEPEST = 512, 1024
_COUNTER_BYTES = 64  # Of L1, for a core's trip counts and its place in each FIFO.
_BALANCED_TILES = 2000  # Those that go on to the choice of k_mt.
_MOST_STEPS_IN_L2 = 32
_LEAST_PART = 2  # Of A, in the instruction's rows. The measured kernels take 2 x 2 at a time.

_SHARED_SIDES = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128)
_SHARED_DEPTHS, _SHARED_STEPS = (16, 32, 48, 64, 96, 128, 192, 256), (1, 2, 3, 4)
_ABOUT_EQUAL = 1.03  # The balance model is no more accurate than this.


def _blocks(extent: int, sizes: Any) -> Any:
    """How many blocks cover `extent`, for each of an array of sizes."""
    return (extent + sizes - 1) // sizes


def _chosen(tiles: Sizes, which: Any) -> Sizes:
    return Sizes(*(sizes[which] for sizes in np.broadcast_arrays(*tiles)))


def _fewest_parts(problem: Problem, tiles: Sizes, room: int) -> Any:
    """Of A, with which each tile fits `room` bytes if it can. A part fills a block of registers."""
    unit = problem.instruction.shape[0]
    row_bytes = 2 * tiles.k * problem.instruction.input.size
    spare = room - l1_bytes(problem, tiles) + tiles.m * row_bytes
    counts = np.arange(1, int(np.max(tiles.m)) // unit + 1)
    divides = (counts[:, None] % counts == 0) & (counts >= _LEAST_PART)
    largest = np.maximum.accumulate(divides * counts, axis=1)  # Of those up to each count.
    whole = tiles.m // unit
    part = largest[whole - 1, np.clip(spare // (row_bytes * unit), 1, whole) - 1]
    return np.where(part > 0, whole // np.maximum(part, 1), 1)


def _tiles(
    problem: Problem, npu: Npu, c_buffers: int, units: Sequence[int] = (), a_parts: int = 0
) -> Sizes:
    """All that fit L1, each on no more cores than it has work for."""
    extents, limits = (problem.m, problem.k, problem.n), (_LONGEST_SIDE, _DEEPEST, _LONGEST_SIDE)
    ranges = [
        np.arange(unit, min(extent + unit - 1, most) + 1, unit)
        for extent, unit, most in zip(
            extents, units or problem.instruction.shape, limits, strict=True
        )
    ]
    m, k, n, buffers = np.ix_(*ranges, np.array([c_buffers] if c_buffers else [1, 2]))
    along_m = np.minimum(npu.compute_rows, _blocks(problem.m, m))
    tiles = Sizes(m, k, n, k, buffers, along_m, np.minimum(npu.columns, _blocks(problem.n, n)))
    room = npu.tiles["compute"].usable_bytes - _COUNTER_BYTES
    tiles = tiles._replace(a_parts=a_parts or _fewest_parts(problem, tiles, room))
    is_even = m % (tiles.a_parts * problem.instruction.shape[0]) == 0
    return _chosen(tiles, is_even & (l1_bytes(problem, tiles) <= room))


def single_core_tile(problem: Problem, npu: Npu) -> tuple[int, int, int] | None:
    """The tile that one core is fastest on. It is deep and narrow, so an array of them starves."""
    tiles = _tiles(problem, npu, c_buffers=1, a_parts=1)
    rates = tiles.m * tiles.k * tiles.n / step_cycles(problem, tiles, npu)
    best = _chosen(tiles, np.argmax(rates)) if len(rates) else None
    return best and (int(best.m), int(best.k), int(best.n))


def ranked(
    problem: Problem,
    npu: Npu,
    count: int,
    *,
    tile: tuple[int, ...] = (),
    k_mt: int = 0,
    c_buffers: int = 0,
    a_parts: int = 0,
    units: Sequence[int] = (),
) -> list[Tiling]:
    """By their estimated time, no two with the same `m` and `n`.

    What is given is kept, and a given tile runs on the whole array.
    Other tiles' sides are multiples of `units`, if those are given.
    """
    if tile:
        given = *tile, tile[1], c_buffers or 1, npu.compute_rows, npu.columns, a_parts or 1
        tiles = Sizes(*(np.array([size]) for size in given))
    else:
        tiles = _tiles(problem, npu, c_buffers, units, a_parts)
        tiles = _chosen(tiles, k_mt % tiles.k == 0)
    if not len(tiles.m):
        dividing = f", with a k that divides {k_mt}," if k_mt else ""
        dividing += f" with A in {a_parts} parts" if a_parts > 1 else ""
        raise TegulaError(
            f"no tile{dividing} fits a core's {npu.tiles['compute'].usable_bytes} bytes"
        )

    # Runs are long enough when K is taken whole, so this finds the balance and ignores k_mt.
    whole = tiles._replace(k_mt=round_up(problem.k, tiles.k))
    balanced = estimate(problem, whole, npu)
    order = np.argsort(
        np.maximum(balanced.compute_seconds, balanced.dram_seconds) + balanced.seconds / 2
    )
    tiles = Sizes(*(sizes[:, None] for sizes in _chosen(tiles, order[:_BALANCED_TILES])))

    depths = np.array([k_mt]) if k_mt else tiles.k * np.arange(1, _MOST_STEPS_IN_L2 + 1)
    tiles = tiles._replace(k_mt=depths)
    fitting = _chosen(tiles, fits_l2(problem, tiles, npu))
    if not len(fitting.m):  # The compiler will say by how much it is too large.
        fitting = _chosen(tiles, (slice(1), 0))
    candidates: dict[tuple[int, int], Tiling] = {}
    for position in np.argsort(estimate(problem, fitting, npu).seconds, kind="stable"):
        sizes: dict[str, Any] = {name: int(x[position]) for name, x in fitting._asdict().items()}
        candidates.setdefault((sizes["m"], sizes["n"]), Tiling(**sizes))
        if len(candidates) == count:
            break
    return list(candidates.values())


def shared_tilings(problems: Sequence[Problem], npu: Npu) -> dict[MatrixInstruction, Tiling]:
    """For each instruction, the one with which all its problems take the least time in all."""
    counts = defaultdict[MatrixInstruction, Counter[Problem]](Counter)
    for problem in problems:
        counts[problem.instruction][problem] += 1
    return {mac: _shared(own, npu) for mac, own in counts.items()}


def padding_seconds(problem: Problem, tiles: Sizes, npu: Npu) -> Any:
    """The host's, to pad A and to trim C where they are not whole steps of the array."""
    m, n = problem.m % (tiles.along_m * tiles.m) > 0, problem.n % (tiles.along_n * tiles.n) > 0
    a = np.where(m | (problem.k % tiles.k_mt > 0), problem.k * problem.instruction.input.size, 0)
    c = np.where(m | n, problem.n * problem.output.size, 0)
    return 2 * problem.batch * problem.m * (a + c) / npu.host.bytes_per_second


def _shared(counts: Counter[Problem], npu: Npu) -> Tiling:
    """The host's time to pad counts too. Of those about as fast, it has the fewest steps."""
    first = next(iter(counts))
    choices = zip(
        (_SHARED_SIDES, _SHARED_DEPTHS, _SHARED_SIDES), first.instruction.shape, strict=True
    )
    sides = (np.unique([round_up(size, unit) for size in sizes]) for sizes, unit in choices)
    m, k, n, steps = np.ix_(*sides, np.array(_SHARED_STEPS))
    along_m = np.minimum(npu.compute_rows, _blocks(max(x.m for x in counts), m))
    along_n = np.minimum(npu.columns, _blocks(max(x.n for x in counts), n))
    tiles = Sizes(*np.broadcast_arrays(m, k, n, k * steps, 1, along_m, along_n))
    room = npu.tiles["compute"].usable_bytes - _COUNTER_BYTES
    fits = fits_l2(first, tiles, npu) & (l1_bytes(first, tiles) <= room)
    if not fits.any():
        raise TegulaError(f"no tile fits a core's {npu.tiles['compute'].usable_bytes} bytes")
    tiles, seconds, calls = _chosen(tiles, fits), 0, 0
    for problem, count in counts.items():
        rows = _blocks(problem.m, tiles.along_m * tiles.m) * tiles.along_m * problem.batch
        columns = _blocks(problem.n, tiles.along_n * tiles.n) * tiles.along_n
        depth = round_up(problem.k, tiles.k_mt)
        padding = padding_seconds(problem, tiles, npu)
        seconds += count * (estimate(problem, tiles, npu).seconds + padding)
        calls += count * rows * columns * (depth // tiles.k + 2)
    close = np.flatnonzero(seconds <= _ABOUT_EQUAL * np.min(seconds))
    best = close[np.lexsort((np.take(seconds, close), np.take(calls, close)))[0]]
    sizes: dict[str, Any] = {name: int(x[best]) for name, x in tiles._asdict().items()}
    return Tiling(**sizes, b_layout="col")
