"""Phases of instructions that the threads of a subgroup issue together, on their fragments.

Iteration `w` of such a phase is run by the threads from `w * size` on. Whatever prevents that
leaves the instructions' nests as loops on one thread, and their fragments in shared memory.
"""

from collections.abc import Callable, Sequence

from xdsl.ir import Operation, SSAValue

from ...dialects.tile.indexed import variable
from ...dialects.tile.instructions.catalog import instruction_named
from ...dialects.tile.instructions.matching import fragment_threads
from ...dialects.tile.instructions.selection import Selection
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import AccessOp, BufferOp
from ...support.devices.gpu import SUBGROUP, THREAD, Gpu
from ...support.ir.labels import label_of
from ...support.ir.locations import blaming
from ...support.ir.rewriting import ancestors, ops_in
from ...support.ir.watching import explain
from ...support.maths.affine import Affine
from .phases import phase_around


def _threads_issuing(nest: ForOp) -> int:
    """1 unless it is marked as an instruction on fragments."""
    with blaming(nest):
        return instruction_named(nest.instruction.data).threads if nest.instruction else 1


def _collective_nests(scope: Operation) -> list[ForOp]:
    return [loop for loop in ops_in(scope, ForOp) if _threads_issuing(loop) > 1]


def threads_per_iteration(loops: Sequence[ForOp], gpu: Gpu) -> int:
    """Of a phase's nest of bound loops."""
    is_collective = all(x.binding == SUBGROUP for x in loops) and _collective_nests(loops[-1])
    return gpu.subgroup_threads if is_collective else 1


def holder_of(access: AccessOp, phase: ForOp) -> Affine | None:
    """In a phase on subgroups: the thread that has this element, if it is one of a fragment."""
    for nest in (loop for loop in loops_around(access) if loop.instruction):
        assert nest.instruction
        instruction = instruction_named(nest.instruction.data)
        if (own := fragment_threads(nest, instruction).get(access)) is not None:
            return variable(phase.index) * instruction.threads + own
    return None


def settle_subgroups(
    launch: ForOp, threads: int, gpu: Gpu, fits_registers: Callable[[SSAValue], bool]
) -> None:
    """Afterwards a phase on subgroups holds only instructions that will really run."""
    while found := _first_obstacle(launch, gpu, fits_registers):
        phase, reason = found
        for nest in _collective_nests(phase):
            _leave_as_loops(nest, reason)
        _run_on_threads(phase, threads)
    for nest in _collective_nests(launch):
        if not (phase := phase_around(nest)) or phase.binding != SUBGROUP:
            _leave_as_loops(nest, f"it is not in a phase of whole subgroups of '{gpu.name}'")


def _first_obstacle(
    launch: ForOp, gpu: Gpu, fits_registers: Callable[[SSAValue], bool]
) -> tuple[ForOp, str] | None:
    """A phase that falls back takes its fragments along, and so perhaps another phase."""
    phases = [loop for loop in ops_in(launch, ForOp) if loop.binding == SUBGROUP]
    for phase in phases:
        if reason := _obstacle(phase, gpu):
            return phase, reason
    for phase in phases:
        accesses = (x for x in ops_in(phase, AccessOp) if holder_of(x, phase) is not None)
        for buffer in dict.fromkeys(access.buffer for access in accesses):
            if not fits_registers(buffer):
                return phase, f"%{label_of(buffer)} cannot be kept in the threads' registers"
    return None


def _obstacle(phase: ForOp, gpu: Gpu) -> str | None:
    nests, selection = _collective_nests(phase), Selection(phase, gpu)
    for nest in nests:
        if nest in selection.declined:
            return selection.declined[nest]
        if _threads_issuing(nest) != gpu.subgroup_threads:
            return f"a subgroup of '{gpu.name}' has {gpu.subgroup_threads} threads"
    memory = (op for op in phase.walk() if isinstance(op, AccessOp | BufferOp))
    if phase in nests or any(set(nests).isdisjoint(ancestors(op)) for op in memory):
        return "its phase does more than issue instructions on fragments"
    return None


def _leave_as_loops(nest: ForOp, reason: str) -> None:
    assert nest.instruction
    explain(nest, f"'{nest.label.data}' runs as loops, not '{nest.instruction.data}': {reason}")
    nest.instruction = None


def _run_on_threads(phase: ForOp, threads: int) -> None:
    subgroups = phase.trips
    phase.trips, phase.binding = threads, THREAD
    phase.conditions = [variable(phase.index) - subgroups, *phase.conditions]
