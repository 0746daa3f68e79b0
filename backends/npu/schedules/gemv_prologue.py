"""The schedule of what each core does for itself before a product: norms, scales, quantisation.

It goes in chunks whose size does not depend on the row's, so that a model's kernels share the code.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

from xdsl.dialects import arith
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import BlockArgument, Operation, SSAValue

from ....dialects.program.npu_overlay import CALLS_BODY
from ....dialects.tile.footprints import footprint
from ....dialects.tile.indexed import variable
from ....dialects.tile.loops import ForOp, loops_around
from ....dialects.tile.memory import AccessOp, BufferOp, LoadOp
from ....passes.loop.boxes import StageBox
from ....passes.loop.coalescing import MergeAxes
from ....passes.loop.editing import accesses_to
from ....passes.loop.recomputing import Isolate
from ....passes.loop.schedule import Kernel
from ....support.ir.ir_types import spec_of
from ....support.ir.labels import label_of
from ....support.ir.rewriting import free_values, ops_in
from .gemv_nest import BEFORE, nests_of
from .steps import is_over_groups

_CHUNK_BYTES = 4096


def _box_bytes(accesses: Sequence[AccessOp], scope: ForOp) -> int:
    """Of what they reach in one iteration."""
    count = math.prod(span.extent for span in footprint(accesses, scope))
    return count * spec_of(accesses[0].buffer).element.size


def _uses_scalars(loop: ForOp) -> bool:
    """Only buffers pass from the compute before a copy to that after it."""
    makers = (x.owner for x in free_values([loop]) if isinstance(x.owner, Operation))
    return not all(isinstance(op, BufferOp | arith.ConstantOp) for op in makers)


def _cut(reads: Sequence[AccessOp]) -> tuple[str, int] | None:
    """The innermost loop that is over groups or reads over a chunk, and an iteration's bytes."""
    common = [x for x in loops_around(reads[0]) if all(map(x.is_ancestor, reads))]
    for loop in (x for x in reversed(common) if not reads[0].is_invariant_in(x)):
        size = _box_bytes(reads, loop)
        is_long = size * loop.trips > _CHUNK_BYTES
        if (is_long and isinstance(reads[0].buffer, BlockArgument)) or is_over_groups(loop):
            return None if _uses_scalars(loop) else (loop.label.data, size)
    return None


def with_tail(kernel: Kernel, name: str, size: int) -> Kernel:
    """Tiled, with a condition even if there is no tail: the code is then that of all extents."""
    extent, kernel = kernel.loops(name)[0].trips, kernel.tile({name: size})
    (tiles,), (tile,) = (kernel.loops(f"{name}.{level}") for level in range(2))
    tile.conditions = [variable(tiles.index) * size + variable(tile.index) - extent]
    return kernel


def _prologue(kernel: Kernel) -> list[ForOp]:
    return [x for x in nests_of(kernel.function) if x.label.data.startswith(BEFORE)]


def in_chunks(kernel: Kernel) -> Kernel:
    """Long operands pass through in parts, but several only if they must: each part is a task."""
    by_loop = defaultdict[str, dict[SSAValue, int]](dict)
    for nest in _prologue(kernel):
        for buffer in dict.fromkeys(op.buffer for op in ops_in(nest, LoadOp)):
            if not nest.is_ancestor(buffer.owner) and (cut := _cut(accesses_to(buffer, nest))):
                by_loop[cut[0]][buffer] = cut[1]
    for name, sizes in by_loop.items():
        arguments = [x for x in sizes if isinstance(x, BlockArgument)]
        kernel = with_tail(kernel, name, max(_CHUNK_BYTES // max(sizes.values()), 1))
        for argument in arguments:
            is_alone = len({loops_around(use.operation)[0] for use in argument.uses}) == 1
            if is_alone and spec_of(argument).nbytes > _CHUNK_BYTES * min(len(arguments), 2):
                kernel = kernel.apply(
                    StageBox(argument.index, f"{name}.0", f"part{argument.index}")
                )
        if is_over_groups(kernel.loops(f"{name}.1")[0]):
            kernel = kernel.apply(Isolate(f"{name}.1"))
        kernel.loops(f"{name}.0")[0].attributes[CALLS_BODY] = UnitAttr()
    return kernel


def handed_on(kernel: Kernel) -> list[str]:
    """The buffers in which the prologue's nests leave their results."""
    nests, buffers = _prologue(kernel), kernel.function.body.ops
    own = (op.result for op in buffers if isinstance(op, BufferOp))
    return [label_of(x) or "" for x in own if any(accesses_to(x, nest) for nest in nests)]


def as_matrix(kernel: Kernel, buffer: str, rows: int) -> Kernel:
    spec = spec_of(kernel.buffers(buffer)[0])
    if not spec.rank or spec.count % rows:
        return kernel
    kernel = kernel.apply(MergeAxes(buffer, 0, spec.rank))
    return kernel.split_axis(buffer, 0, [spec.count // rows]) if rows > 1 else kernel


def in_whole_chunks(kernel: Kernel, buffer: str) -> Kernel:
    """With room for what a tail skips, so that a core's function can be given just its part."""
    (value,) = kernel.buffers(buffer)
    ends = [op.expressions[-1].maximum() + 1 for op in accesses_to(value, kernel.function)]
    spec = spec_of(value)
    padding = int(max(ends)) - spec.shape[-1]
    return kernel.apply(MergeAxes(buffer, spec.rank - 1, 1, padding)) if padding > 0 else kernel
