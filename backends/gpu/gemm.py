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
slices among a work-group's threads, or into parts among work-groups. No sum needs an atomic.

If the result's size varies by call, the kernel may have two versions, for small and large ones.
"""

import math
from collections.abc import Callable
from functools import partial

from ...dialects.tile.loops import loops_around
from ...passes.loop.joining import joined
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
from .gemm_tiling import GemmProblem, GemmTiling, TilingModel, cycles, derived, other_regime
from .gemv_tiling import FEW_ROWS

_USUAL_ROWS = 128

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
    model = TilingModel(partial(derived, GemmTiling(), gpu=gpu), partial(cycles, gpu=gpu))
    try:
        tiling = derived(asked or GemmTiling(), problem_of(nest), gpu)
        return in_versions(nest, tiling, model, partial(_tiled, kernel, nest))
    except TegulaError as refusal:  # What is fused around it may be beyond the analysis.
        if asked:
            raise
        remark(kernel.function, f"this matmul gets only the generic schedule: {refusal.message}")
        return None


def _extents(nest: MatmulNest) -> dict[str, int]:
    """Of the result."""
    m, n = (nest.n, nest.m) if is_transposed(nest) else (nest.m, nest.n)
    return {"m": m, "n": n, "batch": math.prod(nest.batch.values())}


def problem_of(nest: MatmulNest) -> GemmProblem:
    """Calls with few rows go to the GEMV, even if they are the typical ones."""
    extents = _extents(nest)
    sizes = {name: max(typical(extent), 1) for name, extent in extents.items()}
    if not is_static(extents["m"]) and sizes["m"] <= FEW_ROWS:
        sizes["m"] = _USUAL_ROWS
    is_perfect = all(loop.only_loop for loop in loops_around(nest.update)[: len(nest.batch)])
    return GemmProblem(
        **sizes,
        k=max(typical(nest.k), 1),
        element_bytes=spec_of(nest.update.buffer).element.size,
        may_use_scratch=is_static(*extents.values()) and is_perfect,
    )


def in_versions(
    nest: MatmulNest, tiling: GemmTiling, model: TilingModel, tiled: Callable[[GemmTiling], Kernel]
) -> Kernel:
    """With this tiling, and with another for sizes at which that is much faster."""
    problem, usual = problem_of(nest), tiled(tiling)
    varying = {name: extent for name, extent in _extents(nest).items() if not is_static(extent)}
    if not varying or not (other := other_regime(tiling, problem, next(iter(varying)), model)):
        return usual
    # The other extents that vary count as if they scaled the first.
    size = math.prod(varying.values())
    limit = other.limit * math.prod(getattr(problem, name) for name in list(varying)[1:])
    excess = size - limit if other.is_below else limit - size
    into = "small" if other.is_below else "large"
    return joined(excess, tiled(other.tiling), usual, into=into)


def _tiled(kernel: Kernel, nest: MatmulNest, tiling: GemmTiling) -> Kernel:
    steps = GemmSteps(kernel, nest, tiling, tiling.threads)
    steps.block()
    steps.stage_operands()
    steps.multiply_in_registers()
    steps.pipeline()
    return steps.kernel
