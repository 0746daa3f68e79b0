"""The schedule of what each core does for itself before a product: norms, scales, quantisation."""

import math
from collections import defaultdict
from collections.abc import Sequence

from xdsl.dialects import arith
from xdsl.ir import BlockArgument, Operation

from ....dialects.tile.dependence import is_parallel
from ....dialects.tile.footprints import footprint
from ....dialects.tile.loops import ForOp, loops_around
from ....dialects.tile.memory import AccessOp, BufferOp
from ....passes.loop.boxes import StageBox
from ....passes.loop.editing import accesses_to
from ....passes.loop.recomputing import Isolate
from ....passes.loop.schedule import Kernel
from ....support.ir.ir_types import spec_of
from ....support.ir.rewriting import free_values, ops_in

_CHUNK_BYTES = 4096
_LEAST_LANES = 4


def box_bytes(accesses: Sequence[AccessOp], scope: ForOp) -> int:
    """Of what they reach in one iteration."""
    count = math.prod(span.extent for span in footprint(accesses, scope))
    return count * spec_of(accesses[0].buffer).element.size


def _cut(argument: BlockArgument, kernel: Kernel) -> tuple[str, int] | None:
    """The innermost loop that reads more than a chunk of it, and the bytes of one iteration."""
    reads = accesses_to(argument, kernel.function)
    common = [x for x in loops_around(reads[0]) if all(map(x.is_ancestor, reads))]
    for loop in reversed(common):
        size, is_prologue = box_bytes(reads, loop), loop.label.data.startswith("before")
        if is_prologue and size * loop.trips > _CHUNK_BYTES and not reads[0].is_invariant_in(loop):
            return None if _uses_scalars(loop) else (loop.label.data, size)
    return None


def _uses_scalars(loop: ForOp) -> bool:
    """Only buffers pass from the compute before a copy to that after it."""
    makers = (x.owner for x in free_values([loop]) if isinstance(x.owner, Operation))
    return not all(isinstance(op, BufferOp | arith.ConstantOp) for op in makers)


def in_chunks(kernel: Kernel) -> Kernel:
    """Long operands pass through in parts. Several take turns, for which each part is a task."""
    by_loop = defaultdict[str, dict[int, int]](dict)
    for argument in (each for each in kernel.function.args if each.uses):
        if cut := _cut(argument, kernel):
            by_loop[cut[0]][argument.index] = cut[1]
    for loop, sizes in by_loop.items():
        most = _CHUNK_BYTES * min(len(sizes), 2)
        count = min(max(most // max(sizes.values()), 1), kernel.loops(loop)[0].trips)
        kernel = kernel.tile({loop: count})
        for position in sizes:
            kernel = kernel.apply(StageBox(position, f"{loop}.0", f"part{position}"))
    return kernel


def with_scalars_apart(kernel: Kernel) -> Kernel:
    """What is computed once for each group gets a loop of its own, which can run in vectors."""
    for loop in ops_in(kernel.function, ForOp):
        inner = [op for op in loop.block.ops if isinstance(op, ForOp)]
        is_flat = inner and len(inner) + 1 == len(ops_in(loop, ForOp)) and not loop.only_loop
        has_copy = any(each.vector for each in inner)
        is_long = "before" in loop.label.data and loop.trips >= _LEAST_LANES
        if is_flat and is_long and not has_copy and is_parallel(loop):
            kernel = kernel.apply(Isolate(loop.label.data))
    return kernel
