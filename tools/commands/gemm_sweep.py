"""`tegula gemm --sweep`: the roofline of ever smaller products, for both layouts of B."""

import argparse
import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ...dialects.program.npu_tiling import LAYOUTS
from ...passes.aie.costs.balance import Problem
from ..gemm.design import GemmDesign
from ..reports.figures import new_figure, save_figure
from ..reports.roofline import Roofline
from ..results import print_json
from ..shell import DONE

_SIZES = 7
_SHRINK = 1.6  # From each size to the next, on each side.


class _Point(NamedTuple):
    size: tuple[int, ...]
    b_layout: str
    roofline: Roofline

    @property
    def label(self) -> str:
        return "x".join(map(str, self.size))

    def facts(self) -> dict[str, Any]:
        return {
            "size": self.size,
            "b_layout": self.b_layout,
            "intensity": self.roofline.intensity,
            "simulated_tops": self.roofline.simulated_tops,
        }


def _points(largest: Problem, designed: Callable[[Problem], GemmDesign]) -> Iterator[_Point]:
    """Each is simulated without its data."""
    sides = largest.m, largest.k, largest.n
    sizes = [tuple(math.ceil(side / _SHRINK**step) for side in sides) for step in range(_SIZES)]
    for layout in LAYOUTS:
        for m, k, n in dict.fromkeys(sizes):
            gemm = designed(dataclasses.replace(largest, m=m, k=k, n=n, b_layout=layout))
            yield _Point((m, k, n), layout, Roofline.of(gemm, gemm.in_all(gemm.timing)))


def _plot(axes: Any, points: Sequence[_Point], title: str) -> None:
    beside = {"xytext": (8, -3), "textcoords": "offset points", "fontsize": 8}
    for layout, marker, label in ("row", "o", "B by rows"), ("col", "s", "B by columns"):
        own = [point for point in points if point.b_layout == layout]
        places = [(x.roofline.intensity, x.roofline.simulated_tops) for x in own]
        axes.plot(*zip(*places, strict=True), marker=marker, label=label)
        if layout == "col":
            for point, place in zip(own, places, strict=True):
                axes.annotate(point.label, place, **beside)
    roof = points[0].roofline
    intensities = [roof.ridge, *(point.roofline.intensity for point in points)]
    corners = [min(intensities) / 2, roof.ridge, 3 * max(intensities)]
    label = "DRAM's bandwidth, and the peak"
    axes.plot(corners, list(map(roof.ceiling, corners)), color="black", label=label)
    axes.set(xscale="log", xlabel="operations for each byte of DRAM traffic")
    axes.set(yscale="log", ylabel="TOPS, simulated", title=title)
    axes.legend(loc="lower right")


def sweep(
    options: argparse.Namespace, largest: Problem, designed: Callable[[Problem], GemmDesign]
) -> int:
    figure = new_figure(options.sweep)
    points = list(_points(largest, designed))
    title = f"{options.target}, {largest.instruction.input} to {largest.output}"
    _plot(figure.subplots(), points, title)
    save_figure(figure, options.sweep)
    if options.json:
        print_json({"sweep": [point.facts() for point in points]})
    else:
        for x in points:
            print(f"{x.label:20}{x.b_layout:5}{x.roofline.simulated_tops:8.3g} TOPS simulated")
    return DONE
