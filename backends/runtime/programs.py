"""A model as it is compiled once: for some sizes of its named dimensions, or for all."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from ...dialects.program.signature import Port
from ...dialects.program.state import StateAccess
from ...support.python.lazy import cached_property
from ...support.sizes.guards import Guard
from ...support.tensors.elements import Array
from .archive import Contents
from .device_memory import DeviceMemory, Resident, on_host
from .frames import PLAIN, RunMode
from .guards import first_unmet
from .plan import Plan
from .report import Launch, Report, Timing


class Runnable(Protocol):
    @property
    def launches(self) -> Sequence[Launch]: ...

    @property
    def arena_bytes(self) -> int: ...

    @property
    def weight_bytes(self) -> int: ...

    def run(
        self, inputs: Sequence[Array], mode: RunMode = PLAIN, sizes: Mapping[str, int] | None = None
    ) -> tuple[list[Array], list[Timing]]: ...


@dataclass(frozen=True)
class Program:
    """It is static in the `dims` of its report, and general in the names that are `typical`."""

    runnable: Runnable
    outputs: Sequence[Port]
    report: Report
    contents: Callable[[], Contents]
    """Gathers what a file holds of it."""
    access: StateAccess = field(default_factory=StateAccess)
    latest: Callable[[], Report] | None = None
    """If it stands for a program for each value of some tensor: the report of the last run's."""

    @property
    def facts(self) -> Report:
        return self.latest() if self.latest else self.report

    @cached_property
    def guards(self) -> list[Guard]:
        return [text.parsed() for text in self.report.guards]

    @cached_property
    def assumed(self) -> list[Guard]:
        """The guards for which other sizes need another program, and are no error."""
        return [guard for guard in self.guards if not guard.message]

    def takes(self, sizes: Mapping[str, int]) -> bool:
        """Also if it is the program to refuse them."""
        if not self.report.dims.items() <= sizes.items():
            return False
        unmet = first_unmet(self.guards, sizes) if self.assumed else None
        return not unmet or bool(unmet.message)

    def run(
        self, inputs: Sequence[Array], mode: RunMode = PLAIN, sizes: Mapping[str, int] | None = None
    ) -> tuple[list[Array], list[Timing]]:
        """`sizes` are those of the inputs' shapes, if the caller has found them already."""
        return self.runnable.run(inputs, mode, sizes if self.report.typical else {})

    def homes(self) -> Mapping[int, DeviceMemory]:
        """The inputs that `run_resident` takes in a device's memory, by their positions."""
        return self.runnable.homes() if isinstance(self.runnable, Plan) else {}

    def run_resident(
        self, inputs: Sequence[Resident], mode: RunMode
    ) -> tuple[Sequence[Resident], list[Timing]]:
        """For a state: the outputs stay where the program leaves them."""
        if isinstance(self.runnable, Plan):
            return self.runnable.run_resident(inputs, mode, None if self.report.typical else {})
        return self.run(list(map(on_host, inputs)), mode)
