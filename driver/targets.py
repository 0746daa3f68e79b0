"""The targets, and the pass that writes one into a module."""

from dataclasses import dataclass
from pathlib import Path

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.passes import ModulePass

from ..support.devices.cpu import cpu_named
from ..support.devices.npu import changes_from
from ..support.errors import unknown
from ..support.programs import CPU, NPU_CHANGES, TARGET
from ..support.records import set_record
from .registry import TARGETS


def check_target(target: str) -> None:
    if target not in TARGETS:
        raise unknown("target", target, TARGETS)


@dataclass(frozen=True)
class SetTarget(ModulePass):
    """Name the target in the module, and its `cpu`: by default the module's own, or the host.

    `device` is a file with changes to an NPU's description.
    """

    name = "set-target"
    target: str = "cpu"
    cpu: str | None = None
    device: str | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        check_target(self.target)
        op.attributes[TARGET] = StringAttr(self.target)
        if self.device:
            op.attributes[NPU_CHANGES] = StringAttr(changes_from(self.target, Path(self.device)))
        if self.target != "reference" and (self.cpu or CPU not in op.attributes):
            set_record(op, CPU, cpu_named(self.cpu or "host"))
