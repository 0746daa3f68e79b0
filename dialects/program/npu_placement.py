"""What the passes that place work on an NPU keep in the IR."""

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation

from .module import DEVICE
from .npu_tiling import TILING

NPU = StringAttr("npu")  # The `tegula.device` of what runs on the array.

FORCE_NPU = "tegula.force_npu"  # Of the module.
DEDICATED = "npu.dedicated"  # Of a matmul that gets the GEMM design, until it has its tiling.
SECONDS = "npu.seconds"  # Of a kernel on the array: its estimated time, without a dispatch.
CONSTANTS = "npu.constants"  # Of a kernel that a family is offered: the positions of its constants.


def may_use_overlay(op: Operation) -> bool:
    """Whether a kernel or an operator is neither on another device nor in the GEMM design."""
    device = op.attributes.get(DEVICE)
    return device is None or (device == NPU and TILING not in op.attributes)
