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
from ...passes.gpu.sharing import group_for_each, lanes_for, shares_in
from ...passes.loop.body import Body
from ...passes.loop.editing import is_plain
from ...passes.loop.flattening import iterations_of
from ...passes.loop.primitive import Primitive
from ...passes.loop.schedule import Kernel
from ...passes.loop.schedule_catalog import PARAMETERS
from ...passes.targets.search_space import SearchSpace
from ...support.devices.gpu import Gpu
from ...support.errors import TegulaError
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


@dataclass(frozen=True)
class _ByRows(Primitive):
    name = "loop-by-rows"
    gpu: Gpu
    asked: RowParameters

    def rewrite(self, kernel: Body) -> None:
        (outermost,) = (op for op in kernel.function.body.ops if isinstance(op, ForOp))
        band = perfect_nest(outermost)
        shares = list(shares_in(band[-1].block.ops, self.gpu, reassociate=True))
        lanes = math.gcd(self.asked.lanes, min(lanes_for(share.loops[-1]) for share in shares))
        rows, vectors = typical(iterations_of(band)), ceil_div(shares[0].items, lanes)
        threads = self.asked.threads or threads_for_rows(rows, vectors, self.gpu)
        if not 0 < threads <= self.gpu.max_threads:
            raise TegulaError(
                f"a work-group has 1 to {self.gpu.max_threads} threads, not {threads}"
            )
        group_for_each(band, shares, threads, lanes)


def _goes_through_rows(outermost: ForOp, gpu: Gpu) -> bool:
    """Whether it is a nest around several loops of one extent, which run along memory."""
    *_, rows = band = perfect_nest(outermost)
    passes = [op for op in rows.block.ops if isinstance(op, ForOp)]
    if len(passes) < 2 or len(ops_in(rows, ForOp)) > len(passes) + 1:
        return False
    if len({loop.trips for loop in passes}) > 1 or typical(passes[0].trips) < gpu.subgroup_threads:
        return False
    steps = (x.position.stride(loop.index) for loop in passes for x in ops_in(loop, AccessOp))
    if not all(step in (0, 1) for step in steps) or not all(map(is_parallel, band)):
        return False
    shares = list(shares_in(passes, gpu, reassociate=True))
    return len(shares) == len(passes) and any(share.is_reduction for share in shares)


def schedule_rows(kernel: Kernel, gpu: Gpu) -> Kernel | None:
    nests = [op for op in kernel.function.body.ops if isinstance(op, ForOp)]
    if len(nests) != 1 or not (is_plain(nests[0]) and _goes_through_rows(nests[0], gpu)):
        return None
    asked = get_record(kernel.function, PARAMETERS, RowParameters) or RowParameters()
    return kernel.apply(_ByRows(gpu, asked))
