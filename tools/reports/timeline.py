"""A simulated run over time: for Perfetto, and in the bins that a picture has room for."""

import json
from collections.abc import Iterator

from ...backends.npu.simulator import Unit
from ...backends.npu.simulator.events import Span
from ...driver.npu.designs import Simulation
from ...support.devices.npu import Npu


def in_order(result: Simulation) -> list[Unit]:
    """The sequence, and then column by column from the ShimTile up."""
    return sorted(
        result.units, key=lambda unit: (unit.tile or (-1, 0), unit.kind != "core", unit.name)
    )


def joined(unit: Unit) -> Iterator[Span]:
    """Its spans, with neighbours of one cause as one."""
    current = None
    for span in unit.spans:
        if current and current.cause == span.cause:
            current = current._replace(end=span.end)
        else:
            yield from filter(None, [current])
            current = span
    yield from filter(None, [current])


def perfetto_trace(result: Simulation, npu: Npu) -> str:
    """In Chrome's trace format: a process for each tile, and a thread for each of its units."""
    microseconds, tiles = 1e6 / npu.timing.clock_hz, dict[object, int]()
    events: list[dict[str, object]] = []
    for number, unit in enumerate(in_order(result), start=1):
        where = {"pid": tiles.setdefault(unit.tile, len(tiles) + 1), "tid": number}
        names = {"process_name": f"{unit.tile or npu.name}, simulated", "thread_name": unit.name}
        for key, name in names.items():
            events.append({"ph": "M", "name": key, "args": {"name": name}, **where})
        for start, end, cause in joined(unit):
            begin, finish = (round(cycle * microseconds, 3) for cycle in (start, end))
            if cause != "idle" and finish > begin:
                span = {"ts": begin, "dur": round(finish - begin, 3)}
                events.append({"ph": "X", "name": cause, **span, **where})
    return json.dumps({"displayTimeUnit": "ns", "traceEvents": events}, separators=(",", ":"))


def binned(unit: Unit, cycles: float, bins: int) -> list[dict[str, float]]:
    """For each of `bins` equal stretches of the run, the share of it by cause."""
    width, shares = cycles / bins, [dict[str, float]() for _ in range(bins)]
    for start, end, cause in unit.spans:
        for at in range(int(start / width), min(int(end / width) + 1, bins)):
            overlap = min(end, (at + 1) * width) - max(start, at * width)
            shares[at][cause] = shares[at].get(cause, 0) + overlap / width
    return shares
