"""The schedule that any kernel can have on a GPU."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from xdsl.ir import BlockArgument, Operation
from xdsl.rewriter import InsertPoint

from ...dialects.tile.dependence import dependences
from ...dialects.tile.indexed import variable
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import AccessOp, StoreOp
from ...support.devices.gpu import THREAD, WORKGROUP
from ...support.ir.records import to_attribute
from ...support.ir.rewriting import move, ops_in
from ...support.ir.watching import explain
from ...support.maths.shapes import ceil_div
from ...support.sizes import typical, upper_bound
from ..loop.body import Body
from ..loop.editing import attach, is_plain
from ..loop.flattening import flatten_into, iterations_of, nest_before, perfected_nest
from ..loop.merging import merge_rows
from ..loop.primitive import Primitive
from ..loop.reorder import isolate
from ..loop.split_reduction import split_reduction
from ..loop.tiling import tile
from .phases import THREADS
from .sharing import LEAST_SHARED, Share, in_vectors, lanes_for, share_out, shares_in

_LEAST_THREADS, _USUAL_THREADS = 32, 256
_THREADS_PER_UNIT = 512  # Enough to hide the latency of memory.
_ITEMS_PER_THREAD = 4  # Of a row that a work-group shares, if there are many rows.
_LONG_REDUCTION = 1 << 14  # For one work-group. A second launch takes about as long.
_LONG_SERIAL_REDUCTION = 256  # For one thread.
_PATCH = 16  # Of a transposition: its loads and its stores then both use whole cache sectors.


@dataclass(frozen=True)
class GpuGeneric(Primitive):
    """Bind each nest that has no marks to work-groups and threads.

    Its independent iterations get a thread each, so that neighbouring threads touch neighbouring
    elements. If instead their inner loops run along memory, each gets a work-group, whose threads
    share those. A long reduction that would leave the device idle is split in two launches.
    """

    name = "loop-gpu-generic"
    compute_units: int = 16
    max_threads: int = 256
    reassociate: bool = False

    def _changes(self, kernel: Body) -> bool:
        return bool(_plain_nests(kernel))

    def rewrite(self, kernel: Body) -> None:
        merge_rows(kernel.function.body.block)
        for outermost in _plain_nests(kernel):
            self._schedule(outermost, may_split=True)

    def _schedule(self, outermost: ForOp, *, may_split: bool) -> None:
        band = parallel_band(outermost)
        body = list(band[-1].block.ops) if band else [outermost]
        shares = list(shares_in(body, reassociate=self.reassociate))
        items, widest = typical(iterations_of(band)), max((x.items for x in shares), default=0)
        is_by_thread = bool(band) and (widest < LEAST_SHARED or _is_coalesced(band, shares))
        if may_split and (nests := self._split(band, shares, is_by_thread)):
            for each in nests:
                self._schedule(each, may_split=False)
        elif is_by_thread and (widest < LEAST_SHARED or items >= self.compute_units):
            self._thread_for_each(band)
        else:
            is_full = items * _LEAST_THREADS >= self.compute_units * _THREADS_PER_UNIT
            threads = self.threads_for(ceil_div(widest, _ITEMS_PER_THREAD) if is_full else widest)
            if not shares and not band:
                explain(outermost, f"the loop '{outermost.label.data}' runs in a single thread")
            group_for_each(band, shares, threads)

    def threads_for(self, items: int) -> int:
        """A power of two, if the device allows that many."""
        wanted = max(1 << max(items - 1, 0).bit_length(), _LEAST_THREADS)
        return min(wanted, _USUAL_THREADS, self.max_threads)

    def _split(self, band: list[ForOp], shares: list[Share], is_by_thread: bool) -> list[ForOp]:
        """Make more independent iterations of a lone reduction. Returns the new nests, if any."""
        if len(shares) != 1 or not (share := shares[0]).is_reduction:
            return []
        items, outer = max(typical(iterations_of(band)), 1), share.loops[0].parent_op()
        if is_by_thread:
            length, wanted = _LONG_SERIAL_REDUCTION, self.compute_units * _THREADS_PER_UNIT
        else:
            length, wanted = _LONG_REDUCTION, self.compute_units * _ITEMS_PER_THREAD
        parts = min(wanted // items, share.items // (length // 4))
        is_direct = outer is band[-1] if band else not isinstance(outer, ForOp)
        if share.items < length or parts < 2 or not is_direct:
            return []
        before = band[0].prev_op if band else share.loops[0].prev_op
        block, after = (band or share.loops)[0].parent, (band or share.loops)[0].next_op
        statement = split_reduction(share.loops, parts, interleave=False).parts
        for _ in band:
            statement = isolate(statement)
        assert block
        ops = list(block.ops)
        made = ops[ops.index(before) + 1 if before else 0 : ops.index(after) if after else None]
        return [op for op in made if isinstance(op, ForOp)]

    def _thread_for_each(self, band: list[ForOp]) -> None:
        band = _along_memory(band)
        if across := _transposed_loop(band):
            _in_patches(band, across)
            return
        capacity = self.compute_units * _THREADS_PER_UNIT
        is_large = typical(iterations_of(band)) >= capacity
        band = in_vectors(band, lanes_for(band[-1]) if is_large else 1)
        items = iterations_of(band)
        threads = self.threads_for(ceil_div(typical(items), self.compute_units))
        if upper_bound(items) <= self.threads_for(_USUAL_THREADS):  # It may join its neighbours.
            for loop in band:
                loop.binding = THREAD
            return
        name = band[-1].label.data
        loops = (f"{name}.group", ceil_div(items, threads)), (f"{name}.thread", threads)
        group, thread = nest_before(band[0], *loops)
        group.binding, thread.binding = WORKGROUP, THREAD
        flatten_into(thread, band, variable(group.index) * threads + variable(thread.index))


def _plain_nests(kernel: Body) -> list[ForOp]:
    return [op for op in kernel.function.body.ops if isinstance(op, ForOp) and is_plain(op)]


def group_for_each(
    band: Sequence[ForOp], shares: list[Share], threads: int, lanes: int = 1
) -> None:
    for loop in band:
        loop.binding = WORKGROUP
    if band:
        band[0].attributes[THREADS] = to_attribute(threads)
    for share in shares:
        share_out(share, threads, lanes)


def parallel_band(outermost: ForOp) -> list[ForOp]:
    """The loops of the nest whose iterations never meet, which are moved outside the others."""
    loops, serial = list(perfected_nest(outermost)), list[ForOp]()
    for loop in loops:
        if next(dependences({**dict.fromkeys(serial, "*"), loop: "<"}), None):
            serial.append(loop)
    band = [loop for loop in loops if loop not in serial]
    _permute(loops, [*band, *serial])
    return band


def _permute(loops: Sequence[ForOp], order: Sequence[ForOp]) -> None:
    """Of a perfect nest. Nothing is checked."""
    if list(loops) == list(order):
        return
    conditions, body = [x for loop in loops for x in loop.conditions], list(loops[-1].block.ops)
    for loop in reversed(loops[1:]):
        move([loop], InsertPoint.after(loops[0]))
    for outer, inner in pairwise(order):
        move([inner], InsertPoint.at_end(outer.block))
    move(body, InsertPoint.at_end(order[-1].block))
    attach(conditions, order)


def _arguments_in(scope: Operation) -> list[AccessOp]:
    return [op for op in ops_in(scope, AccessOp) if isinstance(op.buffer, BlockArgument)]


def _runs_along(access: AccessOp, loop: ForOp) -> bool:
    return upper_bound(loop.trips) > 1 and access.position.stride(loop.index) == 1


def _is_coalesced(band: Sequence[ForOp], shares: Sequence[Share]) -> bool:
    """Whether more accesses run along a loop of the band than along one that threads can share."""
    accesses = [(x, share) for share in shares for x in _arguments_in(share.loops[0])]
    inside = sum(any(_runs_along(x, loop) for loop in share.loops) for x, share in accesses)
    outside = max(sum(_runs_along(x, loop) for x, _ in accesses) for loop in band)
    return outside >= max(inside, 1)


def _along_memory(band: list[ForOp]) -> list[ForOp]:
    """With the loop innermost along which most accesses run. A store counts double."""
    accesses = _arguments_in(band[-1])

    def gain(loop: ForOp) -> int:
        return sum(1 + isinstance(x, StoreOp) for x in accesses if _runs_along(x, loop))

    best = max(reversed(band), key=gain)
    _permute(band, order := [*(loop for loop in band if loop is not best), best])
    return order


def _transposed_loop(band: Sequence[ForOp]) -> ForOp | None:
    """A long loop along which some access runs that strides in the innermost one."""
    *outer, inner = band
    if typical(inner.trips) < _PATCH or ops_in(inner, ForOp)[1:]:
        return None
    strided = [
        x for x in _arguments_in(inner) if x.position.stride(inner.index) not in (0, 1, None)
    ]
    long = (loop for loop in outer if typical(loop.trips) >= _PATCH)
    return next((loop for loop in long if any(_runs_along(x, loop) for x in strided)), None)


def _in_patches(band: Sequence[ForOp], across: ForOp) -> None:
    others = [loop for loop in band[:-1] if loop is not across]
    _permute(band, [*others, across, band[-1]])
    (rows, row), (columns, column) = tile(across, [_PATCH]), tile(band[-1], [_PATCH])
    _permute([rows, row, columns, column], [rows, columns, row, column])
    for loop in *others, rows, columns:
        loop.binding = WORKGROUP
    row.binding = column.binding = THREAD
