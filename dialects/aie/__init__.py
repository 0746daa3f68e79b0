"""`aie` and `aiex`: programs for the NPU's array, in the names and syntax of Xilinx/mlir-aie."""

from xdsl.ir import Dialect

from . import array, attributes, dma, fifo, sequence

Aie = Dialect(
    "aie",
    [
        array.DeviceOp,
        array.TileOp,
        array.BufferOp,
        array.LockOp,
        array.UseLockOp,
        array.FlowOp,
        array.CoreOp,
        array.MemOp,
        array.MemTileDmaOp,
        array.EndOp,
        dma.ShimAllocationOp,
        dma.DmaStartOp,
        dma.DmaBdOp,
        dma.NextBdOp,
        fifo.FifoOp,
        fifo.LinkOp,
        fifo.AcquireOp,
        fifo.ReleaseOp,
        fifo.SubviewAccessOp,
        sequence.SequenceOp,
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

Aiex = Dialect(
    "aiex", [sequence.MemcpyOp, sequence.WaitOp, sequence.RtpWriteOp, sequence.SetLockOp]
)
