"""`task`: the buffers of a program, and the launches and copies between them, in order."""

from xdsl.ir import Dialect

from ...support.verifier import MODULE_CHECKS
from .control import IfOp, WhileOp
from .ops import AllocOp, ConstantOp, CopyOp, LaunchOp, ViewOp
from .safety import verify_programs

__all__ = ["AllocOp", "ConstantOp", "CopyOp", "LaunchOp", "ViewOp"]

Task = Dialect("task", [AllocOp, ConstantOp, ViewOp, CopyOp, LaunchOp, IfOp, WhileOp])

MODULE_CHECKS.append(verify_programs)
