"""Tegula, a compiler for neural networks.

These are the public names; everything else in the package may change. Each is imported when it is
first used, so that `import tegula` is quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .backends.runtime.model import Model
    from .dialects.ccuo import contracts
    from .driver.compiler import compile
    from .driver.pipeline import apply
    from .driver.simulation import simulate
    from .driver.sources import read
    from .support.errors import TegulaError

__all__ = ["Model", "TegulaError", "apply", "compile", "contracts", "read", "simulate"]

_HOMES = {
    "Model": ".backends.runtime.model",
    "TegulaError": ".support.errors",
    "apply": ".driver.pipeline",
    "compile": ".driver.compiler",
    "contracts": ".dialects.ccuo",
    "read": ".driver.sources",
    "simulate": ".driver.simulation",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(importlib.import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
