"""A program's tasks as the plain data that the maths of ordering takes."""

from collections.abc import Hashable, Sequence

from xdsl.ir import Block, Operation, SSAValue

from ...support.ir.rewriting import free_values
from ...support.maths.stream_ordering import HOST, ByteRange, Moment, OrderedTask
from .control import IfOp, WhileOp
from .events import RecordOp, WaitOp
from .exchanges import Accessing
from .ops import AllocOp, extent_of, root_of


def bytes_of(buffer: SSAValue) -> ByteRange[Hashable]:
    """In a device's arena, named by the device, or else in the buffer's root."""
    extent = extent_of(buffer)
    alloc = extent.memory.owner
    if not isinstance(alloc, AllocOp) or alloc.offset is None:
        return extent
    return ByteRange(
        alloc.device, *(alloc.offset.value.data + n for n in (extent.start, extent.stop))
    )


def tasks_of(block: Block) -> list[OrderedTask[Operation]]:
    return [task for op in block.ops if (task := _task(op))]


def _task(op: Operation) -> OrderedTask[Operation] | None:
    match op:
        case _ if isinstance(op, Accessing):
            return OrderedTask(
                op, op.stream, [*map(bytes_of, op.reads)], [*map(bytes_of, op.writes)]
            )
        case RecordOp():
            return OrderedTask(op, op.stream, records=op.event)
        case WaitOp():
            return OrderedTask(op, op.stream, awaits=op.event)
        case IfOp() | WhileOp():
            bodies = [tasks_of(region.block) for region in op.regions]
            return OrderedTask(op, HOST, [bytes_of(op.condition)], bodies=bodies)
        case _:
            return None


def uses_of(moments: Sequence[Moment[Operation]]) -> dict[AllocOp, list[Moment[Operation]]]:
    """A loop uses, from its start to its end, all that outlives an iteration."""
    uses: dict[AllocOp, list[Moment[Operation]]] = {}
    for moment in moments:
        op = moment.task.source
        for buffer in free_values([op]) if isinstance(op, WhileOp) else op.operands:
            if isinstance(alloc := root_of(buffer).owner, AllocOp):
                uses.setdefault(alloc, []).append(moment)
    return uses
