"""Divides the time of a dispatch among the kernels of a chain, and says what of it is assumed.

A phase ends when its last result is in DRAM. The next one has the time from then on, although its
first inputs may have come earlier. A sequence without phases is a single one.
"""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from xdsl.ir import Operation

from ....dialects.aie.sequence import MemcpyOp
from .compute.work import CallWork, WorkLog
from .critical_path import Culprit, PathReader, Stretch
from .engine.events import BUSY, COMPUTE, DRAM_TIME, Engine
from .movement.dma import Channel


@dataclass(frozen=True)
class PhaseAccount:
    """All times are cycles."""

    number: int
    cycles: float
    compute: float
    """Those of the busiest core."""
    path: dict[str, float]
    """Those of the critical path, by part."""
    guessed: dict[str, float]
    """Of those, the assumed work of the cores and the writes of short runs."""
    assumed: tuple[str, ...]
    """The kinds of the cores' work whose cycles no measurement backs."""


@dataclass(frozen=True)
class _Totals:
    """From the start of a dispatch until `time`. Cores and channels go by their titles."""

    time: float
    calls: Mapping[CallWork, int] = field(default_factory=dict[CallWork, int])
    work: Mapping[str, float] = field(default_factory=dict[str, float])
    """The cycles for which a core computed, or the least that a channel took to write DRAM."""
    backed: Mapping[str, float] = field(default_factory=dict[str, float])


class PhaseLog:
    """For the cores and channels of one design."""

    def __init__(self, engine: Engine, log: WorkLog) -> None:
        self._engine, self._log = engine, log
        self._ends: dict[int, _Totals] = {}

    def note_written(self, op: Operation) -> None:
        """The task that `op` started has written all of its data to DRAM."""
        if isinstance(op, MemcpyOp) and (phase := op.phase) is not None:
            self._ends[phase] = self._totals()

    def take(self, reader: PathReader, path: Sequence[Stretch]) -> list[PhaseAccount]:
        """Since the last time. It comes before the other accounts, which clear what it reads."""
        ends, self._ends = self._ends, {}
        ends[max(ends, default=0)] = self._totals()
        accounts, before = list[PhaseAccount](), _Totals(max(reader.start, self._engine.began))
        for number in sorted(ends):
            after = max(before, ends[number], key=lambda totals: totals.time)
            own = _between(path, before.time - reader.start, after.time - reader.start)
            accounts.append(self._account(number, before, after, own, reader.fifos))
            before = after
        return accounts

    def _totals(self) -> _Totals:
        now, work, backed = self._engine.now, dict[str, float](), dict(self._log.backed)
        for process in self._engine.processes:
            if process.kind == "core":
                ongoing = now - process.since if process.cause == BUSY else 0
                work[process.title] = process.cycles.get(BUSY, 0) + ongoing
            elif isinstance(process, Channel) and (strides := process.strides).write_cycles:
                work[process.title] = strides.write_cycles
                backed[process.title] = strides.write_cycles - strides.short_write_cycles
        return _Totals(now, dict(self._log.calls), work, backed)

    def _account(
        self,
        number: int,
        before: _Totals,
        after: _Totals,
        path: Mapping[Culprit, float],
        fifos: Mapping[str, str],
    ) -> PhaseAccount:
        calls = (call for call, count in after.calls.items() if count > before.calls.get(call, 0))
        assumed = tuple(dict.fromkeys(kind for call in calls for kind in call.assumed))
        work, backed = _since(before.work, after.work), _since(before.backed, after.backed)
        cores = {process.title for process in self._engine.processes if process.kind == "core"}
        unbacked: dict[Culprit, float] = {}
        for title, cycles in work.items():
            if cycles > 0 and (assumed or title not in cores):
                culprit = Culprit(COMPUTE if title in cores else DRAM_TIME, fifos.get(title, title))
                unbacked[culprit] = max(1 - backed.get(title, 0) / cycles, 0)
        parts, guessed = defaultdict[str, float](float), defaultdict[str, float](float)
        for culprit, cycles in path.items():
            parts[culprit.part] += cycles
            guessed[culprit.part] += cycles * unbacked.get(culprit, 0)
        compute = max((work.get(core, 0) for core in cores), default=0)
        cycles = after.time - before.time
        return PhaseAccount(number, cycles, compute, dict(parts), dict(guessed), assumed)


def _since(before: Mapping[str, float], after: Mapping[str, float]) -> dict[str, float]:
    return {title: total - before.get(title, 0) for title, total in after.items()}


def _between(path: Sequence[Stretch], start: float, end: float) -> dict[Culprit, float]:
    cycles = defaultdict[Culprit, float](float)
    first = bisect.bisect_right(path, start, key=lambda stretch: stretch.end)
    last = bisect.bisect_left(path, end, key=lambda stretch: stretch.start)
    for stretch in path[first:last]:
        cycles[stretch.culprit] += min(stretch.end, end) - max(stretch.start, start)
    return cycles
