"""What a compile produced, and how long a run took."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...support.elements import Array


@dataclass(frozen=True)
class Launch:
    """One kernel's turn in a run.

    Tier 1 is NumPy, tier 2 a portable kernel with the generic schedule, and tier 3 a back end's own
    schedule. `device` is `reference`, `cpu` or a simulated NPU. `origin` is a line or a node.
    """

    kernel: str
    operators: tuple[str, ...]
    device: str
    tier: int
    origin: str | None
    instructions: tuple[str, ...] = ()


@dataclass(slots=True)  # Not frozen, which would cost a microsecond for each launch.
class Timing:
    """The time of one launch: measured on the host, or else simulated.

    `configure_seconds` is the simulated time, besides `seconds`, to load the launch's design first.
    """

    launch: Launch
    seconds: float
    simulated: bool = False
    configure_seconds: float = 0


@dataclass(frozen=True)
class Profile:
    """One run. Measured and simulated times are kept apart."""

    outputs: dict[str, Array]
    timings: Sequence[Timing]

    @property
    def host_seconds(self) -> float:
        return sum(timing.seconds for timing in self.timings if not timing.simulated)

    @property
    def simulated_seconds(self) -> float:
        return sum(timing.seconds for timing in self.timings if timing.simulated)

    @property
    def simulated_configure_seconds(self) -> float:
        return sum(timing.configure_seconds for timing in self.timings)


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

    @property
    def kernels(self) -> int:
        """Distinct kernels; identical ones are compiled once."""
        return len({launch.kernel for launch in self.launches})
