"""Chooses the tiles of a convolution or a pooling, as plain maths."""

import itertools
import math
from collections.abc import Iterator, Mapping

from ....dialects.program.npu_overlay import Overlay
from ....support.devices.npu import Npu
from ....support.maths.shapes import ceil_div, round_up
from ....support.python.lazy import cached_property
from .window_time import Share, TiledWindows, WindowBox, WindowProblem, WindowTiling

_MOST_SUMS = 8192  # In a tile. They take half of L1.
_SIDES = 8, 16, 32, 64, 128, 256  # For an extent whose divisors are far apart.
_DEPTHS = 16, 32, 64, 128  # Channels in a step.
_MOST_DEPTH = 256  # Terms in a step.
_PATCH_STEPS = 1, 2, 4, 8
_ROUND_SECONDS = 4e-6  # About what the tasks for one tile of all cores take.
_OVERLAYS = (
    Overlay(4096, 4096, 512),
    Overlay(4096, 4096, 256),
    Overlay(4096, 8192, 1024),
    Overlay(2048, 2048, 512),
)
_OFFERED = 2
_SHORTLIST = 16
_MOST_TRIED = 400

_Outline = tuple[Mapping[str, int], Share, Share]


def _divisors(extent: int, most: int) -> list[int]:
    return [size for size in range(1, min(extent, most) + 1) if extent % size == 0]


def _sides(extent: int, most: int, npu: Npu) -> list[int]:
    """Its divisors, and sizes with a tail where no divisor is near."""
    divisors, cores = _divisors(extent, most), (npu.compute_rows, npu.columns)
    others = {*_SIDES, *(ceil_div(extent, n) for n in (*cores, math.prod(cores)))}
    uneven = (x for x in others if x < min(extent, most))
    return sorted({*divisors, *(x for x in uneven if not any(x <= n < 1.2 * x for n in divisors))})


