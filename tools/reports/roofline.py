"""A run against the array's two ceilings, its peak and DRAM's bandwidth, and sweeps over sizes."""

import argparse
import dataclasses
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...backends.npu.balance import Problem
from ...backends.npu.tiling import LAYOUTS
from ...driver.npu.designs import Design, Simulation
from ...driver.npu.gemm import Gemm
from ...support.devices.npu import MatrixInstruction, Npu
from ..shell import DONE
from .figures import new_figure, save_figure

_SIZES = 7  # In a sweep, each smaller than the one before by a factor of `_SHRINK`.
_SHRINK = 1.6


@dataclass(frozen=True)
class Roofline:
    """Operations count a multiply-add as two, and `intensity` is those for each byte of DRAM."""

    peak_tops: float
    dram_bytes_per_second: float
    intensity: float
    simulated_tops: float

    @property
    def ridge(self) -> float:
        return self.peak_tops * 1e12 / self.dram_bytes_per_second

    def ceiling(self, intensity: float) -> float:
        return self.peak_tops * min(intensity / self.ridge, 1)

    @staticmethod
    def at(npu: Npu, mac: MatrixInstruction, operations: int, result: Simulation) -> "Roofline":
        peak = 2 * mac.macs_per_cycle * npu.columns * npu.compute_rows * npu.timing.clock_hz / 1e12
        tops = operations / result.simulated_seconds / 1e12
        return Roofline(
            peak, npu.timing.dram_bytes_per_second, operations / result.dram_bytes, tops
        )

    @staticmethod
    def of(gemm: Gemm, result: Simulation) -> "Roofline":
        return Roofline.at(gemm.npu, gemm.problem.instruction, gemm.problem.operations, result)

    @staticmethod
    def of_design(design: Design, result: Simulation) -> "Roofline | None":
        """From the matrix instructions that it ran, if it ran any."""
        npu, counts = design.device.npu, result.multiply_adds
        if not (counts and result.dram_bytes):
            return None
        mac = max(npu.instructions, key=lambda each: counts.get(each.name, 0))
        return Roofline.at(npu, mac, 2 * sum(counts.values()), result)


def _point(gemm: Gemm) -> Roofline:
    count, each = math.prod(gemm.grid), gemm.timing
    totals = {"simulated_seconds": gemm.seconds, "dram_bytes": each.dram_bytes * count}
    return Roofline.of(gemm, dataclasses.replace(each, **totals))


def sweep(
    options: argparse.Namespace, largest: Problem, designed: Callable[[Problem], Gemm]
) -> int:
    """Simulate ever smaller problems, without their data, for both layouts of B."""
    figure, rows = new_figure(options.sweep), list[dict[str, Any]]()
    axes, roofs = figure.subplots(), list[Roofline]()
    for layout, marker in zip(LAYOUTS, "os", strict=True):
        sides = (largest.m, largest.k, largest.n)
        sizes = dict.fromkeys(
            tuple(math.ceil(x / _SHRINK**step) for x in sides) for step in range(_SIZES)
        )
        points = [
            _point(designed(dataclasses.replace(largest, m=m, k=k, n=n, b_layout=layout)))
            for m, k, n in sizes
        ]
        label = f"B by {'columns' if layout == 'col' else 'rows'}"
        axes.plot(
            [x.intensity for x in points],
            [x.simulated_tops for x in points],
            marker=marker,
            label=label,
        )
        for shape, point in zip(sizes, points, strict=True):
            rows.append(
                {
                    "size": shape,
                    "b_layout": layout,
                    "intensity": point.intensity,
                    "simulated_tops": point.simulated_tops,
                }
            )
            if layout == "col":
                place = {"xytext": (8, -3), "textcoords": "offset points", "fontsize": 8}
                axes.annotate(
                    "x".join(map(str, shape)), (point.intensity, point.simulated_tops), **place
                )
        roofs += points
    roof = roofs[0]
    xs = [
        min(roof.ridge, *(x.intensity for x in roofs)) / 2,
        roof.ridge,
        3 * max(roof.ridge, *(x.intensity for x in roofs)),
    ]
    axes.plot(
        xs, list(map(roof.ceiling, xs)), color="black", label="DRAM's bandwidth, and the peak"
    )
    title = f"{options.target}, {largest.instruction.input} to {largest.output}"
    axes.set(
        xscale="log",
        yscale="log",
        xlabel="operations for each byte of DRAM traffic",
        ylabel="TOPS, simulated",
        title=title,
    )
    axes.legend(loc="lower right")
    save_figure(figure, options.sweep)
    lines = (
        f"{'x'.join(map(str, row['size'])):20}{row['b_layout']:5}"
        f"{row['simulated_tops']:8.3g} TOPS simulated"
        for row in rows
    )
    print(json.dumps({"sweep": rows}, indent=2) if options.json else "\n".join(lines))
    return DONE
