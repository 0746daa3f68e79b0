"""An NPU's share of a run and its time by layer, as `tegula run` shows them."""

import dataclasses
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from ...backends.runtime.profile import Layer, Profile
from ...driver.npu.backing import Backing
from ...support.devices.npu import NPUS, npu_named
from ...support.units import duration
from .backing import LOAD_CAVEAT, assumed_text, backing_facts, backing_rows

_PARTS = "compute", "DRAM", "dispatch", "reconfiguration"
_MARK = "*"


def _simulated(layer: Layer) -> list[str]:
    seconds = layer.dram_seconds, layer.dispatch_seconds, layer.configure_seconds
    compute = duration(layer.compute_seconds) + (_MARK if layer.assumed else "")
    return [compute if layer.dispatches else "", *(duration(x) if x else "" for x in seconds)]


def array_rows(target: str, profile: Profile) -> list[tuple[str, str]]:
    """For the summary."""
    whole = Layer.of("", profile.timings)
    if not whole.dispatches:
        advice = "nothing ran there; --explain says why, and --force-npu moves all that it can"
        return [(target, advice)] if target in NPUS else []
    device = next(timing.launch.device for timing in profile.timings if timing.array)
    noun = "load" if whole.loads == 1 else "loads"
    loads = f"{whole.loads} {noun} of a configuration"
    share = f"{whole.array_operations / (whole.operations or 1):.1%} of the operations"
    parts = (f"{name} {x}" for name, x in zip(_PARTS, _simulated(whole), strict=True) if x)
    dispatches = "1 dispatch" if whole.dispatches == 1 else f"{whole.dispatches} dispatches"
    spent = f"{duration(profile.simulated_seconds)} simulated in {dispatches}"
    rows = [(device, f"{spent}, besides {loads}; {share}"), ("simulated", ", ".join(parts))]
    option = "timing.dispatch_seconds in a --device file"
    rows += backing_rows(_backing(profile), option, f"{_MARK} ")
    return [*rows, ("", f"reconfiguration is apart: {LOAD_CAVEAT}")] if whole.loads else rows


def array_facts(profile: Profile) -> dict[str, Any]:
    if not any(timing.array for timing in profile.timings):
        return {}
    layers = list(map(dataclasses.asdict, profile.layers))
    return {"layers": layers, "backing": backing_facts(_backing(profile))}


def _backing(profile: Profile) -> Backing:
    """Of the dispatches, without loads. One assumed kind of work taints its dispatch's compute."""
    whole = Layer.of("", profile.timings)
    runs = [(x.launch.device, x.array) for x in profile.timings if x.array]
    seconds = {
        "compute": whole.compute_seconds,
        "dram": whole.dram_seconds,
        "dispatch": whole.dispatch_seconds,
    }
    total, (device, first) = sum(seconds.values()), runs[0]
    assumed = sum(parts.compute for _, parts in runs if parts.assumed) / total
    shares = {part: own / total for part, own in seconds.items()}
    return Backing.of(npu_named(device, first.changes), shares, {"compute": assumed}, whole.assumed)


def layer_table(profile: Profile) -> RenderableType:
    whole = Layer.of("all", profile.timings)
    if not whole.dispatches:
        return Group()
    headings = *_PARTS[:-1], "reconfig.", "host"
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
        table.add_row(*map(Text, (layer.name, *_simulated(layer), host)))
    return table
