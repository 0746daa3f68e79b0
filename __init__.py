"""Tegula, a compiler for neural networks.

These names are public, as are those of `passes`, `kernel`, `backend` and `pytorch`; the rest may
change. Each is imported when it is first used, so that `import tegula` is quick.
"""

from typing import TYPE_CHECKING

from .support.python.lazy import lazy_attributes

if TYPE_CHECKING:
    from .backends.runtime.model import Model
    from .backends.runtime.state import State
    from .dialects.ccuo import contracts
    from .driver.devices import devices
    from .driver.entry import compile
    from .driver.loading import load
    from .driver.npu.simulation import simulate
    from .driver.pattern_files import read_patterns
    from .driver.pipelines import Pipeline, pipeline
    from .driver.precision import Precision
    from .driver.runner import apply
    from .driver.sources import read
    from .passes.targets.declaration import Target
    from .passes.task.arena_packing import pack_buffers
    from .support.devices.interface import Accelerator, Queues
    from .support.devices.listing import DeviceInfo
    from .support.errors import DesignFault, TegulaError

__all__ = [
    "Accelerator",
    "DesignFault",
    "DeviceInfo",
    "Model",
    "Pipeline",
    "Precision",
    "Queues",
    "State",
    "Target",
    "TegulaError",
    "apply",
    "compile",
    "contracts",
    "devices",
    "load",
    "pack_buffers",
    "pipeline",
    "read",
    "read_patterns",
    "simulate",
]

__getattr__ = lazy_attributes(
    __name__,
    {
        ".": ["backend", "kernel", "passes", "pytorch"],
        ".passes.targets.declaration": ["Target"],
        ".support.devices.interface": ["Accelerator", "Queues"],
        ".backends.runtime.model": ["Model"],
        ".backends.runtime.state": ["State"],
        ".dialects.ccuo": ["contracts"],
        ".driver.devices": ["devices"],
        ".driver.entry": ["compile"],
        ".driver.loading": ["load"],
        ".driver.pattern_files": ["read_patterns"],
        ".driver.pipelines": ["Pipeline", "pipeline"],
        ".driver.precision": ["Precision"],
        ".driver.runner": ["apply"],
        ".driver.npu.simulation": ["simulate"],
        ".driver.sources": ["read"],
        ".passes.task.arena_packing": ["pack_buffers"],
        ".support.devices.listing": ["DeviceInfo"],
        ".support.errors": ["DesignFault", "TegulaError"],
    },
)


def __dir__() -> list[str]:
    return [*__all__, "backend", "kernel", "passes"]  # Tools fetch each, and torch is optional.
