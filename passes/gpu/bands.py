"""The independent loops of a nest, and the order in which they run best along memory."""

from collections.abc import Sequence
from itertools import pairwise

from xdsl.ir import BlockArgument, Operation
from xdsl.rewriter import InsertPoint

from ...dialects.tile.dependence import dependences
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import AccessOp, StoreOp
from ...support.ir.rewriting import move, ops_in
from ...support.sizes import typical, upper_bound
from ..loop.editing import attach
from ..loop.flattening import perfected_nest


def parallel_band(outermost: ForOp) -> list[ForOp]:
    """The loops of the nest whose iterations never meet, which are moved outside the others."""
    loops, serial = list(perfected_nest(outermost)), list[ForOp]()
    for loop in loops:
        if next(dependences({**dict.fromkeys(serial, "*"), loop: "<"}), None):
            serial.append(loop)
    band = [loop for loop in loops if loop not in serial]
    permute(loops, [*band, *serial])
    return band


def permute(loops: Sequence[ForOp], order: Sequence[ForOp]) -> None:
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


def global_accesses(scope: Operation) -> list[AccessOp]:
    return [op for op in ops_in(scope, AccessOp) if isinstance(op.buffer, BlockArgument)]


def runs_along(access: AccessOp, loop: ForOp) -> bool:
    return upper_bound(loop.trips) > 1 and access.position.stride(loop.index) == 1


def along_memory(band: Sequence[ForOp]) -> list[ForOp]:
    """Make the loop innermost along which most accesses run. A store counts double."""
    accesses = global_accesses(band[-1])

    def gain(loop: ForOp) -> int:
        return sum(1 + isinstance(x, StoreOp) for x in accesses if runs_along(x, loop))

    best = max(reversed(band), key=gain)
    permute(band, order := [*(loop for loop in band if loop is not best), best])
    return order


def transposed_loop(band: Sequence[ForOp], least: int) -> ForOp | None:
    """A long outer loop along which an access runs that strides in the long innermost one."""
    *outer, inner = band
    if typical(inner.trips) < least or ops_in(inner, ForOp)[1:]:
        return None
    steps = {access: access.position.stride(inner.index) for access in global_accesses(inner)}
    strided = [access for access, step in steps.items() if step not in (0, 1, None)]
    long = (loop for loop in outer if typical(loop.trips) >= least)
    return next((loop for loop in long if any(runs_along(x, loop) for x in strided)), None)
