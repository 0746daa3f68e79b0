"""`task`: the buffers of a program, and the launches and copies between them, in order."""

from xdsl.ir import Dialect

from .control import IfOp, WhileOp
from .ops import AllocOp, ConstantOp, CopyOp, LaunchOp, ViewOp

__all__ = ["AllocOp", "ConstantOp", "CopyOp", "LaunchOp", "ViewOp"]

Task = Dialect("task", [AllocOp, ConstantOp, ViewOp, CopyOp, LaunchOp, IfOp, WhileOp])
