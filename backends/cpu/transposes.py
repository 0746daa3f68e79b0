"""The CPU's schedule for a nest that reads across the rows that it writes along.

for i.0, j.0                    a block whose cache lines are used whole, on both sides
  for i.1
    for i.2 unrolled: for j.1   short pieces of the source's rows, transposed in registers
"""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from ...dialects.tile.copies import perfect_nest
from ...dialects.tile.dependence import is_parallel
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import AccessOp, LoadOp, StoreOp
from ...dialects.tile.work import MIN_THREADED_WORK
from ...passes.loop.editing import is_plain
from ...passes.loop.schedule import Kernel
from ...support.devices.cpu import NEAR_BYTES, PIECE
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import ops_in
from ...support.sizes import upper_bound
from ...support.tensors.arrays import ALIGNMENT

_LEAST_ELEMENTS = 16_384  # With fewer, the time saved is not worth the longer code.
_LANES = 16


@dataclass(frozen=True)
class Transposition:
    """The source is contiguous in the loop `across`, and all else in `along`."""

    element_bytes: int
    outer: list[str]
    across: str
    along: str


def transposition_in(nest: ForOp) -> Transposition | None:
    loops = ops_in(nest, ForOp)
    if list(perfect_nest(nest)) != loops:
        return None
    stores = ops_in(nest, StoreOp)
    along = next((x for x in loops if all(op.position.stride(x.index) == 1 for op in stores)), None)
    if along is None:
        return None
    strided = [x for x in ops_in(nest, AccessOp) if x.position.stride(along.index) not in (0, 1)]
    if len(strided) != 1 or not isinstance(load := strided[0], LoadOp):
        return None
    size, step = spec_of(load.buffer).element.size, load.position.stride(along.index) or 0
    across = next((loop for loop in loops if load.position.stride(loop.index) == 1), None)
    if across is None or upper_bound(step) * size <= NEAR_BYTES:
        return None
    is_narrow = any(upper_bound(loop.trips) < _LANES for loop in (across, along))
    if is_narrow or not all(map(is_parallel, loops)):
        return None
    outer = [loop.label.data for loop in loops if loop not in (across, along)]
    return Transposition(size, outer, across.label.data, along.label.data)


def transposed(kernel: Kernel, found: Transposition, *, is_threaded: bool = False) -> Kernel:
    i, j = found.across, found.along
    kernel = kernel.reorder(*found.outer, i, j)
    kernel = kernel.tile({i: (ALIGNMENT // found.element_bytes // PIECE, PIECE)}).tile({j: _LANES})
    kernel = kernel.reorder(f"{i}.0", f"{j}.0", f"{i}.1", f"{i}.2", f"{j}.1")
    for loop in (*found.outer, f"{i}.0") if is_threaded else ():
        kernel = kernel.bind(loop)
    kernel = kernel.peel(f"{j}.1", at=f"{j}.0").peel(f"{i}.2", at=f"{i}.1")
    return kernel.vectorize(f"{j}.1").unroll(f"{i}.2")


def _iterations(nest: ForOp) -> float:
    # Each on its own: the product of many clamped sizes has exponentially many terms.
    trips = [upper_bound(loop.trips) for loop in ops_in(nest, ForOp)]
    return math.prod(trips) if all(trips) else 0


def _large_transpositions(kernel: Kernel) -> Iterator[tuple[Transposition, float]]:
    """Those that have no schedule yet and share no label, each with its number of elements."""
    labels = Counter(loop.label for loop in ops_in(kernel.function, ForOp))
    for nest in (op for op in kernel.function.body.ops if isinstance(op, ForOp) and is_plain(op)):
        is_apart = all(labels[loop.label] == 1 for loop in ops_in(nest, ForOp))
        count = _iterations(nest)
        if is_apart and count >= _LEAST_ELEMENTS and (found := transposition_in(nest)):
            yield found, count


def has_transposition(kernel: Kernel) -> bool:
    return any(_large_transpositions(kernel))


def schedule_transpositions(kernel: Kernel) -> Kernel:
    """Other nests are left as they are."""
    for found, count in list(_large_transpositions(kernel)):
        with suppress(TegulaError):
            kernel = transposed(kernel, found, is_threaded=count >= MIN_THREADED_WORK)
    return kernel
