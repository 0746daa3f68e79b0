"""Runs native kernels, with helper threads."""

import functools
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from xdsl.dialects import func

from ...lowering.tile_to_llvm import team as layout
from ...support.devices.cpu import MAX_THREADS, Cpu
from ...support.elements import Array, address_of, aligned_bytes
from ...support.errors import TegulaError
from ..runtime.plan import Frame, Step
from ..runtime.report import Timing
from .native import NativeKernels


@functools.cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a fork's child has none of its parent's threads."""
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="tegula")


class CpuExecutor:
    def __init__(self, kernels: Sequence[func.FuncOp], cpu: Cpu, threads: int) -> None:
        self._kernels = NativeKernels(kernels, cpu)
        self._threads = threads

    def _serve(self, team: Array) -> None:
        """Holds on to the team and the code for as long as a helper is in them."""
        self._kernels.serve(address_of(team))

    def _gather(self) -> Array | None:
        """A team of helpers, who spin in native code until it is dismissed, and then sleep."""
        if self._threads == 1:
            return None
        team = aligned_bytes(layout.TEAM_BYTES).view(np.int64)
        team.fill(0)
        team[layout.THREADS // team.itemsize] = self._threads
        for _ in range(self._threads - 1):
            _helpers(os.getpid()).submit(self._serve, team)
        return team

    def call(self, kernel: int, addresses: Sequence[int]) -> None:
        team = self._gather()
        try:
            self._kernels.call(kernel, addresses, None if team is None else address_of(team))
        finally:
            _dismiss(team)

    def run(self, steps: Sequence[Step], frame: Frame) -> list[Timing]:
        timings: list[Timing] = []
        team, start = self._gather(), time.perf_counter()
        try:
            address = None if team is None else address_of(team)
            for step in steps:
                try:
                    self._kernels.call(
                        step.kernel, [frame.addresses[n] for n in step.slots], address
                    )
                except TegulaError as error:  # A kernel is shared, but its launch has one origin.
                    raise TegulaError(error.message, step.launch.origin or error.place) from None
                previous, start = start, time.perf_counter()
                timings.append(Timing(step.launch, start - previous))
        finally:
            _dismiss(team)
        return timings


def _dismiss(team: Array | None) -> None:
    if team is not None:
        team[layout.DISMISSED // team.itemsize] = 1
