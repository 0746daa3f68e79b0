"""Timelines in Chrome's trace format, which Perfetto reads."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, TypeAlias

from ...backends.runtime.profile import Profile
from ...backends.runtime.report import LINK, Timing, starts_of
from ...support.maths.stream_ordering import HOST

if TYPE_CHECKING:  # A model's run need not import the simulator.
    from ...backends.npu.simulator import Unit
    from ...support.devices.npu import Npu

_Event: TypeAlias = dict[str, object]
_MICROSECONDS = 1e6


def _label(key: str, name: str, process: int, thread: int) -> _Event:
    return {"ph": "M", "name": key, "pid": process, "tid": thread, "args": {"name": name}}


def _span(name: str, start: float, end: float, process: int, thread: int) -> _Event:
    """From times in microseconds."""
    start, end = round(start, 3), round(end, 3)
    times = {"ts": start, "dur": round(end - start, 3)}
    return {"ph": "X", "name": name, "pid": process, "tid": thread, **times}


def _trace(events: Sequence[_Event]) -> bytes:
    whole = {"displayTimeUnit": "ns", "traceEvents": events}
    return json.dumps(whole, separators=(",", ":")).encode()


def model_trace(profile: Profile) -> bytes:
    """One process, with a thread for each stream."""
    timings = profile.timings
    simulated = {timing.launch.stream for timing in timings if timing.simulated}
    links = {timing.launch.stream for timing in timings if timing.launch.device == LINK}
    title = "a simulated timeline of measured and simulated times" if simulated else "measured"
    if links and all(timing.simulated for timing in timings):
        title = "a simulated cluster"
    events = [_label("process_name", title, 1, 0)]
    streams = sorted({x.launch.stream for x in timings}, key=lambda n: (n != HOST, n in links, n))
    threads = {stream: number for number, stream in enumerate(streams, start=1)}
    for stream, thread in threads.items():
        clock = "simulated" if stream in simulated else "measured"
        if stream in links:
            clock += " at an assumed speed"
        events.append(_label("thread_name", f"{stream}, {clock}", 1, thread))
    for timing, start in zip(timings, starts_of(timings), strict=True):
        events += _launch_spans(timing, start, threads[timing.launch.stream])
    return _trace(events)


def _launch_spans(timing: Timing, start: float, thread: int) -> Iterator[_Event]:
    launch, ready = timing.launch, start + timing.configure_seconds
    facts = {
        "cat": "simulated" if timing.simulated else "measured",
        "args": {"device": launch.device, "origin": launch.origin, "bytes": launch.bytes},
    }

    def span(name: str, begin: float, end: float) -> _Event:
        return {**_span(name, begin * _MICROSECONDS, end * _MICROSECONDS, 1, thread), **facts}

    if timing.configure_seconds:
        yield span("load the design", start, ready)
    yield span(launch.kernel, ready, ready + timing.seconds)


def design_trace(units: "Sequence[Unit]", npu: "Npu") -> bytes:
    """A process for each tile, and a thread for each of its units."""
    scale, processes = _MICROSECONDS / npu.timing.clock_hz, dict[object, int]()
    events: list[_Event] = []
    for thread, unit in enumerate(units, start=1):
        where = processes.setdefault(unit.tile, len(processes) + 1), thread
        events.append(_label("process_name", f"{unit.tile or npu.name}, simulated", *where))
        events.append(_label("thread_name", unit.name, *where))
        for cause, neighbours in groupby(unit.spans, lambda span: span.cause):
            spans = list(neighbours)
            event = _span(cause, spans[0].start * scale, spans[-1].end * scale, *where)
            if cause != "idle" and event["dur"]:
                events.append(event)
    return _trace(events)
