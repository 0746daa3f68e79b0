"""Which steps of a run are worth moving to the array, as plain maths.

A design stays loaded from one step to the next and from one run to the next. So a step's cost
depends on those around it, and a model with a single configuration pays for it only once.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from ....support.units import duration


@dataclass(frozen=True)
class Option:
    """One step's estimated seconds. If it must run on the array, `host` is infinite.

    `array` includes the dispatch. `transfer` is the host's time to hand over data and take it back.
    """

    host: float
    array: float
    transfer: float
    configuration: Hashable

    def why_not(self, npu: str, load_seconds: float) -> str:
        parts = (
            f"{duration(self.array)} with the dispatch and {duration(self.transfer)} to transfer"
        )
        if self.array + self.transfer < self.host:
            parts += f", besides {duration(load_seconds)} for each change of configuration"
        return f"it takes an estimated {duration(self.host)} there, and on {npu} {parts}"


def worth_moving(options: Sequence[Option], load_seconds: float) -> list[bool]:
    """The choice that makes one of many runs shortest."""
    useful = [x.configuration for x in options if x.array + x.transfer < x.host]
    rounds = (_shortest(options, first, load_seconds) for first in dict.fromkeys(useful))
    _, moved = min(rounds, default=(0, 0))
    return [bool(moved >> step & 1) for step in range(len(options))]


def _shortest(options: Sequence[Option], first: Hashable, load: float) -> tuple[float, int]:
    """Of the runs that begin and end with `first` loaded: its seconds, and a bit for each move."""
    best: dict[Hashable, tuple[float, int]] = {first: (0, 0)}

    def arriving_at(wanted: Hashable) -> tuple[float, int]:
        runs = best.items()
        return min((spent if x == wanted else spent + load, moved) for x, (spent, moved) in runs)

    for step, option in enumerate(options):
        spent, moved = arriving_at(own := option.configuration)
        moving = spent + option.array + option.transfer, moved | 1 << step
        best = {x: (spent + option.host, moved) for x, (spent, moved) in best.items()}
        best[own] = min(moving, best.get(own, moving))
    return arriving_at(first)
