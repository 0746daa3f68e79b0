"""Chooses one overlay for many kernels, as plain maths."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ....dialects.program.npu_overlay import Overlay

_SIZES = "row_bytes", "column_bytes", "result_bytes", "result_depth", "product_tile"


class Demand(NamedTuple):
    """A kernel: the overlays that suit it, and its time on any. It never takes over `otherwise`."""

    proposed: Sequence[Overlay]
    seconds: Callable[[Overlay], float]
    launches: int
    otherwise: float

    def total(self, overlay: Overlay) -> float:
        return self.launches * min(self.seconds(overlay), self.otherwise)


def best_overlay(demands: Iterable[Demand]) -> Overlay:
    """The best of those proposed, and then whatever size of another improves it, until none does.

    An overlay is given up as soon as it is too slow even if the remaining kernels take no longer
    than on those that they propose.
    """
    least = [(min(map(x.total, x.proposed)), x) for x in demands if x.proposed]
    least.sort(key=lambda each: -each[0])
    proposed = list(dict.fromkeys(overlay for _, x in least for overlay in x.proposed))
    best, excess, tried = Overlay(), math.inf, set[Overlay]()

    def consider(overlay: Overlay) -> None:
        nonlocal best, excess
        tried.add(overlay)
        own = 0.0
        for seconds, demand in least:
            if (own := own + demand.total(overlay) - seconds) >= excess:
                return
        best, excess = overlay, own

    def neighbours() -> Iterable[Overlay]:
        changes = ({name: getattr(other, name)} for name in _SIZES for other in proposed)
        return (dataclasses.replace(best, **change) for change in changes)

    for overlay in proposed:
        consider(overlay)
    while untried := next((x for x in neighbours() if x not in tried), None):
        consider(untried)
    return best
