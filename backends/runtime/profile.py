"""The times of a run, added up by kernel and by layer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...support.tensors.elements import Array
from .peaks import Peak, peak_for
from .report import ArrayLaunch, ArrayTime, Timing, starts_of


@dataclass(frozen=True)
class Layer:
    """The launches that stem from one node or line. Only `host_seconds` is measured.

    That includes what the host does to feed the array: conversions, padding, im2col and copies.
    """

    name: str
    operations: int
    array_operations: int
    dispatches: int
    loads: int
    compute_seconds: float
    dram_seconds: float
    dispatch_seconds: float
    configure_seconds: float
    host_seconds: float
    assumed: tuple[str, ...]
    unbacked_seconds: float
    """Of its simulated time without loads, what no measurement backs."""
    host_estimate: float | None
    """The seconds that placement expects of its work on the array, if the host did that."""
    operators: tuple[str, ...]
    instructions: tuple[str, ...]

    @staticmethod
    def of(name: str, timings: Sequence[Timing]) -> Layer:
        array, launches = array_time(timings), [timing.launch for timing in timings]
        return Layer(
            name,
            sum(x.launch.operations * x.iterations for x in timings),
            sum(x.launch.operations * x.iterations for x in timings if x.array),
            array.dispatches,
            sum(x.configure_seconds > 0 for x in timings),
            array.compute,
            array.dram,
            array.dispatch,
            sum(x.configure_seconds for x in timings),
            sum(x.seconds for x in timings if not (x.simulated or x.on_device)),
            array.assumed,
            sum(array.unbacked.values()),
            _host_estimate(timings),
            tuple(dict.fromkeys(name for x in launches for name in x.operators)),
            tuple(dict.fromkeys(name for x in launches for name in x.instructions)),
        )

    @property
    def simulated_seconds(self) -> float:
        """On the array, without loads."""
        return self.compute_seconds + self.dram_seconds + self.dispatch_seconds

    @property
    def unbacked_share(self) -> float:
        """Of that time, from 0 to 1."""
        return self.unbacked_seconds / self.simulated_seconds if self.simulated_seconds else 0


def array_time(timings: Sequence[Timing]) -> ArrayTime:
    """Of all their launches on an NPU together."""
    return sum((timing.array for timing in timings if timing.array), ArrayTime())


def _host_estimate(timings: Sequence[Timing]) -> float | None:
    """None unless all that ran on the array has one."""
    estimates = [
        None if x.launch.host_estimate is None else x.launch.host_estimate * x.iterations
        for x in timings
        if isinstance(x.launch, ArrayLaunch)
    ]
    return sum(filter(None, estimates)) if estimates and None not in estimates else None


def layers_of(timings: Sequence[Timing]) -> list[Layer]:
    """In the order of their first launches."""
    by_node: dict[str, list[Timing]] = {}
    for timing in timings:
        launch = timing.launch
        by_node.setdefault(launch.nodes[0] if launch.nodes else launch.kernel, []).append(timing)
    return [Layer.of(name, own) for name, own in by_node.items()]


@dataclass(frozen=True)
class KernelTime:
    """All launches of one kernel in a run."""

    kernel: str
    device: str
    tier: int
    simulated: bool
    seconds: float
    operations: int
    bytes: int
    timings: Sequence[Timing]

    @staticmethod
    def of(timings: Sequence[Timing]) -> KernelTime:
        first = timings[0].launch
        return KernelTime(
            first.kernel,
            first.device,
            first.tier,
            timings[0].simulated,
            sum(timing.seconds for timing in timings),
            sum(timing.launch.operations * timing.iterations for timing in timings),
            sum(timing.launch.bytes * timing.iterations for timing in timings),
            timings,
        )

    @property
    def nodes(self) -> list[tuple[str, ...]]:
        """Those of each launch."""
        return [timing.launch.nodes for timing in self.timings]

    @property
    def peak(self) -> Peak | None:
        """For native code. It is measured when a process first asks for it."""
        first = self.timings[0]
        return peak_for(first.launch.instructions, first.threads) if first.threads else None

    @property
    def share_of_peak(self) -> float | None:
        if not (self.operations and self.seconds and (peak := self.peak)):
            return None
        return self.operations / self.seconds / peak.operations_per_second

    @property
    def bytes_per_second(self) -> float | None:
        return self.bytes / self.seconds if self.bytes and self.seconds else None


@dataclass(frozen=True)
class Profile:
    """One run. Measured and simulated times are kept apart. A timing-only run has no outputs."""

    outputs: dict[str, Array]
    timings: Sequence[Timing]

    @property
    def kernels(self) -> list[KernelTime]:
        """The slowest first."""
        by_kernel: dict[tuple[str, str], list[Timing]] = {}
        for timing in self.timings:
            by_kernel.setdefault((timing.launch.device, timing.launch.kernel), []).append(timing)
        return sorted(map(KernelTime.of, by_kernel.values()), key=lambda kernel: -kernel.seconds)

    @property
    def layers(self) -> list[Layer]:
        return layers_of(self.timings)

    @property
    def host_seconds(self) -> float:
        return sum(x.seconds for x in self.timings if not (x.simulated or x.on_device))

    @property
    def device_seconds(self) -> float:
        """Of a device's kernels and copies, as it has measured them."""
        return sum(x.seconds for x in self.timings if x.on_device and not x.simulated)

    @property
    def simulated_seconds(self) -> float:
        return sum(timing.seconds for timing in self.timings if timing.simulated)

    @property
    def dispatches(self) -> int:
        """Those of an NPU. One may run many launches."""
        return array_time(self.timings).dispatches

    @property
    def unbacked_share(self) -> float:
        """Of an NPU's simulated time, what no measurement of hardware backs, from 0 to 1."""
        return Layer.of("", self.timings).unbacked_share

    @property
    def elapsed_seconds(self) -> float:
        """The length of the timeline, on which streams overlap. On a cluster it is simulated."""
        pairs = zip(starts_of(self.timings), self.timings, strict=True)
        return max((start + timing.duration for start, timing in pairs), default=0)

    @property
    def simulated_configure_seconds(self) -> float:
        return sum(timing.configure_seconds for timing in self.timings)
