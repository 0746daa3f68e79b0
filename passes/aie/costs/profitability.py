"""Which steps of a model are worth moving to the array, as plain maths.

Consecutive steps on an overlay share one dispatch, and their intermediates are never transferred.
A design stays loaded from one step to the next and from one run to the next. So a step's cost
depends on those around it, and a model with a single configuration pays for it only once.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ....support.devices.npu import Npu
from ....support.maths.alternation import fewest_alternations
from ....support.units import duration


@dataclass(frozen=True)
class Option:
    """One step's estimated seconds. They are infinite where it may not run.

    `array` has no dispatch and no transfer. A step that is `alone` shares no dispatch.
    """

    host: float
    array: float = math.inf
    configuration: Hashable = None
    alone: bool = False
    is_product: bool = False


class PassedValue(NamedTuple):
    """A value, and the host's time to hand it to the array or to take it back."""

    seconds: float
    writer: int | None
    """None for an input."""
    readers: Collection[int]
    is_output: bool = False


class _PlacedRun(NamedTuple):
    """The seconds of a run, and the positions of each dispatch's steps."""

    seconds: float
    dispatches: tuple[range, ...] = ()

    def delayed(self, seconds: float) -> "_PlacedRun":
        return _PlacedRun(self.seconds + seconds, self.dispatches)


def _side(option: Option) -> bool | None:
    """A step with a dispatch of its own parts an overlay's steps, as one on the host does."""
    if option.array == math.inf or option.alone:
        return False
    return True if option.is_product or option.host == math.inf else None


class PlacedSteps:
    """The placement of steps that makes one of many runs shortest. A tie goes to the array.

    `after` has, for each step, the earlier ones that it needs. They are taken to run in the order
    in which work passes least often between the host and the array.
    """

    def __init__(
        self,
        options: Sequence[Option],
        after: Sequence[Collection[int]],
        values: Sequence[PassedValue],
        npu: Npu,
    ) -> None:
        self._options, self._values, self._npu = options, values, npu
        self._order = fewest_alternations(list(map(_side, options)), after)
        used = list(dict.fromkeys(x.configuration for x in options if x.array < math.inf))
        on_host = _PlacedRun(sum(x.host for x in options))
        rounds = [self._shortest(first, used) for first in used]
        self.seconds, dispatches = min([*rounds, on_host], key=lambda each: each.seconds)
        self.moved = {self._order[position] for each in dispatches for position in each}

    def why_not(self, step: int) -> str:
        own, timing = self._options[step], self._npu.timing
        transfer = sum(x.seconds for x in self._values if step == x.writer or step in x.readers)
        array = own.array + timing.dispatch_seconds
        parts = f"{duration(array)} with the dispatch and {duration(transfer)} to transfer"
        if array + transfer < own.host:
            parts += (
                f", besides {duration(timing.configure_seconds)} for each change of configuration"
            )
        return f"it takes an estimated {duration(own.host)} there, and on {self._npu.name} {parts}"

    def _transfers(self) -> dict[int, list[tuple[slice, float]]]:
        """What a dispatch pays more once it reaches a position, by where it has begun."""
        changes = defaultdict[int, list[tuple[slice, float]]](list)
        position = {step: n for n, step in enumerate(self._order)}
        for seconds, writer, readers, is_output in self._values:
            last = written = -1 if writer is None else position[writer]
            for reader in sorted(position[step] for step in readers if step != writer):
                changes[reader].append((slice(last + 1, None), seconds))
                last = reader
            if writer is not None:
                changes[written].append((slice(None), seconds))
                if not is_output:  # It is not taken back if all its readers are in the dispatch.
                    changes[last].append((slice(written + 1), -seconds))
        return changes

    def _shortest(self, first: Hashable, configurations: Sequence[Hashable]) -> _PlacedRun:
        """Of the runs that begin and end with `first` loaded."""
        best = {x: _PlacedRun(0 if x == first else math.inf) for x in configurations}
        options, timing = [self._options[step] for step in self._order], self._npu.timing

        def arriving_at(wanted: Hashable) -> _PlacedRun:
            loaded = (
                own if x == wanted else own.delayed(timing.configure_seconds)
                for x, own in best.items()
            )
            return min(loaded, key=lambda each: each.seconds)

        # For each position, the run whose last dispatch begins there and is still going on.
        before, going_on = list[_PlacedRun](), np.zeros(len(options))
        transfers, earliest = self._transfers(), 0
        for now, option in enumerate(options):
            previous = options[now - 1]
            if option.alone or previous.alone or option.configuration != previous.configuration:
                earliest = now
            before.append(arriving_at(option.configuration))
            going_on[now] = before[now].seconds + timing.dispatch_seconds
            going_on[: now + 1] += option.array
            for starts, seconds in transfers[now]:
                going_on[: now + 1][starts] += seconds
            best = {x: own.delayed(option.host) for x, own in best.items()}
            start = earliest + int(going_on[earliest : now + 1].argmin())
            if option.array < math.inf and going_on[start] <= best[option.configuration].seconds:
                dispatches = *before[start].dispatches, range(start, now + 1)
                best[option.configuration] = _PlacedRun(float(going_on[start]), dispatches)
        return arriving_at(first)
