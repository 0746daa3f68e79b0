"""One self-contained HTML page about a simulated run: its timeline, its array and its roofline."""

import json
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from itertools import dropwhile
from pathlib import Path

from ...backends.npu.simulator import Unit
from ...backends.npu.simulator.accounts import OpenWait
from ...dialects.aie.array import DeviceOp
from ...dialects.aie.reconfiguration import name_of
from ...driver.npu.results import AbortedRun, Simulation
from ...support.errors import DesignFault, printable
from .array_drawing import array_drawing
from .buffers import buffer_lines
from .data_ways import DataWay, ways_of
from .pages import document
from .roofline import Roofline
from .roofline_drawing import roofline_drawing
from .timeline import timeline_data

_KINDS = "sequence", "core", "channel"


def _asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")


def _row(*cells: str, attributes: str = "") -> str:
    first, *others = map(escape, cells)
    return f"<tr{attributes}><th>{first}{''.join(f'<td>{cell}' for cell in others)}"


def _table(headings: Sequence[str], rows: Sequence[str]) -> str:
    return f'<table class="list"><thead>{_row(*headings)}<tbody>{"".join(rows)}</table>'


def _idle_wait(unit: Unit, sequence: Unit) -> OpenWait:
    """For one that another waits for, and that does not wait itself."""
    if unit.kind == "channel" and unit.tile and unit.tile.kind == "shim":
        return OpenWait("a task, since it has none", None, [sequence.name])
    has_ended = not unit.spans or unit.spans[-1].cause == "idle"
    return OpenWait(f"nothing: it {'has ended' if has_ended else 'was at work'}", None, [])


def _chain(units: Sequence[Unit]) -> tuple[dict[str, OpenWait], list[str]]:
    """The waits that follow from the sequence's, as in a deadlock's message, and their circle."""
    sequence = next(unit for unit in units if unit.kind == "sequence")
    named, chain = {unit.name: unit for unit in units}, dict[str, OpenWait]()
    name = sequence.name if sequence.waits else ""
    while name in named and name not in chain:
        chain[name] = wait = named[name].waits or _idle_wait(named[name], sequence)
        name = min(wait.units, key=chain.__contains__, default="")
    return chain, list(dropwhile(name.__ne__, chain))


def _waits_table(units: Sequence[Unit]) -> Iterator[str]:
    titles, (chain, circle) = {unit.name: unit.title for unit in units}, _chain(units)
    others = {unit.name: unit.waits for unit in units if unit.waits and unit.name not in chain}

    def table(waits: Mapping[str, OpenWait]) -> str:
        rows: list[str] = []
        for name, (what, place, wakers) in waits.items():
            up_to = "\n".join(titles.get(x, x) for x in wakers) or "nobody"
            marked = ' class="circle"' if name in circle else ""
            rows.append(_row(titles[name], what, up_to, place or "", attributes=marked))
        return _table(["this", "waits for", "which is up to", "at"], rows)

    if chain or others:
        yield "<h2>Who waits for whom at the end</h2>"
    if circle:
        yield "<p>The marked ones wait for each other in a circle.</p>"
    if chain:
        yield table(chain)
    if others:
        yield f"<details><summary>The other waits</summary>{table(others)}</details>"


def _timeline(device: DeviceOp, result: Simulation, *, is_aborted: bool) -> Iterator[str]:
    def rank(unit: Unit) -> tuple[int, bool]:
        return _KINDS.index(unit.kind), bool(unit.tile and unit.tile.row)

    path = result.blame.stretches
    data = timeline_data(sorted(result.units, key=rank), () if is_aborted else path) | {
        "cycles": max(result.cycles, 1),
        "clockHz": device.npu.timing.clock_hz,
        "dispatchEnd": path[0].end if path[1:] and path[0].culprit.part == "dispatch" else 0,
        "isAborted": is_aborted,
    }
    yield _asset("timeline.html")
    inert = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")  # No name ends the tag.
    yield f'<script type="application/json" id="run">{inert}</script>'


def _arrays(devices: Sequence[DeviceOp], result: Simulation) -> Iterator[str]:
    yield "<h2>The array</h2>"
    yield "<p>Point at a tile for its times and buffers, and at an arrow to follow it."
    yield "Dashed arrows are packets, shared memory and cascades.</p>"
    ways = {device: ways_of(device) for device in devices}
    for device in [each for each in devices if ways[each]] or devices[:1]:
        if devices[1:]:
            name = escape(name_of(device))
            yield f"<p>The connections of @{name}, with the tiles' figures for the whole run:</p>"
        yield array_drawing(device, ways[device], result)
        yield from _ways_table(ways[device])


def _ways_table(ways: Sequence[DataWay]) -> Iterator[str]:
    rows: list[str] = []
    for fifo, kind, source, destinations, _ in sorted(ways, key=lambda way: way.fifo):
        ends = str(source), "\n".join(map(str, destinations))
        rows.append(_row(fifo, kind, *ends, attributes=f' data-fifo="{escape(fifo)}"'))
    if rows:
        yield "<details><summary>The connections, by FIFO</summary>"
        yield f"{_table(['FIFO', 'by', 'from', 'to'], rows)}</details>"


def _memory_table(result: Simulation) -> Iterator[str]:
    rows = [
        _row(str(tile), str(sum(sizes.values())), "\n".join(buffer_lines(sizes)))
        for tile, sizes in result.memories.items()
    ]
    if rows:
        yield "<details><summary>The buffers of each tile</summary>"
        yield f"{_table(['memory', 'bytes', 'buffers'], rows)}</details>"


def page(
    devices: Sequence[DeviceOp],
    result: Simulation,
    rows: Sequence[tuple[str, str]],
    roofline: Roofline | None,
    fault: DesignFault | None,
) -> str:
    """Within each kind, the timeline keeps the order of the result's units."""
    device = devices[0]
    warnings = "\n".join(map(str, () if fault else result.warnings))  # A fault's notes have them.
    body = [
        f'<pre class="fault">{escape(str(fault))}</pre>' if fault else "",
        f'<table class="summary">{"".join(_row(*row) for row in rows)}</table>',
        f'<pre class="warning">{escape(warnings)}</pre>' if warnings else "",
        *_waits_table(result.units),
        *_timeline(device, result, is_aborted=isinstance(fault, AbortedRun)),
        *_arrays(devices, result),
        *_memory_table(result),
        f"<h2>Roofline</h2>{roofline_drawing(roofline)}" if roofline else "",
        f'<script type="module">{_asset("timeline.js")}</script>',
    ]
    title = f"A simulated run on {device.npu.name}{', with a fault' if fault else ''}"
    return printable(document(title, _asset("simulation_page.css"), body))
