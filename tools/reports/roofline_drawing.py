"""A run under its roofline, as SVG."""

import math

from .roofline import Roofline
from .svg import element, rect, svg, svg_text


def roofline_drawing(roof: Roofline) -> str:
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
        parts += [rect(x, 20, 1, 260, "grid"), svg_text(x, 296, f"{10.0**power:g}", "middle")]
    for power in range(low, high + 1):
        _, y = at(1, 10.0**power)
        parts += [rect(60, y, 560, 1, "grid"), svg_text(54, y + 4, f"{10.0**power:g}", "end")]
    corners = [at(x, roof.ceiling(x)) for x in (10.0**left, roof.ridge, 10.0**right)]
    (x, y), line = (
        at(roof.intensity, roof.simulated_tops),
        " ".join(f"{x:.1f},{y:.1f}" for x, y in corners),
    )
    parts += [
        element("polyline", kind="roof", points=line),
        element("circle", kind="compute", cx=x, cy=y, r=5),
        svg_text(x + 9, y + 14, f"{roof.simulated_tops:.3g} TOPS simulated"),
        svg_text(616, corners[2][1] - 6, f"peak {roof.peak_tops:.3g} TOPS", "end"),
        svg_text(66, corners[0][1] + 16, f"DRAM {roof.dram_bytes_per_second / 1e9:.3g} GB/s"),
        svg_text(340, 314, "operations for each byte of DRAM traffic", "middle"),
        svg_text(54, 10, "TOPS", "end"),
    ]
    return svg(660, 320, parts)
