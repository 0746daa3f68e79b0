"""Rewrites of `aie` designs.

The names here are public, and are what such a pass is written with. The modules are not.
"""

from typing import TYPE_CHECKING

from ...support.python.lazy import lazy_attributes

if TYPE_CHECKING:
    from ...dialects.aie.array import can_reach, core_on, device_of, position_of, tile_kind
    from ...dialects.aie.chains import BdChain, ChainLink, chains_of
    from ...support.devices.npu import Npu, TileLimits
    from .fifo_ends import FifoEnd, ends_of, ends_on
    from .tile_usage import TileUsage

__all__ = [
    "BdChain",
    "ChainLink",
    "FifoEnd",
    "Npu",
    "TileLimits",
    "TileUsage",
    "can_reach",
    "chains_of",
    "core_on",
    "device_of",
    "ends_of",
    "ends_on",
    "position_of",
    "tile_kind",
]

__getattr__ = lazy_attributes(
    __name__,
    {
        "...dialects.aie.array": ["can_reach", "core_on", "device_of", "position_of", "tile_kind"],
        "...dialects.aie.chains": ["BdChain", "ChainLink", "chains_of"],
        "...support.devices.npu": ["Npu", "TileLimits"],
        ".fifo_ends": ["FifoEnd", "ends_of", "ends_on"],
        ".tile_usage": ["TileUsage"],
    },
)


def __dir__() -> list[str]:
    return __all__
