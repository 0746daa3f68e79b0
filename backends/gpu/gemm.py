"""The GPU's schedule for the three-loop matmul.

    for batch, i.0, j.0 as work-groups              a block of the result
      for k.0                                       a slab of A and B, double-buffered
        all threads: load the next slab into registers
        for i.1.1, j.1.1 as threads
          for k.1: a column of A's slab times a row of B's, added to a tile in registers
        all threads: store the next slab in local memory
      whatever is fused after the matmul, and the store

A factor is computed as its slab is loaded, so a view of an image's windows makes this an implicit
GEMM. Tails are zeros in the slabs. If there are too few blocks for the device, K is split: into
slices among a work-group's threads, or into parts among work-groups. Sums are added in a fixed order.

If M varies by call, the kernel may have one version for few blocks and one for many.
"""

import math

from ...dialects.tile.loops import loops_around
from ...passes.loop.matmul_nest import MatmulNest, matmul_nest
from ...passes.loop.schedule import Kernel
from ...passes.loop.schedule_catalog import PARAMETERS
from ...passes.targets.search_space import SearchSpace
from ...support.devices.gpu import Gpu
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.records import get_record
from ...support.ir.watching import remark
from ...support.sizes import is_static, typical
from .gemm_steps import GemmSteps, is_transposed
from .gemm_tiling import GemmProblem, GemmTiling, derived

SPACE = SearchSpace(
    "gemm",
    ("matmul",),
    {
        "rows": (0, 16, 32, 64, 128, 256),
        "columns": (0, 16, 32, 64, 128, 256),
        "depth": (0, 8, 16, 32, 64),
        "thread_rows": (0, 2, 4, 8, 16),
        "thread_columns": (0, 2, 4, 8, 16),
        "slices": (0, 1, 2, 4, 8),
        "parts": (0, 1, 2, 4, 8, 16),
    },
)


def schedule_gemm(kernel: Kernel, gpu: Gpu) -> Kernel | None:
    if (nest := matmul_nest(kernel.function)) is None:
        return None
    asked = get_record(kernel.function, PARAMETERS, GemmTiling)
    try:
        return _tiled(kernel, nest, derived(asked or GemmTiling(), problem_of(nest), gpu))
    except TegulaError as refusal:  # What is fused around it may be beyond the analysis.
        if asked:
            raise
        remark(kernel.function, f"this matmul gets only the generic schedule: {refusal.message}")
        return None


def problem_of(nest: MatmulNest) -> GemmProblem:
    m, n = (nest.n, nest.m) if is_transposed(nest) else (nest.m, nest.n)
    sizes = math.prod(nest.batch.values()), m, n, nest.k
    is_perfect = all(loop.only_loop for loop in loops_around(nest.update)[: len(nest.batch)])
    return GemmProblem(
        *(max(typical(size), 1) for size in sizes),
        element_bytes=spec_of(nest.update.buffer).element.size,
        may_use_scratch=is_static(*sizes[:-1]) and is_perfect,
    )


def _tiled(kernel: Kernel, nest: MatmulNest, tiling: GemmTiling) -> Kernel:
    steps = GemmSteps(kernel, nest, tiling, tiling.threads)
    steps.block()
    steps.stage_operands()
    steps.multiply_in_registers()
    steps.pipeline()
    return steps.kernel
