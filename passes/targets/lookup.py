"""The back ends by name: Tegula's own, and those of installed packages."""

import dataclasses
import functools
from importlib import metadata

from ...support.errors import TegulaError, crash, unknown
from ..reserved_names import DISPLACED, RESERVED_NAMES
from .declaration import Target

TARGET_ENTRY_POINTS, AUTO = "tegula.targets", "auto"
OWN_TARGETS: dict[str, Target] = {}
"""The driver fills this, since the back ends are built on the passes."""


@functools.cache
def _offered() -> dict[str, metadata.EntryPoint]:
    """The back ends of installed packages. None can take a reserved name."""
    entries = metadata.entry_points(group=TARGET_ENTRY_POINTS)
    return {x.name: x for x in entries if x.name not in RESERVED_NAMES}


def is_installed(name: str) -> bool:
    """Whether it names another package's back end."""
    return name not in RESERVED_NAMES and name in _offered()


def _own_target(name: str) -> Target | None:
    """A later target always answers to the name with the prefix too."""
    if is_installed(name) or (key := name.removeprefix(DISPLACED)) not in OWN_TARGETS:
        return None
    if key in RESERVED_NAMES:
        return OWN_TARGETS.get(name)
    target = OWN_TARGETS[key]
    return dataclasses.replace(target, name=name) if is_installed(key) else target


def device_with_memory(target: str | None) -> str | None:
    """The name of that target's device, if it has memory of its own."""
    own = target_named(target) if target and is_target(target) and target != AUTO else None
    return own.device_name if own and own.load else None


def target_names() -> list[str]:
    own = (DISPLACED + name if is_installed(name) else name for name in OWN_TARGETS)
    return [*own, *sorted(_offered())]


def is_target(name: str) -> bool:
    return name == AUTO or is_installed(name) or _own_target(name) is not None


def target_named(name: str) -> Target:
    """Only this back end's package is imported, so another's faults are no matter."""
    if own := _own_target(name):
        return own
    if name not in _offered():
        raise unknown("target", name, target_names())
    entry = _offered()[name]
    try:
        target = entry.load()
    except TegulaError as error:
        raise error.at(entry.value) from None
    except Exception as error:
        raise crash(f"loading the back end '{name}'", error) from error
    if not isinstance(target, Target) or target.name != name:
        raise TegulaError(f"this must be a tegula.Target with the name '{name}'", entry.value)
    return target
