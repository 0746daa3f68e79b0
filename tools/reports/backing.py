"""What the reports say of how far a simulated time can be trusted.

A model's run imports this on any target, so it does without the simulator.
"""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from ...driver.npu.backing import Backing
from .time_parts import name_of, percent

_LARGE_DISPATCH = 0.25  # Of the time, from which another machine's dispatch would matter.
LOAD_CAVEAT = (
    "each load is given the time measured for the driver to load a design of the whole array; "
    "a small design may take far less"
)


def backing_facts(backing: Backing) -> dict[str, Any]:
    totals = {"backed_share": backing.share, "expected_error": backing.expected_error}
    return totals | dataclasses.asdict(backing)


def assumed_text(assumed: Iterable[str]) -> str:
    return f"no measurement backs the cycles of {'; '.join(assumed)}"


def _names(parts: Iterable[str]) -> str:
    return ", ".join(map(name_of, parts))


def _errors(backed: Mapping[str, float], errors: Mapping[str, float]) -> str:
    return ", ".join(f"{name_of(part)} {percent(errors[part])}" for part in backed)


def backing_rows(backing: Backing, dispatch_option: str, mark: str = "") -> list[tuple[str, str]]:
    """`dispatch_option` is how this command is told a machine's dispatch time."""
    lines: list[str] = []
    if (error := backing.expected_error) is not None:
        scope = f" for {percent(backing.share)} of the time" if backing.unbacked else ""
        main = {part: x for part, x in backing.backed.items() if x >= 0.01 * backing.share}
        lines.append(f"about {percent(error)}{scope} (by part: {_errors(main, backing.errors)})")
    if backing.unbacked:
        unknown = (
            f"unknown for {percent(1 - backing.share)} of the time ({_names(backing.unbacked)})"
        )
        lines.insert(0 if backing.share < 0.5 else 1, unknown)
    if backing.assumed:
        lines.append(mark + assumed_text(backing.assumed))
    if "reconfiguration" in backing.unbacked:
        lines.append(LOAD_CAVEAT)
    if backing.changed:
        lines.append(f"the errors are those without your changes to {', '.join(backing.changed)}")
    if not backing.is_dispatch_given and backing.backed.get("dispatch", 0) >= _LARGE_DISPATCH:
        lines.append(f"dispatch differs between machines; give yours with {dispatch_option}")
    return [("" if number else "error", line) for number, line in enumerate(lines)]
