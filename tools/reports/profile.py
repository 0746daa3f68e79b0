"""Where a run's time went, kernel by kernel, as `tegula run` shows it."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from ...backends.runtime.profile import KernelTime, Profile
from ...support.units import duration

_KERNELS_SHOWN = 6  # Without --profile, for each device, the slowest.


def _share_of_peak(kernel: KernelTime, device_peak: float | None) -> float | None:
    """A device's peak is that of its plain arithmetic, which says nothing of an instruction."""
    first = kernel.timings[0]
    if not (device_peak and first.on_device) or first.launch.instructions:
        return kernel.share_of_peak
    is_measurable = kernel.operations and kernel.seconds
    return kernel.operations / kernel.seconds / device_peak if is_measurable else None


def kernel_facts(kernel: KernelTime, device_peak: float | None) -> dict[str, Any]:
    clock = "simulated_seconds" if kernel.simulated else "seconds"
    names = "kernel", "device", "tier", "operations", "bytes", "nodes"
    return {name: getattr(kernel, name) for name in names} | {
        "launches": len(kernel.timings),
        clock: kernel.seconds,
        "share_of_peak": _share_of_peak(kernel, device_peak),
        "bytes_per_second": kernel.bytes_per_second,
        "peak": kernel.peak and dataclasses.asdict(kernel.peak),
    }


def _by_device(profile: Profile) -> list[list[KernelTime]]:
    kernels, devices = profile.kernels, dict.fromkeys(x.launch.device for x in profile.timings)
    return [[kernel for kernel in kernels if kernel.device == device] for device in devices]


def _time(kernel: KernelTime) -> str:
    return f"{duration(kernel.seconds)} {'simulated' if kernel.simulated else 'measured'}"


def summary(profile: Profile) -> Table:
    table = Table("kernel", "device", "tier", "launches", "time", box=box.SIMPLE_HEAD)
    for kernels in _by_device(profile):
        for each in kernels[:_KERNELS_SHOWN]:
            device = " ".join([each.device, *each.timings[0].launch.instructions])
            row = each.kernel, device, str(each.tier), str(len(each.timings)), _time(each)
            table.add_row(*map(Text, row))
        if rest := kernels[_KERNELS_SHOWN:]:
            tiers = ", ".join(sorted({str(each.tier) for each in rest}))
            launches = sum(len(each.timings) for each in rest)
            row = f"{len(rest)} more", rest[0].device, tiers, str(launches)
            table.add_row(*map(Text, row), style="dim")
    return table


def details(profile: Profile, device_peak: float | None) -> RenderableType:
    """A table for each device, since simulated time is not added to measured time."""
    kernels = profile.kernels
    lines = itertools.chain(_peaks(kernels), map(_sources, kernels))
    return Group(*(_table(each, device_peak) for each in _by_device(profile)), *lines)


def _table(kernels: Sequence[KernelTime], device_peak: float | None) -> Table:
    clock = "simulated" if kernels[0].simulated else "measured"
    figures = "tier", "calls", clock, "share", "GOP/s", "of peak", "GB/s"
    columns = (Column(name, justify="right", no_wrap=True) for name in figures)
    name = Column(f"kernel on {kernels[0].device}", overflow="fold")
    table = Table(name, *columns, box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
    total = sum(each.seconds for each in kernels) or 1
    for each in kernels:
        share, rate = _share_of_peak(each, device_peak), each.bytes_per_second
        row = (
            *(each.kernel, str(each.tier), str(len(each.timings)), duration(each.seconds)),
            f"{each.seconds / total:.1%}",
            f"{each.operations / each.seconds / 1e9:.1f}"
            if each.operations and each.seconds
            else "",
            "" if share is None else f"{share:.0%}",
            f"{rate / 1e9:.1f}" if rate else "",
        )
        table.add_row(*map(Text, row))
    return table


def _peaks(kernels: Sequence[KernelTime]) -> Iterator[Text]:
    peaks = dict.fromkeys(each.peak for each in kernels if each.peak)
    for peak in peaks:
        rate = f"{peak.per_core / 1e9:.0f} GOP/s"
        if peak.cores > 1:
            rate += f" times {peak.cores} cores"
        yield Text(f"peak: {peak.name}, {rate}, measured now in a loop without memory")
    if peaks:
        yield Text()


def _sources(kernel: KernelTime) -> Text:
    first, *others = kernel.nodes
    more = f" (the first of {len(others) + 1} launches)" if others else ""
    peak = f" [{kernel.peak.name}]" if kernel.peak else ""
    return Text.assemble(
        (kernel.kernel, "bold"), peak, f": {', '.join(first) or '?'}", (more, "dim")
    )
