"""The account of a dispatch, which has one part for each design that was loaded during it."""

import functools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from .accounts import Unit
from .critical_path import CriticalPath, Culprit, Feedback
from .engine.memory import Memory
from .phases import PhaseAccount

KeyT = TypeVar("KeyT")


@dataclass(frozen=True)
class Dispatch:
    """One run of a runtime sequence. The times are simulated, and include the host's dispatch."""

    cycles: int
    seconds: float
    dram_bytes: int
    dram_busy_cycles: float
    units: list[Unit]
    multiply_adds: dict[str, int]
    phases: list[PhaseAccount]
    """In order. Their cycles add up to the run."""
    buffers: list[Memory]
    """Those of the sequence's arguments."""
    path: CriticalPath


def joined(parts: Sequence[Dispatch]) -> Dispatch:
    """Each part counts its time from the start of the dispatch, and its work from its own start."""
    if len(parts) == 1:
        return parts[0]
    by_name, feedback = defaultdict[str, list[Unit]](list), defaultdict[Feedback, list[float]](list)
    for part in parts:
        for unit in part.units:
            by_name[unit.name].append(unit)
        for wait, times in part.path.feedback.items():
            feedback[wait] += times
    units = [functools.reduce(_followed_by, each) for each in by_name.values()]
    whole = max(sum(unit.cycles.values()) for unit in units)
    return replace(
        parts[-1],
        dram_bytes=sum(part.dram_bytes for part in parts),
        dram_busy_cycles=sum(part.dram_busy_cycles for part in parts),
        units=[_idle_otherwise(unit, whole) for unit in units],
        multiply_adds=dict(sum((Counter(part.multiply_adds) for part in parts), Counter[str]())),
        phases=[phase for part in parts for phase in part.phases],
        path=CriticalPath(
            [stretch for part in parts for stretch in part.path.stretches],
            dict(feedback),
            list(dict.fromkeys(fifo for part in parts for fifo in part.path.single_buffered)),
        ),
    )


def _added(first: Mapping[KeyT, float], second: Mapping[KeyT, float]) -> dict[KeyT, float]:
    return {key: first.get(key, 0) + second.get(key, 0) for key in (*first, *second)}


def _followed_by(earlier: Unit, later: Unit) -> Unit:
    names = (name for unit in (earlier, later) if unit.fifo for name in unit.fifo.split(", "))
    roots: dict[str, dict[Culprit, float]] = {
        cause: _added(earlier.roots.get(cause, {}), later.roots.get(cause, {}))
        for cause in (*earlier.roots, *later.roots)
    }
    return replace(
        later,
        cycles=_added(earlier.cycles, later.cycles),
        fifo=", ".join(dict.fromkeys(names)) or None,
        stride=later.stride or earlier.stride,
        spans=earlier.spans + later.spans,
        roots=roots,
    )


def _idle_otherwise(unit: Unit, whole: float) -> Unit:
    """It is idle while a design that does not use it is loaded."""
    rest = whole - sum(unit.cycles.values())
    return replace(unit, cycles=_added(unit.cycles, {"idle": rest})) if rest >= 1 else unit
