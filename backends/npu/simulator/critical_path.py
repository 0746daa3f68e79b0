"""Critical paths: the chain of work that an event had to wait for.

An event is scheduled by the last of the things that it needs, so following each event to the one
that scheduled it leaves no gap and no slack. From the end of the sequence that chain explains the
run's time, and from the end of any wait it gives that wait's root cause.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from .engine.events import Condition, PathStep, Process, Work
from .engine.locks import Lock
from .movement.dma import Tokens

_STEPS_TO_FORK = 24  # Enough for a few hops of two objects. Unrelated paths meet only at the start.


class Culprit(NamedTuple):
    """A `part` of the machine, such as `dram`, and the FIFO, channel or core that it works for."""

    part: str
    subject: str


class Stretch(NamedTuple):
    """Cycles from the start of a dispatch."""

    start: float
    end: float
    culprit: Culprit


def cycles_by_culprit(stretches: Iterable[Stretch]) -> defaultdict[Culprit, float]:
    cycles = defaultdict[Culprit, float](float)
    for start, end, culprit in stretches:
        cycles[culprit] += end - start
    return cycles


class Feedback(NamedTuple):
    """A wait for earlier work to be over, not for data: for room in a FIFO, or for a token.

    `depth` is how many objects may be under way, and None for the sequence's tokens.
    """

    cause: str
    depth: int | None


@dataclass(frozen=True)
class CriticalPath:
    """Its `stretches` are in order, and add up to the run."""

    stretches: list[Stretch]
    feedback: dict[Feedback, list[float]]
    """The times at which it passes through each."""
    single_buffered: list[str]
    """The FIFOs, on the path or not, that carry several objects through one buffer."""


def _feedback(process: Process, condition: Condition) -> Feedback | None:
    if isinstance(condition, Tokens) and process.kind == "sequence":
        return Feedback(condition.cause, None)
    if not isinstance(condition, Lock):
        return None
    if role := condition.role:
        return Feedback(condition.cause, role.depth) if role.counts == "free" else None
    return Feedback(condition.cause, condition.op.initial) if condition.op.initial else None


def _single_buffered(locks: Iterable[Lock]) -> list[str]:
    roles = [lock.role for lock in locks if lock.role and lock.released > 1]
    return list(dict.fromkeys(f"@{role.fifo}" for role in roles if role.depth == 1))


def _culprit(fifos: Mapping[str, str], work: Work | None) -> Culprit:
    if work is None:
        return Culprit("other", "")
    process, part = work
    return Culprit(str(part), fifos.get(process.title, process.title))


def _fork(earlier: PathStep, later: PathStep) -> float:
    """The time of the last step that their paths share, or else of one far enough back."""
    since, left = earlier[0], _STEPS_TO_FORK
    while later is not earlier and left:
        if later[0] < earlier[0]:
            later, earlier = earlier, later
        if later[2] is None:
            break
        left -= later[0] <= since
        later = later[2]
    return max(earlier[0], later[0])


class PathReader:
    """For a dispatch that began at the cycle `start`. `fifos` has what channels carry, by title."""

    def __init__(self, start: float, fifos: Mapping[str, str]) -> None:
        self.start, self.fifos = start, fifos
        self._culprit = cache(partial(_culprit, fifos))

    def stretches(self, last: PathStep, since: float) -> list[Stretch]:
        """Those from `since` until the step `last`."""
        found: list[Stretch] = []
        (end, work, before), zero = last, self.start
        while before and end > since:
            if end > (start := before[0] if before[0] > since else since):
                found.append(Stretch(start - zero, end - zero, self._culprit(work)))
            end, work, before = before
        found.reverse()
        return found

    def wait(self, began: PathStep, ended: PathStep) -> list[Stretch]:
        """The time between two steps of one process, put down to what made it wait.

        That is the work that the later path has more of, since they forked. So a transfer that is
        merely the last hop of each object is not blamed for a producer that falls behind.
        """
        fork = _fork(began, ended)
        stretches = self.stretches(ended, fork)
        if fork >= began[0]:
            return stretches
        shared, excess = (
            cycles_by_culprit(self.stretches(began, fork)),
            list[tuple[float, Culprit]](),
        )
        for start, end, culprit in reversed(stretches):
            if (cycles := end - start - shared[culprit]) > 0:
                excess.append((cycles, culprit))
            shared[culprit] = max(-cycles, 0)
        time, total = began[0] - self.start, sum([cycles for cycles, _ in excess])
        return [
            Stretch(time, time := time + (ended[0] - began[0]) * cycles / total, culprit)
            for cycles, culprit in reversed(excess)
        ]

    def path_to(self, last: PathStep, locks: Iterable[Lock]) -> CriticalPath:
        feedback = defaultdict[Feedback, list[float]](list)
        time, work, before = last
        while before and time > self.start:
            if work and not isinstance(work[1], str) and (wait := _feedback(work[0], work[1])):
                feedback[wait].append(time - self.start)
            time, work, before = before
        times = {wait: own[::-1] for wait, own in feedback.items()}
        return CriticalPath(self.stretches(last, self.start), times, _single_buffered(locks))
