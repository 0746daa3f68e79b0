"""What the passes that place work on an NPU keep in the IR."""

from dataclasses import dataclass

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation

from .module import DEVICE
from .npu_tiling import TILING

NPU = StringAttr("npu")  # The `tegula.device` of what runs on the array.

FORCE_NPU = "tegula.force_npu"  # Of the module.
ESTIMATE = "npu.estimate"  # Of the module: a `PlacementEstimate`.
DEDICATED = "npu.dedicated"  # Of a matmul that gets the GEMM design, until it has its tiling.
SECONDS = "npu.seconds"  # Of a kernel on the array: its estimated time, without a dispatch.
CONSTANTS = "npu.constants"  # Of a kernel that a family is offered: the positions of its constants.


@dataclass(frozen=True)
class PlacementEstimate:
    """One run of the model, all on the host, and as it is placed.

    The second includes the dispatches, the transfers, the reloads and what is left on the host.
    """

    host_seconds: float
    placed_seconds: float


def may_use_overlay(op: Operation) -> bool:
    """Whether a kernel or an operator is neither on another device nor in the GEMM design."""
    device = op.attributes.get(DEVICE)
    return device is None or (device == NPU and TILING not in op.attributes)
