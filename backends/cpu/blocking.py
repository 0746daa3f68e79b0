"""How a matmul is cut up for a CPU's registers and caches, as plain maths."""

import dataclasses
import math
from dataclasses import dataclass
from itertools import product

from ...support.devices.cpu import Cpu
from ...support.errors import TegulaError
from ...support.maths.shapes import ceil_div, round_up
from ...support.sizes import is_static, larger, smaller, typical, upper_bound
from ...support.tensors.elements import F32

_FMA_LATENCY, _FMAS_PER_CYCLE, _LOADS_PER_CYCLE = 4, 2, 2  # Of most cores since 2013.
_MOST_ROWS = 6  # Each is a stream for the hardware to prefetch, and may share a set of L1.
_MOST_VECTORS = 8
_TALL_ROWS, _TALL_VECTORS = 8, 3
_TALL_L1_BYTES = 48 * 1024  # Its 12 ways hold that many rows even if they share a set.
_EVEN_ROWS = math.lcm(*range(1, _TALL_ROWS + 1))
_ROWS_IN_L2S = 8  # A block of A is read from L3, of which a core's share is about this many L2s.
_ITEMS_PER_CORE = 4  # So that the threads end at about the same time.
_ITEM_WORK = 1 << 16  # Multiply-adds beside which finding an item's indices costs little.
_LEAST_ITEMS = 8
_PASS_ROWS = 24  # With fewer, a pass over a B in L3 costs more than a tenth of the time.
_NEAR_ROWS = 96  # Enough to hide the first pass over a weight, which comes from memory.
_OPEN_DEPTH = 1024  # At most, if K varies by call: a panel then fits on the stack.
_OPEN_ROWS = 768  # At most, in a block whose height varies: its sums then fit on the stack.
_LEAST_PACKED_ROWS = 48  # That repay a block's own copy of a panel.
_STARVED_ROWS = 3.5  # For each lane. With fewer, reading a weight takes half as long as using it.
_UNROLL = 4
_LARGE = 1 << 23  # Multiply-adds from which unrolling is worth its time in the compiler.


@dataclass(frozen=True)
class Blocking:
    """The microkernel has `rows` x `vectors` accumulators. Any parameter that is 0 is derived."""

    rows: int = 0
    vectors: int = 0
    block_rows: int = 0
    """Rows of A that meet all of B before the next do. If derived, it may be a size."""
    depth: int = 0
    """How much of K is added at a time."""
    unroll: int = 0
    strip_rows: int = 0
    """Rows of a block that a thread takes at once, for one panel. It stays 0 if they take all."""

    def __post_init__(self) -> None:
        if any(upper_bound(size) < 0 for size in vars(self).values()):
            raise TegulaError("may have no negative size")


SPACE = {
    "rows": (0, 2, 3, 4, 5, 6, 8, 12),
    "vectors": (0, 1, 2, 3, 4, 6),
    "block_rows": (0, 48, 192, 768),
    "depth": (0, 256, 1024),
    "unroll": (0, 1, 2, 8),
}


@dataclass(frozen=True)
class BlockingProblem:
    """`lanes` accumulators fill a register. An operand has `bytes_per_k` for each step of K."""

    m: int
    k: int
    n: int
    lanes: int
    bytes_per_k: int
    spare_registers: int
    """Those that a multiply-add needs beyond its operands."""
    has_weight: bool = False
    """Whether B is packed at compile time."""


def _pieces(extent: int, size: int) -> list[tuple[int, int]]:
    """Each size of piece, and how many there are."""
    whole, rest = divmod(extent, size)
    return [(size, whole), (rest, 1 if rest else 0)]


def _cycles(problem: BlockingProblem, rows: int, vectors: int) -> float:
    """For one step of K over the whole result."""
    pieces = product(_pieces(problem.m, rows), _pieces(ceil_div(problem.n, problem.lanes), vectors))
    return sum(
        down * across * (max(r * v / _FMAS_PER_CYCLE, loads, _FMA_LATENCY) + loads / 4)
        for (r, down), (v, across) in pieces
        if (loads := (r + v) / _LOADS_PER_CYCLE)
    )


