"""The executors for steps that run in Python: functions of arrays, branches and loops."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...dialects.program.exchanges import exchange
from ...support.tensors.elements import Array
from .plan import Routine, RunFrame, Step
from .report import Timing


@dataclass(frozen=True, eq=False)
class PythonExecutor:
    kernels: Sequence[Callable[[Sequence[Array]], None]]

    def run(self, steps: Sequence[Step], frame: RunFrame) -> list[Timing]:
        timings: list[Timing] = []
        for step in steps:
            start = time.perf_counter()
            self.kernels[step.kernel]([frame.arrays[slot] for slot in step.slots])
            timings.append(Timing(step.launch, time.perf_counter() - start))
        return timings


def _copy(arrays: Sequence[Array]) -> None:
    source, destination = arrays
    destination[...] = source


COPIER, EXCHANGER = PythonExecutor([_copy]), PythonExecutor([exchange])
UNLINKED = PythonExecutor([])
"""Of a send or a receive, which the routine of a cluster carries out itself."""


@dataclass(frozen=True, eq=False)
class Branch:
    """Each executes one step, whose only slot is the condition. So does a `Loop`."""

    then: Routine
    otherwise: Routine

    def run(self, steps: Sequence[Step], frame: RunFrame) -> list[Timing]:
        return (self.then if frame.arrays[steps[0].slots[0]] else self.otherwise)(frame)


@dataclass(frozen=True, eq=False)
class Loop:
    body: Routine

    def run(self, steps: Sequence[Step], frame: RunFrame) -> list[Timing]:
        """Each launch has one timing, for all iterations."""
        totals: dict[int, Timing] = {}
        while frame.arrays[steps[0].slots[0]]:
            for timing in self.body(frame):
                if (total := totals.setdefault(id(timing.launch), timing)) is not timing:
                    total.seconds += timing.seconds
                    total.overlap += timing.overlap
                    total.iterations += timing.iterations
                    total.configure_seconds += timing.configure_seconds
        return list(totals.values())
