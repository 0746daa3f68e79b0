"""An NPU's share of a run and its time by layer, as `tegula run` shows them."""

import dataclasses
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from ...backends.runtime.profile import Layer, Profile, array_time
from ...backends.runtime.report import Report
from ...driver.npu.backing import Backing
from ...support.devices.npu import NPUS, npu_named
from ...support.units import duration
from .backing import LOAD_CAVEAT, assumed_text, backing_facts, backing_rows

_PARTS = "compute", "DRAM", "dispatch", "reconfiguration"
_MARK = "*"


def _simulated(layer: Layer) -> list[str]:
    seconds = layer.dram_seconds, layer.dispatch_seconds, layer.configure_seconds
    compute = duration(layer.compute_seconds) + (_MARK if layer.assumed else "")
    return [
        compute if layer.simulated_seconds else "",
        *(duration(x) if x else "" for x in seconds),
    ]


def array_rows(report: Report, profile: Profile) -> list[tuple[str, str]]:
    """For the summary."""
    target, whole = report.target, Layer.of("", profile.timings)
    if not whole.dispatches:
        advice = "nothing ran there; --explain says why, and --force-npu moves all that it can"
        return [(target, advice)] if target in NPUS else []
    noun = "load" if whole.loads == 1 else "loads"
    loads = f"{whole.loads} {noun} of a configuration"
    share = f"{whole.array_operations / (whole.operations or 1):.1%} of the operations"
    parts = (f"{name} {x}" for name, x in zip(_PARTS, _simulated(whole), strict=True) if x)
    dispatches = "1 dispatch" if whole.dispatches == 1 else f"{whole.dispatches} dispatches"
    spent = f"{duration(profile.simulated_seconds)} simulated in {dispatches}"
    rows = [
        (_device_of(profile), f"{spent}, besides {loads}; {share}"),
        ("simulated", ", ".join(parts)),
        ("unbacked", f"no measurement backs {whole.unbacked_share:.1%} of that time in dispatches"),
    ]
    option = "timing.dispatch_seconds in a --device file"
    rows += backing_rows(_backing(profile), option, f"{_MARK} ")
    if whole.loads:
        rows.append(("", f"reconfiguration is apart: {LOAD_CAVEAT}"))
    return rows + _host_rows(whole, has_sizes=bool(report.typical))


def array_facts(profile: Profile) -> dict[str, Any]:
    if not any(timing.array for timing in profile.timings):
        return {}
    whole = Layer.of("", profile.timings)
    return {
        "layers": list(map(dataclasses.asdict, profile.layers)),
        "dispatches": whole.dispatches,
        "unbacked_share": whole.unbacked_share,
        "backing": backing_facts(_backing(profile)),
        "host_estimate": whole.host_estimate,
        "faster_on_host": _is_faster_on_host(whole),
    }


def _backing(profile: Profile) -> Backing:
    """Of the dispatches, without loads."""
    whole, device = array_time(profile.timings), _device_of(profile)
    total = sum(whole.path.values()) or 1
    shares, guessed = (
        {part: x / total for part, x in each.items()} for each in (whole.path, whole.unbacked)
    )
    return Backing.of(npu_named(device, whole.changes), shares, guessed, whole.assumed)


def _device_of(profile: Profile) -> str:
    return next(timing.launch.device for timing in profile.timings if timing.array)


def _steady_seconds(whole: Layer) -> float:
    """A single design stays loaded from one run to the next."""
    return whole.simulated_seconds + (whole.configure_seconds if whole.loads > 1 else 0)


def _is_faster_on_host(whole: Layer) -> bool | None:
    return None if whole.host_estimate is None else whole.host_estimate < _steady_seconds(whole)


def _host_rows(whole: Layer, *, has_sizes: bool) -> list[tuple[str, str]]:
    if whole.host_estimate is None or not _is_faster_on_host(whole):
        return []
    estimate = f"an estimated {duration(whole.host_estimate)} on one core"
    estimate += " at the typical sizes" if has_sizes else ""
    simulated = f"{duration(_steady_seconds(whole))} simulated"
    return [
        (
            "slower",
            f"the host would be faster for the array's work: {estimate}, against {simulated}",
        )
    ]


def _title(layer: Layer) -> Text:
    work = " ".join((*layer.operators, *layer.instructions)) if layer.simulated_seconds else ""
    return Text.assemble(layer.name, (f"\n{work}" if work else "", "dim"))


def layer_table(profile: Profile) -> RenderableType:
    whole = Layer.of("all", profile.timings)
    if not whole.dispatches:
        return Group()
    headings = *_PARTS[:-1], "reconfig.", "unbacked", "host"
    table = Table(
        Column("layer", overflow="fold"),
        *(Column(name, justify="right", no_wrap=True) for name in headings),
        title="the host's time is measured, and the rest simulated",
        caption=f"{_MARK} {assumed_text(whole.assumed)}" if whole.assumed else None,
        box=box.SIMPLE_HEAD,
        collapse_padding=True,
        pad_edge=False,
    )
    for layer in (*profile.layers, whole):
        host = duration(layer.host_seconds) if layer.host_seconds else ""
        unbacked = f"{layer.unbacked_share:.0%}" if layer.simulated_seconds else ""
        title = Text(layer.name) if layer is whole else _title(layer)
        table.add_row(title, *map(Text, (*_simulated(layer), unbacked, host)))
    return table
