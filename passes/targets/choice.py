"""Which of a back end's devices the user means."""

from ...support.devices.listing import Device, choice_for, chosen_number
from .declaration import Target


def device_of(target: Target, choice: str | None) -> Device | None:
    """None if the target lists no devices, or if the choice is only a description."""
    choice = choice_for(target.name, choice)
    if not target.devices or choice in target.descriptions:
        return None
    devices = target.devices()
    return devices[chosen_number(devices, choice)]
