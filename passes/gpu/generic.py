"""The schedule that any kernel can have on a GPU."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from ...dialects.tile.indexed import variable
from ...dialects.tile.loops import ForOp
from ...support.devices.gpu import THREAD, WORKGROUP, Gpu
from ...support.errors import TegulaError
from ...support.ir.watching import explain
from ...support.maths.shapes import ceil_div
from ...support.sizes import is_static, typical, upper_bound
from ..loop.body import Body
from ..loop.editing import is_plain
from ..loop.flattening import flatten_into, iterations_of, nest_before
from ..loop.merging import merge_rows
from ..loop.primitive import Primitive
from ..loop.reorder import isolate
from ..loop.split_reduction import split_reduction
from ..loop.tiling import tile
from .bands import (
    along_memory,
    global_accesses,
    parallel_band,
    permute,
    runs_along,
    transposed_loop,
)
from .phases import threads_for, usual_threads
from .sharing import SharedNest, group_for_each, in_vectors, lanes_for, shares_in

_GROUPS_PER_UNIT = 2  # Of the usual size: enough threads to hide the latency of memory.
_ITEMS_PER_THREAD = 4  # Of a row that a work-group shares, if there are many rows.
_TERMS_PER_THREAD = 16  # The fewest in each part of a reduction that is worth a second launch.
_LEAST_PARTS = 4


@dataclass(frozen=True)
class GpuGeneric(Primitive):
    """Bind each nest that has no marks to work-groups and threads.

    Its independent iterations get a thread each, so that neighbouring threads touch neighbouring
    elements. If instead their inner loops run along memory, each gets a work-group, whose threads
    share those. A long reduction that would leave the device idle is split in two launches.
    """

    name = "loop-gpu-generic"
    compute_units: int = Gpu.compute_units
    max_threads: int = Gpu.max_threads
    subgroup_threads: int = Gpu.subgroup_threads
    reassociate: bool = False

    @classmethod
    def on(cls, gpu: Gpu, *, reassociate: bool) -> Self:
        return cls(gpu.compute_units, gpu.max_threads, gpu.subgroup_threads, reassociate)

    @property
    def _gpu(self) -> Gpu:
        return Gpu("", self.compute_units, self.max_threads, self.subgroup_threads)

    def _changes(self, kernel: Body) -> bool:
        return bool(_plain_nests(kernel))

    def rewrite(self, kernel: Body) -> None:
        if min(self.compute_units, self.max_threads, self.subgroup_threads) < 1:
            raise TegulaError("a GPU needs at least one compute unit and one thread")
        merge_rows(kernel.function.body.block)
        for outermost in _plain_nests(kernel):
            self._split_if_long(outermost)
        for outermost in _plain_nests(kernel):
            self._bind(outermost)

    @property
    def _capacity(self) -> int:
        """The threads that fill the device."""
        return self.compute_units * _GROUPS_PER_UNIT * usual_threads(self._gpu)

    def _parts_of(self, outermost: ForOp) -> tuple[list[ForOp], list[SharedNest]]:
        band = parallel_band(outermost)
        body = list(band[-1].block.ops) if band else [outermost]
        return band, list(shares_in(body, self.subgroup_threads, reassociate=self.reassociate))

    def _split_if_long(self, outermost: ForOp) -> None:
        """Make more independent iterations of a nest that holds one reduction."""
        band, shares = self._parts_of(outermost)
        if len(shares) != 1 or not (share := shares[0]).is_reduction:
            return
        if share.loops[0].parent_op() is not (band[-1] if band else outermost.parent_op()):
            return
        threads = 1 if _is_coalesced(band, shares) else usual_threads(self._gpu)
        wanted = self._capacity // (max(typical(iterations_of(band)), 1) * threads)
        parts = min(wanted, share.items // (threads * _TERMS_PER_THREAD))
        if parts >= _LEAST_PARTS and share.items >= usual_threads(self._gpu):
            statement = split_reduction(share.loops, parts, interleave=False).parts
            for _ in band:
                statement = isolate(statement)

    def _bind(self, outermost: ForOp) -> None:
        band, shares = self._parts_of(outermost)
        items, widest = typical(iterations_of(band)), max((x.items for x in shares), default=0)
        is_narrow = widest < self.subgroup_threads
        has_enough = items >= self.compute_units * self.subgroup_threads
        if band and (is_narrow or (has_enough and _is_coalesced(band, shares))):
            self._thread_for_each(along_memory(band))
            return
        if not (band or shares):
            explain(outermost, f"the loop '{outermost.label.data}' runs in a single thread")
        is_full = items * self.subgroup_threads >= self._capacity
        wanted = ceil_div(widest, _ITEMS_PER_THREAD) if is_full else widest
        group_for_each(band, shares, threads_for(wanted, self._gpu))

    def _thread_for_each(self, band: list[ForOp]) -> None:
        threads = usual_threads(self._gpu)
        if across := transposed_loop(band, side := math.isqrt(threads)):
            _in_patches(band, across, side)
            return
        is_large = typical(iterations_of(band)) >= self._capacity
        band = in_vectors(band, lanes_for(band[-1]) if is_large else 1)
        items = iterations_of(band)
        if upper_bound(items) <= threads:  # With no grid, it shares a launch with its neighbours.
            for loop in band:
                loop.binding = THREAD
            return
        if is_static(items):
            threads = threads_for(ceil_div(items, self.compute_units), self._gpu)
        name = band[-1].label.data
        loops = (f"{name}.group", ceil_div(items, threads)), (f"{name}.thread", threads)
        group, thread = nest_before(band[0], *loops)
        group.binding, thread.binding = WORKGROUP, THREAD
        flatten_into(thread, band, variable(group.index) * threads + variable(thread.index))


def _plain_nests(kernel: Body) -> list[ForOp]:
    return [op for op in kernel.function.body.ops if isinstance(op, ForOp) and is_plain(op)]


def _is_coalesced(band: Sequence[ForOp], shares: Sequence[SharedNest]) -> bool:
    """Whether as many accesses run along a loop of the band as along those that threads share."""
    accesses = [
        (access, share)
        for share in shares
        for access in global_accesses(share.loops[0])
        if not all(map(access.is_invariant_in, share.loops))
    ]
    inside = sum(any(runs_along(x, loop) for loop in share.loops) for x, share in accesses)
    outside = (sum(runs_along(x, loop) for x, _ in accesses) for loop in band)
    return max(outside, default=0) >= max(inside, 1)


def _in_patches(band: Sequence[ForOp], across: ForOp, side: int) -> None:
    """A work-group takes a square of a transposition, so loads and stores use whole cache lines."""
    others = [loop for loop in band[:-1] if loop is not across]
    permute(band, [*others, across, band[-1]])
    (rows, row), (columns, column) = tile(across, [side]), tile(band[-1], [side])
    permute([rows, row, columns, column], [rows, columns, row, column])
    for loop in *others, rows, columns:
        loop.binding = WORKGROUP
    row.binding = column.binding = THREAD
