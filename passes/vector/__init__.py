"""Rewrites within the vector level: upstream `scf`, `arith`, `math`, `memref` and `vector`.

The names here are public, and are what such a pass is written with. The modules are not.
"""

from typing import TYPE_CHECKING

from ...support.python.lazy import lazy_attributes

if TYPE_CHECKING:
    from ...dialects.vector.values import constant_lanes
    from .builder import Expr, OpBuilder
    from .rewriting import compiled_kernels, host_kernels

__all__ = ["Expr", "OpBuilder", "compiled_kernels", "constant_lanes", "host_kernels"]

__getattr__ = lazy_attributes(
    __name__,
    {
        "...dialects.vector.values": ["constant_lanes"],
        ".builder": ["Expr", "OpBuilder"],
        ".rewriting": ["compiled_kernels", "host_kernels"],
    },
)


def __dir__() -> list[str]:
    return __all__
