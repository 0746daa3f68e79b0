"""A model as it is compiled for one set of input shapes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from ...dialects.program.signature import Port
from ...support.tensors.elements import Array
from .archive import Contents
from .report import Launch, Report, Timing


class Runnable(Protocol):
    @property
    def launches(self) -> Sequence[Launch]: ...

    @property
    def arena_bytes(self) -> int: ...

    @property
    def weight_bytes(self) -> int: ...

    def run(
        self, inputs: Sequence[Array], timed: bool = False, sizes: Mapping[str, int] | None = None
    ) -> tuple[list[Array], list[Timing]]: ...


@dataclass(frozen=True)
class Program:
    """A model compiled for one set of input shapes."""

    runnable: Runnable
    outputs: Sequence[Port]
    report: Report
    contents: Callable[[], Contents]
    """Gathers what a file holds of it."""
    appended: int = 0
    """How many positions a run appends to the model's state."""

    def run(self, inputs: Sequence[Array], timed: bool = False) -> tuple[list[Array], list[Timing]]:
        return self.runnable.run(inputs, timed)


class Specialized(Protocol):
    """A program, or a chain of them."""

    @property
    def outputs(self) -> Sequence[Port]: ...

    @property
    def report(self) -> Report: ...

    @property
    def contents(self) -> Callable[[], Contents]: ...

    @property
    def appended(self) -> int: ...

    def run(
        self, inputs: Sequence[Array], timed: bool = False
    ) -> tuple[list[Array], list[Timing]]: ...
