"""The blocks and the grids of cores that are worth trying for a sweep, as plain maths."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from ....dialects.program.npu_overlay import OBJECT_ALIGNMENT, Overlay
from ....support.devices.npu import WORD_BYTES, Npu
from ....support.maths.shapes import ceil_div, round_up
from ....support.maths.strided_boxes import StridedAxis, joined_axes, volume
from ...loop.block_spreading import staged_box
from ...loop.sweep_nest import SweptPart
from .overlay_time import LANES

_RUNS = (16, 64)  # Elements that a block has along the rows of an input that it transposes.
_CHUNKS = (1, 4, 16, 64, 256, 512, 1024, 2048, 4096)
_MANY_BLOCKS = 64  # Enough for all cores, so that smaller blocks only add steps.
_SMALL_SIZES = 7  # How many such sizes are still tried, as one may fill the objects.


@dataclass(frozen=True)
class SweepShape:
    """A kernel as `sweep_nest` sees it, at the typical sizes."""

    extents: tuple[int, ...]
    passes: tuple[int, ...]
    parts: tuple[SweptPart, ...]
    innermost: int | None
    """The axis whose items fill the lanes, unless the loops of the body do."""
    cycles: float
    """For each item, in full vectors."""
    scratch: int
    """The bytes of an item's own buffers."""
    constants: frozenset[int]
    """The arguments that are packed in the order of their streams."""
    sized: frozenset[int]
    """The axes along which a result has a symbolic stride, so that no task goes along them."""


class BlockCopy(NamedTuple):
    """That of a part, for one block. `axes` count bytes, and the first is the contiguous run."""

    part: SweptPart
    axes: list[StridedAxis]
    size: int
    chunks: int


class SweptBlock(NamedTuple):
    """`scratch` counts bytes. Both that and `cycles` are for the whole block."""

    sizes: tuple[int, ...]
    chunk: int
    copies: list[BlockCopy]
    scratch: int
    cycles: float


@functools.lru_cache(1 << 14)
def _block(shape: SweepShape, sizes: tuple[int, ...], chunk: int) -> SweptBlock | None:
    """None if a DMA cannot move it in whole words."""
    copies: list[BlockCopy] = []
    for part in shape.parts:
        length = 1 if part.in_pass is None else shape.passes[part.in_pass]
        own, extents = (*sizes, min(chunk or 1, length)), (*shape.extents, length)
        box, unit = staged_box(part, own), part.element_bytes
        axes = joined_axes([StridedAxis(1, unit), *(StridedAxis(s * unit, n) for s, n in box.axes)])
        cut = [
            (x * unit, n, e) for x, n, e in zip(part.strides, own, extents, strict=True) if n < e
        ]
        aligned = [box.start * unit, *(x * n for x, n, _ in cut), *(x.stride for x in axes[1:])]
        if len(axes) > 1 or len(cut) > 1:  # A single run may end with its buffer, within a word.
            aligned += [axes[0].extent, *(x * e for x, _, e in cut if part.is_result)]
        if part.argument not in shape.constants and any(n % WORD_BYTES for n in aligned):
            return None
        copies.append(BlockCopy(part, axes, volume(axes), ceil_div(length, own[-1])))
    items, along = math.prod(sizes), 1 if shape.innermost is None else sizes[shape.innermost]
    lanes = 1 if shape.innermost is None else min(LANES, shape.extents[shape.innermost])
    cycles = shape.cycles * items * round_up(along, lanes) / along
    return SweptBlock(sizes, chunk, copies, shape.scratch * (items if chunk else along), cycles)


def _ladder(unit: int, extent: int, most: int) -> list[int]:
    """Sizes that do not depend on the extent, so that kernels share their programs."""
    powers = [1 << n for n in range(most.bit_length())]
    sizes = {extent, *powers, *(unit * n for n in powers), *(3 * unit * n for n in powers)}
    return sorted((size for size in sizes if size <= min(extent, most)), reverse=True)


def _outer_sizes(shape: SweepShape, axis: int) -> Sequence[int]:
    """What a block may have of an axis outside the one that it cuts."""
    extent = shape.extents[axis]
    if axis in shape.sized:
        return sorted({1, extent})
    if axis != shape.innermost and all(abs(x.strides[axis]) != 1 for x in shape.parts):
        return [1]
    return sorted({min(extent, run) for run in _RUNS})


def candidate_blocks(shape: SweepShape, overlay: Overlay, npu: Npu) -> Iterator[SweptBlock]:
    """All of the inner axes, and a part of the next."""
    results = [part for part in shape.parts if part.is_result]
    widest = max(results, key=lambda part: volume(part.inner) * part.element_bytes)
    room = overlay.own_bytes(npu) + overlay.column_bytes + overlay.result_bytes
    chunks = sorted({min(n, max(shape.passes)) for n in _CHUNKS}) if shape.passes else [0]
    for cut, chunk in product(range(len(shape.extents)), chunks):
        inner = shape.extents[cut + 1 :]
        for outer in product(*(_outer_sizes(shape, axis) for axis in range(cut))):
            each = math.prod((*outer, *inner)) * volume(widest.inner) * widest.element_bytes
            unit = overlay.result_bytes // math.gcd(overlay.result_bytes, each)
            sizes = _ladder(unit, shape.extents[cut], room // each)
            blocks = (_block(shape, (*outer, size, *inner), chunk) for size in sizes)
            fitting = [x for x in blocks if x and least_bytes(x) <= room]
            large = sum(x.sizes[cut] * _MANY_BLOCKS > shape.extents[cut] for x in fitting)
            yield from fitting[: large + _SMALL_SIZES]


def least_bytes(block: SweptBlock) -> int:
    """The copies of different passes are not live together."""
    by_pass = defaultdict[int | None, int](int)
    for copy in block.copies:
        by_pass[copy.part.in_pass] += round_up(copy.size, OBJECT_ALIGNMENT)
    return block.scratch + by_pass.pop(None, 0) + max(by_pass.values(), default=0)


class CoreGrid(NamedTuple):
    """Each of `columns` and `rows` is an axis and a number of cores."""

    columns: tuple[int, int]
    rows: tuple[int, int]
    steps: tuple[int, ...]


@functools.lru_cache(1 << 12)
def candidate_grids(blocks: tuple[int, ...], most_columns: int, most_rows: int) -> list[CoreGrid]:
    """For so many blocks along each axis, and some numbers of columns: one of fewest steps."""

    def grid(across: int, down: int, columns: int) -> CoreGrid:
        steps, rows = list(blocks), min(most_rows, blocks[down])
        steps[down] = ceil_div(steps[down], rows)
        each = ceil_div(steps[across], columns)
        columns, steps[across] = ceil_div(steps[across], each), each
        return CoreGrid((across, columns), (down, rows), tuple(steps))

    def cost(each: CoreGrid) -> tuple[int, ...]:
        return math.prod(each.steps), each.columns[1], -each.rows[1], -each.rows[0]

    pairs = list(product(range(len(blocks)), repeat=2))
    counts = {min(1 << n, most_columns) for n in range(most_columns.bit_length() + 1)}
    best = (min((grid(a, b, n) for a, b in pairs), key=cost) for n in sorted(counts))
    return list(dict.fromkeys(best))
