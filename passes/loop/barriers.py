"""Keeps primitives from changing what a barrier means.

A primitive reasons as if iterations ran one after another, which holds only between two barriers.
So it may rewrite the statements there, but move nothing across a barrier, and must leave alone the
loops that hold one.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from xdsl.dialects import func
from xdsl.ir import BlockArgument, Operation, SSAValue

from ...dialects.tile.barrier import BarrierOp, holds_barrier
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import AccessOp, StoreOp
from ...dialects.tile.races import races
from ...support.errors import TegulaError
from ...support.ir.locations import error_at
from ...support.ir.rewriting import ops_in


def barrier_obstacle(kernel: Operation) -> str | None:
    """Why its barriers are not valid, or leave a race, if so."""
    barriers = ops_in(kernel, BarrierOp)
    for barrier in barriers:
        try:
            barrier.verify_()
        except TegulaError as error:
            return f"the barrier {error.message}"
    for loop in dict.fromkeys(loop for barrier in barriers for loop in barrier.waiting):
        if race := next(races(loop), None):
            return f"the iterations of '{loop.label.data}' race: {race}"
    return None


def require_same_phases(step: str, before: func.FuncOp, after: func.FuncOp) -> None:
    if not (barriers := ops_in(before, BarrierOp)):
        return
    arguments = _arguments_used(before) & _arguments_used(after)
    if _outlines(before, arguments) != _outlines(after, arguments):
        reason = "it would move an access across this barrier, or change a loop that holds it"
        raise error_at(barriers[0], f"cannot {step}: {reason}")
    if obstacle := barrier_obstacle(after):
        raise error_at(barriers[0], f"cannot {step}: then {obstacle}")


def _nests(kernel: func.FuncOp) -> list[ForOp]:
    """The outermost loops that wait."""
    return list(dict.fromkeys(barrier.nest[0] for barrier in ops_in(kernel, BarrierOp)))


def _arguments_used(kernel: func.FuncOp) -> set[int]:
    buffers = (access.buffer for nest in _nests(kernel) for access in ops_in(nest, AccessOp))
    return {buffer.index for buffer in buffers if isinstance(buffer, BlockArgument)}


def _outlines(kernel: func.FuncOp, arguments: set[int]) -> list[Hashable]:
    """Each distinct one, since peeling an outer loop repeats a nest."""
    return list(dict.fromkeys(tuple(_outline(nest, arguments)) for nest in _nests(kernel)))


def _outline(nest: ForOp, arguments: set[int]) -> Iterator[Hashable]:
    """The loops that hold barriers, and which buffers each phase between them reads and writes.

    An argument that is not among `arguments` counts as any buffer, so a copy may stand for it.
    """
    parts = list(_parts(nest))
    phases = [part for part in parts if isinstance(part, list)]
    seen_in = defaultdict[SSAValue, list[int]](list)
    for number, accesses in enumerate(phases):
        for buffer in dict.fromkeys(access.buffer for access in accesses):
            seen_in[buffer].append(number)

    def identity(buffer: SSAValue) -> Hashable:
        """What it shares with its counterpart in a rewritten copy of the kernel."""
        if isinstance(buffer, BlockArgument) and buffer.index in arguments:
            return buffer.index
        return tuple(seen_in[buffer])

    for part in parts:
        if isinstance(part, list):
            own = set[Operation](part)
            shared = {
                (access.buffer, isinstance(access, StoreOp))
                for access in part
                if isinstance(access.buffer, BlockArgument)
                or any(use.operation not in own for use in access.buffer.uses)
            }
            yield tuple(sorted((str(identity(buffer)), writes) for buffer, writes in shared))
        else:
            yield part


def _parts(loop: ForOp) -> Iterator[list[AccessOp] | tuple[str | int | None, ...]]:
    """The accesses of each phase, with a description of what stands between two."""
    yield loop.label.data, loop.trips, loop.binding
    accesses: list[AccessOp] = []
    for op in loop.block.ops:
        if not holds_barrier(op):
            accesses += ops_in(op, AccessOp)
            continue
        yield accesses
        accesses = []
        if isinstance(op, ForOp):
            yield from _parts(op)
        elif isinstance(op, BarrierOp):
            yield tuple(op.bindings)
    yield accesses
    yield ()
