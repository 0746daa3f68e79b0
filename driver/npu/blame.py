"""What a run's critical path says: whose time it is, and what keeps work from overlapping."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from ...backends.npu.simulator.critical_path import CriticalPath, Stretch, cycles_by_culprit
from ...backends.npu.simulator.engine.events import COMMAND_TIME, DISPATCH, STARTUP

_LEAST_SAVING = 0.02
_BOUND_OF = {COMMAND_TIME: DISPATCH, STARTUP: DISPATCH}


@dataclass(frozen=True)
class Serialisation:
    """The critical path waits `count` times for `cause`: room in a FIFO of `depth`, or a token.

    `saving` estimates the share of the time that would go if the work between those overlapped.
    """

    cause: str
    depth: int | None
    count: int
    saving: float


@dataclass(frozen=True)
class Blame:
    """The run's time along its critical path, in shares that add up to 1, the largest first.

    Making a part a little faster shortens the run in proportion to its share, unless another path
    is just as long.
    """

    parts: dict[str, float]
    """`compute`, `dram`, `stream`, a channel's `startup`, the sequence's `commands`, the host's
    `dispatch`, and `reconfiguration`."""
    subjects: dict[str, dict[str, float]]
    """For each part, the shares of its cores, FIFOs or channels."""
    serialisations: list[Serialisation]
    single_buffered: list[str]
    """The FIFOs of depth 1. One that is off the path may be on it once another is deeper."""
    stretches: list[Stretch] = field(repr=False)

    @staticmethod
    def of(path: CriticalPath, busiest: float) -> "Blame":
        """`busiest` is the share of the time that the array's busiest resource works."""
        cycles = cycles_by_culprit(path.stretches)
        total, subjects = sum(cycles.values()), dict[str, dict[str, float]]()
        for (part, subject), count in sorted(cycles.items(), key=lambda item: -item[1]):
            subjects.setdefault(part, {})[subject] = count / total
        parts = _largest_first({part: sum(own.values()) for part, own in subjects.items()})
        slack = 1 - busiest - parts.get(DISPATCH, 0)
        found = [x for x in _serialisations(path, slack) if x.saving >= _LEAST_SAVING]
        found.sort(key=lambda x: (-round(x.saving, 2), x.depth or 0))
        return Blame(parts, subjects, found, path.single_buffered, path.stretches)

    @property
    def bound(self) -> str:
        """The largest part. Commands and the start of channels count as dispatch."""
        shares = defaultdict[str, float](float)
        for part, share in self.parts.items():
            shares[_BOUND_OF.get(part, part)] += share
        return max(shares, key=shares.__getitem__, default=DISPATCH)

    @property
    def bounding_parts(self) -> list[str]:
        """The largest part if it counts towards `bound`, or else all those that do."""
        own = [part for part in self.parts if _BOUND_OF.get(part, part) == self.bound]
        return own[:1] if own[:1] == list(self.parts)[:1] else own


def _largest_first(shares: Mapping[str, float]) -> dict[str, float]:
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


def _serialisations(path: CriticalPath, slack: float) -> Iterator[Serialisation]:
    """With overlap, the time from the first wait to the last would be that of the slowest stage.

    Channels would then not run out of tasks, and so not start up again.
    """
    numbers: dict[str, int] = {}
    stages = np.array([numbers.setdefault(x.culprit.subject, len(numbers)) for x in path.stretches])
    ends = np.array([stretch.end for stretch in path.stretches])
    cycles = np.diff(ends, prepend=0)
    lasting = cycles * np.array([x.culprit.part != STARTUP for x in path.stretches])
    for (cause, depth), times in path.feedback.items():
        first, last = np.searchsorted(ends, [times[0], times[-1]], "right")
        if first < last:
            slowest = np.bincount(stages[first:last], lasting[first:last]).max()
            saving = float((cycles[first:last].sum() - slowest) / ends[-1])
            yield Serialisation(cause, depth, len(times), min(saving, slack))
