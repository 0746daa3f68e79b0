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

from .dma import Tokens
from .events import Condition, PathStep, Process, Work
from .locks import Lock


class Culprit(NamedTuple):
    """A `part` of the machine, such as `dram`, and the FIFO, channel or core that it works for."""

    part: str
    subject: str


class Stretch(NamedTuple):
    """Cycles from the start of a dispatch."""

    start: float
    end: float
    culprit: Culprit


def cycles_by_culprit(stretches: Iterable[Stretch]) -> dict[Culprit, float]:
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


def _feedback(process: Process, condition: Condition) -> Feedback | None:
    if isinstance(condition, Tokens) and process.kind == "sequence":
        return Feedback(condition.cause, None)
    if not isinstance(condition, Lock):
        return None
    if role := condition.role:
        return Feedback(condition.cause, role.depth) if role.counts == "free" else None
    return Feedback(condition.cause, condition.op.initial) if condition.op.initial else None


def _culprit(fifos: Mapping[str, str], work: Work | None) -> Culprit:
    if work is None:
        return Culprit("other", "")
    process, part = work
    return Culprit(str(part), fifos.get(process.title, process.title))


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

    def path_to(self, last: PathStep) -> CriticalPath:
        feedback = defaultdict[Feedback, list[float]](list)
        time, work, before = last
        while before and time > self.start:
            if work and not isinstance(work[1], str) and (wait := _feedback(work[0], work[1])):
                feedback[wait].append(time - self.start)
            time, work, before = before
        times = {wait: own[::-1] for wait, own in feedback.items()}
        return CriticalPath(self.stretches(last, self.start), times)
