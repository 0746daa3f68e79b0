"""One self-contained HTML page about a simulated run: the array, the timeline and the roofline."""

import math
from collections.abc import Iterator, Sequence
from html import escape
from itertools import accumulate, groupby, pairwise, product

from ...backends.npu.simulator import Unit
from ...backends.npu.simulator.events import BUSY
from ...dialects.aie.array import DeviceOp
from ...dialects.aie.routing import routes_of
from ...driver.npu.results import Simulation
from ...support.devices.npu import Position
from ...support.units import duration, size
from .pages import document
from .roofline import Roofline

_COLOURS = {
    "busy": "#2166ac",
    "waits for a lock": "#f4a582",
    "waits for DRAM": "#b2182b",
    "waits for its stream": "#b8b8d0",
    "idle": "#eeeeee",
}
_TILE_COLOURS = {"shim": "#f3e6d8", "memory": "#e3f0dc", "compute": "#dfeaf6"}
_STYLE = """
th { text-align: left; padding-right: 1.5em; vertical-align: top }
svg { max-width: 100%; height: auto; font-size: 11px } summary { cursor: pointer; margin: .5em 0 }
.key { display: inline-block; width: .9em; height: .9em; margin: 0 .3em -.1em 1em }
"""
_PITCH, _BOX = (126, 84), (94, 54)
_BINS, _LABEL, _PLOT, _LANE = 280, 190, 840, 13


def _svg(width: float, height: float, parts: Sequence[str]) -> str:
    return f'<svg width="{width}" viewBox="0 0 {width} {height}">{"".join(parts)}</svg>'


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _rect(x: float, y: float, width: float, height: float, fill: str, tip: str = "") -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"'
    return f'<rect {place} fill="{fill}">{f"<title>{escape(tip)}</title>" if tip else ""}</rect>'


def _kind(cause: str) -> str:
    if cause in (BUSY, "idle"):
        return cause
    if cause in ("DRAM", "restart"):
        return "waits for DRAM"
    return "waits for a lock" if "lock" in cause else "waits for its stream"


def _shares(unit: Unit) -> str:
    total = sum(unit.cycles.values()) or 1
    causes = sorted(unit.cycles.items(), key=lambda item: -item[1])
    return f"{unit.name}: " + ", ".join(f"{count / total:.0%} {cause}" for cause, count in causes)


def _array(device: DeviceOp, result: Simulation) -> str:
    npu, (width, height) = device.npu, _BOX

    def corner(tile: Position) -> tuple[int, int]:
        return tile.column * _PITCH[0], (npu.rows - 1 - tile.row) * _PITCH[1]

    parts: list[str] = []
    lanes: dict[frozenset[Position], int] = {}
    for source, links in routes_of(device).items():
        for link in links:
            lane = lanes[frozenset(link)] = lanes.get(frozenset(link), -1) + 1
            (x1, y1), (x2, y2), shift = *map(corner, link), 12 + 6 * lane
            dx, dy = (shift + 10, height / 2) if x1 == x2 else (width / 2, shift)
            colour = "#b2182b" if link[1].row < link[0].row else "#2166ac"
            ends = f'x1="{x1 + dx}" y1="{y1 + dy}" x2="{x2 + dx}" y2="{y2 + dy}"'
            hint = f"<title>from {source}</title>"
            parts.append(f'<line {ends} stroke="{colour}" stroke-width="2">{hint}</line>')
    for tile in map(Position._make, product(range(npu.columns), range(npu.rows))):
        (x, y), buffers = corner(tile), result.memories.get(tile, {})
        units, limits = [unit for unit in result.units if unit.tile == tile], npu.limits(tile)
        tip = "\n".join(
            [*map(_shares, units), *(f"{name}: {count} bytes" for name, count in buffers.items())]
        )
        parts += [
            f"<g><title>{escape(tip)}</title>",
            _rect(x, y, width, height, _TILE_COLOURS[tile.kind] if units else "#f4f4f4"),
        ]
        parts.append(_text(x + 5, y + 14, f"{limits.title} {tile.column},{tile.row}"))
        if units:
            leading = [unit for unit in units if unit.kind == "core"] or units
            busy = max(unit.cycles.get(BUSY, 0) for unit in leading) / result.cycles
            parts += [
                _text(x + 5, y + 29, f"{busy:.0%} busy"),
                _rect(x, y + height - 4, width * busy, 4, _COLOURS[BUSY]),
            ]
        if buffers:
            parts.append(_text(x + 5, y + 44, size(sum(buffers.values()))))
        parts.append("</g>")
    return _svg(npu.columns * _PITCH[0], npu.rows * _PITCH[1] - 25, parts)


def _binned(unit: Unit, cycles: float, bins: int) -> list[dict[str, float]]:
    """For each of `bins` equal stretches of the run, the share of it by cause."""
    width, shares = cycles / bins, [dict[str, float]() for _ in range(bins)]
    for start, end, cause, _ in unit.spans:
        for at in range(int(start / width), min(int(end / width) + 1, bins)):
            overlap = min(end, (at + 1) * width) - max(start, at * width)
            shares[at][cause] = shares[at].get(cause, 0) + overlap / width
    return shares


