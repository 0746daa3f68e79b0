"""The array of a simulated run, as SVG: its tiles, and the streams between them by name."""

from collections import Counter
from collections.abc import Iterator, Sequence
from html import escape
from itertools import product

from ...backends.npu.simulator.engine.events import BUSY
from ...dialects.aie.array import DeviceOp
from ...dialects.aie.routing import SwitchLink
from ...driver.npu.results import Simulation
from ...support.devices.npu import Position
from ...support.units import size
from .blame import causes_text
from .buffers import buffer_lines
from .data_ways import CIRCUIT, DataWay
from .svg import element, rect, svg, svg_text, tooltip

_WIDTH, _HEIGHT = 120, 52  # Of a tile.
_GAP_ACROSS, _GAP_DOWN = 30, 76
_LANE_ACROSS, _LANE_DOWN = 6, 12  # Between the streams of one link.
_LONGEST_NAME = 15


def _corner(tile: Position, rows: int) -> tuple[int, int]:
    return tile.column * (_WIDTH + _GAP_ACROSS), (rows - 1 - tile.row) * (_HEIGHT + _GAP_DOWN)


def _arrow(link: SwitchLink, lane: int, rows: int, name: str) -> str:
    """Drawn to the right, and turned. Only a column's links have room for their names."""
    start, end = link
    x, y = min(_corner(start, rows), _corner(end, rows))
    is_down = start.column == end.column
    if is_down:
        length, place = _GAP_DOWN, f"{x + 11 + _LANE_DOWN * lane} {y + _HEIGHT + _GAP_DOWN}"
    else:
        length, place = _GAP_ACROSS, f"{x + _WIDTH} {y + 5 + _LANE_ACROSS * lane}"
    outline = (
        f"M0 0H{length}m-5 -2.5l5 2.5l-5 2.5" if start < end else f"M{length} 0H0m5 -2.5L0 0l5 2.5"
    )
    short = name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
    label = element("text", escape(short), x=length / 2, y=-3) if is_down else ""
    transform = f"translate({place}){' rotate(-90)' if is_down else ''}"
    return element("g", element("path", d=outline) + label, transform=transform)


def _ways(ways: Sequence[DataWay], rows: int) -> Iterator[str]:
    lanes = Counter[frozenset[Position]]()
    for name, kind, source, destinations, links in ways:
        ends = [f"from {source}", *(f"to {end}" for end in destinations)]
        parts = [tooltip([f"{name}, by {kind}" if name else kind, *ends])]
        for link in links:
            parts.append(_arrow(link, lanes[frozenset(link)], rows, name))
            lanes[frozenset(link)] += 1
        style = "flow" if kind == CIRCUIT else "flow dashed"
        yield element("g", "".join(parts), style, data_fifo=name)


def _tile(device: DeviceOp, result: Simulation, tile: Position, rows: int) -> str:
    (x, y), buffers = _corner(tile, rows), result.memories.get(tile, {})
    units = [unit for unit in result.units if unit.tile == tile]
    parts = [
        tooltip([*(f"{x.title}: {causes_text([x])}" for x in units), *buffer_lines(buffers)]),
        rect(x, y, _WIDTH, _HEIGHT, "box"),
        svg_text(x + 6, y + 14, f"{device.npu.limits(tile).title} {tile.column},{tile.row}"),
    ]
    if units:
        cores = [unit for unit in units if unit.kind == "core"]
        busy = max(unit.cycles.get(BUSY, 0) for unit in cores or units) / max(result.cycles, 1)
        parts += [
            svg_text(x + 6, y + 28, f"{busy:.0%} busy"),
            rect(x, y + _HEIGHT - 5, _WIDTH * busy, 5, "compute" if cores else "stream"),
        ]
    if buffers:
        parts.append(svg_text(x + 6, y + 42, size(sum(buffers.values()))))
    return element("g", "".join(parts), "tile" if units or buffers else "tile unused")


def array_drawing(device: DeviceOp, ways: Sequence[DataWay], result: Simulation) -> str:
    """As far as the design reaches."""
    passed = (tile for way in ways for link in way.links for tile in link)
    used = [*passed, *result.memories, *(unit.tile for unit in result.units if unit.tile)]
    columns = max((tile.column for tile in used), default=0) + 1
    rows = max((tile.row for tile in used), default=0) + 1
    tiles = map(Position._make, product(range(columns), range(rows)))
    return svg(
        columns * (_WIDTH + _GAP_ACROSS) - _GAP_ACROSS,
        rows * (_HEIGHT + _GAP_DOWN) - _GAP_DOWN,
        [*(_tile(device, result, x, rows) for x in tiles), *_ways(ways, rows)],
    )
