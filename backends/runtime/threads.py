"""Runs native kernels, with helper threads."""

import functools
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ...support import calling as layout
from ...support.devices.cpu import MAX_THREADS
from ...support.elements import Array, address_of, aligned_bytes
from ...support.errors import TegulaError
from .objects import LinkedCode, ObjectCode
from .plan import Frame, Step
from .report import Timing


@functools.cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a fork's child has none of its parent's threads."""
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="tegula")


class CpuExecutor:
    """Code for another machine is refused only when it is run, since it may be meant for a file."""

    def __init__(self, code: ObjectCode, threads: int) -> None:
        self.code, self._threads = code, threads
        self._linked = None if code.exports.cpu.why_not_here() else LinkedCode(code)

    def linked(self) -> LinkedCode:
        return self._linked or LinkedCode(self.code)  # Which says why it cannot run.

    def _serve(self, team: Array) -> None:
        """Holds on to the team and the code for as long as a helper is in them."""
        self.linked().serve(address_of(team))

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
        code, team = self.linked(), self._gather()
        try:
            code.call(kernel, addresses, None if team is None else address_of(team))
        finally:
            _dismiss(team)

    def run(self, steps: Sequence[Step], frame: Frame) -> list[Timing]:
        timings: list[Timing] = []
        code, team, start = self.linked(), self._gather(), time.perf_counter()
        try:
            address = None if team is None else address_of(team)
            for step in steps:
                try:
                    code.call(step.kernel, [frame.addresses[n] for n in step.slots], address)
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
