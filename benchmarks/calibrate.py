"""Fits the NPUs' timing to npu-calibration.csv, and prints prediction against measurement.

    python benchmarks/calibrate.py

The kernels' parameters come from the measured rates, by least squares. The others come from the
array's speeds, by Gauss-Newton steps on the simulator itself. Each starts at a published figure,
which a weak pull keeps it near if the rows say little about it.
"""

import csv
import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pairs import print_table

from tegula.backends.npu.balance import Problem
from tegula.backends.npu.simulator.settings import Settings
from tegula.backends.npu.tiling import Tiling, instruction_for
from tegula.driver.designs import Design
from tegula.driver.gemm import with_tiling
from tegula.support.devices.npu import changes_text, npu_named
from tegula.support.elements import Element

LINES = (Path(__file__).parent / "npu-calibration.csv").read_text().splitlines()
ROWS = list(csv.DictReader(line for line in LINES if not line.startswith("#")))
ARRAY_ROWS = [row for row in ROWS if row["run"] == "array"]

# For each device, the array's parameters and where they start.
STARTS = {
    "npu1": {"dram_bytes_per_second": 17e9, "dram_run_seconds": 16.2e-9, "dram_write_share": 0.5},
    "npu2": {"dram_bytes_per_second": 60e9, "restart_seconds": 30e-6, "dram_write_share": 0.5},
}
PULL = 0.01  # A factor of e away from the start costs as much as this relative error in one row.
NUDGE = 0.05
STEPS = 3

Row = dict[str, str]
Fit = dict[tuple[str, ...], float]  # By the path of a key in a device's file.


def problem_of(row: Row) -> Problem:
    npu, element = npu_named(row["device"]), Element.named(row["in"])
    name = "mac.bf16.bfp16" if (row["device"], row["in"]) == ("npu2", "bf16") else ""
    sizes = (int(row[side] or 1) for side in "MKN")
    return Problem(*sizes, instruction_for(npu, element, name), Element.named(row["out"]), "col")


def tile_of(row: Row) -> list[int]:
    return [int(row[f"{side}_ct"]) for side in "mkn"]


def kernel_of(row: Row) -> tuple[str, ...]:
    return row["in"], row["out"], row["k_ct"]


def is_bound_by_streams(row: Row) -> bool:
    """Such a rate says only that the kernel is at least that fast."""
    (m, _, n), size = tile_of(row), Element.named(row["in"]).size
    limit = min(m, n) * npu_named(row["device"]).timing.stream_bytes_per_cycle / size
    return float(row["macs_per_cycle"]) >= limit


def fit_kernels(rows: list[Row]) -> Fit:
    """The cycles for one output are k / rate + output_cycles + its bytes x output_byte_cycles."""
    kernels = {kernel_of(row): row for row in rows if not is_bound_by_streams(row)}
    equations: list[tuple[Fit, float]] = []
    for row in kernels.values():
        problem, k = problem_of(row), tile_of(row)[1]
        mac, cycles = problem.instruction, k / float(row["macs_per_cycle"])
        terms: Fit = {("instructions", mac.name, "output_cycles"): 1}
        terms["timing", "output_byte_cycles"] = problem.output.size
        has_peak = not mac.name.endswith("bfp16")
        terms |= {} if has_peak else {("instructions", mac.name, "macs_per_cycle"): k}
        rest = cycles - k / mac.macs_per_cycle * has_peak
        equations.append(({key: x / cycles for key, x in terms.items()}, rest / cycles))
    keys = sorted({key for terms, _ in equations for key in terms})
    matrix = [[terms.get(key, 0) for key in keys] for terms, _ in equations]
    solution = np.linalg.lstsq(matrix, [rest for _, rest in equations])[0]
    pairs = zip(keys, solution.tolist(), strict=True)
    return {key: 1 / x if key[-1] == "macs_per_cycle" else max(x, 0) for key, x in pairs}


@functools.cache
def design_of(number: int) -> Design:
    row = ARRAY_ROWS[number]
    tiling, overlaps = Tiling(*tile_of(row), k_mt=int(row["k_mt"])), row["bd_overlap"] == "yes"
    return with_tiling(problem_of(row), npu_named(row["device"]), tiling, overlaps).design


def simulated(row: Row, fit: Fit):
    """With the device's own figures, but for those in `fit`."""
    table: dict = {"timing": {"kernel_rate": 0}}
    for (*path, key), value in fit.items():
        functools.reduce(lambda inner, name: inner.setdefault(name, {}), path, table)[key] = value
    design = design_of(ARRAY_ROWS.index(row))
    design.device.change(changes_text(table))
    return design.run({}, Settings(timing_only=True))


def tops(row: Row, fit: Fit) -> float:
    return _tops(ARRAY_ROWS.index(row), frozenset(fit.items()))


