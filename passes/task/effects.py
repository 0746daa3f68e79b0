"""What tasks read and write, and which of them the streams and events order."""

from collections.abc import Sequence
from itertools import product

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue
from xdsl.traits import Pure

from ...dialects.task.exchanges import Accessing
from ...dialects.task.order import bytes_of, tasks_of
from ...dialects.task.sizes import BindSizeOp, names_needed_by
from ...support.ir.ir_types import is_buffer
from ...support.ir.locations import error_at
from ...support.maths.stream_ordering import Moment, moments_of


def _accesses(op: Operation) -> tuple[Sequence[SSAValue], Sequence[SSAValue]]:
    if isinstance(op, Accessing):
        return op.reads, op.writes
    buffers = [] if op.has_trait(Pure) else list(filter(is_buffer, op.operands))
    return buffers, () if op.dialect_name() in ("task", "func") else buffers


def reads_of(op: Operation) -> list[SSAValue]:
    """The buffers that an op, or any in its regions, reads. A `return` reads its operands.

    An op of another dialect is taken to read and to write all its buffers, unless it is `Pure`.
    """
    return list(dict.fromkeys(x for inner in op.walk() for x in _accesses(inner)[0]))


def writes_of(op: Operation) -> list[SSAValue]:
    """The buffers that an op, or any in its regions, writes. A kernel may read those too."""
    return list(dict.fromkeys(x for inner in op.walk() for x in _accesses(inner)[1]))


def may_alias(first: SSAValue, second: SSAValue) -> bool:
    """Whether two buffers may share bytes, as views of one root or by their offsets in an arena."""
    return bytes_of(first).overlaps(bytes_of(second))


def conflicts(first: Operation, second: Operation) -> bool:
    """Whether one writes bytes that the other touches, or binds a size that the other needs.

    Such tasks must keep their order.
    """
    return _affects(first, second) or _affects(second, first)


def _affects(source: Operation, other: Operation) -> bool:
    if isinstance(source, BindSizeOp):
        return any(source.size_name.data in names_needed_by(op) for op in other.walk())
    pairs = product(writes_of(source), [*reads_of(other), *writes_of(other)])
    return any(may_alias(written, touched) for written, touched in pairs)


class TaskOrder:
    """The order that a program's streams and events guarantee. Make a new one after changing it."""

    def __init__(self, program: func.FuncOp) -> None:
        moments = moments_of(tasks_of(program.body.block))
        self._starts = {moment.task.source: moment for moment in reversed(moments)}
        self._ends = {moment.task.source: moment for moment in moments}

    def happens_before(self, first: Operation, second: Operation) -> bool:
        """Whether one task has ended before the other starts, in each run that has both.

        Tasks in a loop are compared within one iteration.
        """
        end, start = _moment(self._ends, first), _moment(self._starts, second)
        return end.position < start.position and start.clock.get(end.lane, -1) >= end.position


def _moment(moments: dict[Operation, Moment[Operation]], op: Operation) -> Moment[Operation]:
    if op not in moments:
        raise error_at(op, f"this '{op.name}' is no task of the program that was analysed")
    return moments[op]
