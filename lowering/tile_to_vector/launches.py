"""A mapped kernel's loops over work-groups become launches, whose bodies each thread runs.

    for group to G bind workgroup            gpu.launch blocks(group) threads(thread) workgroup(a)
      a = buffer in "local"           ->       p = buffer : N
      p = buffer in "private" : T x N          for phase to 1: ... p[i] ...
      for t to T bind thread: ... p[t, i]

A phase stays as a loop of one iteration. That keeps its conditions for the later steps, and bounds
what a thread skips after a failed assertion.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile.barrier import BarrierOp
from ...dialects.tile.indexed import variable
from ...dialects.tile.instructions.op import Argument, InstructionOp
from ...dialects.tile.levels import is_mapped
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import AccessOp, BufferOp, StoreOp
from ...dialects.tile.ops import ApplyOp
from ...dialects.vector.grids import LAUNCH
from ...dialects.vector.values import INDEX
from ...passes.gpu.phases import THREADS, is_phase, phase_around, threads_asked
from ...passes.loop.editing import MARKS, facts_at, insert_before, substitute
from ...passes.vector.builder import OpBuilder
from ...passes.vector.rewriting import KernelConversion
from ...support.devices.gpu import LOCAL, PRIVATE, SUBGROUP, THREAD, WORKGROUP
from ...support.errors import TegulaError
from ...support.ir.ir_types import is_buffer, spec_of
from ...support.ir.labels import label_of
from ...support.ir.locations import error_at
from ...support.ir.rewriting import ancestors, move, ops_in
from ...support.maths.affine import Affine
from ...support.sizes import is_static

if TYPE_CHECKING:
    from ...dialects.vector.gpu import GpuLaunchOp


def _unmapped(op: Operation, reason: str) -> TegulaError:
    return error_at(op, f"in a mapped kernel, {reason}", ["'map-threads' gives a kernel that form"])


def _outside_grids(op: Operation, kernel: func.FuncOp) -> TegulaError:
    if any(inner.name == LAUNCH for inner in op.walk()):
        return error_at(op, f"a '{LAUNCH}' must stand directly in its kernel, not in '{op.name}'")
    if any(other.name == LAUNCH for other in kernel.body.ops):
        return error_at(op, f"'{op.name}' must be inside a '{LAUNCH}'")
    return _unmapped(op, f"this must be in a loop that is bound to '{WORKGROUP}'")


def _thread_count(grid: ForOp) -> int:
    phases = (loop for loop in ops_in(grid, ForOp) if loop.binding == THREAD)
    return threads_asked(grid) or next((phase.trips for phase in phases), 1)


def _require_mapped(grid: ForOp, threads: int) -> None:
    if not is_static(threads) or threads < 1:
        raise _unmapped(grid, f"a work-group has a fixed, positive number of threads: {threads}")
    for op in grid.body.walk():
        match op:
            case ForOp(binding=str()):
                _require_phase(op, threads)
            case StoreOp() if not phase_around(op):
                raise _unmapped(op, f"a store must be in a loop that is bound to '{THREAD}'")
            case AccessOp() if (phase := phase_around(op)) and phase.binding == SUBGROUP:
                raise _unmapped(op, f"a loop that is bound to '{SUBGROUP}' holds only instructions")
            case InstructionOp():
                _require_issuers(op, threads)
            case BarrierOp():
                raise _unmapped(op, "a barrier is a 'gpu.barrier'")
            case _ if op.name == "gpu.barrier" and phase_around(op):
                raise _unmapped(op, "a barrier stands between the loops over threads")
            case BufferOp():
                spaces = (None, PRIVATE) if phase_around(op) else (LOCAL, PRIVATE)
                if op.memory not in spaces or not spec_of(op.result).is_static:
                    where = " or ".join(f"'{space}'" for space in spaces if space)
                    raise _unmapped(op, f"this buffer must have a static size and be in {where}")
            case _:
                pass


def _require_phase(loop: ForOp, threads: int) -> None:
    if not is_phase(loop) or phase_around(loop):
        raise _unmapped(loop, f"a loop here cannot be bound to '{loop.binding}'")
    divides = is_static(loop.trips) and loop.trips > 0 and threads % loop.trips == 0
    if not divides or (loop.binding == THREAD and loop.trips != threads):
        counts = f"{loop.trips} iterations, but its work-group has {threads} threads"
        raise _unmapped(loop, f"'{loop.label.data}' has {counts}")


def _require_issuers(op: InstructionOp, threads: int) -> None:
    instruction, phase = op.instruction, phase_around(op)
    if not phase or phase.trips * instruction.threads != threads:
        count = f"{instruction.threads} of the {threads} threads"
        raise _unmapped(op, f"'{instruction.name}' needs a loop with an iteration for each {count}")
    for number in instruction.fragments:
        owner = op.arguments[number].buffer.owner
        if not isinstance(owner, BufferOp) or owner.memory != PRIVATE or phase_around(owner):
            raise _unmapped(op, f"a fragment must be in a work-group's '{PRIVATE}' buffer")


def _redirect_windows(op: InstructionOp, whole: SSAValue, own: SSAValue) -> bool:
    """To the thread's own part of a private buffer. Returns whether they lie in that."""
    phase, size, arguments = phase_around(op), spec_of(own).count, op.arguments
    assert phase is not None
    for number, (buffer, offset, layout, _) in enumerate(arguments):
        if buffer is not whole:
            continue
        if number in op.instruction.fragments and layout.strides[0] == size:
            layout = layout._replace(strides=(0, *layout.strides[1:]))
        elif op.instruction.threads > 1:
            return False
        first = offset.owner.expressions[0] if isinstance(offset.owner, ApplyOp) else None
        start = (first or variable(offset)) - variable(phase.index) * op.instruction.threads * size
        if not start.is_within(size - layout.span + 1, facts_at(op)):
            return False
        insert_before(op, moved := ApplyOp(start))
        arguments[number] = Argument(own, moved.result, layout)
    insert_before(op, InstructionOp(op.callee.data, arguments))
    Rewriter.erase_op(op)
    return True


