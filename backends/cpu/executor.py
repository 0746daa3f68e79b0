"""Runs native kernels, with helper threads."""

import functools
import os
import time
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
from xdsl.dialects import func

from ...lowering.tile_to_llvm import team as layout
from ...support.devices.cpu import MAX_THREADS
from ...support.elements import Array, aligned_bytes
from ...support.errors import TegulaError
from ..runtime.plan import Frame, Step
from ..runtime.report import Timing
from .native import NativeKernels


@functools.cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a fork's child has none of its parent's threads."""
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="tegula")


class CpuExecutor:
    def __init__(self, kernels: Sequence[func.FuncOp], threads: int) -> None:
        self._kernels = NativeKernels(kernels)
        self._threads = threads

    def _serve(self, team: Array) -> None:
        """Holds on to the team and the code for as long as a helper is in them."""
        self._kernels.serve(team.ctypes.data)

    @contextmanager
    def _team(self) -> Generator[int | None]:
        """Helpers spin in native code for the length of this block, and sleep outside it."""
        if self._threads == 1:
            yield None
            return
        team = aligned_bytes(layout.TEAM_BYTES).view(np.int64)
        team.fill(0)
        team[layout.THREADS // team.itemsize] = self._threads
        try:
            for _ in range(self._threads - 1):
                _helpers(os.getpid()).submit(self._serve, team)
            yield team.ctypes.data
        finally:
            team[layout.DISMISSED // team.itemsize] = 1

    def run(self, steps: Sequence[Step], frame: Frame) -> list[Timing]:
        clock = [time.perf_counter()]
        with self._team() as team:
            for step in steps:
                try:
                    self._kernels.call(step.kernel, [frame.addresses[n] for n in step.slots], team)
                except TegulaError as error:  # A kernel is shared, but its launch has one origin.
                    raise TegulaError(error.message, step.launch.origin or error.place) from None
                clock.append(time.perf_counter())
        return [Timing(step.launch, clock[n + 1] - clock[n]) for n, step in enumerate(steps)]
