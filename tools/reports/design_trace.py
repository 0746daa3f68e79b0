"""A simulated run of a design, as a timeline for Perfetto."""

from collections.abc import Iterator
from itertools import groupby

from ...backends.npu.simulator import Unit
from ...driver.npu.results import AbortedRun, Simulation
from ...support.devices.npu import Npu
from ...support.errors import DesignFault
from .blame import culprit_text
from .perfetto import MICROSECONDS, TraceEvent, label_event, span_event, trace_file


def _instant(name: str, time: float, where: tuple[int, int], **facts: object) -> TraceEvent:
    return {"ph": "i", "name": name, "pid": where[0], "tid": where[1], "ts": time, "args": facts}


def _unit_events(unit: Unit, scale: float, where: tuple[int, int]) -> Iterator[TraceEvent]:
    """Idle time is left empty."""
    for (cause, root), neighbours in groupby(unit.spans, lambda span: (span.cause, span.root)):
        spans = list(neighbours)
        event = span_event(cause, spans[0].start * scale, spans[-1].end * scale, *where)
        if cause != "idle" and event["dur"]:
            yield event | {"args": {"root cause": culprit_text(root)}} if root else event


def design_trace(result: Simulation, npu: Npu, fault: DesignFault | None) -> bytes:
    """A process for each tile, and a thread for each of its units and for the critical path."""
    scale, processes = MICROSECONDS / npu.timing.clock_hz, dict[object, int]({None: 1})
    end, whole = round(result.cycles * scale, 3), (1, len(result.units) + 1)
    events = [label_event("thread_name", "the critical path", *whole)]
    if fault:
        events.append(_instant(fault.message, end, whole, place=fault.place, notes=fault.notes))
    if not isinstance(fault, AbortedRun):
        for start, stop, culprit in result.blame.stretches:
            events.append(span_event(culprit_text(culprit), start * scale, stop * scale, *whole))
    for thread, unit in enumerate(result.units, start=1):
        where = processes.setdefault(unit.tile, len(processes) + 1), thread
        events.append(label_event("process_name", f"{unit.tile or npu.name}, simulated", *where))
        events.append(label_event("thread_name", unit.title, *where))
        events += _unit_events(unit, scale, where)
        if waits := unit.waits:
            name = f"waits for {waits.what}"
            events.append(_instant(name, end, where, place=waits.place, up_to=waits.units))
    return trace_file(events)
