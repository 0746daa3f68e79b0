"""What the cores have computed in a dispatch, and how well its cycles are known."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .events import Process


@dataclass(frozen=True, eq=False)
class CallWork:
    """That of one call. `assumed` names the kinds whose cycles no measurement backs."""

    assumed: Sequence[str]
    multiply_adds: Mapping[str, int] = field(default_factory=dict[str, int])


class WorkDone(NamedTuple):
    multiply_adds: dict[str, int]
    """By matrix instruction."""
    assumed: tuple[str, ...]
    backed_cycles: dict[str, float]
    """By the core's title, those of its calls without assumptions."""


class WorkLog:
    def __init__(self) -> None:
        self.calls: dict[CallWork, int] = {}
        self._backed: dict[str, float] = {}

    def add(self, work: CallWork, process: Process, cycles: float = 0) -> None:
        self.calls[work] = self.calls.get(work, 0) + 1
        if not work.assumed:
            self._backed[process.title] = self._backed.get(process.title, 0) + cycles

    def take(self) -> WorkDone:
        """Since this was last asked."""
        calls, backed, total = self.calls, self._backed, Counter[str]()
        self.calls, self._backed = {}, {}
        for work, count in calls.items():
            total.update({name: count * each for name, each in work.multiply_adds.items()})
        kinds = dict.fromkeys(kind for work in calls for kind in work.assumed)
        return WorkDone(dict(+total), tuple(kinds), backed)