def _lane(unit: Unit, result: Simulation, y: int) -> Iterator[str]:
    """Each stretch of time is a stack of its causes."""
    yield f"<g><title>{escape(_shares(unit))}</title>{_text(_LABEL - 6, y + 10, unit.name, 'end')}"
    stacks: list[tuple[int, ...]] = []
    for shares in _binned(unit, result.cycles, _BINS):
        sums = (sum(x for cause, x in shares.items() if _kind(cause) == kind) for kind in _COLOURS)
        stacks.append(tuple(round(x * (_LANE - 1)) for x in accumulate(sums)))
    x, step = float(_LABEL), _PLOT / _BINS
    for tops, run in groupby(stacks):
        width = step * len(list(run))
        for colour, (low, high) in zip(_COLOURS.values(), pairwise((0, *tops)), strict=True):
            yield _rect(x, y + _LANE - 1 - high, width, high - low, colour) if high > low else ""
        x += width
    yield "</g>"


def _timeline(units: Sequence[Unit], result: Simulation) -> str:
    parts = [
        part for row, unit in enumerate(units) for part in _lane(unit, result, 18 + row * _LANE)
    ]
    for tick, anchor in enumerate(["start", "middle", "middle", "middle", "end"]):
        time = duration(result.simulated_seconds * tick / 4)
        parts.append(_text(_LABEL + _PLOT * tick / 4, 11, time, anchor))
    drawing = _svg(_LABEL + _PLOT, 20 + len(units) * _LANE, parts)
    return drawing.replace("<svg", '<svg shape-rendering="crispEdges"', 1)


def _roofline(roof: Roofline) -> str:
    left, right = (
        math.floor(math.log10(min(roof.intensity, roof.ridge)) - 0.5),
        math.ceil(math.log10(max(roof.intensity, roof.ridge)) + 0.3),
    )
    low, high = (
        math.floor(math.log10(min(roof.simulated_tops, roof.ceiling(10.0**left)))),
        math.ceil(math.log10(roof.peak_tops) + 0.1),
    )

    def at(intensity: float, tops: float) -> tuple[float, float]:
        x, y = (
            (math.log10(intensity) - left) / (right - left),
            (math.log10(tops) - low) / (high - low),
        )
        return 60 + 560 * x, 280 - 260 * y

    parts: list[str] = []
    for power in range(left, right + 1):
        x, _ = at(10.0**power, 1)
        parts += [_rect(x, 20, 1, 260, "#e4e4e4"), _text(x, 296, f"{10.0**power:g}", "middle")]
    for power in range(low, high + 1):
        _, y = at(1, 10.0**power)
        parts += [_rect(60, y, 560, 1, "#e4e4e4"), _text(54, y + 4, f"{10.0**power:g}", "end")]
    corners = [at(x, roof.ceiling(x)) for x in (10.0**left, roof.ridge, 10.0**right)]
    (x, y), line = (
        at(roof.intensity, roof.simulated_tops),
        " ".join(f"{x:.1f},{y:.1f}" for x, y in corners),
    )
    parts += [
        f'<polyline points="{line}" fill="none" stroke="#222" stroke-width="2"/>',
        f'<circle cx="{x:.1f}" cy="{y:.1f}" r="5" fill="{_COLOURS[BUSY]}"/>',
        _text(x + 9, y + 14, f"{roof.simulated_tops:.3g} TOPS simulated"),
        _text(616, corners[2][1] - 6, f"peak {roof.peak_tops:.3g} TOPS", "end"),
        _text(66, corners[0][1] + 16, f"DRAM {roof.dram_bytes_per_second / 1e9:.3g} GB/s"),
        _text(340, 314, "operations for each byte of DRAM traffic", "middle"),
        _text(54, 10, "TOPS", "end"),
    ]
    return _svg(660, 320, parts)


def page(
    device: DeviceOp,
    result: Simulation,
    rows: Sequence[tuple[str, str]],
    roofline: Roofline | None,
    fault: object,
) -> str:
    """The timelines keep the order of the result's units."""

    def is_inner_channel(unit: Unit) -> bool:
        return unit.kind == "channel" and not (unit.tile and unit.tile.kind == "shim")

    main = [unit for unit in result.units if not is_inner_channel(unit)]
    main.sort(key=lambda unit: ("sequence", "core", "channel").index(unit.kind))
    keys = (f'<span class="key" style="background:{x}"></span>{k}' for k, x in _COLOURS.items())
    body = [
        "<table>",
        *(f"<tr><th>{escape(label)}<td>{escape(value)}" for label, value in rows),
        "</table><h2>The array</h2>",
        "<p>Red streams go down. Point at a tile for its times and its memory map.</p>",
        _array(device, result),
        f"<h2>One dispatch, in simulated time</h2><p>{''.join(keys)}</p>",
        _timeline(main, result),
        "<details><summary>The channels of the MemTiles and the cores</summary>",
        _timeline(list(filter(is_inner_channel, result.units)), result),
        "</details>",
        f"<h2>Roofline</h2>{_roofline(roofline)}" if roofline else "",
    ]
    return document(f"A simulated run on {device.npu.name}", _STYLE, body)