@functools.cache
def _tops(number: int, fit: frozenset) -> float:
    row = ARRAY_ROWS[number]
    return problem_of(row).operations / simulated(row, dict(fit)).simulated_seconds / 1e12


@dataclass(frozen=True)
class Fitting:
    """A `drift` has the logarithm of each array parameter's ratio to its start."""

    rows: list[Row]
    kernels: Fit
    start: dict[str, float]

    def fit_at(self, drift: np.ndarray) -> Fit:
        values = zip(self.start, (np.exp(drift) * list(self.start.values())).tolist(), strict=True)
        return self.kernels | {("timing", key): value for key, value in values}

    def residuals(self, drift: np.ndarray) -> np.ndarray:
        ratios = [tops(row, self.fit_at(drift)) / float(row["tops"]) for row in self.rows]
        return np.concatenate([np.log(ratios), PULL * drift])

    def slopes(self, drift: np.ndarray) -> np.ndarray:
        nudged = [self.residuals(drift + NUDGE * axis) for axis in np.eye(len(drift))]
        return (nudged - self.residuals(drift)).T / NUDGE

    def improved(self, drift: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """One Gauss-Newton step, shortened until the simulator agrees that it is better."""
        residuals = self.residuals(drift)
        step = np.linalg.lstsq(slopes, -residuals)[0].clip(-0.7, 0.7)
        trials = (drift + share * step for share in (1, 1 / 3, 1 / 9))
        norm = np.linalg.norm
        return next((x for x in trials if norm(self.residuals(x)) < norm(residuals)), drift)


def kernels_without(row: Row, rows: list[Row]) -> Fit:
    """All of `rows` count if the others cannot settle the instruction's parameters."""
    others = [each for each in rows if kernel_of(each) != kernel_of(row)]
    is_settled = not problem_of(row).instruction.name.endswith("bfp16")
    return fit_kernels(others if is_settled else rows)


def fit_device(device: str) -> tuple[Fit, list[float]]:
    """The fit, and each array row's relative error when the fit is made without that row."""
    rows = [row for row in ROWS if row["device"] == device]
    arrays = [row for row in rows if row in ARRAY_ROWS]
    whole, drift = Fitting(arrays, fit_kernels(rows), STARTS[device]), np.zeros(len(STARTS[device]))
    for _ in range(STEPS):
        drift = whole.improved(drift, whole.slopes(drift))
    left_out = []
    for number, row in enumerate(arrays):
        others = [each for each in arrays if each is not row]
        rest = Fitting(others, kernels_without(row, rows), whole.start)
        own = rest.improved(drift, np.delete(whole.slopes(drift), number, axis=0))
        left_out.append(tops(row, rest.fit_at(own)) / float(row["tops"]) - 1)
    return whole.fit_at(drift), left_out


def shipped(device: str, path: tuple[str, ...]) -> float:
    npu = npu_named(device)
    owners = {"timing": npu.timing} | {each.name: each for each in npu.instructions}
    return getattr(owners[path[-2]], path[-1])


def main() -> None:
    fits = {device: fit_device(device) for device in STARTS}
    parameters = (
        [device, ".".join(path[1:]), f"{value:.4g}", f"{shipped(device, path):.4g}"]
        for device, (fit, _) in fits.items()
        for path, value in fit.items()
    )
    print_table(["device", "parameter", "fitted now", "in the device's file"], parameters)
    left_out, table = [error for _, own in fits.values() for error in own], []
    for row, unseen in zip(
        sorted(ARRAY_ROWS, key=lambda row: row["device"]), left_out, strict=True
    ):
        measured, result = float(row["tops"]), simulated(row, {})
        rate = {("timing", "kernel_rate"): float(row["macs_per_cycle"])}
        design = f"{row['in']},{row['out']} {'x'.join(map(str, tile_of(row)))} k_mt {row['k_mt']}"
        table.append([
            row["device"], design + " no overlap" * (row["bd_overlap"] == "no"), f"{measured:.2f}",
            f"{(own := tops(row, {})):.2f}", f"{own / measured - 1:+.1%}",
            f"{tops(row, rate) / measured - 1:+.1%}", f"{unseen:+.1%}",
            f"{result.l1_bytes / 1024:.1f} ({row['l1_kb']})",
            f"{result.l2_bytes / 1024:.0f} ({row['l2_kb'] or '-'})",
        ])  # fmt: skip
    errors_by = "error", "given the rate", "left out"
    print_table(
        ["device", "design", "measured TOPS", "simulated", *errors_by, "L1 KB", "L2 KB"], table
    )
    print(f"mean leave-one-out error: {np.mean(np.abs(left_out)):.1%}")


if __name__ == "__main__":
    main()
