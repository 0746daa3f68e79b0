"""Chooses the tile of a product of many rows, and the overlays that suit it, as plain maths."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

from ....dialects.program.npu_overlay import INPUT_DEPTH, OBJECT_ALIGNMENT, Overlay
from ....support.devices.npu import Npu
from ....support.maths.shapes import ceil_div, round_up
from .overlay_time import OBJECT_CYCLES
from .product_tiles import CoreTile, ManyRows, spread_of
from .product_time import TiledProduct, least_bytes
from .products import microkernel_cycles

_SIDES = 8, 16, 24, 32, 48, 64, 96, 128, 192, 256
_DEPTHS = 8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512
_OVERLAYS = (
    Overlay(4096, 8192, 1024),
    Overlay(4096, 4096, 2048),
    Overlay(6144, 6144, 1536),
    Overlay(6144, 2048, 1536),
    Overlay(12288, 2048, 1536),
    Overlay(8192, 2048, 1024),
    Overlay(2048, 2048, 512),
)
_OFFERED = 3
_STEP_BYTES = 12288  # Of both factors. Double buffering then leaves half of a core's memory.
_OWN_CODE = 1.3  # A tile that is not the overlay's takes program memory, so it counts as slower.


def _sides(extent: int, unit: int, cores: int, is_whole: bool) -> list[int]:
    """Also the least that covers the axis in one round of the cores."""
    if is_whole:
        return [round_up(extent, unit)]
    once = round_up(ceil_div(extent, cores), unit)
    return sorted({once, *(x for x in _SIDES if x % unit == 0 and x < 2 * once)})


def _fastest(options: Iterable[TiledProduct | None]) -> TiledProduct | None:
    return min(filter(None, options), key=lambda option: option.seconds, default=None)


class ProductSearch:
    """Branch and bound: tiles are tried from the most promising, while they could still win."""

    def __init__(self, problem: ManyRows, npu: Npu) -> None:
        self._problem, self._npu = problem, npu
        operands = problem.a, problem.b, *problem.others, *problem.results
        self._whole_axes = {x.axes[-1] for x in operands if not x.in_words}
        """Those that a tile must cover, since an operand's rows along them are not whole words."""
        self._ranked = sorted((self._least_seconds(x), x) for x in self._outlines())
        self._own: dict[Overlay, TiledProduct | None] = {}

    def overlays(self) -> list[Overlay]:
        ways = (
            [x for _, x in self._ranked if x.swapped == way][:_OFFERED] for way in (False, True)
        )
        made = map(self._made_for, itertools.chain(*ways))
        options = map(self._with_own_tile, dict.fromkeys([*_OVERLAYS, *made]))
        best = sorted(filter(None, options), key=lambda option: option.seconds)
        return [dataclasses.replace(x.overlay, product_tile=x.tile[:3]) for x in best[:_OFFERED]]

    def _made_for(self, tile: CoreTile) -> Overlay:
        """A step of each factor is one object, and so are a few rows of the results."""
        problem, step = self._problem, self._problem.mac.shape[1]
        lines = {"i": tile.m * problem.a.size, "j": tile.n * problem.b.size}
        depths = (k for k in _DEPTHS if k * sum(lines.values()) <= _STEP_BYTES)
        k = max((k for k in depths if problem.k % k == 0), default=step)
        result = problem.mac.shape[0] * tile.n * min(x.size for x in problem.results)
        sizes = *(k * lines[axis] for axis in tile.across), result
        row, column, result = (round_up(size, OBJECT_ALIGNMENT) for size in sizes)
        return Overlay(row, column, result)

    def seconds(self, overlay: Overlay) -> float:
        best = self.best(overlay)
        return self._price(best) if best else math.inf

    def best(self, overlay: Overlay) -> TiledProduct | None:
        """None if no tile fits."""
        shared = self._with_shared_tile(overlay)
        if shared and shared.seconds <= _OWN_CODE * self._ranked[0][0]:
            return shared
        own = self._with_own_tile(dataclasses.replace(overlay, product_tile=()))
        own = own and dataclasses.replace(own, overlay=overlay)
        return min(filter(None, [shared, own]), key=self._price, default=None)

    def _price(self, option: TiledProduct) -> float:
        return option.seconds * (1 if option.tile[:3] == option.overlay.product_tile else _OWN_CODE)

    def _with_shared_tile(self, overlay: Overlay) -> TiledProduct | None:
        problem, sides = self._problem, dict(zip("ikj", overlay.product_tile, strict=False))
        if not sides or any(sides[axis] < problem.extent(axis) for axis in self._whole_axes):
            return None
        if any(side % unit for side, unit in zip(sides.values(), problem.mac.shape, strict=True)):
            return None
        outlines = (x for way in (False, True) for x in self._keeping(sides["i"], sides["j"], way))
        return _fastest(self._completed(x, [sides["k"]], overlay) for x in outlines)

    def _with_own_tile(self, overlay: Overlay) -> TiledProduct | None:
        if overlay not in self._own:
            best: TiledProduct | None = None
            for least, outline in self._ranked:
                if best and least >= best.seconds:
                    break
                if self._may_win(outline, overlay, best.seconds if best else math.inf):
                    depths = self._depths(outline, overlay)
                    best = _fastest([best, self._completed(outline, depths, overlay)])
            self._own[overlay] = best
        return self._own[overlay]

    def _may_win(self, outline: CoreTile, overlay: Overlay, seconds: float) -> bool:
        """Whether it may fit, and its results alone may take less time than that."""
        if least_bytes(self._problem, outline) > overlay.own_bytes(self._npu):
            return False
        tiles = (outline._replace(strip=x) for x in self._strips(outline, overlay))
        options = (TiledProduct(self._problem, tile, overlay, self._npu) for tile in tiles)
        return any(option.least_seconds < seconds for option in options)

    def _outlines(self) -> Iterator[CoreTile]:
        """Tiles that have no depth and no strips yet."""
        problem, (r, _, t) = self._problem, self._problem.mac.shape
        for swapped in False, True:
            cores = self._npu.compute_rows, self._npu.columns
            along_m, along_n = reversed(cores) if swapped else cores
            ms = _sides(problem.m, r, along_m, "i" in self._whole_axes)
            ns = _sides(problem.n, t, along_n, "j" in self._whole_axes)
            for m, n in itertools.product(ms, ns):
                yield from self._keeping(m, n, swapped)

    def _keeping(self, m: int, n: int, swapped: bool) -> Iterator[CoreTile]:
        """Nothing, or a factor that would otherwise come more than once."""
        tile = CoreTile(m, 0, n, 0, swapped)
        if self._problem.prologue_bytes is not None:
            yield tile._replace(kept="a")
            return
        yield tile
        if spread_of(self._problem, tile, "j", self._npu).tiles > 1:
            yield tile._replace(kept="a")
        if spread_of(self._problem, tile, "i", self._npu).tiles > 1:
            yield tile._replace(kept="b")

    def _least_seconds(self, tile: CoreTile) -> float:
        """No depth and no overlay makes the cores, or the reading of the factors, faster."""
        problem, npu, timing = self._problem, self._npu, self._npu.timing
        down, across = (spread_of(problem, tile, axis, npu) for axis in "ij")
        tiles = down.tiles * across.tiles
        a = tile.m * problem.k * problem.a.size * (down.tiles if tile.kept == "a" else tiles)
        b = tile.n * problem.k * problem.b.size * (across.tiles if tile.kept == "b" else tiles)
        products = microkernel_cycles(tile.m, problem.k, tile.n, problem.mac, npu)
        cycles = tiles * (products + tile.m * tile.n * problem.cycles + OBJECT_CYCLES)
        cycles += a / problem.a.size * problem.a.cycles + b / problem.b.size * problem.b.cycles
        streaming = max(a, b) / timing.stream_bytes_per_cycle
        reading = (a * down.cores + b * across.cores) / timing.dram_bytes_per_second
        busy = problem.batch * max(max(cycles, streaming) / timing.clock_hz, reading)
        return timing.startup_seconds + npu.compute_rows * timing.transfer_seconds + busy

    def _completed(
        self, outline: CoreTile, depths: Sequence[int], overlay: Overlay
    ) -> TiledProduct | None:
        """With the first depth that fits, and the least or the greatest strip that does."""
        problem, npu = self._problem, self._npu

        def first_that_fits(depths: Sequence[int], strips: Sequence[int]) -> TiledProduct | None:
            tiles = (outline._replace(k=k, strip=x) for k in depths for x in strips)
            options = (TiledProduct(problem, tile, overlay, npu) for tile in tiles)
            return next((option for option in options if option.fits), None)

        strips = self._strips(outline, overlay)
        least = first_that_fits(depths, strips[:1])
        if least and (problem.results[1:] or any(x.axes[1:] for x in problem.others)):
            return _fastest([least, first_that_fits([least.tile.k], strips[:0:-1])])
        return least

    def _strips(self, outline: CoreTile, overlay: Overlay) -> list[int]:
        """Those whose results fill their objects, or else the whole tile."""
        strips = (x for x in range(1, outline.m + 1) if outline.m % x == 0)
        results, size = self._problem.results, overlay.result_bytes
        if "i" in self._whole_axes or any(
            x.axes == "ji" for x in (*results, *self._problem.others)
        ):
            return [outline.m]
        filling = [x for x in strips if all(x * outline.n * y.size % size == 0 for y in results)]
        return filling or [outline.m]

    def _depths(self, outline: CoreTile, overlay: Overlay) -> list[int]:
        """Those that may fit, the most promising first."""
        problem, room = self._problem, overlay.own_bytes(self._npu)
        whole = round_up(problem.k, problem.mac.shape[1])
        depths = [whole, *(k for k in _DEPTHS if k < whole and "k" not in self._whole_axes)]
        tiles = (outline._replace(k=k) for k in depths)
        small = (tile for tile in tiles if least_bytes(problem, tile) <= room)
        return [x.k for x in sorted(small, key=lambda tile: self._step_cycles(tile, overlay))]

    def _step_cycles(self, tile: CoreTile, overlay: Overlay) -> float:
        """For all steps of one tile, roughly. Filler takes tasks, and a short run a whole burst."""
        problem, npu, timing = self._problem, self._npu, self._npu.timing
        sizes = dict(zip(tile.across, (overlay.row_bytes, overlay.column_bytes), strict=True))
        cycles = microkernel_cycles(tile.m, tile.k, tile.n, problem.mac, npu)
        for operand, axis in (problem.a, "i"), (problem.b, "j"):
            box, size = tile.side(axis) * tile.k * operand.size, sizes[axis]
            cycles += round_up(box, size) / timing.stream_bytes_per_cycle + OBJECT_CYCLES
            cycles += max(box - INPUT_DEPTH * size, 0) / timing.stream_bytes_per_cycle
            if not operand.is_constant:
                seconds = tile.side(operand.axes[0]) * timing.dram_run_seconds
                seconds += 2 * timing.transfer_seconds if box % size else 0
                cycles += seconds * npu.compute_rows * timing.clock_hz
        return cycles * ceil_div(problem.k, tile.k)
