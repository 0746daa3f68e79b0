"""The data that the page's script draws a run's timeline from. Its size is bounded."""

import base64
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...backends.npu.simulator import Unit
from ...backends.npu.simulator.accounts import Period
from ...backends.npu.simulator.critical_path import Culprit, Stretch
from ...backends.npu.simulator.engine.events import (
    BUSY,
    COMMAND_TIME,
    COMPUTE,
    DRAM_TIME,
    RECONFIGURATION,
    STARTUP,
    STREAM,
)
from ...backends.npu.simulator.movement.dma import DRAM
from ...support.maths.shapes import ceil_div
from ...support.tensors.elements import Array
from .blame import culprit_text, roots_text, state_text

MOST_SPANS = 600_000  # On a page, which then has 1 or 2 MB.
_OUTER_SHARE = 0.7
_BUSY_PARTS = {"core": COMPUTE, "channel": STREAM, "sequence": COMMAND_TIME}
_OWN_PARTS = {DRAM: DRAM_TIME, "restart": STARTUP, RECONFIGURATION: RECONFIGURATION}


class SpanLabel(NamedTuple):
    """`part` gives the colour, which is pale for a wait. Idle time has none."""

    state: str
    root: str
    part: str
    is_wait: bool


@dataclass(frozen=True)
class TimelineLane:
    """Spans without gaps from cycle 0: where each ends, and the number of its label.

    In each `grain` of cycles, unless that is 0, the spans are only totals and in no order.
    """

    ends: Array
    labels: Array
    grain: int = 0

    def coarsened(self, most: int, states: Sequence[str]) -> "TimelineLane":
        """With one span for each state in a grain, under the label that has most of its time."""
        if len(self.ends) <= most:
            return self
        by_state: dict[str, list[int]] = {}
        for label in map(int, np.unique(self.labels)):
            by_state.setdefault(states[label], []).append(label)
        last, edges = int(self.ends[-1]), np.concatenate([[0], self.ends])
        grain = ceil_div(last, max(most // len(by_state), 1))
        grid, lengths = np.append(np.arange(0, last, grain), last), np.diff(edges)

        def cycles_of(label: int) -> Array:
            so_far = np.concatenate([[0], np.cumsum(lengths * (self.labels == label))])
            return np.diff(np.interp(grid, edges, so_far))

        tables = [(np.array(own), np.array(list(map(cycles_of, own)))) for own in by_state.values()]
        totals = np.stack([cycles.sum(0) for _, cycles in tables], 1)
        labels = np.stack([own[cycles.argmax(0)] for own, cycles in tables], 1)
        return _lane(np.cumsum(totals), labels.ravel(), grain)


def _lane(
    ends: Sequence[float] | Array, labels: Sequence[int] | Array, grain: int = 0
) -> TimelineLane:
    """In whole cycles, without empty spans, and with like neighbours as one."""
    whole = np.rint(ends).astype(np.int64)
    kept = np.diff(np.maximum(whole, 0), prepend=0) > 0
    whole, numbers = whole[kept], np.asarray(labels, np.int64)[kept]
    kept = np.diff(numbers, append=-1) != 0
    return TimelineLane(whole[kept], numbers[kept], grain)


def _label(kind: str, cause: str, root: Culprit | None) -> SpanLabel:
    if part := _BUSY_PARTS[kind] if cause == BUSY else _OWN_PARTS.get(cause):
        return SpanLabel(state_text(cause), "", part, False)
    part = "" if cause == "idle" else root.part if root else "other"
    return SpanLabel(state_text(cause), culprit_text(root) if root else "", part, True)


def _without_gaps(spans: Sequence[Period]) -> Iterator[Period]:
    """A unit has no spans while a design that does not use it is loaded."""
    end = 0.0
    for span in spans:
        if span.start >= end + 1:
            yield Period(end, span.start, "idle", None)
        yield span
        end = span.end


def _allowance(counts: Sequence[int], total: int) -> int:
    """The most spans for a lane, if those with fewer leave their share to the others."""
    for done, count in enumerate(sorted(counts)):
        if count > (share := total // (len(counts) - done)):
            return share
        total -= count
    return max(counts, default=0)


def _within_limit(
    lanes: Sequence[TimelineLane], headings: Sequence[Mapping[str, Any]], states: Sequence[str]
) -> list[TimelineLane]:
    """The channels inside the array, which few look at, give up their detail first."""
    limited, left = list(lanes), MOST_SPANS
    for is_inner, share in (False, _OUTER_SHARE), (True, 1):
        own = [n for n, heading in enumerate(headings) if heading["isInner"] == is_inner]
        most = _allowance([len(lanes[n].ends) for n in own], int(left * share))
        for n in own:
            limited[n] = lanes[n].coarsened(most, states)
            left -= len(limited[n].ends)
    return limited


def _heading(unit: Unit) -> dict[str, Any]:
    is_inner = unit.kind == "channel" and not (unit.tile and unit.tile.kind == "shim")
    return {
        "name": unit.name,
        "fifo": unit.fifo or "",
        "isInner": is_inner,
        "totals": roots_text(unit),
        "waits": unit.waits and unit.waits.what,
    }


def timeline_data(units: Sequence[Unit], path: Sequence[Stretch]) -> dict[str, Any]:
    """`spans` is deflated: for each lane its spans' lengths and then their labels, as uint32."""
    numbers: dict[SpanLabel, int] = {}

    def number_of(label: SpanLabel) -> int:
        return numbers.setdefault(label, len(numbers))

    headings, lanes = list[dict[str, Any]](), list[TimelineLane]()
    if path:
        culprits = dict.fromkeys(stretch.culprit for stretch in path)
        on_path = {x: number_of(SpanLabel(culprit_text(x), "", x.part, False)) for x in culprits}
        headings.append({"name": "the critical path", "fifo": "", "isInner": False, "totals": []})
        lanes.append(_lane([x.end for x in path], [on_path[x.culprit] for x in path]))
    for unit in units:
        spans = list(_without_gaps(unit.spans))
        keys = [(span.cause, span.root) for span in spans]
        own = {key: number_of(_label(unit.kind, *key)) for key in dict.fromkeys(keys)}
        headings.append(_heading(unit))
        lanes.append(_lane([span.end for span in spans], [own[key] for key in keys]))
    lanes = _within_limit(lanes, headings, [label.state for label in numbers])
    words = np.concatenate(
        [x for lane in lanes for x in (np.diff(lane.ends, prepend=0), lane.labels)]
    )
    return {
        "labels": list(numbers),
        "lanes": [
            heading | {"count": len(lane.ends), "grain": lane.grain}
            for heading, lane in zip(headings, lanes, strict=True)
        ],
        "spans": base64.b64encode(zlib.compress(words.astype("<u4").tobytes())).decode(),
    }
