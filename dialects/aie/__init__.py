"""`aie` and `aiex`: programs for the NPU's array, in the names and syntax of Xilinx/mlir-aie."""

from xdsl.ir import Dialect, Operation

from ...support.devices.npu import Position
from .addressing import Dim
from .array import CoreOp, DeviceOp, EndOp, LogicalTileOp, MemOp, MemTileDmaOp, TileOp, TileProgram
from .attributes import (
    DimsAttr,
    Direction,
    DirectionAttr,
    FifoPort,
    FifoPortAttr,
    FifoType,
    IterationAttr,
    LockAction,
    LockActionAttr,
    PacketAttr,
    PadsAttr,
    SubviewType,
)
from .bd import DmaBdOp
from .core_ports import (
    CascadeFlowOp,
    ConfigureCascadeOp,
    GetCascadeOp,
    GetStreamOp,
    PutCascadeOp,
    PutStreamOp,
)
from .dma import DmaOp, DmaStartOp, NextBdOp, ShimAllocationOp
from .fifo import AllocateOp, Endpoint, FifoOp, LinkOp
from .fifo_uses import AcquireOp, FifoUse, ReleaseOp, SubviewAccessOp
from .flows import ChannelId, FlowOp, PacketDestOp, PacketFlowOp, PacketSourceOp
from .foreign import FOREIGN_OPS, BlockFloatType
from .limits import WithinLimits
from .raw_ops import (
    AddressPatchOp,
    BlockWriteOp,
    ChannelResetOp,
    ControlPacketOp,
    CoreResetOp,
    MaskWrite32Op,
    PushQueueOp,
    Write32Op,
)
from .reconfiguration import LoadPdiOp, ReconfigureOp, RunSequenceOp
from .resources import BufferOp, LockOp, UseLockOp
from .scratchpad import (
    CreateScratchpadOp,
    ReadParameterOp,
    ScratchpadParameterOp,
    SyncParametersOp,
    UpdateFromScratchpadOp,
)
from .sequence import MemcpyOp, RtpWriteOp, SequenceOp, SetLockOp, WaitOp
from .tasks import AwaitTaskOp, ConfigureForOp, ConfigureOp, FreeTaskOp, StartTaskOp, SyncOp
from .transfer import TransferOp
from .write_bd import WriteBdOp

__all__ = [
    "AcquireOp",
    "AddressPatchOp",
    "AllocateOp",
    "AwaitTaskOp",
    "BlockWriteOp",
    "BufferOp",
    "CascadeFlowOp",
    "ChannelId",
    "ChannelResetOp",
    "ConfigureCascadeOp",
    "ConfigureForOp",
    "ConfigureOp",
    "ControlPacketOp",
    "CoreOp",
    "CoreResetOp",
    "DeviceOp",
    "Dim",
    "DimsAttr",
    "Direction",
    "DmaBdOp",
    "DmaOp",
    "DmaStartOp",
    "EndOp",
    "Endpoint",
    "FifoOp",
    "FifoPort",
    "FifoType",
    "FifoUse",
    "FlowOp",
    "FreeTaskOp",
    "IterationAttr",
    "LinkOp",
    "LockAction",
    "LockOp",
    "LogicalTileOp",
    "MaskWrite32Op",
    "MemOp",
    "MemTileDmaOp",
    "MemcpyOp",
    "NextBdOp",
    "PacketAttr",
    "PacketDestOp",
    "PacketFlowOp",
    "PacketSourceOp",
    "PadsAttr",
    "Position",
    "PushQueueOp",
    "ReleaseOp",
    "RtpWriteOp",
    "SequenceOp",
    "SetLockOp",
    "ShimAllocationOp",
    "StartTaskOp",
    "SubviewAccessOp",
    "SubviewType",
    "SyncOp",
    "TileOp",
    "TileProgram",
    "TransferOp",
    "UseLockOp",
    "WaitOp",
    "Write32Op",
    "WriteBdOp",
]

# The check needs all the ops, and those need `DeviceOp`, so it cannot name the trait itself.
DeviceOp.traits.add_trait(WithinLimits())

_OPS: list[type[Operation]] = [
    *(DeviceOp, TileOp, LogicalTileOp, EndOp),
    *(CoreOp, MemOp, MemTileDmaOp),
    *(BufferOp, LockOp, UseLockOp),
    *(FlowOp, PacketFlowOp, PacketSourceOp, PacketDestOp),
    *(ShimAllocationOp, DmaOp, DmaStartOp, NextBdOp, DmaBdOp),
    *(FifoOp, LinkOp, AllocateOp),
    *(AcquireOp, ReleaseOp, SubviewAccessOp),
    *(SequenceOp, MemcpyOp, TransferOp, WaitOp),
    *(RtpWriteOp, SetLockOp),
    *(Write32Op, MaskWrite32Op, BlockWriteOp, WriteBdOp, AddressPatchOp, PushQueueOp),
    *(ControlPacketOp, CoreResetOp, ChannelResetOp),
    *(ConfigureOp, ConfigureForOp, SyncOp),
    *(StartTaskOp, AwaitTaskOp, FreeTaskOp),
    *(CascadeFlowOp, ConfigureCascadeOp, PutCascadeOp, GetCascadeOp, PutStreamOp, GetStreamOp),
    *(LoadPdiOp, ReconfigureOp, RunSequenceOp),
    *(ScratchpadParameterOp, ReadParameterOp, SyncParametersOp),
    *(CreateScratchpadOp, UpdateFromScratchpadOp),
    *FOREIGN_OPS,
]

Aie = Dialect(
    "aie",
    [op for op in _OPS if op.name.startswith("aie.")],
    [
        *(DirectionAttr, LockActionAttr, FifoPortAttr),
        *(DimsAttr, PadsAttr, PacketAttr),
        *(IterationAttr, FifoType, SubviewType),
    ],
)
Aiex = Dialect("aiex", [op for op in _OPS if op.name.startswith("aiex.")], [BlockFloatType])
