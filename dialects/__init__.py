"""The dialects, from the graph of operators down to the NPU's array. Each loads on first use."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import aie, ccuo, stablehlo, task, tile, vector

__all__ = ["aie", "ccuo", "stablehlo", "task", "tile", "vector"]


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return importlib.import_module(f".{name}", __name__)
