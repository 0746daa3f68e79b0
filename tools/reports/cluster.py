"""What each device and each link of a cluster did in a run, as `tegula run` shows it."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rich import box
from rich.table import Column, Table
from rich.text import Text

from ...backends.runtime.profile import Profile
from ...backends.runtime.report import LINK, Timing
from ...support.units import duration, size

_LINKS_SHOWN = 6  # Without --profile, the busiest.


@dataclass(frozen=True)
class _Load:
    """`units` are `cpu` and an NPU's array, or `link`. `bytes` are those touched or carried."""

    name: str
    units: list[str]
    simulated_seconds: float
    bytes: int

    @staticmethod
    def of(timings: Sequence[Timing]) -> "_Load":
        units = sorted({timing.launch.device for timing in timings}, reverse=True)
        seconds, moved = sum(x.seconds for x in timings), sum(x.launch.bytes for x in timings)
        return _Load(timings[0].launch.stream, units, seconds, moved)


def _loads(profile: Profile) -> tuple[list[_Load], list[_Load]]:
    """The devices by name, and the links from the busiest down."""
    by_stream: dict[str, list[Timing]] = {}
    for timing in (timing for timing in profile.timings if timing.simulated):
        by_stream.setdefault(timing.launch.stream, []).append(timing)
    loads = [_Load.of(timings) for _, timings in sorted(by_stream.items())]
    links = sorted((x for x in loads if LINK in x.units), key=lambda x: -x.simulated_seconds)
    return [load for load in loads if LINK not in load.units], links


def cluster_facts(profile: Profile) -> dict[str, Any]:
    """Empty unless the run was on a cluster. Its time is not the sum of those that overlap."""
    devices, links = (list(map(dataclasses.asdict, loads)) for loads in _loads(profile))
    facts = {"simulated_seconds": profile.elapsed_seconds, "devices": devices, "links": links}
    return facts if links else {}


def cluster_rows(profile: Profile) -> list[tuple[str, str]]:
    spent = f"{duration(profile.elapsed_seconds)} simulated, from the first task to the last"
    return [("cluster", spent)] if cluster_facts(profile) else []


def cluster_table(profile: Profile, *, all_links: bool) -> Table:
    devices, links = _loads(profile)
    shown, elapsed = links if all_links else links[:_LINKS_SHOWN], profile.elapsed_seconds
    table = Table(
        *("device or link", "on"),
        *(Column(name, justify="right") for name in ("busy, simulated", "share", "carried")),
        caption="the links' figures and the CPUs' rates are assumptions",
        box=box.SIMPLE_HEAD,
    )
    for load in (*devices, *shown):
        busy, carried = load.simulated_seconds, size(load.bytes) if LINK in load.units else ""
        row = load.name, ", ".join(load.units), duration(busy), f"{busy / elapsed:.1%}", carried
        table.add_row(*map(Text, row))
    if rest := len(links) - len(shown):
        table.add_row(f"{rest} more", LINK, style="dim")
    return table
