"""Timelines in Chrome's trace format, which Perfetto reads."""

import json
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from ...backends.runtime.profile import Layer, Profile
from ...backends.runtime.report import LINK, ArrayLaunch, Timing, starts_of
from ...support.maths.stream_ordering import HOST

TraceEvent: TypeAlias = dict[str, object]
MICROSECONDS = 1e6


def label_event(key: str, name: str, process: int, thread: int) -> TraceEvent:
    return {"ph": "M", "name": key, "pid": process, "tid": thread, "args": {"name": name}}


def span_event(name: str, start: float, end: float, process: int, thread: int) -> TraceEvent:
    """From times in microseconds."""
    start, end = round(start, 3), round(end, 3)
    times = {"ts": start, "dur": round(end - start, 3)}
    return {"ph": "X", "name": name, "pid": process, "tid": thread, **times}


def trace_file(events: Sequence[TraceEvent]) -> bytes:
    whole = {"displayTimeUnit": "ns", "traceEvents": events}
    return json.dumps(whole, separators=(",", ":")).encode()


def model_trace(profile: Profile) -> bytes:
    """One process, with a thread for each stream."""
    timings = profile.timings
    simulated = {timing.launch.stream for timing in timings if timing.simulated}
    links = {timing.launch.stream for timing in timings if timing.launch.device == LINK}
    title = "a simulated timeline of measured and simulated times" if simulated else "measured"
    if profile.dispatches:
        title += f"; no measurement backs {profile.unbacked_share:.0%} of the NPU's"
    if links and all(timing.simulated for timing in timings):
        title = "a simulated cluster"
    events = [label_event("process_name", title, 1, 0)]
    streams = sorted({x.launch.stream for x in timings}, key=lambda n: (n != HOST, n in links, n))
    threads = {stream: number for number, stream in enumerate(streams, start=1)}
    for stream, thread in threads.items():
        clock = "simulated" if stream in simulated else "measured"
        if stream in links:
            clock += " at an assumed speed"
        events.append(label_event("thread_name", f"{stream}, {clock}", 1, thread))
    for timing, start in zip(timings, starts_of(timings), strict=True):
        events += _launch_spans(timing, start, threads[timing.launch.stream])
    return trace_file(events)


def _launch_spans(timing: Timing, start: float, thread: int) -> Iterator[TraceEvent]:
    launch, ready = timing.launch, start + timing.configure_seconds
    args: TraceEvent = {"device": launch.device, "origin": launch.origin, "bytes": launch.bytes}
    if isinstance(launch, ArrayLaunch):
        args |= {key: getattr(launch, key) for key in ("phase", "operators", "instructions")}
        args["unbacked_share"] = Layer.of("", [timing]).unbacked_share
    facts = {"cat": "simulated" if timing.simulated else "measured", "args": args}

    def span(name: str, begin: float, end: float) -> TraceEvent:
        return {**span_event(name, begin * MICROSECONDS, end * MICROSECONDS, 1, thread), **facts}

    if timing.configure_seconds:
        yield span("load the design", start, ready)
    yield span(launch.kernel, ready, ready + timing.seconds)
