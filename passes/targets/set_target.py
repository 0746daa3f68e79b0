"""The choice of a target, and the pass that writes it into a module."""

import logging
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.passes import ModulePass

from ...dialects.program.module import CHOSEN_DEVICE, CPU, TARGET
from ...dialects.tile.spaces import check_module, declare, declared_in
from ...support.devices.cpu import cpu_named
from ...support.devices.listing import NO_ACCELERATORS
from ...support.errors import TegulaError, crash
from ...support.ir.records import get_text, set_record
from ...support.storage.versions import SCHEMA_VERSION
from .choice import device_of
from .declaration import Target
from .gate import DEVICE_GATE, HOST_GATE
from .installed_spaces import checked_spaces
from .lookup import AUTO, OWN_TARGETS, target_named, target_names
from .standing import passed_here, uncertified

_log = logging.getLogger("tegula")


def _usable(target: Target) -> Target:
    target.require_schema(SCHEMA_VERSION)
    try:
        is_present = target.available()
    except Exception as error:
        raise crash(f"looking for the device of '{target.name}'", error) from error
    if not is_present:
        raise TegulaError(f"this machine has no device for the back end '{target.name}'")
    return target


def chosen_target(name: str, device: str | None = None) -> Target:
    """`auto` is the real device of the highest priority that is present, current and certified."""
    if name != AUTO:
        target = _usable(target_named(name))
        if device and not (target.devices or target.describe):
            raise TegulaError(f"the target '{name}' has no choice of devices, such as '{device}'")
        if device:
            device_of(target, device)  # Refuses one that is not here.
        return target
    if device:
        raise TegulaError(f"'{AUTO}' chooses the device too; name the target of '{device}'")
    candidates = [OWN_TARGETS["cpu"]]
    for each in target_names():
        try:
            target = _usable(target_named(each))
            if not target.simulated and (not target.devices or _has_proven_device(target)):
                candidates.append(target)
        except TegulaError as error:
            _log.info("auto passes over '%s': %s", each, error.message)
    ranked = sorted(candidates, key=lambda target: -target.priority)
    return next(target for target in ranked if target.name == "cpu" or not uncertified(target))


def _has_proven_device(target: Target) -> bool:
    """No driver is asked unless this machine has certified an accelerator."""
    passed = {x.device for x in passed_here(target) if x.device_kind not in NO_ACCELERATORS}
    device = device_of(target, None) if passed else None
    return device is not None and device.identity in passed


def _describe(module: ModuleOp, target: Target, device: str | None) -> None:
    if not target.devices:
        module.attributes.pop(CHOSEN_DEVICE, None)
    elif device:
        module.attributes[CHOSEN_DEVICE] = StringAttr(device)
    if target.describe:
        try:
            target.describe(module, device)
        except TegulaError:
            raise
        except Exception as error:
            raise crash(f"describing the device of '{target.name}'", error) from error


@dataclass(frozen=True)
class SetTarget(ModulePass):
    """Name the target in the module, and its `cpu`: by default the module's own, or the host.

    `device` chooses among the target's devices, whose description is written too. For an NPU it is
    a file with changes to that. What is not certified is noted, and so are the target's bindings
    and memory spaces, if they are not the host's.
    """

    name = "set-target"
    target: str = "cpu"
    cpu: str | None = None
    device: str | int | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        device = None if self.device is None else str(self.device)
        target = chosen_target(self.target, device)
        op.attributes[TARGET] = StringAttr(target.name)
        if target.stages is None:  # It interprets kernels, so those of any target will do.
            declare(op, checked_spaces(op, declared_in(op)))
        else:
            declare(op, target.spaces)
            check_module(op)
        _describe(op, target, device)
        host = target if target.stages is None else OWN_TARGETS["cpu"]
        for gate, owner in (HOST_GATE, host), (DEVICE_GATE, None if target is host else target):
            op.attributes.pop(gate, None)
            if owner and (gap := uncertified(owner, get_text(op, CHOSEN_DEVICE))):
                set_record(op, gate, gap)
        if target.stages is not None and (self.cpu or CPU not in op.attributes):
            set_record(op, CPU, cpu_named(self.cpu or "host"))
