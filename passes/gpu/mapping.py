"""Fits bound loops of any number and extent to a grid of work-groups of one size."""

from dataclasses import dataclass
from itertools import takewhile

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from ...dialects.program.module import target_gpu
from ...dialects.tile.indexed import variable
from ...dialects.tile.levels import MAPPED, PROVED
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import StoreOp
from ...support.devices.gpu import SUBGROUP, THREAD, Gpu
from ...support.ir.locations import blaming, error_at
from ...support.ir.records import to_attribute
from ...support.ir.rewriting import move, ops_in
from ...support.ir.watching import each_rewrite, remark
from ...support.maths.shapes import ceil_div
from ...support.sizes import is_static, upper_bound
from ..loop.barrier_removal import distribute_at_barriers
from ..loop.editing import capped
from ..loop.flattening import flatten_into, iterations_of, nest_before, perfected_nest
from ..loop.marking import drop_unsafe_marks, unroll
from ..loop.tiling import tile
from .launches import outline_launches
from .phases import THREADS, gpu_kernels, is_phase, launches_of, threads_asked, usual_threads
from .subgroups import threads_per_iteration

_MOST_ROUNDS_UNROLLED = 16


def map_threads(kernel: func.FuncOp, gpu: Gpu) -> None:
    if PROVED not in kernel.attributes:
        for loop, message in drop_unsafe_marks(kernel):
            remark(loop, message)
    distribute_at_barriers(kernel)  # `place-barriers` puts back those that are needed.
    for loop in ops_in(kernel, ForOp):
        if loop.binding and loop.lanes > 1:
            _split_off_vectors(loop)
    outline_launches(kernel)
    for launch in launches_of(kernel):
        phases = [_nest_of(op) for op in _shared_statements(launch.block) if is_phase(op)]
        wanted = (iterations_of(x) * threads_per_iteration(x, gpu) for x in phases)
        largest = max((capped(count, usual_threads(gpu)) for count in wanted), default=1)
        threads = threads_asked(launch) or max(largest, 1)
        if threads > gpu.max_threads:
            limit = f"'{gpu.name}' allows {gpu.max_threads}"
            raise error_at(launch, f"a work-group has {threads} threads here, but {limit}")
        launch.attributes[THREADS] = to_attribute(threads)
        for op in _shared_statements(launch.block):
            if not is_phase(op):
                _give_to_first_thread(op, threads)
        for loops in phases:
            if (size := threads_per_iteration(loops, gpu)) > 1 and threads % size == 0:
                _deal_out(loops, threads // size, SUBGROUP)
            else:
                _deal_out(loops, threads, THREAD)
    kernel.attributes.pop(PROVED, None)
    kernel.attributes[MAPPED] = UnitAttr()


def _split_off_vectors(loop: ForOp) -> None:
    """A bound vector loop deals out whole vectors."""
    binding, lanes, attributes = loop.binding, loop.lanes, loop.attributes
    loop.binding, loop.lanes, loop.unroll = None, 1, None
    outer, inner = tile(loop, [lanes])
    outer.binding, inner.lanes = binding, lanes
    outer.attributes.update(attributes)


def _shared_statements(block: Block) -> list[Operation]:
    """The phases, and the statements that all threads cannot just repeat, since they store."""
    found: list[Operation] = []
    for op in block.ops:
        if isinstance(op, ForOp) and not is_phase(op) and any(map(is_phase, op.walk())):
            found += _shared_statements(op.block)
        elif isinstance(op, ForOp | StoreOp):
            found.append(op)
    return found


def _nest_of(phase: Operation) -> list[ForOp]:
    assert isinstance(phase, ForOp)
    loops: list[ForOp] = []
    for loop in takewhile(is_phase, perfected_nest(phase)):
        loops.append(loop)
        if not any(is_phase(op) for inner in loop.block.ops for op in inner.walk()):
            break
    for inner in (x for x in ops_in(phase, ForOp) if is_phase(x) and x not in loops):
        reason = f"other statements lie between it and '{phase.label.data}'"
        remark(inner, f"'{inner.label.data}' runs in order, and not on threads: {reason}")
        inner.binding = None
    return loops


def _give_to_first_thread(statement: Operation, threads: int) -> None:
    (phase,) = nest_before(statement, ("thread", threads))
    phase.binding = THREAD
    phase.conditions = [variable(phase.index) - 1] if threads > 1 else []
    move([statement], InsertPoint.at_end(phase.block))


def _deal_out(loops: list[ForOp], threads: int, binding: str) -> None:
    """Iteration n goes to the thread or subgroup n mod `threads`, which takes its own in rounds."""
    iterations = iterations_of(loops)
    # An index is divided by the inner extents, so no round may start if one of those is 0.
    if upper_bound(iterations) <= threads and is_static(*(loop.trips for loop in loops[1:])):
        (phase,) = nest_before(loops[0], (binding, threads))
        flatten_into(phase, loops, variable(phase.index))
    else:
        count = ceil_div(iterations, threads)
        phase, rounds = nest_before(loops[0], (binding, threads), ("round", count))
        flatten_into(rounds, loops, variable(rounds.index) * threads + variable(phase.index))
        if upper_bound(count) <= _MOST_ROUNDS_UNROLLED:
            unroll(rounds)
    phase.binding = binding


@dataclass(frozen=True)
class MapThreads(ModulePass):
    """Give each launch of a GPU's kernels one loop over work-groups, and each phase one size."""

    name = "map-threads"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        unmapped = [kernel for kernel in gpu_kernels(op) if MAPPED not in kernel.attributes]
        for kernel in each_rewrite("map", unmapped):
            with blaming(kernel):
                map_threads(kernel, target_gpu(op))
