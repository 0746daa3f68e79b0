"""Vector IR: MLIR's `scf`, `arith`, `math`, `memref`, `vector`, `cf` and `gpu`, as of MLIR 19.

xDSL has most of these ops. Here are those that it lacks, and subclasses of those that it gets
wrong, so that a pattern which matches xDSL's class matches ours. The public names are those that a
pass needs, besides xDSL's own, to build vector code.
"""

from typing import TYPE_CHECKING

from ...support.python.lazy import lazy_attributes

if TYPE_CHECKING:
    from .arithmetic import (
        CmpfOp,
        CmpiOp,
        ExtSIOp,
        ExtUIOp,
        FPToSIOp,
        FPToUIOp,
        IndexCastOp,
        RemfOp,
        SelectOp,
        SIToFPOp,
        TruncIOp,
        UIToFPOp,
    )
    from .gpu import GpuBarrierOp, GpuLaunchOp, GpuTerminatorOp
    from .lanes import (
        ConstantMaskOp,
        ExtractStridedSliceOp,
        GatherOp,
        InsertStridedSliceOp,
        ReductionOp,
        ScatterOp,
        SplatOp,
        StepOp,
    )
    from .memory import PrefetchOp
    from .ops import op_class

__all__ = [
    "CmpfOp",
    "CmpiOp",
    "ConstantMaskOp",
    "ExtSIOp",
    "ExtUIOp",
    "ExtractStridedSliceOp",
    "FPToSIOp",
    "FPToUIOp",
    "GatherOp",
    "GpuBarrierOp",
    "GpuLaunchOp",
    "GpuTerminatorOp",
    "IndexCastOp",
    "InsertStridedSliceOp",
    "PrefetchOp",
    "ReductionOp",
    "RemfOp",
    "SIToFPOp",
    "ScatterOp",
    "SelectOp",
    "SplatOp",
    "StepOp",
    "TruncIOp",
    "UIToFPOp",
    "op_class",
]

_CASTS = ["ExtSIOp", "ExtUIOp", "FPToSIOp", "FPToUIOp", "SIToFPOp", "TruncIOp", "UIToFPOp"]
__getattr__ = lazy_attributes(
    __name__,
    {
        ".arithmetic": ["CmpfOp", "CmpiOp", "IndexCastOp", "RemfOp", "SelectOp", *_CASTS],
        ".gpu": ["GpuBarrierOp", "GpuLaunchOp", "GpuTerminatorOp"],
        ".lanes": [
            *("ConstantMaskOp", "ExtractStridedSliceOp", "GatherOp", "InsertStridedSliceOp"),
            *("ReductionOp", "ScatterOp", "SplatOp", "StepOp"),
        ],
        ".memory": ["PrefetchOp"],
        ".ops": ["op_class"],
    },
)