def _drop_thread_axis(buffer: BufferOp, threads: int) -> None:
    spec, name = spec_of(buffer.result), label_of(buffer.result)
    if spec.shape[:1] != (threads,):
        raise _unmapped(buffer, f"a private buffer has a first axis for the {threads} threads")
    insert_before(buffer, own := BufferOp(name, spec.reshaped(spec.shape[1:]), PRIVATE))
    for user in dict.fromkeys(use.operation for use in buffer.result.uses):
        if isinstance(user, InstructionOp) and _redirect_windows(user, buffer.result, own.result):
            continue
        phase = phase_around(user)
        if not (
            isinstance(user, AccessOp)
            and phase
            and phase.binding == THREAD
            and user.expressions[0] == variable(phase.index)
        ):
            raise _unmapped(user, f"the first index of the private '{name}' must be the thread")
        user.redirect(own.result, user.expressions[1:])
    Rewriter.erase_op(buffer)


def _run_once(loop: ForOp, iteration: Affine) -> None:
    """Leave it the one iteration that belongs to this thread."""
    conditions = [condition.substitute({loop.index: iteration}) for condition in loop.conditions]
    substitute(loop, {loop.index: iteration})
    loop.trips, loop.conditions = 1, conditions
    for mark in MARKS:
        loop.properties.pop(mark, None)


def _distribute(grid: ForOp, launch: "GpuLaunchOp") -> None:
    for buffer in [x for x in ops_in(grid, BufferOp) if not phase_around(x)]:
        if buffer.memory == PRIVATE:
            _drop_thread_axis(buffer, launch.threads)
        else:
            shared = launch.add_workgroup_buffer(spec_of(buffer.result))
            shared.name_hint = label_of(buffer.result)
            Rewriter.replace_op(buffer, [], [shared])
    for phase in [x for x in ops_in(grid, ForOp) if x.bind and x is not grid]:
        _run_once(phase, variable(launch.thread_id) // (launch.threads // phase.trips))
    _run_once(grid, variable(launch.group_id))
    grid.attributes.pop(THREADS, None)
    if not grid.conditions:
        move(grid.block.ops, InsertPoint.before(grid))
        Rewriter.erase_op(grid)


@dataclass
class GridToLaunch(RewritePattern):
    """A body that is half converted would mean something else, so each grid is one rewrite."""

    builder: OpBuilder

    name, op_names = "grid-to-launch", ("tile.for",)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, grid: ForOp, rewriter: PatternRewriter, /) -> None:
        from ...dialects.vector.gpu import GpuLaunchOp  # The host's kernels need not wait for it.

        if not isinstance(grid.parent_op(), func.FuncOp):
            return
        _require_mapped(grid, threads := _thread_count(grid))
        self.builder.move_to(grid)
        *counts, one = (self.builder.constant(n, INDEX).value for n in (grid.trips, threads, 1))
        self.builder.insert(launch := GpuLaunchOp.on_grid(grid.trips, counts, one))
        launch.group_id.name_hint, launch.thread_id.name_hint = "group", "thread"
        move([grid], InsertPoint.at_start(launch.body.block))
        rewriter.notify_op_modified(launch)
        _distribute(grid, launch)


@dataclass(frozen=True)
class TileToGpu(KernelConversion):
    """Turn each loop over work-groups into a `gpu.launch`, and loops over threads into its id."""

    name = "tile-to-gpu"

    def takes(self, kernel: func.FuncOp) -> bool:
        return is_mapped(kernel)

    def kernel_patterns(self, kernel: func.FuncOp, builder: OpBuilder) -> Sequence[RewritePattern]:
        for op in kernel.body.block.ops:
            is_grid = op.name == LAUNCH or (isinstance(op, ForOp) and op.binding == WORKGROUP)
            if not is_grid and (op.regions or any(map(is_buffer, (*op.operands, *op.results)))):
                raise _outside_grids(op, kernel)
        return [GridToLaunch(builder)]

    def lowers(self, op: Operation) -> bool:
        return isinstance(op, ForOp) and bool(op.bind) and any(map(is_mapped, ancestors(op)))
