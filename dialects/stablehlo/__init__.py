"""`stablehlo`, and the ops of `chlo` that JAX prints with it, in their custom and generic syntax.

`OPS["stablehlo.transpose"]([x], [type], permutation=(1, 0))` makes an op, and
`op.get("permutation")` reads a property.
"""

from xdsl.ir import Dialect

from .attributes import (
    ATTRIBUTES,
    ConvDimensions,
    DotDimensions,
    GatherDimensions,
    ScatterDimensions,
)
from .base import StablehloOp
from .ops import OPS
from .shardy import Shardy as Shardy

__all__ = [
    "OPS",
    "ConvDimensions",
    "DotDimensions",
    "GatherDimensions",
    "ScatterDimensions",
    "StablehloOp",
]

Stablehlo = Dialect(
    "stablehlo", [x for x in OPS.values() if x.dialect_name() != "chlo"], ATTRIBUTES
)
Chlo = Dialect("chlo", [x for x in OPS.values() if x.dialect_name() == "chlo"])
