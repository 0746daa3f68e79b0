"""Lets the host, the devices and the copies between them work at the same time."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass

from ...dialects.program.module import DEVICE, TARGET
from ...dialects.task.events import RecordOp, WaitOp
from ...dialects.task.ops import AllocOp, LaunchOp, has_streams, programs
from ...dialects.task.order import tasks_of
from ...support.ir.records import get_text
from ...support.ir.rewriting import ops_in, used_by
from ...support.ir.watching import each_rewrite
from ...support.maths.stream_ordering import HOST, OrderedTask
from ...support.sizes import typical
from ..targets.lookup import device_with_memory
from .list_scheduling import dependences_of, fewest_waits, list_schedule
from .residence import keep_on_device
from .transfers import add_transfers, assign_homes

_NPU = "npu"  # The device of a runtime sequence that names none.
_DISPATCH_BYTES = 1 << 20  # The host moves about as much in the 0.1 ms that a dispatch takes.


def _device_for(launch: LaunchOp) -> str:
    callee = launch.resolve()
    default = HOST if isinstance(callee, func.FuncOp) else _NPU
    return get_text(launch, DEVICE) or get_text(callee, DEVICE) or default


def _is_dispatch(task: OrderedTask[Operation]) -> bool:
    return isinstance(task.source, LaunchOp) and task.stream != HOST


def _cost(task: OrderedTask[Operation]) -> int:
    """A rough guess, in bytes moved. It decides only how much overlaps."""
    extents = (x for inner in task.flattened() for x in (*inner.reads, *inner.writes))
    overhead = _DISPATCH_BYTES if _is_dispatch(task) else 0
    return sum(typical(x.stop - x.start) for x in extents) + overhead


def _scheduled(tasks: Sequence[OrderedTask[Operation]]) -> list[OrderedTask[Operation]]:
    """A device keeps the order of its launches, since a change of design costs milliseconds."""
    after, last = dependences_of(tasks), dict[str, int]()
    for number, task in enumerate(tasks):
        if _is_dispatch(task):
            after[number].update([last[task.stream]] if task.stream in last else [])
            last[task.stream] = number
    order = list_schedule([task.stream for task in tasks], list(map(_cost, tasks)), after)
    return [tasks[number] for number in order]


def _with_events(tasks: Sequence[OrderedTask[Operation]]) -> list[Operation]:
    waits = fewest_waits([task.stream for task in tasks], dependences_of(tasks))
    records = {n: RecordOp(tasks[n].stream) for awaited in waits for n in awaited}
    ops: list[Operation] = []
    for number, task in enumerate(tasks):
        before = [WaitOp(records[earlier].event, task.stream) for earlier in waits[number]]
        own = [*before, task.source, *([records[number]] if number in records else [])]
        for op in own:
            op.location = task.source.location
        ops += own
    return ops


def reorder_tasks(block: Block, tasks: Sequence[Operation]) -> None:
    """Each buffer is defined just before its first use."""
    old = [block.detach_op(op) for op in list(block.ops)]
    waiting = {*old, *tasks}

    def place(op: Operation) -> None:
        if op in waiting:
            waiting.remove(op)
            for value in used_by(op):
                if isinstance(value.owner, Operation):
                    place(value.owner)
            block.add_op(op)

    for op in (*tasks, *old):
        place(op)


def renew_events(block: Block) -> None:
    """Keep the order of the tasks, and give them just the events that they now need."""
    for event in reversed([op for op in block.ops if isinstance(op, RecordOp | WaitOp)]):
        block.erase_op(event)
    reorder_tasks(block, _with_events(tasks_of(block)))


def _schedule(block: Block) -> None:
    tasks = tasks_of(block)
    if any(task.stream != HOST for task in tasks):
        reorder_tasks(block, _with_events(_scheduled(tasks)))
    for task in tasks:
        for region in task.source.regions:
            _schedule(region.block)


def assign_streams(function: func.FuncOp) -> None:
    devices = {launch: _device_for(launch) for launch in ops_in(function, LaunchOp)}
    if has_streams(function) or set(devices.values()) <= {HOST}:
        return
    for launch, device in devices.items():
        launch.stream = device
    for alloc in ops_in(function, AllocOp):
        alloc.offset = None  # It was chosen for another order.
    module = function.parent_op()
    if device := device_with_memory(module and get_text(module, TARGET)):
        keep_on_device(function, device)
    else:
        assign_homes(function)
    add_transfers(function)
    _schedule(function.body.block)


@dataclass(frozen=True)
class AssignStreams(ModulePass):
    """Give each device a stream and memory, with the copies and the fewest events that it needs."""

    name = "assign-streams"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in each_rewrite("program", programs(op)):
            assign_streams(function)
