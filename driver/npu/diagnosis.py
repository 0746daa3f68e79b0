"""What can be said of a design beside the simulator: from its text, its outputs and reruns."""

import bisect
import functools
import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from xdsl.dialects.builtin import ArrayAttr
from xdsl.ir import Operation

from ...backends.npu.simulator.deadlock import Deadlock
from ...backends.npu.simulator.engine.hazards import Hazards, located
from ...backends.npu.simulator.engine.memory import Memory
from ...dialects.aie import addressing
from ...dialects.aie.array import DeviceOp
from ...dialects.aie.bd import DmaBdOp
from ...dialects.aie.fifo import FifoOp
from ...dialects.aie.flows import TRACE, FlowOp, PacketFlowOp
from ...dialects.aie.foreign import TraceOp
from ...dialects.aie.numbers import int32
from ...dialects.aie.tasks import Configure, StartTaskOp
from ...passes.aie.fifo_ends import ends_of
from ...support.errors import TegulaError
from ...support.ir.rewriting import ops_in
from .fifo_diagnosis import check_fifos, length_mismatch

OUTPUT_UNWRITTEN = "output-unwritten"
_MOST_SUSPECTS = 4
_RANGES_SHOWN = 4
_ONE_DEPTH = "from one number, a core gets only what it acquires and one more"


def _is_for_trace(op: Operation) -> bool:
    if isinstance(op, PacketFlowOp):
        return TRACE in op.bundles
    return not op.carries_data if isinstance(op, FlowOp) else isinstance(op, TraceOp)


def check_text(device: DeviceOp, hazards: Hazards) -> None:
    """Before FIFOs are lowered, since their BDs may be parts of a longer pattern."""
    for op in device.walk():
        if _is_for_trace(op):
            hazards.ignore_trace(op)
        elif isinstance(op, DmaBdOp) and op.dims and not op.padding and not op.dynamic:
            _check_length(op, hazards)
    check_fifos(device, hazards)


def _most_runs(task: Configure) -> float:
    """An iteration goes on where the task's last start left it."""
    users = [use.operation for use in task.results[0].uses]
    if any(user.parent is not task.parent for user in users):
        return math.inf
    return task.runs * max(1, sum(isinstance(user, StartTaskOp) for user in users))


def _check_length(bd: DmaBdOp, hazards: Hazards) -> None:
    covered, moved = addressing.length(bd.dims), bd.len.value.data
    if covered != moved:
        hazards.report("length", bd, length_mismatch(covered, moved, "its length"))
    task, (size, stride, _) = bd.parent_op(), bd.iteration_fields
    if isinstance(task, Configure) and not bd.iteration and _most_runs(task) < size:
        how = "iterates" if stride else "is to repeat"
        message = f"this BD {how} {size} times, but its task's repeat_count runs it {task.runs}"
        hazards.report("length", bd, message)


def check_written(output: Memory, writer: Operation, hazards: Hazards) -> None:
    missing = np.concatenate([[False], output.written == 0, [False]])
    edges = np.flatnonzero(missing[1:] != missing[:-1]).reshape(-1, 2)
    if len(edges):
        ranges = ", ".join(f"{start} to {stop - 1}" for start, stop in edges[:_RANGES_SHOWN])
        count = f"{int(missing.sum())} of the {output.data.size} bytes of {output.title}"
        more = ", ..." if len(edges) > _RANGES_SHOWN else ""
        message = f"{count} are never written: {ranges}{more}"
        hazards.report(OUTPUT_UNWRITTEN, writer, message)


def _depths(fifo: FifoOp, least: int) -> list[int]:
    return [max(least, end.depth) for end in fifo.endpoints]


def _deepened(device: DeviceOp, names: Sequence[str], depth: int) -> DeviceOp:
    copy = device.clone()
    for fifo in ops_in(copy, FifoOp):
        if fifo.sym_name.data in names:
            fifo.depths = ArrayAttr(map(int32, _depths(fifo, depth)))
    return copy


def _least_depth(ends_with: Callable[[int], bool | None], most: int) -> int | None:
    """`ends_with` gives None for a depth that does not fit. Both that and ending are monotonic."""
    outcome = functools.cache(ends_with)
    high = next(
        (n for n in (2**k for k in range(1, most.bit_length())) if outcome(n) is not False), most
    )
    depth = bisect.bisect_left(
        range(high + 1), True, high // 2 + 1, key=lambda n: outcome(n) is not False
    )
    return depth if depth <= high and outcome(depth) else None


def cure(device: DeviceOp, hang: Deadlock, run: Callable[[DeviceOp], object]) -> list[str]:
    """Notes on the least depth that lets the run end, of one FIFO or else of all that are full."""

    def ends_with(names: Sequence[str], depth: int) -> bool | None:
        try:
            run(_deepened(device, names, depth))
        except TegulaError as error:
            return False if isinstance(error.__cause__, Deadlock) else None
        return True

    fifos = {fifo.sym_name.data: fifo for fifo in ops_in(device, FifoOp)}
    full = [name for name in hang.full if name in fifos]
    suspects = [[name] for name in full[:_MOST_SUSPECTS]]
    if len(full) > 1:
        suspects.append(full)
    for names in suspects:
        if depth := _least_depth(partial(ends_with, names), device.npu.max_lock_value):
            return _advice([fifos[name] for name in names], depth)
    return []


def _advice(fifos: Sequence[FifoOp], depth: int) -> list[str]:
    listed = " and ".join(f"@{fifo.sym_name.data}" for fifo in fifos)
    found = f"with a depth of {depth} for {listed} the run ends; a rerun confirmed it"
    written = " and ".join(str(_depths(fifo, depth)) for fifo in fifos)
    has_core = any(end.acquires for fifo in fifos for end in ends_of(fifo))
    why = f": {_ONE_DEPTH}" if has_core else ""
    return [located(fifos[0], found), f"write it for each tile, as {written}{why}"]
