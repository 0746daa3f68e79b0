"""Chooses the tile of a product of many rows, and the overlays that suit it, as plain maths."""

import itertools
import math
from collections.abc import Iterable, Iterator

from ....dialects.program.npu_overlay import Overlay
from ....support.devices.npu import Npu
from ....support.maths.shapes import ceil_div, round_up
from ....support.python.lazy import cached_property
from .overlay_time import OBJECT_CYCLES
from .product_tiles import CoreTile, ManyRows, spread_of
from .product_time import TiledProduct
from .products import microkernel_cycles

# Products of different sizes share a microkernel only if they have one tile, so there are few.
_SIDES = 8, 16, 24, 32, 48, 64, 96, 128, 192, 256
_DEPTHS = 8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512
_OVERLAYS = (
    Overlay(4096, 8192, 1024),
    Overlay(4096, 4096, 2048),
    Overlay(6144, 6144, 1536),
    Overlay(6144, 2048, 1536),
    Overlay(8192, 2048, 1024),
    Overlay(2048, 2048, 512),
)
_OFFERED = 2


def _sides(extent: int, unit: int, cores: int, is_whole: bool) -> list[int]:
    """Also the least that covers the axis in one round of the cores."""
    if is_whole:
        return [round_up(extent, unit)]
    once = round_up(ceil_div(extent, cores), unit)
    return sorted({once, *(x for x in _SIDES if x % unit == 0 and x < 2 * once)})


def _whole_axes(problem: ManyRows) -> set[str]:
    """Those that a tile must cover, since an operand's rows along them are not aligned words."""
    operands = problem.a, problem.b, *problem.others, *problem.results
    return {x.axes[-1] for x in operands if len(x.axes) > 1 and not x.in_words}


def _outlines(problem: ManyRows, npu: Npu) -> Iterator[CoreTile]:
    """Tiles that have no depth and no strips yet."""
    (r, _, t), whole = problem.mac.shape, _whole_axes(problem)
    for swapped in False, True:
        along_m, along_n = (npu.compute_rows, npu.columns)[:: -1 if swapped else 1]
        ms = _sides(problem.m, r, along_m, "i" in whole)
        for m, n in itertools.product(ms, _sides(problem.n, t, along_n, "j" in whole)):
            yield (tile := CoreTile(m, 0, n, 0, swapped))
            if problem.n > n * along_n:
                yield tile._replace(kept="a")
            if problem.m > m * along_m:
                yield tile._replace(kept="b")


def _least_seconds(problem: ManyRows, tile: CoreTile, npu: Npu) -> float:
    """No depth and no overlay makes the cores or the reading of the factors faster than this."""
    timing, (down, across) = npu.timing, (spread_of(problem, tile, axis, npu) for axis in "ij")
    sums = down.tiles * across.tiles * tile.m * tile.n
    a = down.tiles * tile.m * problem.k * problem.a.size * (1 if tile.kept == "a" else across.tiles)
    b = across.tiles * tile.n * problem.k * problem.b.size * (1 if tile.kept == "b" else down.tiles)
    cycles = sums * (
        problem.k / (timing.kernel_rate or problem.mac.macs_per_cycle) + problem.cycles
    )
    cycles = max(
        cycles + OBJECT_CYCLES * down.tiles * across.tiles,
        max(a, b) / timing.stream_bytes_per_cycle,
    )
    reading = (a * down.cores + b * across.cores) / timing.dram_bytes_per_second
    return problem.batch * max(cycles / timing.clock_hz, reading)


class ProductSearch:
    """Branch and bound: tiles are tried from the most promising, while they could still win."""

    def __init__(self, problem: ManyRows, npu: Npu) -> None:
        self._problem, self._npu = problem, npu
        self._ranked = sorted((_least_seconds(problem, x, npu), x) for x in _outlines(problem, npu))
        self._best: dict[Overlay, TiledProduct | None] = {}

    def overlays(self) -> list[Overlay]:
        fitting = [overlay for overlay in _OVERLAYS if self.best(overlay)]
        return sorted(fitting, key=self.seconds)[:_OFFERED]

    def seconds(self, overlay: Overlay) -> float:
        return best.seconds if (best := self.best(overlay)) else math.inf

    def best(self, overlay: Overlay) -> TiledProduct | None:
        """None if no tile fits."""
        if overlay not in self._best:
            best: TiledProduct | None = None
            for least, outline in self._ranked:
                if best and least + self._npu.timing.startup_seconds >= best.seconds:
                    break
                options = [*self._completed(outline, overlay), *filter(None, [best])]
                best = min(options, key=lambda x: x.seconds, default=None)
            self._best[overlay] = best
        return self._best[overlay]

    def _completed(self, outline: CoreTile, overlay: Overlay) -> Iterator[TiledProduct]:
        """With the best depth that fits, and with the least and the greatest strip that do."""
        problem, npu = self._problem, self._npu
        if outline.m * outline.n * problem.mac.accumulator.size >= overlay.own_bytes(npu):
            return
        strips = [x for x in range(1, outline.m + 1) if outline.m % x == 0]
        strips = [outline.m] if "i" in _whole_axes(problem) else strips
        whole = [x for x in strips if self._fills_objects(x * outline.n, overlay)] or strips[-1:]

        def first_that_fits(depths: Iterable[int], strips: Iterable[int]) -> TiledProduct | None:
            tiles = (outline._replace(k=k, strip=x) for k in depths for x in strips)
            options = (TiledProduct(problem, tile, overlay, npu) for tile in tiles)
            return next((option for option in options if option.fits), None)

        depths = sorted(self._depths, key=lambda k: self._step_cycles(outline, k, overlay))
        if least := first_that_fits(depths, whole[:1]):
            yield least
            if len(problem.results) > 1 or any(len(x.axes) > 1 for x in problem.others):
                yield from filter(None, [first_that_fits([least.tile.k], whole[:0:-1])])

    def _fills_objects(self, elements: int, overlay: Overlay) -> bool:
        return all(elements * x.size % overlay.result_bytes == 0 for x in self._problem.results)

    @cached_property
    def _depths(self) -> list[int]:
        whole = round_up(self._problem.k, self._problem.mac.shape[1])
        return [whole, *(k for k in _DEPTHS if k < whole and "k" not in _whole_axes(self._problem))]

    def _step_cycles(self, outline: CoreTile, k: int, overlay: Overlay) -> float:
        """For all steps of one tile, roughly. Filler takes tasks, and a short run a whole burst."""
        problem, timing = self._problem, self._npu.timing
        sizes = (overlay.row_bytes, overlay.column_bytes)[:: -1 if outline.swapped else 1]
        cycles = microkernel_cycles(outline.m, k, outline.n, problem.mac, self._npu)
        for operand, side, size in zip((problem.a, problem.b), outline[:3:2], sizes, strict=True):
            box = side * k * operand.size
            cycles += round_up(box, size) / timing.stream_bytes_per_cycle + OBJECT_CYCLES
            if not operand.is_constant:
                runs = side if operand.axes[-1] == "k" else k
                seconds = runs * timing.dram_run_seconds + (
                    2 * timing.transfer_seconds if box % size else 0
                )
                cycles += seconds * self._npu.compute_rows * timing.clock_hz
        return cycles * ceil_div(problem.k, k)
