"""What a compile produced, and how long each launch took."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...dialects.program.precisions import LayerPrecision
from ...support.maths.stream_ordering import HOST
from .guards import GuardText

LINK = "link"  # The `device` of a time in which bytes move in a cluster.


@dataclass(frozen=True)
class Launch:
    """One call of a kernel in a run.

    Tier 1 is NumPy, tier 2 a portable kernel with the generic schedule, and tier 3 a back end's own
    schedule. `device` is `reference`, `cpu` or a back end's. `origin` is a line or a node,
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


@dataclass(frozen=True)
class ArrayLaunch(Launch):
    """One on an NPU. A dispatch runs one or several, whose `phase` counts from 0 in each."""

    phase: int = 0
    host_estimate: float | None = None
    """The seconds that placement expects of it on the host, at the typical sizes."""


@dataclass(frozen=True)
class ArrayTime:
    """The simulated seconds of a launch on an NPU, in parts that add up. `+` joins two.

    `compute` is the busiest core's, and `dram` the time that it then waits for data to come or go.
    `assumed` names the kinds of its work whose cycles no measurement backs.
    """

    compute: float = 0
    dram: float = 0
    dispatch: float = 0
    assumed: tuple[str, ...] = ()
    changes: str = ""
    """How the simulated NPU differs from the device of its name."""
    dispatches: int = 0
    """Those that begin with it."""
    path: Mapping[str, float] = field(default_factory=dict[str, float])
    """The same time along the critical path, by the part of the machine."""
    unbacked: Mapping[str, float] = field(default_factory=dict[str, float])
    """Of that, what no measurement backs: assumed work of the cores, and writes of short runs."""

    @property
    def seconds(self) -> float:
        return self.compute + self.dram + self.dispatch

    def __add__(self, other: "ArrayTime") -> "ArrayTime":
        return ArrayTime(
            self.compute + other.compute,
            self.dram + other.dram,
            self.dispatch + other.dispatch,
            tuple(dict.fromkeys(self.assumed + other.assumed)),
            self.changes or other.changes,
            self.dispatches + other.dispatches,
            dict(Counter(self.path) + Counter(other.path)),
            dict(Counter(self.unbacked) + Counter(other.unbacked)),
        )


@dataclass(slots=True)
class Timing:
    """The time of one launch: measured, or else simulated.

    `configure_seconds` is the simulated time, besides `seconds`, to load the launch's design first.
    """

    launch: Launch
    seconds: float
    simulated: bool = False
    configure_seconds: float = 0
    threads: int = 0
    """Those that native code on the host was given."""
    iterations: int = 1
    """How often it ran in this time, as in a loop."""
    array: ArrayTime | None = None
    """The parts of a simulated time."""
    overlap: float = 0
    """How long before the end of all earlier launches it starts, as it can on another stream."""
    on_device: bool = False
    """Whether it is the time of a device with memory of its own, by that device's clock."""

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
    """The facts of a compile. Bytes and operations are those at the `typical` sizes."""

    target: str
    precision: str
    dims: dict[str, int]
    compile_seconds: float
    launches: Sequence[Launch]
    arena_bytes: int
    weight_bytes: int
    accuracy: Accuracy | None = None
    typical: dict[str, int] = field(default_factory=dict[str, int])
    """Of each name that the program takes at any size. It is static in its `dims`."""
    guards: Sequence[GuardText] = ()
    why_static: Sequence[str] = ()
    """For those of its `dims` that were not asked for."""
    precisions: Sequence[LayerPrecision] = ()
    """What a lower precision gave each layer, and why."""
    device: str | None = None
    """The name of the device that has its kernels. None if it has none, or no such is here."""

    @property
    def kernels(self) -> int:
        """Distinct kernels; identical ones are compiled once."""
        return len({launch.kernel for launch in self.launches})
