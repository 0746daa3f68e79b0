"""`tile`: kernels as named loops over buffers.

A kernel is a `func.func` of these ops and of scalar `arith` and `math` ops.
"""

from xdsl.ir import Dialect

from .barrier import BarrierOp
from .indexing import SizedMapAttr
from .instructions.op import InstructionOp
from .loops import ForOp
from .memory import BufferOp, LoadOp, StoreOp
from .ops import ApplyOp, CallOp, CheckedIndexOp, CheckOp
from .steps import ScheduleOp, StepOp

__all__ = [
    "ApplyOp",
    "BarrierOp",
    "BufferOp",
    "CallOp",
    "CheckOp",
    "CheckedIndexOp",
    "ForOp",
    "LoadOp",
    "StoreOp",
]

Tile = Dialect(
    "tile",
    [
        ForOp,
        BufferOp,
        LoadOp,
        StoreOp,
        BarrierOp,
        ApplyOp,
        CheckOp,
        CheckedIndexOp,
        CallOp,
        InstructionOp,
        ScheduleOp,
        StepOp,
    ],
    [SizedMapAttr],
)
