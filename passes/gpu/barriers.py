"""Places a barrier wherever one thread's access must come before another thread's."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from ...dialects.task.ops import LaunchOp, launches_by_callee
from ...dialects.tile.dependence import at_sink, distance_in
from ...dialects.tile.levels import MAPPED
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import AccessOp, BufferOp, StoreOp
from ...dialects.vector.gpu import GpuBarrierOp
from ...support.devices.gpu import PRIVATE
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import each_rewrite
from ...support.maths.affine import Affine
from ...support.maths.constraints import is_satisfiable
from ...support.sizes import lower_bound, upper_bound
from ..loop.editing import facts_at, insert_before
from ..task.effects import may_alias
from .ownership import thread_of
from .phases import gpu_kernels, is_phase, launches_of

_Aliases = Collection[frozenset[SSAValue]]
"""Pairs of arguments that some launch gives the same memory."""


def _is_group_loop(op: Operation) -> bool:
    return isinstance(op, ForOp) and not is_phase(op)


def _always_waits(op: Operation) -> bool:
    """Whether every run of a statement passes a barrier."""
    if isinstance(op, ForOp) and _is_group_loop(op):
        is_entered = lower_bound(op.trips) > 0 and not op.conditions
        return is_entered and any(map(_always_waits, op.block.ops))
    return isinstance(op, GpuBarrierOp)


def _until_barrier(statements: Iterable[Operation]) -> Iterator[Operation]:
    for op in statements:
        yield op
        if _always_waits(op):
            return


def _exposed(statement: Operation, *, at_end: bool) -> list[AccessOp]:
    """Its accesses to shared memory that no barrier parts from its start, or from its end."""
    if isinstance(statement, ForOp) and _is_group_loop(statement):
        body = list(statement.block.ops)
        reached = _until_barrier(reversed(body) if at_end else body)
        return [access for op in reached for access in _exposed(op, at_end=at_end)]
    return [access for access in ops_in(statement, AccessOp) if not _is_private(access.buffer)]


def _is_private(buffer: SSAValue) -> bool:
    return isinstance(buffer.owner, BufferOp) and buffer.owner.memory == PRIVATE


@dataclass(frozen=True)
class _Hazards:
    aliases: _Aliases

    def place_in(self, loop: ForOp) -> None:
        """First within an iteration, and then from the end of one to the start of a later one."""
        pending: list[AccessOp] = []
        for op in list(loop.block.ops):
            if isinstance(op, ForOp) and _is_group_loop(op):
                self.place_in(op)
            if self._any(pending, _exposed(op, at_end=False), loop, [distance_in(loop)], []):
                insert_before(op, GpuBarrierOp())
                pending = []
            pending = [*([] if _always_waits(op) else pending), *_exposed(op, at_end=True)]
        if loop.binding or upper_bound(loop.trips) <= 1:
            return
        # With a barrier in each iteration, only neighbouring ones meet, unless some are skipped.
        is_unbroken = all(x.stride(loop.index) is not None for x in loop.conditions)
        is_near = is_unbroken and any(map(_always_waits, loop.block.ops))
        zero = [distance_in(loop) - 1] if is_near else []
        for op in _until_barrier(loop.block.ops):
            if self._any(pending, _exposed(op, at_end=False), loop, zero, [-distance_in(loop)]):
                insert_before(op, GpuBarrierOp())
                return

    def _any(
        self,
        earlier: Sequence[AccessOp],
        later: Sequence[AccessOp],
        loop: ForOp,
        zero: list[Affine],
        negative: list[Affine],
    ) -> bool:
        """Whether two threads may reach one element, where these are zero and those negative."""
        for source, sink in product(earlier, later):
            if not (isinstance(source, StoreOp) or isinstance(sink, StoreOp)):
                continue
            if source.buffer is sink.buffer:
                pairs = list(zip(source.expressions, sink.expressions, strict=True))
            elif frozenset([source.buffer, sink.buffer]) in self.aliases:
                pairs = [(source.position, sink.position)]
            else:
                continue
            meet = [*zero, *(a - at_sink(b, loop) for a, b in pairs)]
            facts = [*negative, *facts_at(source), *(at_sink(x, loop) for x in facts_at(sink))]
            one, other = thread_of(source), thread_of(sink)
            if one is None or other is None:
                orders: list[list[Affine]] = [[]]
            else:
                orders = [[one - at_sink(other, loop)], [at_sink(other, loop) - one]]
            if any(is_satisfiable(meet, [*facts, *order]) for order in orders):
                return True
        return False


def _aliases(kernel: func.FuncOp, launches: Iterable[LaunchOp]) -> _Aliases:
    return {
        frozenset([kernel.args[a], kernel.args[b]])
        for launch in launches
        if launch.in_place
        for a, b in combinations(range(len(launch.operands)), 2)
        if may_alias(launch.operands[a], launch.operands[b])
    }


def place_barriers(kernel: func.FuncOp, launches: Iterable[LaunchOp] = ()) -> None:
    """Those that it has stay. `launches` say which arguments may be one buffer."""
    hazards = _Hazards(_aliases(kernel, launches))
    for launch in launches_of(kernel):
        hazards.place_in(launch)


@dataclass(frozen=True)
class PlaceBarriers(ModulePass):
    """Put a `gpu.barrier` between two phases where a dependence may cross between threads."""

    name = "place-barriers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        launches = launches_by_callee(op)
        mapped = [kernel for kernel in gpu_kernels(op) if MAPPED in kernel.attributes]
        for kernel in each_rewrite("barriers", mapped):
            place_barriers(kernel, launches.get(kernel, ()))
