"""How a matmul is cut up for a CPU's registers and caches, as plain maths."""

import dataclasses
import math
from dataclasses import dataclass
from itertools import product

from ...support.devices.cpu import Cpu
from ...support.errors import TegulaError
from ...support.maths.shapes import ceil_div

_FMA_LATENCY, _FMAS_PER_CYCLE, _LOADS_PER_CYCLE = 4, 2, 2  # Of most cores since 2013.
_MOST_ROWS = 6  # Each is a stream for the hardware to prefetch, and may share a set of L1.
_MOST_VECTORS = 8
_ROWS_IN_L2S = 8  # A block of A is read from L3, of which a core's share is about this many L2s.
_ITEMS_PER_CORE = 4  # So that the threads end at about the same time.
_UNROLL = 4
_LARGE = 1 << 23  # Multiply-adds from which unrolling is worth its time in the compiler.


@dataclass(frozen=True)
class Blocking:
    """The microkernel has `rows` x `vectors` accumulators. Any parameter that is 0 is derived."""

    rows: int = 0
    vectors: int = 0
    block_rows: int = 0
    """Rows of A that meet all of B before the next do."""
    depth: int = 0
    """How much of K is added at a time."""
    unroll: int = 0

    def __post_init__(self) -> None:
        if min(self.rows, self.vectors, self.block_rows, self.depth, self.unroll) < 0:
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


def derived(
    asked: Blocking, problem: BlockingProblem, cpu: Cpu, group: int, items: int
) -> Blocking:
    """K is cut at multiples of `group`. There are `items` such problems to share among threads."""
    room = cpu.vector_registers - problem.spare_registers
    shapes = product(
        [asked.rows] if asked.rows else range(1, _MOST_ROWS + 1),
        [asked.vectors] if asked.vectors else range(1, _MOST_VECTORS + 1),
    )
    fitting = [(r, v) for r, v in shapes if r * v + (v if r > 1 else 0) + 1 <= room]
    if not fitting:
        raise TegulaError(f"the tile does not fit {cpu.vector_registers} registers")
    if problem.has_weight:
        # Panels of one width for any number of rows let a model's buckets share a packed weight.
        even = dataclasses.replace(problem, m=math.lcm(*range(1, _MOST_ROWS + 1)))
        _, width = min(fitting, key=lambda shape: _cycles(even, *shape))
        fitting = [shape for shape in fitting if shape[1] == width]
    rows, vectors = min(fitting, key=lambda shape: _cycles(problem, *shape))
    rows, columns = min(rows, problem.m), vectors * problem.lanes

    # A panel of B stays in L2 while the rows of a block pass by, and a weight's next one comes in.
    parts_of_l2 = 3 if problem.has_weight else 2
    most_depth = cpu.l2_bytes // parts_of_l2 // (columns * problem.bytes_per_k)
    depth = _even_block(problem.k, asked.depth or most_depth, group)
    exact = (n for n in range(depth, depth // 2 - 1, -group) if n and problem.k % n == 0)
    depth = depth if asked.depth or depth >= problem.k else next(exact, depth)
    panels = items * math.ceil(problem.n / columns)
    shared = problem.m // math.ceil(_ITEMS_PER_CORE * cpu.cores / panels) + rows - 1
    cached = _ROWS_IN_L2S * cpu.l2_bytes // (problem.k * problem.bytes_per_k)
    block_rows = _even_block(problem.m, asked.block_rows or min(cached, shared), rows)
    # LLVM runs out of registers if it can regroup an unrolled sum, and on arm64.
    is_safe = not problem.spare_registers and cpu.architecture != "arm64"
    pays = is_safe and items * problem.m * problem.k * problem.n >= _LARGE
    unroll = asked.unroll or (_UNROLL if pays else 1)
    return Blocking(rows, vectors, block_rows, depth, unroll)
