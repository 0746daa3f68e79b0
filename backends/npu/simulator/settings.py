"""How a design is to be simulated."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..cpp.sources import CppSource


@dataclass(frozen=True)
class Settings:
    timing_only: bool = False
    """No data moves, in equal time."""
    records: bool = False
    """Each process keeps its spans of time, and not only their totals."""
    checks: bool = False
    """Look for hazards that this run's timing hides, and for reads of memory never written."""
    jitter: int | None = None
    """The seed of random changes to how long everything takes."""
    is_lucky: bool = False
    """Of all timings that jitter could give, take the one that empties task queues soonest."""
    kernels: Mapping[str, Callable[..., Any]] = field(default_factory=dict[str, Callable[..., Any]])
    """Stand-ins for external functions, by name."""
    sources: Sequence[CppSource] = ()
    """The C++ files that define the others."""
    defines: Mapping[str, str] = field(default_factory=dict[str, str])
    stubs: bool = False
    """An external function without a stand-in does nothing, and what it writes is unknown."""

    @property
    def skips_data(self) -> bool:
        """Whether some may be unknown."""
        return self.timing_only or self.stubs
