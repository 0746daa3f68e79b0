"""Keeps passes from choosing tier-3 kernels that have no certificate.

`set-target` reads the certificates, and writes into the module what they do not cover.
"""

import logging
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from weakref import WeakSet

from xdsl.dialects.builtin import ModuleOp

from ...support.ir.records import get_record

HOST_GATE, DEVICE_GATE = "tegula.uncertified_host", "tegula.uncertified_device"

_log = logging.getLogger("tegula")
_warned = WeakSet[ModuleOp]()


@dataclass(frozen=True)
class Uncertified:
    """Why a target may not use its kernels for these operators, or with none named for any."""

    target: str
    reason: str
    operators: str = ""

    def covers(self, operators: Iterable[str]) -> bool:
        return not self.operators or not set(self.operators.split()).isdisjoint(operators)

    def warn(self) -> None:
        which = f" for {', '.join(self.operators.split())}" if self.operators else ""
        by = "tier 2" if self.target == "cpu" else "the host"
        replaced = f"{by} replaces the tier-3 kernels of '{self.target}'{which}"
        _log.warning("%s: %s; see tegula certify --target %s", replaced, self.reason, self.target)


def refuses(module: ModuleOp, gate: str, operators: Collection[str]) -> bool:
    """Ask for a kernel that would otherwise get tier 3. A module's first refusal is logged."""
    uncertified = get_record(module, gate, Uncertified)
    if not (uncertified and uncertified.covers(operators)):
        return False
    if module not in _warned:
        _warned.add(module)
        uncertified.warn()
    return True
