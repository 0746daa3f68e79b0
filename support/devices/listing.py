"""The devices that a back end finds on this machine, and the user's choice among them."""

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ..errors import TegulaError

NO_ACCELERATORS = "cpu", "simulator"  # Kinds of device that `auto` never takes.


@dataclass(frozen=True, kw_only=True)
class DeviceInfo:
    """A device of this machine, as its back end lists it."""

    name: str
    kind: str
    """`cpu`, `gpu`, `accelerator` or `simulator`."""
    driver: str = ""
    """With its version. A certificate holds for one name and one driver."""
    memory_bytes: int | None = None
    limits: Mapping[str, int] = field(default_factory=dict[str, int])
    features: Sequence[str] = ()
    peak: Callable[[], tuple[str, float]] | None = field(default=None, compare=False, repr=False)
    """Gives a name, and operations per second. By default the target's `peak` does."""

    @property
    def identity(self) -> str:
        return f"{self.name} ({self.driver})" if self.driver else self.name


def _variable_of(target: str) -> str:
    return f"TEGULA_{re.sub(r'[^A-Z0-9]', '_', target.upper())}_DEVICE"


def choice_for(target: str, given: str | int | None = None) -> str | None:
    """What was given, or else the value of the target's variable, such as `TEGULA_GPU_DEVICE`."""
    return (os.environ.get(_variable_of(target)) if given in (None, "") else str(given)) or None


def chosen_number(
    target: str,
    devices: Sequence[DeviceInfo],
    choice: str | None,
    descriptions: Collection[str] = (),
) -> int:
    """A choice is a number, or part of a name or a driver's. The best device is listed first."""
    if not choice:
        return 0
    if choice.isdecimal() and int(choice) < len(devices):
        return int(choice)
    # A small number is meant as one, although nearly every version has that digit in it.
    is_number = choice.isdecimal() and len(choice) < 3
    wanted = choice.casefold()
    whole = [n for n, x in enumerate(devices) if wanted == x.name.casefold()]
    partial = [n for n, x in enumerate(devices) if wanted in x.identity.casefold()]
    found = [] if is_number else whole or partial
    notes = [f"{n}: {devices[n].identity}" for n in found or range(len(devices))]
    notes += (
        [f"{_variable_of(target)} is set to '{choice}'"] if choice == choice_for(target) else []
    )
    if not found:
        notes += [f"descriptions to compile for: {', '.join(descriptions)}"] if descriptions else []
        raise TegulaError(f"this machine has no device '{choice}'; it has:", notes=notes)
    if len({devices[n].identity for n in found}) > 1:
        raise TegulaError(f"'{choice}' names several devices; choose one by number:", notes=notes)
    return found[0]
