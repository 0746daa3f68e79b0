"""Which of a back end's devices the user means."""

from collections.abc import Sequence

from ...support.devices.listing import DeviceInfo, choice_for, chosen_number
from ...support.errors import TegulaError, crash, require
from .declaration import Target


def devices_of(target: Target) -> Sequence[DeviceInfo]:
    """Those that it lists. If it has none on this machine, an error says why."""
    try:
        devices = list(target.devices()) if target.devices else []
    except TegulaError:
        raise
    except Exception as error:
        raise crash(f"listing the devices of '{target.name}'", error) from error
    for device in devices:
        require(device, DeviceInfo, f"each device of '{target.name}' must be a tegula.DeviceInfo")
    if not devices:
        raise TegulaError(f"this machine has no device for the back end '{target.name}'")
    return devices


def device_of(target: Target, choice: str | None) -> DeviceInfo | None:
    """None if the target lists no devices, or if the choice is only a description."""
    choice = choice_for(target.name, choice)
    if not target.devices or choice in target.descriptions:
        return None
    devices = devices_of(target)
    return devices[chosen_number(target.name, devices, choice, target.descriptions)]
