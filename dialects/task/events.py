"""Events, by which one stream waits for another."""

from xdsl.ir import ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition, irdl_op_definition, operand_def, result_def

from ...support.errors import TegulaError
from .ops import QueuedOp


@irdl_attr_definition
class EventType(ParametrizedAttribute, TypeAttribute):
    """The type of the result of a `task.record`."""

    name = "task.event"


@irdl_op_definition
class RecordOp(QueuedOp):
    """The event happens when its stream comes to this point."""

    name = "task.record"
    event = result_def(EventType())
    assembly_format = "(`on` $on^)? attr-dict"

    def __init__(self, stream: str) -> None:
        super().__init__(result_types=[EventType()])
        self.stream = stream


@irdl_op_definition
class WaitOp(QueuedOp):
    """Holds up its stream until the event has happened."""

    name = "task.wait"
    event = operand_def(EventType())
    assembly_format = "$event (`on` $on^)? attr-dict"

    def __init__(self, event: SSAValue, stream: str) -> None:
        super().__init__(operands=[event])
        self.stream = stream

    def verify_(self) -> None:
        record = self.event.owner
        if not isinstance(record, RecordOp) or record.parent is not self.parent:
            raise TegulaError("needs an event that a 'task.record' in its own block gives")
