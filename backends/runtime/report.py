"""What a compile produced, and how long a run took."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...support.maths.ordering import HOST
from ...support.tensors.elements import Array
from .array_time import ArrayTime, Layer, layers_of
from .peaks import Peak, peak_for

LINK = "link"  # The `device` of a time in which bytes move in a cluster.


@dataclass(frozen=True)
class Launch:
    """One kernel's turn in a run.

    Tier 1 is NumPy, tier 2 a portable kernel with the generic schedule, and tier 3 a back end's own
    schedule. `device` is `reference`, `cpu` or a simulated NPU. `origin` is a line or a node,
    and `nodes` are all those that were fused into it. `operations` are its contracts' counts, and
    `bytes` the most of its operands that it touches.
    """

    kernel: str
    operators: tuple[str, ...]
    device: str
    tier: int
    origin: str | None
    instructions: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()
    operations: int = 0
    bytes: int = 0
    stream: str = HOST


@dataclass(slots=True)
class Timing:
    """The time of one launch: measured on the host, or else simulated.

    `configure_seconds` is the simulated time, besides `seconds`, to load the launch's design first.
    """

    launch: Launch
    seconds: float
    simulated: bool = False
    configure_seconds: float = 0
    threads: int = 0
    """Those that native code on the host was given."""
    turns: int = 1
    """How often it ran in this time, as in a loop."""
    array: ArrayTime | None = None
    """The parts of a simulated time."""
    overlap: float = 0
    """How long before the end of all earlier launches it starts, as it can on another stream."""

    @property
    def duration(self) -> float:
        return self.configure_seconds + self.seconds


def starts_of(timings: Sequence[Timing]) -> list[float]:
    """When each starts, on a timeline on which measured and simulated times stand side by side."""
    starts, horizon = list[float](), 0.0
    for timing in timings:
        starts.append(max(horizon - timing.overlap, 0))
        horizon = max(horizon, starts[-1] + timing.duration)
    return starts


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
    def of(timings: Sequence[Timing]) -> "KernelTime":
        first = timings[0].launch
        return KernelTime(
            *(first.kernel, first.device, first.tier, timings[0].simulated),
            sum(timing.seconds for timing in timings),
            sum(timing.launch.operations * timing.turns for timing in timings),
            sum(timing.launch.bytes * timing.turns for timing in timings),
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
    """One run. Measured and simulated times are kept apart."""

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
        return sum(timing.seconds for timing in self.timings if not timing.simulated)

    @property
    def simulated_seconds(self) -> float:
        return sum(timing.seconds for timing in self.timings if timing.simulated)

    @property
    def elapsed_seconds(self) -> float:
        """The length of the timeline, on which streams overlap. On a cluster it is simulated."""
        pairs = zip(starts_of(self.timings), self.timings, strict=True)
        return max((start + timing.duration for start, timing in pairs), default=0)

    @property
    def simulated_configure_seconds(self) -> float:
        return sum(timing.configure_seconds for timing in self.timings)


@dataclass(frozen=True)
class OutputError:
    """`error` is relative, in the root of mean squares. Cosines are of rows of the last axis."""

    name: str
    error: float
    max_error: float
    mean_cosine: float
    least_cosine: float


@dataclass(frozen=True)
class LayerError:
    """The relative error of a node's own result, if its input is exact."""

    name: str
    precision: str
    error: float


@dataclass(frozen=True)
class Accuracy:
    """What a precision costs on so many `samples`. The layers that err most come first."""

    samples: int
    outputs: Sequence[OutputError]
    layers: Sequence[LayerError]


@dataclass(frozen=True)
class Report:
    """The facts of a compile, for one set of input shapes."""

    target: str
    precision: str
    dims: dict[str, int]
    compile_seconds: float
    launches: Sequence[Launch]
    arena_bytes: int
    weight_bytes: int
    accuracy: Accuracy | None = None

    @property
    def kernels(self) -> int:
        """Distinct kernels; identical ones are compiled once."""
        return len({launch.kernel for launch in self.launches})
