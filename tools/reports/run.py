"""What `tegula run` says of a model and its run."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rich.console import Group, RenderableType

from ...backends.runtime.profile import Profile
from ...backends.runtime.report import Report, Timing
from ...dialects.program.signature import Port, listed
from ...driver.registry import target_named
from ...passes.targets.choice import devices_of
from ...support.devices.listing import DeviceInfo
from ...support.units import duration, size
from ..arrays import describe
from .accuracy import accuracy_rows, layer_rows
from .cluster import cluster_facts, cluster_rows, cluster_table
from .npu_time import array_facts, array_rows, layer_table
from .profile import details, kernel_facts, summary
from .sizes import guard_rows, sizes_taken

# So that a time is not taken for a GPU's.
_CAVEATS = {"cpu": ", which is a CPU", "simulator": ", which is a simulator"}


@dataclass(frozen=True)
class RunReport:
    model: str
    inputs: Sequence[Port]
    """Those that a caller gives."""
    report: Report
    profile: Profile
    runs: int
    """How many the times are the medians of; 0 if they are those of the first."""
    load_seconds: float | None
    """None if the model was compiled."""
    is_detailed: bool
    is_timing_only: bool

    @cached_property
    def _device(self) -> DeviceInfo | None:
        """The listed one that has done work in this run."""
        if not (self.report.device and self.profile.device_seconds):
            return None
        target = target_named(self.report.target)
        found = devices_of(target) if target.devices else ()
        return next((each for each in found if each.identity == self.report.device), None)

    @cached_property
    def _device_peak(self) -> tuple[str, float] | None:
        device = self._device
        return device.peak() if self.is_detailed and device and device.peak else None

    @property
    def _peak_rate(self) -> float | None:
        return self._device_peak[1] if self._device_peak else None

    def facts(self) -> dict[str, Any]:
        profile = self.profile
        facts = dataclasses.asdict(self.report) | {
            "kernels": self.report.kernels,
            "launches": list(map(_launch_facts, profile.timings)),
            "host_seconds": profile.host_seconds,
            "device_seconds": profile.device_seconds,
            "simulated_seconds": profile.simulated_seconds,
            "simulated_configure_seconds": profile.simulated_configure_seconds,
            "outputs": describe(profile.outputs),
            "timing_only": self.is_timing_only,
        }
        if self.load_seconds is not None:
            facts["load_seconds"] = self.load_seconds
        if self.is_detailed:
            facts["profile"] = [kernel_facts(each, self._peak_rate) for each in profile.kernels]
        return facts | array_facts(profile) | cluster_facts(profile)

    def rows(self) -> list[tuple[str, str]]:
        report, profile = self.report, self.profile
        rows = [("model", f"{self.model}, for {report.target} with precision {report.precision}")]
        launches, kernels = len(report.launches), report.kernels
        plan = f"{launches} {'launch' if launches == 1 else 'launches'} of "
        plan += f"{kernels} {'kernel' if kernels == 1 else 'kernels'}"
        if self.load_seconds is None:
            rows.append(("compiled", f"in {duration(report.compile_seconds)}, to {plan}"))
        else:
            bucket = f" for {listed(report.dims)}" if report.dims else ""
            rows.append(("loaded", f"in {duration(self.load_seconds)}, with {plan}{bucket}"))
        if report.typical and (sizes := sizes_taken(report.dims, report.typical, self.inputs)):
            rows.append(("sizes", sizes))
        rows += guard_rows(report.guards)
        memory = f"{size(report.weight_bytes)} of weights, {size(report.arena_bytes)} of arena"
        rows.append(("memory", memory))
        when = f"as each launch's median of {self.runs} runs" if self.runs else "in a first run"
        on_host = "host", f"{duration(profile.host_seconds)} measured, {when}"
        rows += cluster_rows(profile) or [on_host]
        if report.device and profile.device_seconds:
            rows += self._device_rows()
        rows += array_rows(report, profile)
        rows += [("output", f"{name}: {spec}") for name, spec in describe(profile.outputs).items()]
        if self.is_timing_only:
            rows.append(("output", "none, since the run was for timing only"))
        return rows + layer_rows(report.precisions) + accuracy_rows(report.accuracy)

    def _device_rows(self) -> Iterator[tuple[str, str]]:
        caveat = _CAVEATS.get(self._device.kind, "") if self._device else ""
        time = duration(self.profile.device_seconds)
        yield "device", f"{time} measured in kernels and copies, on {self.report.device}{caveat}"
        if self._device_peak:
            name, rate = self._device_peak
            yield "peak", f"{rate / 1e9:,.0f} GOP/s, {name}"

    def tables(self) -> RenderableType:
        profile = self.profile
        own = (
            Group(details(profile, self._peak_rate), layer_table(profile))
            if self.is_detailed
            else summary(profile)
        )
        if cluster_facts(profile):
            return Group(own, cluster_table(profile, all_links=self.is_detailed))
        return own


def _launch_facts(timing: Timing) -> dict[str, Any]:
    clock = "simulated_seconds" if timing.simulated else "seconds"
    facts = dataclasses.asdict(timing.launch) | {clock: timing.seconds}
    if timing.array:
        facts["unbacked_seconds"] = sum(timing.array.unbacked.values())
    return facts
