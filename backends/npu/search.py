"""Finds tilings for a GEMM by the balance model: a core's best, then the balance, then k_mt."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...support.devices.npu import Npu
from ...support.errors import TegulaError
from .balance import Problem, Sizes, estimate, fits_l2, l1_bytes, step_cycles
from .tiling import Tiling

_LONGEST_SIDE, _DEEPEST = 512, 1024
_COUNTER_BYTES = 64  # Of L1, for a core's trip counts and its place in each FIFO.
_BALANCED_TILES = 2000  # Those that go on to the choice of k_mt.
_MOST_STEPS_IN_L2 = 32


def _chosen(tiles: Sizes, which: Any) -> Sizes:
    return Sizes(*(sizes[which] for sizes in np.broadcast_arrays(*tiles)))


def _tiles(problem: Problem, npu: Npu, c_buffers: int, units: Sequence[int] = ()) -> Sizes:
    """All that fit L1, each on no more cores than it has work for."""
    extents, limits = (problem.m, problem.k, problem.n), (_LONGEST_SIDE, _DEEPEST, _LONGEST_SIDE)
    ranges = [
        np.arange(unit, min(extent + unit - 1, most) + 1, unit)
        for extent, unit, most in zip(
            extents, units or problem.instruction.shape, limits, strict=True
        )
    ]
    m, k, n, buffers = np.ix_(*ranges, np.array([c_buffers] if c_buffers else [1, 2]))
    along_m = np.minimum(npu.compute_rows, -(-problem.m // m))
    tiles = Sizes(m, k, n, k, buffers, along_m, np.minimum(npu.columns, -(-problem.n // n)))
    return _chosen(
        tiles, l1_bytes(problem, tiles) <= npu.tiles["compute"].usable_bytes - _COUNTER_BYTES
    )


def single_core_tile(problem: Problem, npu: Npu) -> tuple[int, int, int] | None:
    """The tile that one core is fastest on. It is deep and narrow, so an array of them starves."""
    tiles = _tiles(problem, npu, c_buffers=1)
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
    units: Sequence[int] = (),
) -> list[Tiling]:
    """By their estimated time, no two with the same `m` and `n`.

    What is given is kept, and a given tile runs on the whole array.
    Other tiles' sides are multiples of `units`, if those are given.
    """
    if tile:
        given = *tile, tile[1], c_buffers or 1, npu.compute_rows, npu.columns
        tiles = Sizes(*(np.array([size]) for size in given))
    else:
        tiles = _tiles(problem, npu, c_buffers, units)
        tiles = _chosen(tiles, k_mt % tiles.k == 0)
    if not len(tiles.m):
        dividing = f", with a k that divides {k_mt}," * bool(k_mt)
        raise TegulaError(
            f"no tile{dividing} fits a core's {npu.tiles['compute'].usable_bytes} bytes"
        )

    # Runs are long enough when K is taken whole, so this finds the balance and ignores k_mt.
    whole = tiles._replace(k_mt=-(-problem.k // tiles.k) * tiles.k)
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