class WindowSearch:
    """It ranks the tiles of results roughly, and then estimates the best with all their patches."""

    def __init__(self, problem: WindowProblem, npu: Npu) -> None:
        self.problem, self._npu = problem, npu
        self._variants: dict[int, list[TiledWindows]] = {}
        self._best: dict[Overlay, tuple[float, TiledWindows | None]] = {}

    def _tiles(self) -> Iterator[dict[str, int]]:
        """Only the last two axes of pixels have tiles, unless those are whole."""
        problem, npu = self.problem, self._npu
        (first, *others), extents = problem.filters, problem.extents
        whole = {loop: extents[loop] for loop in others}
        unit = problem.mac.shape[2] if problem.mac else 1
        widths = [
            size
            for size in _sides(extents[first], _SIDES[-1], npu)
            if size % unit == 0 or size == extents[first]
            if size * math.prod(whole.values()) >= min(_SIDES[0], extents[first])
        ]
        sides = [_sides(extents[loop], _SIDES[-1], npu) for loop in problem.pixels]
        for box in itertools.product(*sides):
            parts = [n < extents[loop] for loop, n in zip(problem.pixels, box, strict=True)]
            if all(n == 1 or not any(parts[axis + 1 :]) for axis, n in enumerate(box[:-2])):
                pixels = dict(zip(problem.pixels, box, strict=True))
                for width in widths:
                    sizes = dict.fromkeys(problem.batch, 1) | pixels | {first: width} | whole
                    if math.prod(sizes.values()) <= _MOST_SUMS:
                        yield sizes

    def _shares(self, tiles: Mapping[str, int]) -> Iterator[tuple[Share, Share, int]]:
        """Each with the fewest cores that take its number of rounds."""
        loops = [loop for loop, count in tiles.items() if count > 1] or list(tiles)[:1]
        for across, down in itertools.product(loops, loops):
            left = dict(tiles)
            left[down] = ceil_div(tiles[down], rows := min(self._npu.compute_rows, tiles[down]))
            rounds = ceil_div(left[across], self._npu.columns)
            columns, left[across] = ceil_div(left[across], rounds), rounds
            yield Share(across, columns), Share(down, rows), math.prod(left.values())

    @cached_property
    def _outlines(self) -> list[_Outline]:
        ranked = [each for sizes in self._tiles() for each in self._rough_times(sizes)]
        return [outline for _, outline in sorted(ranked, key=lambda each: each[0])]

    def _rough_times(self, sizes: Mapping[str, int]) -> Iterator[tuple[float, _Outline]]:
        problem, npu, timing = self.problem, self._npu, self._npu.timing
        m, n = (math.prod(sizes[x] for x in loops) for loops in (problem.pixels, problem.filters))
        taps = {loop: problem.extents[loop] for loop in problem.taps}
        if mac := problem.mac:
            each = round_up(n, mac.shape[2]) / mac.macs_per_cycle + 1 / mac.shape[1]
            cycles = round_up(m, mac.shape[0]) * math.prod(taps.values()) * each
        else:
            cycles = m * ceil_div(n, 16) * math.prod(taps.values()) * (problem.term_cycles + 1)
        cycles += m * ceil_div(n, 16) * problem.epilogue_cycles
        operands = problem.image, *problem.weights
        boxes = [
            (x.strides, WindowBox.of(x, {**sizes, **taps}, widened=False).bytes) for x in operands
        ]
        result = WindowBox.of(problem.results[0], sizes, widened=False)
        stream = timing.stream_bytes_per_cycle * timing.clock_hz
        each_run = max(timing.shim_write_run_seconds, result.run / stream)
        draining = npu.compute_rows * result.bytes / result.run * each_run + _ROUND_SECONDS
        tiles = {loop: ceil_div(problem.extents[loop], size) for loop, size in sizes.items()}
        for columns, rows, rounds in self._shares(tiles):
            row = sum(size for loops, size in boxes if columns.loop not in loops)
            own = (
                size * (rows.cores if rows.loop in loops else 1)
                for loops, size in boxes
                if columns.loop in loops
            )
            column = sum(own)
            reading = (
                row * npu.compute_rows + column * columns.cores
            ) / timing.dram_bytes_per_second
            busiest = max(cycles / timing.clock_hz, max(row, column) / stream, reading)
            yield rounds * (busiest + draining), (sizes, columns, rows)

    @cached_property
    def _patches(self) -> list[tuple[dict[str, int], dict[str, int]]]:
        """The taps of a patch and of a step. The DMA goes over the first, and a step has the last."""
        problem, (*taps, last) = self.problem, self.problem.taps
        extent, found = problem.extents[last], list[tuple[dict[str, int], dict[str, int]]]()
        for outer, inner in itertools.combinations_with_replacement(range(len(taps) + 1), 2):
            patch = {x: problem.extents[x] if n >= outer else 1 for n, x in enumerate(taps)}
            step = {x: problem.extents[x] if n >= inner else 1 for n, x in enumerate(taps)}
            if not problem.mac:
                sizes = _divisors(extent, _MOST_DEPTH)[-1:] if inner == outer else []
                found += ((patch | {last: size}, step | {last: size}) for size in sizes)
                continue
            is_whole = extent * math.prod(step.values()) <= _MOST_DEPTH
            depths = [x for x in _DEPTHS if x < extent] if inner == len(taps) else []
            for depth in {*depths, *[extent] * is_whole}:
                counts = (n for n in _PATCH_STEPS if n == 1 or extent % (n * depth) == 0)
                found += ((patch | {last: n * depth}, step | {last: depth}) for n in counts)
        return found

    def _tiled(self, rank: int) -> list[TiledWindows]:
        if rank not in self._variants:
            tilings = (WindowTiling(*self._outlines[rank], *each) for each in self._patches)
            tiled = (TiledWindows(self.problem, tiling, self._npu) for tiling in tilings)
            self._variants[rank] = [each for each in tiled if each.is_aligned]
        return self._variants[rank]

    @property
    def is_aligned(self) -> bool:
        """Whether a DMA can move any tiles."""
        return any(map(self._tiled, range(min(len(self._outlines), _MOST_TRIED))))

    def overlays(self) -> list[Overlay]:
        return sorted(_OVERLAYS, key=lambda overlay: self.best(overlay)[0])[:_OFFERED]

    def best(self, overlay: Overlay) -> tuple[float, TiledWindows | None]:
        """With its time. It is None if nothing fits."""
        if overlay not in self._best:
            room = overlay.own_bytes(self._npu)
            ranks = range(min(len(self._outlines), _MOST_TRIED))
            fitting = ([x for x in self._tiled(n) if x.own_bytes(overlay) <= room] for n in ranks)
            shortlist = itertools.chain(*itertools.islice(filter(None, fitting), _SHORTLIST))
            timed = ((each.seconds(overlay), each) for each in shortlist)
            self._best[overlay] = min(timed, key=lambda each: each[0], default=(math.inf, None))
        return self._best[overlay]
