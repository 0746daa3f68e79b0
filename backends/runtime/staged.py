"""Runs a model with graph breaks, which are where values decide some of its shapes."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NoReturn

from ...dialects.program.signature import Port
from ...support.errors import TegulaError
from ...support.python.locks import OnDemand
from ...support.tensors.elements import Array
from .model import MAX_ON_DEMAND
from .programs import Program
from .report import Report, Timing

_log = logging.getLogger("tegula")


@dataclass
class CompiledSubgraph:
    """A subgraph up to a graph break. `compile_next` gives the next, for the `deciding` values."""

    program: Program | None
    inputs: Sequence[str]
    deciding: Sequence[str] = ()
    compile_next: Callable[[Sequence[Array]], CompiledSubgraph] | None = None
    _known: OnDemand[tuple[bytes, ...], CompiledSubgraph] = field(
        default_factory=lambda: OnDemand(MAX_ON_DEMAND)
    )

    def following(self, values: Sequence[Array]) -> CompiledSubgraph:
        def compile() -> CompiledSubgraph:
            assert self.compile_next
            pairs = zip(self.deciding, values, strict=True)
            _log.info("compiling for %s", ", ".join(f"{n}={x.tolist()}" for n, x in pairs))
            return self.compile_next([value.copy() for value in values])

        return self._known.get(tuple(value.tobytes() for value in values), compile)


class StagedProgram:
    """Its report is that of the subgraphs which the latest run took."""

    appended = 0

    def __init__(
        self,
        first: CompiledSubgraph,
        inputs: Sequence[str],
        outputs: Sequence[Port],
        obstacle: TegulaError,
    ) -> None:
        self._obstacle = obstacle
        self.outputs, self._first, self._inputs = outputs, first, inputs
        self._latest = [first]

    @property
    def report(self) -> Report:
        reports = [link.program.report for link in self._latest if link.program]
        if not reports:
            raise TegulaError("nothing is compiled yet: values decide the shapes, so run the model")
        return dataclasses.replace(
            reports[0],
            compile_seconds=sum(report.compile_seconds for report in reports),
            launches=[launch for report in reports for launch in report.launches],
            arena_bytes=sum(report.arena_bytes for report in reports),
            weight_bytes=sum(report.weight_bytes for report in reports),
        )

    def contents(self) -> NoReturn:
        notes = [
            "a file holds only static shapes: make that value a constant of the model,",
            "or cut the model before this node, or compile it where it runs",
        ]
        cause = self._obstacle
        raise TegulaError(f"this model cannot be saved: {cause.message}", cause.place, notes)

    def run(self, inputs: Sequence[Array], timed: bool = False) -> tuple[list[Array], list[Timing]]:
        tensors, path = dict(zip(self._inputs, inputs, strict=True)), [self._first]
        timings: list[Timing] = []
        while True:
            link = path[-1]
            if program := link.program:
                results, own = program.run([tensors[name] for name in link.inputs], timed)
                tensors.update(zip((port.name for port in program.outputs), results, strict=True))
                timings += own
            if link.compile_next is None:
                self._latest = path
                return [tensors[port.name] for port in self.outputs], timings
            path.append(link.following([tensors[name] for name in link.deciding]))
