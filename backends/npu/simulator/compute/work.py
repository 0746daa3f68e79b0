"""What the cores have computed in a dispatch, and how well its cycles are known."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..engine.events import Process


@dataclass(frozen=True, eq=False)
class CallWork:
    """That of one call. `assumed` names the kinds whose cycles no measurement backs."""

    assumed: Sequence[str]
    multiply_adds: Mapping[str, int] = field(default_factory=dict[str, int])
    assumed_share: float = 1
    """Of its cycles, if it has such kinds."""


class WorkLog:
    """Cores keep references to `calls` and `multiply_adds`."""

    def __init__(self) -> None:
        self.calls: dict[CallWork, int] = {}
        self.multiply_adds = Counter[str]()
        """Those of C++ kernels, which differ from call to call."""
        self.backed: dict[str, float] = {}
        """By the core's title, the cycles of its calls that rest on no assumption."""

    def add(self, work: CallWork, process: Process, cycles: float = 0) -> None:
        self.calls[work] = self.calls.get(work, 0) + 1
        backed = cycles * (1 - work.assumed_share) if work.assumed else cycles
        self.backed[process.title] = self.backed.get(process.title, 0) + backed

    def take_multiply_adds(self) -> dict[str, int]:
        """By matrix instruction, since this was last asked. It clears the whole log."""
        total = self.multiply_adds
        for work, count in self.calls.items():
            total.update({name: count * each for name, each in work.multiply_adds.items()})
        done = dict(+total)
        for table in self.calls, total, self.backed:
            table.clear()
        return done
