"""`tegula.devices`: what this machine can run models on."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from ..passes.targets.choice import devices_of
from ..passes.targets.declaration import Target
from ..passes.targets.set_target import chosen_target
from ..passes.targets.standing import certified_here, has_passed_anywhere
from ..support.devices.cpu import host_cpu
from ..support.devices.listing import DeviceInfo, choice_for, chosen_number
from ..support.devices.npu import NPUS, npu_named
from ..support.errors import TegulaError
from ..support.python.arguments import checks_arguments
from .registry import target_names


@dataclass(frozen=True, kw_only=True)
class ListedDevice(DeviceInfo):
    """A device, with what a user needs to choose it."""

    target: str
    number: int | None
    """For `device=`. None if its target has no choice."""
    is_default: bool
    """Whether its target takes it when none is chosen."""
    certified: str
    """`here`, `elsewhere` (as by a certificate that the back end ships), `failed` or `no`."""


@checks_arguments
def devices(target: str | None = None) -> list[ListedDevice]:
    """The devices of every back end that has some on this machine, or those of one `target`.

    Each is a `tegula.DeviceInfo` with its `target`, its `number` for `device=`, `is_default` and
    `certified`. If the one `target` has none, an error says why.
    """
    if target is not None:
        return list(_listed(chosen_target(target)))
    return survey()[0]


def survey() -> tuple[list[ListedDevice], dict[str, TegulaError]]:
    """All devices, and for each back end without one the reason."""
    found, absent = list[ListedDevice](), dict[str, TegulaError]()
    for name in target_names():
        try:
            found += _listed(chosen_target(name)) if name != "reference" else []
        except TegulaError as error:
            absent[name] = error
    return found, absent


def _listed(target: Target) -> Iterator[ListedDevice]:
    if not target.devices:
        facts, standing = vars(_only_device(target)), _standing(target, None)
        yield ListedDevice(
            **facts, target=target.name, number=None, is_default=True, certified=standing
        )
        return
    own, choice = devices_of(target), choice_for(target.name)
    default = chosen_number(target.name, own, None if choice in target.descriptions else choice)
    for number, device in enumerate(own):
        yield ListedDevice(
            **vars(device),
            target=target.name,
            number=number,
            is_default=number == default,
            certified=_standing(target, device.identity),
        )


def _standing(target: Target, identity: str | None) -> str:
    own = [each for each in certified_here(target) if each.device == identity]
    if any(each.failures for each in own):
        return "failed"
    if any(each.complete for each in own):
        return "here"
    return "elsewhere" if has_passed_anywhere(target) else "no"


def _only_device(target: Target) -> DeviceInfo:
    """What is known of the device of a target that lists none."""
    if target.name == "cpu":
        cpu = host_cpu()
        limits = {"cores": cpu.cores, "l1_bytes": cpu.l1_bytes, "l2_bytes": cpu.l2_bytes}
        features = tuple(cpu.features.split())
        memory = _host_memory()
        return DeviceInfo(
            name=cpu.name, kind="cpu", memory_bytes=memory, limits=limits, features=features
        )
    if target.name in NPUS:
        npu = npu_named(target.name)
        limits = {"columns": npu.columns, "compute_rows": npu.compute_rows}
        return DeviceInfo(name=target.name, kind="simulator", limits=limits)
    return DeviceInfo(name=target.name, kind="simulator" if target.simulated else "unknown")


def _host_memory() -> int | None:
    with suppress(AttributeError, ValueError):  # Windows has no `sysconf`.
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return None
