"""What the reports say of a run's critical path, and of the root causes of its waits."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...backends.npu.simulator import Unit
from ...backends.npu.simulator.accounts import FINISHED
from ...backends.npu.simulator.critical_path import Culprit
from ...backends.npu.simulator.engine.events import (
    BUSY,
    COMPUTE,
    DISPATCH,
    DRAM_TIME,
    STARTUP,
    STREAM,
)
from ...driver.npu.blame import Blame
from ...driver.npu.results import Simulation
from .time_parts import LEAST_SHARE, name_of, shares_text

_MOST_NAMED = 3
_LEAST_PART = 0.02  # Of the time, for a line of its own.
_TIE = 0.99  # A core that is this nearly as busy would limit the run just as much.
_NUMBERING = re.compile(r"\.(c\d+|r\d+|c\d+r\d+)\b")  # In the names of a derived design's FIFOs.
_PREPOSITIONS = {COMPUTE: "in", DRAM_TIME: "for", STREAM: "of", STARTUP: "for"}
_STATES = {
    BUSY: BUSY,
    "idle": "idle",
    FINISHED: FINISHED,
    DISPATCH: "waiting for the dispatch",
    "restart": "starting up",
    "reconfiguration": "reconfiguring",
    "sender": "waiting for its sender",
    "receiver": "waiting for a receiver",
    "token": "waiting for a token",
}
_OWN_ROOTS = {DISPATCH, "restart", "reconfiguration"}  # Causes that have no other behind them.


def state_text(cause: str) -> str:
    """What a unit is doing while its time is put down to `cause`."""
    return _STATES.get(cause, f"waiting for {cause}")


def culprit_text(culprit: Culprit) -> str:
    part, subject = culprit
    word = _PREPOSITIONS.get(part)
    return f"{name_of(part)} {word} {subject}" if word else name_of(part)


def _merged(shares: Sequence[tuple[str, float]]) -> dict[str, float]:
    """FIFOs whose names differ only in a row's or a column's number count as one."""
    merged = defaultdict[str, float](float)
    for name, share in shares:
        merged[_NUMBERING.sub("", name)] += share
    return merged


def causes_text(units: Sequence[Unit]) -> str:
    """How they spent their time together."""
    total = sum(sum(unit.cycles.values()) for unit in units) or 1
    shares = [(state_text(x), n / total) for unit in units for x, n in unit.cycles.items()]
    return shares_text(_merged(shares) if units[1:] else dict(shares))


def roots_text(unit: Unit) -> list[str]:
    """A line for each of its causes, with the work that it then really waited for."""
    total, lines = sum(unit.cycles.values()) or 1, list[str]()
    for cause, cycles in sorted(unit.cycles.items(), key=lambda item: -item[1]):
        roots = {} if cause in _OWN_ROOTS else unit.roots.get(cause, {})
        why = shares_text({culprit_text(x): n / total for x, n in roots.items()}, _MOST_NAMED)
        if cycles / total >= LEAST_SHARE:
            lines.append(f"{cycles / total:.0%} {state_text(cause)}{why and f': {why}'}")
    return lines


def _cores_text(shares: Mapping[str, float], units: Sequence[Unit]) -> str:
    busy = {unit.name: unit.cycles.get(BUSY, 0) for unit in units if unit.kind == "core"}
    first = next(iter(shares))
    peers = sum(cycles >= _TIE * busy[first] for cycles in busy.values()) - 1
    if not peers:
        return _subjects_text(shares)
    return f"{first}, and {peers} more that {'is' if peers == 1 else 'are'} at least as busy"


def _subjects_text(shares: Mapping[str, float]) -> str:
    merged = _merged(list(shares.items()))
    named = [name for name, share in merged.items() if share >= LEAST_SHARE]
    if len(named) < 2:
        return next(iter(named or merged))
    rest = len(named) - _MOST_NAMED
    return shares_text(merged, _MOST_NAMED) + (f", and {rest} more" if rest > 0 else "")


def _stride_lines(shares: Mapping[str, float], units: Sequence[Unit]) -> Iterator[str]:
    """For the FIFOs that have these `shares` of the path in DRAM."""
    strides = {_NUMBERING.sub("", x.fifo or x.name): x.stride for x in units if x.stride}
    for name, share in list(_merged(list(shares.items())).items())[:_MOST_NAMED]:
        if share >= _LEAST_PART and (stride := strides.get(name)):
            runs = f"runs of {stride.run} bytes, which start {stride.pitch} apart"
            yield f"{name} has {runs}; longer runs are faster"


def _overlap_lines(blame: Blame) -> Iterator[str]:
    found = blame.serialisations
    if full := [x for x in found if x.depth is not None][:_MOST_NAMED]:
        waits = ", ".join(f"{x.count} times for {x.cause} (depth {x.depth})" for x in full)
        yield f"more depth may save {full[0].saving:.0%}: the path waits {waits}"
        named = {x.cause for x in full}
        others = [fifo for fifo in blame.single_buffered if f"room in {fifo}" not in named]
        if others := list(dict.fromkeys(_NUMBERING.sub("", fifo) for fifo in others)):
            yield f"to gain that, you may also have to deepen {', '.join(others)} (depth 1)"
    for tokens in (x for x in found if x.depth is None):
        waits = f"the sequence waits {tokens.count} times on the path for a token"
        yield f"queuing transfers sooner may save {tokens.saving:.0%}: {waits}"


def _path_lines(result: Simulation) -> Iterator[str]:
    for part, share in result.blame.parts.items():
        if share >= _LEAST_PART and part in _PREPOSITIONS:
            shares = result.blame.subjects[part]
            who = _cores_text(shares, result.units) if part == COMPUTE else _subjects_text(shares)
            yield f"{name_of(part)}: {who}"
            if part == DRAM_TIME:
                yield from _stride_lines(shares, result.units)


def _bound_text(blame: Blame) -> str:
    *others, last = map(name_of, blame.bounding_parts or [blame.bound])
    return f"{', '.join(others)} and {last} together" if others else last


def blame_rows(result: Simulation) -> list[tuple[str, str]]:
    parts = shares_text({name_of(part): share for part, share in result.blame.parts.items()})
    serial = _overlap_lines(result.blame)
    return [
        ("bound", f"by {_bound_text(result.blame)}; the critical path is {parts}"),
        *(("", line) for line in _path_lines(result)),
        *(("" if number else "overlap", line) for number, line in enumerate(serial)),
    ]


def blame_facts(blame: Blame) -> dict[str, Any]:
    serialisations = list(map(dataclasses.asdict, blame.serialisations))
    return {
        "parts": blame.parts,
        "subjects": blame.subjects,
        "serialisations": serialisations,
        "single_buffered": blame.single_buffered,
    }
