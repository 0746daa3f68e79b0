"""The back ends by name: Tegula's own, and those of installed packages."""

import functools
from importlib import metadata

from ...support.errors import TegulaError, crash, unknown
from ..reserved_names import RESERVED_NAMES
from .declaration import Target

TARGET_ENTRY_POINTS, AUTO = "tegula.targets", "auto"
OWN_TARGETS: dict[str, Target] = {}
"""The driver fills this, since the back ends are built on the passes."""


@functools.cache
def _offered() -> dict[str, metadata.EntryPoint]:
    """The back ends of installed packages. None can take a reserved name."""
    entries = metadata.entry_points(group=TARGET_ENTRY_POINTS)
    return {x.name: x for x in entries if x.name not in RESERVED_NAMES}


def target_names() -> list[str]:
    return [*OWN_TARGETS, *sorted(_offered())]


def is_target(name: str) -> bool:
    return name in (*OWN_TARGETS, AUTO) or (name not in RESERVED_NAMES and name in _offered())


def target_named(name: str) -> Target:
    """Only this back end's package is imported, so another's faults are no matter."""
    if name in OWN_TARGETS:
        return OWN_TARGETS[name]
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
