"""The executors for steps that run in Python: functions of arrays, branches and loops."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...dialects.program.exchanges import exchange
from ...support.errors import TegulaError
from ...support.tensors.elements import Array
from .frames import PlacedFrame, RunFrame
from .placement import MAX_RUN_BYTES
from .plan import Routine, Step
from .report import Timing


@dataclass(frozen=True, eq=False)
class PythonExecutor:
    """A kernel takes a list of arrays. If it `takes_sizes`, then also `sizes=`."""

    kernels: Sequence[Callable[..., None]]
    takes_sizes: bool = False

    def run(self, steps: Sequence[Step], frame: RunFrame) -> list[Timing]:
        timings: list[Timing] = []
        for step in steps:
            start = time.perf_counter()
            sizes = {"sizes": frame.sizes} if self.takes_sizes and frame.sizes else {}
            self.kernels[step.kernel]([frame.arrays[slot] for slot in step.slots], **sizes)
            timings.append(Timing(step.launch, time.perf_counter() - start))
        return timings


def _copy(arrays: Sequence[Array]) -> None:
    source, destination = arrays
    destination[...] = source


COPIER, EXCHANGER = PythonExecutor([_copy]), PythonExecutor([exchange])
UNLINKED = PythonExecutor([])
"""Of a send or a receive, which the routine of a cluster carries out itself."""


class _SizeBinder:
    """A step's only slot holds the value for its only size."""

    def run(self, steps: Sequence[Step], frame: RunFrame) -> list[Timing]:
        assert isinstance(frame, PlacedFrame)
        for step in steps:
            name, size = str(frame.slots[step.sizes[0]].where), int(frame.arrays[step.slots[0]])
            try:
                if not 0 <= size <= MAX_RUN_BYTES:
                    rule = f"from 0 to {MAX_RUN_BYTES}"
                    raise TegulaError(f"the size '{name}' must be {rule}, but the data give {size}")
                frame.bind(name, size)
            except TegulaError as error:
                error.place = error.place or step.launch.origin
                raise
        return []


BINDER = _SizeBinder()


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
                    if total.array and timing.array:
                        total.array += timing.array
        return list(totals.values())
