"""`aie` and `aiex`: programs for the NPU's array, in the names and syntax of Xilinx/mlir-aie."""

from xdsl.ir import Dialect, Operation

from . import array, attributes, bd, dma, fifo, fifo_uses, flows, resources, sequence, tasks
from .foreign import FOREIGN_OPS
from .limits import WithinLimits

# The check needs all the ops, and those need `DeviceOp`, so it cannot name the trait itself.
array.DeviceOp.traits.add_trait(WithinLimits())

_OPS: list[type[Operation]] = [
    *(array.DeviceOp, array.TileOp, array.LogicalTileOp, array.EndOp),
    *(array.CoreOp, array.MemOp, array.MemTileDmaOp),
    *(resources.BufferOp, resources.LockOp, resources.UseLockOp),
    *(flows.FlowOp, flows.PacketFlowOp, flows.PacketSourceOp, flows.PacketDestOp),
    *(dma.ShimAllocationOp, dma.DmaOp, dma.DmaStartOp, dma.NextBdOp, bd.DmaBdOp),
    *(fifo.FifoOp, fifo.LinkOp),
    *(fifo_uses.AcquireOp, fifo_uses.ReleaseOp, fifo_uses.SubviewAccessOp),
    *(sequence.SequenceOp, sequence.MemcpyOp, sequence.TransferOp, sequence.WaitOp),
    *(sequence.RtpWriteOp, sequence.SetLockOp),
    *(tasks.ConfigureOp, tasks.ConfigureForOp, tasks.SyncOp),
    *(tasks.StartTaskOp, tasks.AwaitTaskOp, tasks.FreeTaskOp),
    *FOREIGN_OPS,
]

Aie = Dialect(
    "aie",
    [op for op in _OPS if op.name.startswith("aie.")],
    [
        *(attributes.DirectionAttr, attributes.LockActionAttr, attributes.FifoPortAttr),
        *(attributes.DimsAttr, attributes.PadsAttr, attributes.PacketAttr),
        *(attributes.IterationAttr, attributes.FifoType, attributes.SubviewType),
    ],
)
Aiex = Dialect("aiex", [op for op in _OPS if op.name.startswith("aiex.")])
