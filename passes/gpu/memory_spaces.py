"""Puts each buffer of a GPU's kernel in registers, in local memory or in global memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ...dialects.program.module import target_gpu
from ...dialects.tile.indexed import variable
from ...dialects.tile.levels import MAPPED
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import BufferOp
from ...support.devices.gpu import GLOBAL, LOCAL, PRIVATE, Gpu
from ...support.ir.ir_types import spec_of
from ...support.ir.labels import label_of
from ...support.ir.locations import blaming, error_at
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import each_rewrite, explain
from ...support.maths.shapes import round_up
from ...support.sizes import upper_bound
from ..loop.editing import accesses_to, hoist_buffer, retype
from .ownership import own_part, thread_of
from .phases import gpu_kernels, launches_of, phase_around, threads_asked
from .subgroups import settle_subgroups

_PRIVATE_BYTES = 1024  # Of one buffer of one thread. NVIDIA's threads have 255 registers.
_LOCAL_ALIGNMENT = 16


def assign_memory_spaces(kernel: func.FuncOp, gpu: Gpu) -> None:
    for buffer in (op for op in kernel.body.ops if isinstance(op, BufferOp)):
        _require_possible(buffer, GLOBAL, "several work-groups or launches use it")
        buffer.level = StringAttr(GLOBAL)
    for launch in launches_of(kernel):
        threads, shared = threads_asked(launch) or 1, list[BufferOp]()
        settle_subgroups(launch, threads, gpu, partial(_fits_registers, launch, threads))
        for buffer in ops_in(launch, BufferOp):
            if phase := phase_around(buffer):
                shared += _place_own(buffer, phase, launch)
            elif buffer.memory in (LOCAL, GLOBAL) or not _privatize(buffer, launch, threads):
                shared.append(buffer)
        _place_shared(shared, launch, gpu)


def _require_possible(buffer: BufferOp, space: str, reason: str) -> None:
    if buffer.memory not in (None, space):
        name = label_of(buffer.result)
        raise error_at(buffer, f"%{name} cannot be in '{buffer.memory}': {reason}")


def _greatest(shape: Sequence[int]) -> list[float]:
    return [max(upper_bound(extent), 1) for extent in shape]


def _most_bytes(buffer: BufferOp, shape: Sequence[int] | None = None) -> float:
    spec = spec_of(buffer.result)
    return math.prod(_greatest(spec.shape if shape is None else shape)) * spec.element.size


def _put(buffer: BufferOp, space: str, shape: Sequence[int]) -> BufferOp:
    """With the greatest extents that `shape` can have."""
    placed = retype(buffer, spec_of(buffer.result).reshaped(map(int, _greatest(shape))))
    placed.level, placed.copies = StringAttr(space), None
    return placed


def _place_own(buffer: BufferOp, phase: ForOp, launch: ForOp) -> list[BufferOp]:
    """A buffer of one thread. Returns it, with an axis for the thread, if it is to be shared."""
    if buffer.memory == LOCAL:
        return [hoist_buffer(buffer, phase)]
    if buffer.memory != GLOBAL and _most_bytes(buffer) <= _PRIVATE_BYTES:
        _put(buffer, PRIVATE, spec_of(buffer.result).shape)
        return []
    _require_possible(buffer, GLOBAL, f"it may have more than {_PRIVATE_BYTES} bytes")
    # With the thread as the last axis, neighbouring threads touch neighbouring elements.
    spec = spec_of(buffer.result)
    buffer = retype(buffer, spec.reshaped([*spec.shape, phase.trips]))
    for access in accesses_to(buffer.result, phase):
        access.set_expressions([*access.expressions, variable(phase.index)])
    _make_global(buffer, launch)
    return []


def _fits_registers(launch: ForOp, threads: int, buffer: SSAValue) -> bool:
    if not isinstance(op := buffer.owner, BufferOp) or op.memory not in (None, PRIVATE):
        return False
    part = own_part(accesses_to(buffer, launch), spec_of(buffer).shape, threads)
    return part is not None and _most_bytes(op, part.shape) <= _PRIVATE_BYTES


def _privatize(buffer: BufferOp, launch: ForOp, threads: int) -> bool:
    accesses, shape = accesses_to(buffer.result, launch), spec_of(buffer.result).shape
    part = own_part(accesses, shape, threads) if accesses else None
    if not part:
        _require_possible(buffer, LOCAL, "several threads may touch one of its elements")
        return False
    if _most_bytes(buffer, part.shape) > _PRIVATE_BYTES:
        _require_possible(buffer, LOCAL, f"a thread's part may exceed {_PRIVATE_BYTES} bytes")
        return False
    owners = list(map(thread_of, accesses))  # While the nests of instructions still match.
    _put(buffer, PRIVATE, [threads, *part.shape])
    for access, thread, index in zip(accesses, owners, part.indices, strict=True):
        assert thread is not None
        access.set_expressions([thread, *index])
    return True


def _place_shared(buffers: list[BufferOp], launch: ForOp, gpu: Gpu) -> None:
    """Local memory goes to those that ask for it, and then to the smallest."""
    room = gpu.local_bytes
    for buffer in sorted(buffers, key=lambda each: (each.memory != LOCAL, _most_bytes(each))):
        if buffer.memory != GLOBAL and (needed := _most_bytes(buffer)) <= room:
            room -= round_up(int(needed), _LOCAL_ALIGNMENT)
            _put(buffer, LOCAL, spec_of(buffer.result).shape)
            continue
        reason = f"it may not fit the {room} bytes of local memory that '{gpu.name}' has left"
        _require_possible(buffer, GLOBAL, reason)
        if buffer.memory is None:
            explain(launch, f"%{label_of(buffer.result)} is in global memory: {reason}")
        _make_global(buffer, launch)


def _make_global(buffer: BufferOp, launch: ForOp) -> None:
    """Each work-group gets a part of its own."""
    buffer.level, buffer.copies = StringAttr(GLOBAL), None
    hoist_buffer(buffer, launch)


@dataclass(frozen=True)
class AssignMemorySpaces(ModulePass):
    """Keep in registers what only one thread touches, and the rest in local memory if it fits."""

    name = "assign-memory-spaces"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        mapped = [kernel for kernel in gpu_kernels(op) if MAPPED in kernel.attributes]
        for kernel in each_rewrite("assign", mapped):
            with blaming(kernel):
                assign_memory_spaces(kernel, target_gpu(op))
