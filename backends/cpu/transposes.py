"""The CPU's schedule for a kernel that reads across the rows that it writes along.

for i.0, j.0                    a block whose cache lines are used whole, on both sides
  for i.1
    for j.1: for i.2            short pieces of the source's rows, side by side in registers
    for i.2: for j.1            every few of those elements, which takes shuffles, not gathers
"""

import math
from dataclasses import dataclass

from xdsl.ir import BlockArgument

from ...dialects.tile.copies import perfect_nest
from ...dialects.tile.dependence import is_parallel
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import AccessOp, LoadOp
from ...lowering.tile_to_llvm.frame import NEAR_BYTES
from ...passes.loop.generic import MIN_THREADED_WORK
from ...passes.loop.schedule import Kernel
from ...support.elements import ALIGNMENT
from ...support.ir_types import spec_of
from ...support.rewriting import ops_in

_LEAST_ELEMENTS = 16_384  # With fewer, the time saved is not worth the longer code.
_LANES = 16


@dataclass(frozen=True)
class Transposition:
    """The argument `source` is contiguous in the loop `across`, and all else in `along`."""

    source: int
    element_bytes: int
    outer: list[str]
    across: str
    along: str
    count: int


def transposition_in(kernel: Kernel) -> Transposition | None:
    loops = ops_in(kernel.function, ForOp)
    count = math.prod(loop.trips for loop in loops)
    if count < _LEAST_ELEMENTS or list(perfect_nest(loops[0])) != loops:
        return None
    *others, along = loops
    strided = [x for x in ops_in(along, AccessOp) if x.position.stride(along.index) not in (0, 1)]
    if len(strided) != 1 or not isinstance(load := strided[0], LoadOp):
        return None
    size, step = spec_of(load.buffer).element.size, load.position.stride(along.index) or 0
    across = next((loop for loop in others if load.position.stride(loop.index) == 1), None)
    if across is None or not isinstance(load.buffer, BlockArgument) or step * size <= NEAR_BYTES:
        return None
    if min(across.trips, along.trips) < _LANES or not all(map(is_parallel, loops)):
        return None
    outer = [loop.label.data for loop in others if loop is not across]
    return Transposition(load.buffer.index, size, outer, across.label.data, along.label.data, count)


def schedule_transposition(kernel: Kernel, found: Transposition) -> Kernel:
    i, j, piece = found.across, found.along, min(NEAR_BYTES // found.element_bytes, 4)
    line = ALIGNMENT // found.element_bytes
    kernel = kernel.reorder(*found.outer, i, j)
    kernel = kernel.tile({i: (line // piece, piece)}).tile({j: _LANES})
    kernel = kernel.reorder(f"{i}.0", f"{j}.0", f"{i}.1", f"{i}.2", f"{j}.1")
    kernel = kernel.stage(
        found.source, at=f"{i}.1", layout=[f"{j}.1", f"{i}.2"], into="pieces", own_loops=True
    )
    for name in (*found.outer, f"{i}.0") if found.count >= MIN_THREADED_WORK else ():
        kernel = kernel.bind(name)
    kernel = kernel.peel(f"{j}.1", at=f"{j}.0").peel(f"{i}.2", at=f"{i}.1")
    kernel = kernel.vectorize(f"pieces.{i}.2").unroll(f"pieces.{j}.1")
    return kernel.vectorize(f"{j}.1").unroll(f"{i}.2")
