"""`task`: the buffers of a program, and the launches, copies and events on its streams."""

from xdsl.ir import Dialect

from ...support.corrections.verifier import MODULE_CHECKS
from .control import IfOp, WhileOp
from .events import EventType, RecordOp, WaitOp
from .exchanges import ExchangeOp, ReceiveOp, SendOp
from .ops import AllocOp, ConstantOp, CopyOp, LaunchOp, QueuedOp, ViewOp
from .safety import verify_programs
from .sizes import BindSizeOp

__all__ = [
    "AllocOp",
    "BindSizeOp",
    "ConstantOp",
    "CopyOp",
    "EventType",
    "ExchangeOp",
    "IfOp",
    "LaunchOp",
    "QueuedOp",
    "ReceiveOp",
    "RecordOp",
    "SendOp",
    "ViewOp",
    "WaitOp",
    "WhileOp",
]

Task = Dialect(
    "task",
    [
        *(AllocOp, ConstantOp, ViewOp, CopyOp, LaunchOp, RecordOp, WaitOp, IfOp, WhileOp),
        *(BindSizeOp, ExchangeOp, SendOp, ReceiveOp),
    ],
    [EventType],
)

MODULE_CHECKS.append(verify_programs)