def _even_block(extent: int, most: int, unit: int) -> int:
    """The size, in whole `unit`s, of equal blocks that cover `extent` and are not above `most`."""
    units = math.ceil(extent / unit)
    return unit * math.ceil(units / math.ceil(units / max(most // unit, 1)))


def _suits_tall_tiles(problem: BlockingProblem, cpu: Cpu) -> bool:
    """A weight of floats that streams from L2 is read a quarter less by 8x3 than by 6x4.

    That gains about 5% on an Ice Lake Xeon, which a narrower last panel would lose again.
    """
    columns = _TALL_VECTORS * problem.lanes
    if not problem.has_weight or problem.bytes_per_k != F32.size or problem.n % columns:
        return False
    panel_bytes = problem.k * columns * F32.size
    return cpu.has("avx512f") and _TALL_L1_BYTES <= cpu.l1_bytes < panel_bytes


def _microkernel(asked: Blocking, problem: BlockingProblem, cpu: Cpu) -> tuple[int, int]:
    """Its rows and vectors. If M varies by call, any height suits it; if N does, a power of two."""
    if not is_static(problem.m):
        problem = dataclasses.replace(problem, m=_EVEN_ROWS)
    if not is_static(problem.n):
        problem = dataclasses.replace(problem, n=_MOST_VECTORS * problem.lanes)
    room = cpu.vector_registers - problem.spare_registers
    shapes = product(
        [asked.rows] if asked.rows else range(1, _MOST_ROWS + 1),
        [asked.vectors] if asked.vectors else range(1, _MOST_VECTORS + 1),
    )
    if not (asked.rows or asked.vectors) and _suits_tall_tiles(problem, cpu):
        shapes = product(range(1, _TALL_ROWS + 1), [_TALL_VECTORS])
    fitting = [(r, v) for r, v in shapes if r * v + (v if r > 1 else 0) + 1 <= room]
    # In a square of 5, LLVM loads B again for each row, which more than halves the speed.
    fitting = [shape for shape in fitting if shape != (5, 5)] or fitting
    if not fitting:
        raise TegulaError(f"the tile does not fit {cpu.vector_registers} registers")
    if problem.has_weight:
        # Panels of one width for any number of rows let a model's buckets share a packed weight.
        even = dataclasses.replace(problem, m=_EVEN_ROWS)
        _, width = min(fitting, key=lambda shape: _cycles(even, *shape))
        fitting = [shape for shape in fitting if shape[1] == width]
    rows, vectors = min(fitting, key=lambda shape: _cycles(problem, *shape))
    return min(rows, problem.m), vectors


def _depth(asked: int, problem: BlockingProblem, cpu: Cpu, columns: int, group: int) -> int:
    # A panel of B stays in L2 while the rows of a block pass by, and a weight's next one comes in.
    parts_of_l2 = 3 if problem.has_weight else 2
    most = asked or cpu.l2_bytes // parts_of_l2 // (columns * problem.bytes_per_k)
    if not is_static(problem.k):
        return max((asked or min(most, _OPEN_DEPTH)) // group, 1) * group
    depth = _even_block(problem.k, most, group)
    exact = (n for n in range(depth, depth // 2 - 1, -group) if n and problem.k % n == 0)
    if asked or depth >= problem.k:
        return depth
    return _depth_in_l1(problem, cpu, columns, group) or next(exact, depth)


def _depth_in_l1(problem: BlockingProblem, cpu: Cpu, columns: int, group: int) -> int | None:
    """The sums of a few rows stay in L1 beside a short block of a weight.

    That leaves the way from L2 to the prefetches, which so few rows hardly cover. Dot products do
    too little for each load and store of a sum.
    """
    row_bytes = columns * problem.bytes_per_k
    has_few_rows = 2 * _MOST_ROWS < upper_bound(problem.m) <= _STARVED_ROWS * problem.lanes
    if not (problem.has_weight and has_few_rows and problem.bytes_per_k == F32.size):
        return None
    most = cpu.l1_bytes * 2 // 3 // row_bytes
    even = (n for n in range(most, most // 2, -1) if problem.k % n == 0)
    return next((n for n in even if group % n == 0 or n % group == 0), None)


def _cached_rows(problem: BlockingProblem, cpu: Cpu) -> int:
    """The most for a block. Around a small weight, a thread keeps its rows from layer to layer."""
    k = problem.k if is_static(problem.k) else _OPEN_DEPTH
    is_near = upper_bound(problem.n * k * problem.bytes_per_k) <= cpu.l2_bytes // 2
    if problem.has_weight and is_near and typical(problem.m) > typical(problem.n):
        return _NEAR_ROWS
    return _ROWS_IN_L2S * cpu.l2_bytes // (k * problem.bytes_per_k)


def _block_rows(asked: int, problem: BlockingProblem, cpu: Cpu, rows: int, blocks: int) -> int:
    """Few enough to stay in the cache, and to make at least so many `blocks`."""
    cached = _cached_rows(problem, cpu)
    if is_static(problem.m) and (asked or is_static(blocks)):
        return _even_block(problem.m, asked or min(cached, problem.m // blocks + rows - 1), rows)
    if asked:
        return max(asked // rows, 1) * rows
    most = max(min(cached, _OPEN_ROWS) // rows, 1)
    tiles = (problem.m + rows * blocks - 1) // (rows * blocks)
    least = 1 if is_static(problem.n) else _LEAST_PACKED_ROWS // rows
    return larger(smaller(tiles, most), max(least, 1)) * rows


def _blocks_for_threads(m: int, panels: int, cpu: Cpu) -> int:
    """Enough to give each core several items, as far as each repays its pass over B."""
    repaid = typical(panels) * ceil_div(typical(m), _PASS_ROWS)
    items = max(min(_ITEMS_PER_CORE * cpu.cores, repaid), _LEAST_ITEMS)
    return (items - 1) // larger(panels, 1) + 1


def _strip_rows(block_rows: int, rows: int, row_work: int) -> int:
    """0 if a block is no more than one strip."""
    wanted = rows * ceil_div(_ITEM_WORK, rows * row_work)
    if wanted >= upper_bound(block_rows):
        return 0
    return _even_block(block_rows, wanted, rows) if is_static(block_rows) else wanted


def derived(
    asked: Blocking, problem: BlockingProblem, cpu: Cpu, group: int, items: int
) -> Blocking:
    """K is cut at multiples of `group`. There are `items` such problems to share among threads."""
    rows, vectors = _microkernel(asked, problem, cpu)
    columns = vectors * problem.lanes
    depth = _depth(asked.depth, problem, cpu, columns, group)
    # Threads share a panel in strips if it is packed beforehand and used whole. That costs one
    # thread nothing, and so suits any number. Otherwise each block is a further pass over B.
    has_strips = problem.has_weight and depth >= upper_bound(problem.k)
    panels = items * ceil_div(problem.n, columns)
    blocks = 1 if has_strips else _blocks_for_threads(problem.m, panels, cpu)
    block_rows = _block_rows(asked.block_rows, problem, cpu, rows, blocks)
    strip_rows = _strip_rows(block_rows, rows, depth * columns) if has_strips else 0
    if strip_rows and is_static(block_rows):  # Then only the last block has a tail.
        block_rows = round_up(block_rows, strip_rows)
    # LLVM runs out of registers if it can regroup an unrolled sum, and on arm64.
    is_safe = not problem.spare_registers and cpu.architecture != "arm64"
    is_large = upper_bound(items * problem.m * problem.k * problem.n) >= _LARGE
    unroll = asked.unroll or (_UNROLL if is_safe and is_large and is_static(problem.k) else 1)
    return Blocking(rows, vectors, block_rows, depth, unroll, strip_rows)
