"""The executor for steps that are Python functions of arrays."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...support.elements import Array
from .plan import Frame, Step
from .report import Timing


@dataclass(frozen=True, eq=False)
class PythonExecutor:
    kernels: Sequence[Callable[[Sequence[Array]], None]]

    def run(self, steps: Sequence[Step], frame: Frame) -> list[Timing]:
        timings: list[Timing] = []
        for step in steps:
            start = time.perf_counter()
            self.kernels[step.kernel]([frame.arrays[slot] for slot in step.slots])
            timings.append(Timing(step.launch, time.perf_counter() - start))
        return timings


def _copy(arrays: Sequence[Array]) -> None:
    source, destination = arrays
    destination[...] = source


COPIER = PythonExecutor([_copy])
