"""`aie` and `aiex`: programs for the NPU's array, in the names and syntax of Xilinx/mlir-aie."""

from xdsl.ir import Dialect

from . import attributes
from .array import (
    BufferOp,
    CoreOp,
    DeviceOp,
    EndOp,
    FlowOp,
    LockOp,
    MemOp,
    MemTileDmaOp,
    TileOp,
    UseLockOp,
)
from .dma import DmaBdOp, DmaStartOp, NextBdOp, ShimAllocationOp
from .fifo import AcquireOp, FifoOp, LinkOp, ReleaseOp, SubviewAccessOp
from .sequence import MemcpyOp, RtpWriteOp, SequenceOp, SetLockOp, TransferOp, WaitOp

__all__ = [
    "AcquireOp",
    "BufferOp",
    "CoreOp",
    "DeviceOp",
    "DmaBdOp",
    "DmaStartOp",
    "EndOp",
    "FifoOp",
    "FlowOp",
    "LinkOp",
    "LockOp",
    "MemOp",
    "MemTileDmaOp",
    "MemcpyOp",
    "NextBdOp",
    "ReleaseOp",
    "RtpWriteOp",
    "SequenceOp",
    "SetLockOp",
    "ShimAllocationOp",
    "SubviewAccessOp",
    "TileOp",
    "UseLockOp",
    "WaitOp",
]

Aie = Dialect(
    "aie",
    [
        DeviceOp,
        TileOp,
        BufferOp,
        LockOp,
        UseLockOp,
        FlowOp,
        CoreOp,
        MemOp,
        MemTileDmaOp,
        EndOp,
        ShimAllocationOp,
        DmaStartOp,
        DmaBdOp,
        NextBdOp,
        FifoOp,
        LinkOp,
        AcquireOp,
        ReleaseOp,
        SubviewAccessOp,
        SequenceOp,
    ],
    [
        attributes.DirectionAttr,
        attributes.LockActionAttr,
        attributes.FifoPortAttr,
        attributes.DimsAttr,
        attributes.PadsAttr,
        attributes.FifoType,
        attributes.SubviewType,
    ],
)

Aiex = Dialect("aiex", [MemcpyOp, WaitOp, RtpWriteOp, SetLockOp, TransferOp])
