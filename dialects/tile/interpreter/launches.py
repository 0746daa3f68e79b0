"""The entries of `gpu`. Many work-groups run at once, and all their threads in lockstep.

In lockstep a kernel without its barriers would work too, so each access to memory that threads
share is checked for a race.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from xdsl.ir import Operation

from ....support.ir.ir_types import is_buffer, spec_of
from ....support.ir.locations import error_at
from ...vector.grids import GROUP_ID, THREAD_ID
from ..levels import is_written
from .batches import Batch
from .buffers import DenseBuffer
from .iterating import MAX_BATCH_ELEMENTS, widest_value
from .machine import Action, Entry, Machine, nothing
from .race_detection import RaceDetector

if TYPE_CHECKING:  # Kernels that have none of these ops need not wait for their dialect.
    from ...vector.gpu import GpuLaunchOp


def _launch(op: GpuLaunchOp, machine: Machine) -> Action:
    values, threads, block = machine.values, op.threads, op.body.block
    body = machine.compile(block.ops)
    shared = sum(spec_of(buffer).count for buffer in op.workgroup_buffers)
    at_once = max(MAX_BATCH_ELEMENTS // max(threads * widest_value(block), shared), 1)
    at_once = 1 if machine.sequential else at_once
    used = {x for inner in op.walk() for x in inner.operands if is_buffer(x)}

    def run(outer: Batch) -> None:
        if outer.shape:
            raise error_at(op, "a launch cannot be inside a loop")
        counts = [values[count] for count in op.operands]
        values.update(zip(block.args, [*(0 * x for x in counts), *counts], strict=False))
        groups = int(counts[GROUP_ID].flat[0])
        written = [
            machine.buffers[x] for x in used if not op.is_ancestor(x.owner) and is_written(x)
        ]
        races = RaceDetector(groups, threads, [buffer.storage for buffer in written])
        values[block.args[THREAD_ID]] = outer.axis(0, threads)
        for first in range(0, groups, at_once):
            count = min(at_once, groups - first)
            values[block.args[GROUP_ID]] = ids = Batch((threads,)).axis(first, first + count)
            local = {x: DenseBuffer.private(x, Batch((count, 1))) for x in op.workgroup_buffers}
            machine.buffers.update(local.items())
            races.start(ids, [buffer.storage for buffer in local.values()])
            body(Batch((count, threads), races=races))

    return run


def _barrier(op: Operation, machine: Machine) -> Action:
    """Outside a launch, the loops over threads run one after another, and nothing has to wait."""

    def wait(batch: Batch) -> None:
        if batch.races is None:
            return
        mask = np.True_ if batch.mask is None else batch.mask
        arrived = np.broadcast_to(mask, (*batch.shape, 1))
        some, every = arrived.any(-2, keepdims=True), arrived.all(-2, keepdims=True)
        if (some != every).any():
            count = arrived.sum(-2, keepdims=True)[some != every][0]
            threads = f"{count} of a work-group's {batch.shape[-1]} threads"
            raise error_at(op, f"only {threads} reach this barrier")
        batch.races.pass_barrier(np.asarray(every))

    return wait


ENTRIES: dict[str, Entry] = {
    "gpu.launch": _launch,
    "gpu.barrier": _barrier,
    "gpu.terminator": nothing,
}
