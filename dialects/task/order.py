"""A program's tasks as the plain data that the maths of ordering takes."""

from collections.abc import Collection, Hashable, Sequence

from xdsl.ir import Block, Operation, SSAValue

from ...support.ir.rewriting import free_values
from ...support.maths.stream_ordering import HOST, ByteRange, Moment, OrderedTask
from ...support.tensors.elements import I64
from .control import IfOp, WhileOp
from .events import RecordOp, WaitOp
from .exchanges import Accessing
from .ops import AllocOp, extent_of, root_of
from .sizes import BindSizeOp, bound_names, names_needed_by


def bytes_of(buffer: SSAValue) -> ByteRange[Hashable]:
    """In a device's arena, named by the device, or else in the buffer's root."""
    extent = extent_of(buffer)
    alloc = extent.memory.owner
    if not isinstance(alloc, AllocOp) or (start := alloc.start) is None:
        return extent
    return ByteRange(alloc.device, start + extent.start, start + extent.stop)


def _value_of(name: str) -> ByteRange[Hashable]:
    """A size from data orders tasks as a buffer would."""
    return ByteRange(f"the size '{name}'", 0, I64.size)


def tasks_of(block: Block, bound: Collection[str] | None = None) -> list[OrderedTask[Operation]]:
    """`bound` are the names from data, by default those that this block binds."""
    bound = bound_names(block) if bound is None else bound
    return [task for op in block.ops if (task := _task(op, bound))]


def _task(op: Operation, bound: Collection[str]) -> OrderedTask[Operation] | None:
    match op:
        case BindSizeOp():
            return OrderedTask(op, HOST, [bytes_of(op.value)], [_value_of(op.size_name.data)])
        case _ if isinstance(op, Accessing):
            awaited = sorted(names_needed_by(op).intersection(bound)) if bound else ()
            reads = [*map(bytes_of, op.reads), *map(_value_of, awaited)]
            return OrderedTask(op, op.stream, reads, [*map(bytes_of, op.writes)])
        case RecordOp():
            return OrderedTask(op, op.stream, records=op.event)
        case WaitOp():
            return OrderedTask(op, op.stream, awaits=op.event)
        case IfOp() | WhileOp():
            bodies = [tasks_of(region.block, bound) for region in op.regions]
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
