"""Softmax, norms and their like: kernels that go through each row several times.

A work-group takes a row. Each thread reads its part once, in vectors, and keeps it in registers.
"""

import math
from dataclasses import dataclass

from ...dialects.tile.copies import perfect_nest
from ...dialects.tile.dependence import is_parallel
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import AccessOp
from ...passes.gpu.phases import threads_for
from ...passes.gpu.sharing import lanes_for, shares_in
from ...passes.gpu.work_groups import GroupPerRow
from ...passes.loop.editing import is_plain
from ...passes.loop.flattening import iterations_of
from ...passes.loop.schedule import Kernel
from ...passes.loop.schedule_catalog import PARAMETERS
from ...passes.targets.search_space import SearchSpace
from ...support.devices.gpu import Gpu
from ...support.ir.records import get_record
from ...support.ir.rewriting import ops_in
from ...support.maths.shapes import ceil_div
from ...support.sizes import typical

_LEAST_LENGTH = 32
_THREADS_PER_UNIT = 1024  # With so many rows' threads at work, each thread may as well do more.
_VECTORS_PER_THREAD = 4


@dataclass(frozen=True)
class RowParameters:
    """0 is derived."""

    threads: int = 0
    lanes: int = 0
    """The most elements that a thread reads at once."""


SPACE = SearchSpace(
    "rows",
    ("softmax", "log_softmax", "layernorm", "rmsnorm"),
    {"threads": (0, 32, 64, 128, 256, 512), "lanes": (0, 1, 2, 4)},
    takes=lambda operands: operands[0].rank > 0 and operands[0].shape[-1] >= _LEAST_LENGTH,
)


def threads_for_rows(rows: int, vectors: int, gpu: Gpu) -> int:
    """A power of two: one for each vector of a row, or fewer if the device is full anyway."""
    is_full = rows * vectors >= gpu.compute_units * _THREADS_PER_UNIT
    wanted = ceil_div(vectors, _VECTORS_PER_THREAD) if is_full else vectors
    return threads_for(wanted, gpu, most=gpu.max_threads)


def _passes_through_rows(outermost: ForOp, least: int) -> list[ForOp]:
    """The loops in the nest, if they are several, have one extent, and run along memory."""
    *_, rows = band = perfect_nest(outermost)
    passes = [op for op in rows.block.ops if isinstance(op, ForOp)]
    if len(passes) < 2 or len(ops_in(rows, ForOp)) > len(passes) + 1:
        return []
    if len({loop.trips for loop in passes}) > 1 or typical(passes[0].trips) < least:
        return []
    steps = (x.position.stride(loop.index) for loop in passes for x in ops_in(loop, AccessOp))
    if not all(step in (0, 1) for step in steps) or not all(map(is_parallel, band)):
        return []
    shares = list(shares_in(passes, least, reassociate=True))
    return passes if len(shares) == len(passes) and any(x.is_reduction for x in shares) else []


def schedule_rows(kernel: Kernel, gpu: Gpu) -> Kernel | None:
    nests = [op for op in kernel.function.body.ops if isinstance(op, ForOp)]
    if len(nests) != 1 or not is_plain(nests[0]):
        return None
    if not (passes := _passes_through_rows(nests[0], gpu.subgroup_threads)):
        return None
    asked = get_record(kernel.function, PARAMETERS, RowParameters) or RowParameters()
    lanes, band = math.gcd(asked.lanes, *map(lanes_for, passes)), perfect_nest(nests[0])
    vectors = ceil_div(typical(passes[0].trips), lanes)
    threads = asked.threads or threads_for_rows(typical(iterations_of(band)), vectors, gpu)
    return kernel.apply(GroupPerRow(band[-1].label.data, threads, lanes, reassociate=True))
