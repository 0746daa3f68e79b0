"""A model's run over time, for Perfetto."""

import json

from ...backends.runtime.report import LINK, Profile, Timing, starts_of
from ...support.ordering import HOST

_MICROSECONDS = 1e6


def perfetto_trace(profile: Profile) -> str:
    """In Chrome's trace format, with a thread for each stream."""
    simulated = {timing.launch.stream for timing in profile.timings if timing.simulated}
    title = "a simulated timeline of measured and simulated times" if simulated else "measured"
    links = {timing.launch.stream for timing in profile.timings if timing.launch.device == LINK}
    if links and all(timing.simulated for timing in profile.timings):
        title = "a simulated cluster"
    events = [_label("process_name", 0, title)]
    names = sorted(
        {timing.launch.stream for timing in profile.timings},
        key=lambda n: (n != HOST, n in links, n),
    )
    threads = {stream: number for number, stream in enumerate(names, start=1)}
    for stream, thread in threads.items():
        clock = "simulated" if stream in simulated else "measured"
        clock += " at an assumed speed" * (stream in links)
        events.append(_label("thread_name", thread, f"{stream}, {clock}"))
    for timing, start in zip(profile.timings, starts_of(profile.timings), strict=True):
        thread, ready = threads[timing.launch.stream], start + timing.configure_seconds
        if timing.configure_seconds:
            events.append(_span("load the design", timing, thread, start, ready))
        events.append(_span(timing.launch.kernel, timing, thread, ready, ready + timing.seconds))
    return json.dumps({"displayTimeUnit": "ns", "traceEvents": events}, separators=(",", ":"))


def _label(key: str, thread: int, name: str) -> dict[str, object]:
    return {"ph": "M", "name": key, "pid": 1, "tid": thread, "args": {"name": name}}


def _span(name: str, timing: Timing, thread: int, start: float, end: float) -> dict[str, object]:
    begin, finish = (round(seconds * _MICROSECONDS, 3) for seconds in (start, end))
    return {
        "ph": "X",
        "name": name,
        "cat": "simulated" if timing.simulated else "measured",
        "pid": 1,
        "tid": thread,
        "ts": begin,
        "dur": round(finish - begin, 3),
        "args": {
            "device": timing.launch.device,
            "origin": timing.launch.origin,
            "bytes": timing.launch.bytes,
        },
    }
