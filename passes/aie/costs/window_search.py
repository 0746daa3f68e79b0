"""Chooses the tiles of a convolution or a pooling, as plain maths."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from ....dialects.program.npu_overlay import Overlay
from ....support.devices.npu import Npu
from ....support.maths.shapes import ceil_div, round_up
from ....support.python.lazy import cached_property
from .overlay_time import LANES
from .window_tiling import PatchTiling, WindowBox, WindowProblem, product_of
from .window_time import TiledWindows

_MOST_SUMS = 8192  # In a tile. They take half of L1.
_SIDES = 8, 16, 32, 64, 128, 256  # For an extent whose divisors are far apart.
_NEAR = 1.2  # A divisor of up to so many times such a size takes its place.
_DEPTHS = 16, 32, 64, 128  # Channels in a step.
_MOST_DEPTH = 256  # Terms in a step.
_PATCH_STEPS = 1, 2, 4
_ROUND_SECONDS = 4e-6  # About what the tasks for one tile of all cores take.
_SHORTLIST = 12  # Outlines that fit, for which all patches are estimated.
_MOST_TRIED = 400  # Outlines among which those are looked for.

_Sizes: TypeAlias = Mapping[str, int]


class _Outline(NamedTuple):
    """The fields of a `PatchTiling` that divide the results."""

    sizes: _Sizes
    columns: _Sizes
    rows: _Sizes


class _Terms(NamedTuple):
    """Those that divide the terms."""

    patch: _Sizes
    step: _Sizes
    depth: int = 0


def _divisors(extent: int, most: int) -> list[int]:
    return [size for size in range(1, min(extent, most) + 1) if extent % size == 0]


def _sides(extent: int, npu: Npu) -> list[int]:
    """Its divisors, and sizes with a tail where no divisor is near."""
    divisors, cores = _divisors(extent, _SIDES[-1]), (npu.compute_rows, npu.columns)
    others = {*_SIDES, *(ceil_div(extent, n) for n in (*cores, math.prod(cores)))}
    uneven = (x for x in others if x < min(extent, _SIDES[-1]))
    return sorted(
        {*divisors, *(x for x in uneven if not any(x <= n < _NEAR * x for n in divisors))}
    )


def _fewest(tiles: int, cores: int) -> int:
    """Of the cores, that need no more rounds than all would."""
    return ceil_div(tiles, ceil_div(tiles, cores))


class WindowSearch:
    """It ranks the tiles of results roughly, and then estimates the best with all their patches."""

    def __init__(self, problem: WindowProblem, npu: Npu) -> None:
        self.problem, self._npu = problem, npu
        self._variants: dict[int, list[TiledWindows]] = {}
        self._best: dict[Overlay, TiledWindows | None] = {}

    def _tiles(self) -> Iterator[_Sizes]:
        """Only the last two axes of pixels have tiles, unless those are whole."""
        problem, npu = self.problem, self._npu
        (first, *others), extents = problem.filters, problem.extents
        whole = {loop: extents[loop] for loop in others}
        unit = problem.mac.shape[2] if problem.mac else 1
        widths = [
            size
            for size in _sides(extents[first], npu)
            if size == extents[first]
            or (size % unit == 0 and size * product_of(whole) >= _SIDES[0])
        ]
        for box in itertools.product(*(_sides(extents[loop], npu) for loop in problem.pixels)):
            pixels = dict(zip(problem.pixels, box, strict=True))
            parts = [size < extents[loop] for loop, size in pixels.items()]
            if all(size == 1 or not any(parts[n + 1 :]) for n, size in enumerate(box[:-2])):
                tiles = (
                    dict.fromkeys(problem.batch, 1) | pixels | {first: n} | whole for n in widths
                )
                yield from (sizes for sizes in tiles if product_of(sizes) <= _MOST_SUMS)

    def _shares(self, tiles: _Sizes) -> Iterator[tuple[_Sizes, _Sizes]]:
        """The columns take a second loop if the first leaves half of them idle."""
        npu = self._npu
        loops = [loop for loop, count in tiles.items() if count > 1] or list(tiles)[:1]
        for down in loops:
            rows = {down: min(npu.compute_rows, tiles[down])}
            left = {**tiles, down: ceil_div(tiles[down], rows[down])}
            for number, across in enumerate(loops):
                yield (columns := {across: _fewest(left[across], npu.columns)}), rows
                spare = npu.columns // columns[across]
                if spare > 1 and left[across] > 1:
                    for other in (x for x in loops[:number] if left[x] > 1):
                        yield {other: _fewest(left[other], spare), **columns}, rows

    @cached_property
    def _outlines(self) -> list[_Outline]:
        ranked = [each for sizes in self._tiles() for each in self._rough_times(sizes)]
        return [outline for _, outline in sorted(ranked, key=lambda each: each[0])[:_MOST_TRIED]]

    def _rough_cycles(self, sizes: _Sizes) -> float:
        """Of one tile."""
        problem, terms = self.problem, product_of(self.problem.extents, self.problem.taps)
        m, n = (product_of(sizes, loops) for loops in (problem.pixels, problem.filters))
        vectors = m * ceil_div(n, LANES)
        if not problem.mac:
            return vectors * (terms * (problem.term_cycles + 1) + problem.epilogue_cycles)
        r, s, t = problem.mac.shape
        each = round_up(n, t) / problem.mac.macs_per_cycle + 1 / s
        return round_up(m, r) * terms * each + vectors * problem.epilogue_cycles

    def _rough_times(self, sizes: _Sizes) -> Iterator[tuple[float, _Outline]]:
        problem, npu, timing = self.problem, self._npu, self._npu.timing
        whole = {**sizes, **{loop: problem.extents[loop] for loop in problem.taps}}
        operands = problem.image, *problem.weights
        boxes = [(x.strides.keys(), WindowBox.of(x, whole, widened=False).bytes) for x in operands]
        result = WindowBox.of(problem.results[0], sizes, widened=False)
        stream = timing.stream_bytes_per_cycle * timing.clock_hz
        each_run = max(timing.shim_write_run_seconds, result.run / stream)
        draining = npu.compute_rows * result.bytes / result.run * each_run + _ROUND_SECONDS
        computing = self._rough_cycles(sizes) / timing.clock_hz
        tiles = {loop: ceil_div(problem.extents[loop], size) for loop, size in sizes.items()}
        for columns, rows in self._shares(tiles):
            ((down, cores),) = rows.items()
            row = column = 0  # Bytes on each channel.
            for loops, size in boxes:
                if loops.isdisjoint(columns):
                    row += size
                else:
                    column += size * cores if down in loops else size
            rounds = math.prod(
                ceil_div(count, columns.get(loop, 1) * rows.get(loop, 1))
                for loop, count in tiles.items()
            )
            read = row * npu.compute_rows + column * product_of(columns)
            feeding = max(row / stream, column / stream, read / timing.dram_bytes_per_second)
            yield rounds * (max(computing, feeding) + draining), _Outline(sizes, columns, rows)

    def _patches(self) -> Iterator[_Terms]:
        """The DMA goes over the first taps, a step has the last, and a patch also those between."""
        problem, (*taps, last) = self.problem, self.problem.taps
        extent = problem.extents[last]
        for outer, inner in itertools.combinations_with_replacement(range(len(taps) + 1), 2):
            patch, step = (
                {x: problem.extents[x] if n >= first else 1 for n, x in enumerate(taps)}
                for first in (outer, inner)
            )
            if not problem.mac:
                sizes = _divisors(extent, _MOST_DEPTH)[-1:] if inner == outer else []
                yield from (_Terms(patch | {last: size}, step | {last: size}) for size in sizes)
                continue
            depths = [x for x in _DEPTHS if x < extent and inner == len(taps)]
            depths += [extent] if extent * product_of(step) <= _MOST_DEPTH else []
            for depth in depths:
                counts = (n for n in _PATCH_STEPS if n == 1 or extent % (n * depth) == 0)
                yield from (_Terms(patch | {last: n * depth}, step | {last: depth}) for n in counts)

    def _tiled(self, rank: int) -> list[TiledWindows]:
        if rank not in self._variants:
            tilings = (PatchTiling(*self._outlines[rank], *each) for each in self._patches())
            tiled = (TiledWindows(self.problem, tiling, self._npu) for tiling in tilings)
            self._variants[rank] = [each for each in tiled if each.is_aligned]
        return self._variants[rank]

    def _fitting(self, rank: int, overlay: Overlay) -> list[TiledWindows]:
        room = overlay.own_bytes(self._npu)
        return [each for each in self._tiled(rank) if each.own_bytes(overlay) <= room]

    @property
    def is_aligned(self) -> bool:
        """Whether a DMA can move any tiles. That does not depend on which cores take them."""
        one = {self.problem.filters[0]: 1}
        tilings = (PatchTiling(x, one, one, *y) for x in self._tiles() for y in self._patches())
        return any(TiledWindows(self.problem, x, self._npu).is_aligned for x in tilings)

    def best(self, overlay: Overlay) -> TiledWindows | None:
        """None if nothing fits."""
        if overlay not in self._best:
            fitting = (self._fitting(rank, overlay) for rank in range(len(self._outlines)))
            shortlist = itertools.islice(filter(None, fitting), _SHORTLIST)
            variants = itertools.chain.from_iterable(shortlist)
            self._best[overlay] = min(variants, key=lambda x: x.seconds(overlay), default=None)
        return self._best[overlay]


class UniformSearch(WindowSearch):
    """Keeps to one `tile` of rows, columns, channels and filters, so that kernels share their code.

    A patch has as many taps as fit. A line of pixels comes in parts as large as the box.
    """

    def __init__(self, problem: WindowProblem, npu: Npu, tile: Sequence[int]) -> None:
        super().__init__(problem, npu)
        *self._box, self._channels, self._filters = tile

    def _tiles(self) -> Iterator[_Sizes]:
        problem = self.problem
        box = self._box if problem.extents[problem.pixels[-2]] > 1 else [1, math.prod(self._box)]
        first, *others = problem.filters
        sizes = dict.fromkeys([*problem.batch, *problem.pixels], 1)
        sizes |= zip(problem.pixels[-2:], box, strict=True)
        whole = {loop: problem.extents[loop] for loop in others}
        yield sizes | {first: ceil_div(self._filters, product_of(whole))} | whole

    def _patches(self) -> Iterator[_Terms]:
        """From the largest on. With few channels, a step has all taps."""
        problem, (*taps, last) = self.problem, self.problem.taps
        whole = {loop: problem.extents[loop] for loop in problem.taps}
        if (
            problem.mac
            and product_of(whole) > whole[last]
            and 2 * whole[last] <= self._channels
            and problem.weights[0].is_constant
        ):
            yield _Terms(whole, whole, self._channels)
        for outer in range(len(taps) + 1):
            patch = whole | dict.fromkeys(taps[:outer], 1)
            if problem.mac:
                yield _Terms(
                    patch | {last: self._channels}, dict.fromkeys(taps, 1) | {last: self._channels}
                )
            else:
                yield _Terms(patch, patch)

    def _fitting(self, rank: int, overlay: Overlay) -> list[TiledWindows]:
        """Only the largest patch."""
        return super()._fitting(rank, overlay)[:1]
