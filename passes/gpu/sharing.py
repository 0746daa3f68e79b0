"""Shares the loops inside one work-group among its threads."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from xdsl.ir import Operation

from ...dialects.tile.dependence import is_parallel
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import AccessOp, BufferOp
from ...support.devices.gpu import THREAD, WORKGROUP
from ...support.ir.ir_types import spec_of
from ...support.ir.records import to_attribute
from ...support.ir.rewriting import ops_in
from ...support.sizes import exact_quotient, typical, upper_bound
from ..loop.flattening import iterations_of, perfected_nest
from ..loop.marking import unroll, vector_obstacle
from ..loop.split_reduction import split_obstacle
from ..loop.tiling import tile
from .phases import THREADS
from .reductions import reduce_across_threads

VECTOR_BYTES = 16  # The widest load of one thread.
_MOST_UNROLLED = 16
_MOST_LANES = 4


@dataclass(frozen=True)
class SharedNest:
    """A perfect nest whose iterations threads can share."""

    loops: list[ForOp]
    is_reduction: bool

    @property
    def items(self) -> int:
        return typical(iterations_of(self.loops))


def shares_in(
    statements: Iterable[Operation], least: int, *, reassociate: bool
) -> Iterator[SharedNest]:
    """The outermost such nests with `least` iterations, or else the longest.

    The other loops around them run in order, in all threads.
    """
    for outermost in (op for op in statements if isinstance(op, ForOp) and not op.binding):
        loops = list(perfected_nest(outermost))
        share = _share_of(loops, least, reassociate)
        if share and share.items >= least:
            yield share
            continue
        inner = list(shares_in(outermost.block.ops, least, reassociate=reassociate))
        if share and all(share.items >= each.items for each in inner):
            yield share
        else:
            yield from inner


def _share_of(loops: list[ForOp], least: int, reassociate: bool) -> SharedNest | None:
    parallel = list(takewhile(is_parallel, loops))
    if parallel and upper_bound(iterations_of(parallel)) > 1:
        return SharedNest(parallel, is_reduction=False)
    is_long = typical(iterations_of(loops)) >= least
    if is_long and not split_obstacle(loops, reassociate=reassociate):
        return SharedNest(loops, is_reduction=True)
    return None


def lanes_for(loop: ForOp) -> int:
    """How many of its iterations one thread can do with wide loads and stores, and no tail."""
    accesses = ops_in(loop, AccessOp)
    if loop.conditions or any(isinstance(op, ForOp | BufferOp) for op in loop.block.ops):
        return 1
    strides = [access.position.stride(loop.index) for access in accesses]
    if any(stride not in (0, 1) for stride in strides) or 1 not in strides:
        return 1
    lanes = min(VECTOR_BYTES // max(spec_of(x.buffer).element.size for x in accesses), _MOST_LANES)
    is_whole = exact_quotient(loop.trips, lanes) is not None
    return lanes if is_whole and not vector_obstacle(loop, lanes, reassociate=True) else 1


def in_vectors(loops: Sequence[ForOp], lanes: int) -> list[ForOp]:
    """The nest over whole vectors of the last loop."""
    if lanes == 1:
        return list(loops)
    outer, inner = tile(loops[-1], [lanes])
    inner.lanes = lanes
    return [*loops[:-1], outer]


def _share_out(share: SharedNest, threads: int, lanes: int) -> None:
    loops = in_vectors(share.loops, lanes)
    if not share.is_reduction:
        for loop in loops:
            loop.binding = THREAD
    elif upper_bound((steps := reduce_across_threads(loops, threads)).trips) <= _MOST_UNROLLED:
        unroll(steps)  # So that what it indexes can be in registers.


def group_for_each(
    band: Sequence[ForOp], shares: Sequence[SharedNest], threads: int, lanes: int = 1
) -> None:
    """Give each iteration of the band a work-group, whose threads take `lanes` items at once."""
    for loop in band:
        loop.binding = WORKGROUP
    if band:
        band[0].attributes[THREADS] = to_attribute(threads)
    for share in shares:
        _share_out(share, threads, lanes)
