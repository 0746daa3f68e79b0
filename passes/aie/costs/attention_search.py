"""Chooses attention's blocks and cores, and the overlays that suit it, as plain maths."""

import functools
import itertools
import math
from collections.abc import Iterator

from ....dialects.program.npu_overlay import OBJECT_ALIGNMENT, Overlay
from ....support.devices.npu import Npu
from ....support.maths.shapes import ceil_div, round_up
from .attention_blocks import GRID, SUM_BYTES, CoreAxis, HeadShape, HeadSpread
from .attention_time import HeadEstimate
from .overlay_time import LANES

_QUERIES = 1, 2, 4, 8, 16, 24, 32, 48, 64
_KEYS = 16, 32, 64, 128, 256, 512, 1024, 2048
_GROWING_KEYS = 256  # A block of a cache may have so many, however short that typically is.
_INPUT_BYTES = (1024, 1024), (1024, 4096), (4096, 4096), (4096, 1024)  # For rows, columns.
_BLOCKS_TRIED = 3  # Of keys: the largest that fit.


def _evened(extent: int, most: int, unit: int) -> int:
    """The size, in whole units, of as few equal parts as those of `most` would be."""
    return round_up(ceil_div(extent, ceil_div(extent, most)), unit)


@functools.lru_cache(1 << 10)
def _grids(
    units: tuple[int, ...], most_columns: int, most_rows: int
) -> list[tuple[CoreAxis, CoreAxis, tuple[int, ...]]]:
    """The ways to spread one or two axes that take at most twice the fewest rounds."""
    long = [axis for axis, extent in enumerate(units) if extent > 1] or [0]
    found: dict[tuple[CoreAxis, CoreAxis, tuple[int, ...]], int] = {}
    idle = [axis for axis in range(len(units)) if axis not in long][:1]
    for across, down in itertools.product(long, [*long, *idle]):
        rounds, rows = list(units), min(units[down], most_rows)
        rounds[down] = ceil_div(rounds[down], rows)
        columns = _evened(rounds[across], most_columns, 1)
        rounds[across] = ceil_div(rounds[across], columns)
        grid = CoreAxis(GRID[across], columns), CoreAxis(GRID[down], rows), tuple(rounds)
        found[grid] = math.prod(rounds)
    return [grid for grid, count in found.items() if count <= 2 * min(found.values())]


def _key_blocks(shape: HeadShape, size: int) -> Iterator[tuple[int, int]]:
    """Blocks of keys and their tiles, the largest first, for a channel with objects of `size`."""
    element = next((x.element_bytes for x in shape.operands if x.kind == "qk"), SUM_BYTES)
    unit = shape.mac.shape[1] if shape.mac else 1
    least = math.lcm(size // math.gcd(size, shape.width * element), unit)
    filling = round_up(LANES, least)
    for most in reversed(_KEYS):
        if shape.is_growing and most > max(shape.keys // 2, _GROWING_KEYS):
            continue
        keys = most if shape.is_growing else _evened(shape.keys, most, LANES)
        yield keys, keys
        if filling < keys:
            tiles = keys // filling if shape.is_growing else ceil_div(keys, filling)
            yield tiles * filling, filling


def _spreads(shape: HeadShape, overlay: Overlay, npu: Npu) -> Iterator[HeadEstimate]:
    *heads, queries = shape.units
    least = 2 if shape.mac else 1  # The instruction needs a loop over the queries.
    for size in (size for size in _QUERIES if least <= size <= max(2 * queries - 1, least)):
        for grid in _grids((*heads, ceil_div(queries, size)), npu.columns, npu.compute_rows):
            is_by_column = any(x.kind == "qk" and grid[0].name in x.axes for x in shape.operands)
            is_by_column |= grid[0].cores == 1
            objects = overlay.column_bytes if is_by_column else overlay.row_bytes
            spreads = (
                HeadSpread(*grid, size, *x) for x in dict.fromkeys(_key_blocks(shape, objects))
            )
            estimates = (HeadEstimate(shape, spread, overlay, npu) for spread in spreads)
            fitting = (x for x in estimates if x.own_bytes <= overlay.own_bytes(npu))
            yield from itertools.islice(fitting, _BLOCKS_TRIED)


class HeadSearch:
    def __init__(self, shape: HeadShape, npu: Npu) -> None:
        self._shape, self._npu = shape, npu
        self.best = functools.cache(self._best)

    def _best(self, overlay: Overlay) -> tuple[float, HeadSpread | None]:
        """With its estimated seconds, which are infinite if nothing fits."""
        timed = ((each.seconds, each.spread) for each in _spreads(self._shape, overlay, self._npu))
        return min(timed, key=lambda each: each[0], default=(math.inf, None))

    def overlays(self) -> list[Overlay]:
        """The default, and the best of those whose results fill their objects."""
        shape = self._shape
        size = next(x.element_bytes for x in shape.operands if x.kind == "out" and x.is_result)
        row = round_up(shape.value_width * size, OBJECT_ALIGNMENT)
        results = sorted({row * min(shape.units[-1], count) for count in (1, 4, 16)})
        candidates = (Overlay(*inputs, result) for inputs in _INPUT_BYTES for result in results)
        return [Overlay(), *sorted(candidates, key=lambda each: self.best(each)[0])[:2]]
