"""`tile`: kernels as named loops over buffers.

A kernel is a `func.func` of these ops and of scalar `arith` and `math` ops. The names here are
public: the ops, their index expressions, a builder, and the analyses. The modules are not.

A condition is an index expression that is negative where it holds, so `i < n` is `i - n`.
"""

from typing import TYPE_CHECKING

from xdsl.ir import Dialect

from ...support.ir.ir_types import spec_of
from ...support.ir.labels import label_of
from ...support.ir.rewriting import ops_in
from ...support.maths.affine import Affine, Var
from ...support.python.lazy import lazy_attributes
from ...support.tensors.elements import Element, TensorSpec
from .barrier import BarrierOp
from .indexed import IndexedOp, variable
from .indexing import SizedMapAttr, less_than, value_of
from .instructions.op import InstructionOp
from .loops import ForOp, loops_around
from .memory import AccessOp, BufferOp, LoadOp, StoreOp
from .ops import ApplyOp, CallOp, CheckedIndexOp, CheckOp, is_pure
from .steps import ScheduleOp, StepOp

if TYPE_CHECKING:
    from .builder import building
    from .dependence import (
        Dependence,
        carried,
        dependences,
        describe_access,
        is_defined_in,
        is_parallel,
    )
    from .dsl import Buffer, Scalar, constant, loop, when
    from .footprints import IndexSpan, footprint

__all__ = [
    "AccessOp",
    "Affine",
    "ApplyOp",
    "BarrierOp",
    "Buffer",
    "BufferOp",
    "CallOp",
    "CheckOp",
    "CheckedIndexOp",
    "Dependence",
    "Element",
    "ForOp",
    "IndexSpan",
    "IndexedOp",
    "LoadOp",
    "Scalar",
    "StoreOp",
    "TensorSpec",
    "Var",
    "building",
    "carried",
    "constant",
    "dependences",
    "describe_access",
    "footprint",
    "is_defined_in",
    "is_parallel",
    "is_pure",
    "label_of",
    "less_than",
    "loop",
    "loops_around",
    "ops_in",
    "spec_of",
    "value_of",
    "variable",
    "when",
]

__getattr__ = lazy_attributes(
    __name__,
    {
        ".builder": ["building"],
        ".dependence": [
            *("Dependence", "carried", "dependences"),
            *("describe_access", "is_defined_in", "is_parallel"),
        ],
        ".dsl": ["Buffer", "Scalar", "constant", "loop", "when"],
        ".footprints": ["IndexSpan", "footprint"],
    },
)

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
