"""What the matmul's schedules for vectors and for tile registers share."""

import math
from collections.abc import Container, Iterable

from ...passes.loop.generic import schedule_the_rest
from ...passes.loop.matmul_nest import MatmulNest, MatmulOperand
from ...passes.loop.schedule import Kernel
from ...support.devices.cpu import Cpu
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.watching import explain, remark
from ...support.sizes import evaluated, is_static, names_in

_BATCH_FOR_THREADS = 8
BUFFERS = "a.packed", "b.packed", "registers"


def least_matrices(nest: MatmulNest) -> int:
    """With a batch of one, if that varies by call."""
    count = math.prod(nest.batch.values())
    return max(evaluated(count, dict.fromkeys(names_in([count]), 1)), 1)


def is_by_matrix(nest: MatmulNest, cpu: Cpu, *, has_copies: bool) -> bool:
    """With enough matrices for all threads, each copies its own operands as it needs them."""
    is_batched = least_matrices(nest) >= max(_BATCH_FOR_THREADS, cpu.cores)
    return nest.is_guarded or (has_copies and is_batched)


def bound_to_threads(kernel: Kernel, loops: Iterable[str]) -> Kernel:
    """A store through views may be beyond the analysis, which must cost only that loop."""
    for loop in loops:
        try:
            kernel = kernel.bind(loop)
        except TegulaError as refusal:
            cause = f"the iterations of '{loop}' could not be proved independent"
            remark(kernel.function, f"this matmul has fewer threads: {cause}")
            explain(kernel.function, refusal.message)
    return kernel


def can_prepack(b: MatmulOperand, nest: MatmulNest, weights: Container[int | str]) -> bool:
    """Whether it can be packed at compile time."""
    extents = nest.k, nest.n, *(nest.batch[loop] for loop in b.batch)
    return b.key in weights and not nest.is_guarded and is_static(*extents)


def has_computed_rows(kernel: Kernel, nest: MatmulNest) -> bool:
    """Whether an earlier stage computes A as a matrix."""
    key = nest.a[0].key
    is_local = isinstance(key, str) and not nest.batch
    return is_local and spec_of(kernel.buffers(key)[0]).shape[-2:] == (nest.m, nest.k)


def fed_by_block(kernel: Kernel, nest: MatmulNest, cpu: Cpu, reassociate: bool) -> Kernel:
    """Each block computes its own rows of A."""
    kernel = schedule_the_rest(kernel, cpu, reassociate=reassociate)
    return kernel.fuse(str(nest.a[0].key), at=f"{nest.loops[0]}.0")
