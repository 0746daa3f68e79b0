"""Fits the NPUs' timing to the two calibration files, and prints prediction against measurement.

    python benchmarks/calibrate.py [gemm|vector] [--shipped]

The matrix kernels' parameters come from the measured rates, by least squares. The others come from
the array's speeds, by Gauss-Newton steps on the simulator itself. Each starts at a published
figure, which a weak pull keeps it near if the rows say little about it. The GEMMs take 10 minutes.
"""

import csv
import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from measuring import parser_for, print_table

import tegula
from tegula.backends.npu.simulator.settings import Settings
from tegula.dialects.aie.sequence import SequenceOp
from tegula.dialects.program.npu_tiling import Tiling, instruction_for
from tegula.driver.npu.designs import Design
from tegula.driver.text import read_text
from tegula.passes.aie.costs.balance import Problem
from tegula.support.devices.npu import changes_text, npu_named
from tegula.support.ir.rewriting import ops_in
from tegula.support.tensors.elements import BF16, Element
from tegula.tools.gemm.design import best_gemm, with_tiling


def read(name: str) -> list[dict[str, str]]:
    lines = (Path(__file__).parent / name).read_text().splitlines()
    return list(csv.DictReader(line for line in lines if not line.startswith("#")))


ROWS, VECTOR_ROWS = read("npu-calibration.csv"), read("npu-vector-calibration.csv")
ARRAY_ROWS = [row for row in ROWS if row["run"] == "array"]
TIMED_ROWS = ARRAY_ROWS + VECTOR_ROWS

# For each device, the array's parameters and where they start.
STARTS = {
    "npu1": {"dram_bytes_per_second": 17e9, "dram_run_seconds": 16.2e-9, "dram_write_share": 0.5},
    "npu2": {"dram_bytes_per_second": 60e9, "restart_seconds": 30e-6, "dram_write_share": 0.5},
}
VECTOR_START = {"float_op_cycles": 4, "dispatch_seconds": 120e-6}
LIMITS = {"dispatch_seconds": (85e-6, 150e-6)}  # As reported for npu2.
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
        has_peak = not mac.is_bfp16
        terms |= {} if has_peak else {("instructions", mac.name, "macs_per_cycle"): k}
        rest = cycles - k / mac.macs_per_cycle if has_peak else cycles
        equations.append(({key: x / cycles for key, x in terms.items()}, rest / cycles))
    keys = sorted({key for terms, _ in equations for key in terms})
    matrix = [[terms.get(key, 0) for key in keys] for terms, _ in equations]
    solution = np.linalg.lstsq(matrix, [rest for _, rest in equations])[0]
    pairs = zip(keys, solution.tolist(), strict=True)
    return {key: 1 / x if key[-1] == "macs_per_cycle" else max(x, 0) for key, x in pairs}


def add_design(row: Row) -> Design:
    vector = f"tensor<{row['M']}xbf16>"
    text = f"""module attributes {{tegula.npu = "columns = {row["columns"]}"}} {{
      func.func @main(%a: {vector}, %b: {vector}) -> {vector} {{
        %c = ccuo.add %a, %b : {vector}
        return %c : {vector}
      }}
    }}"""
    module = read_text(text, "add", Path())
    tegula.apply(module, tegula.pipeline(f"force-npu,{row['device']}").skip("tile-to-vector"))
    return Design(ops_in(module, SequenceOp)[0], is_ours=True)


@functools.cache
def design_of(number: int) -> Design:
    row = TIMED_ROWS[number]
    npu = npu_named(row["device"])
    if row["run"] == "add":
        return add_design(row)
    if row["run"] == "gemv":
        sizes = int(row["M"]), int(row["K"]), 1
        return best_gemm(Problem(*sizes, instruction_for(npu, BF16), BF16, "col"), npu).design
    tiling, overlaps = Tiling(*tile_of(row), k_mt=int(row["k_mt"])), row["bd_overlap"] == "yes"
    return with_tiling(problem_of(row), npu, tiling, overlaps).design


@functools.cache
def _simulated(number: int, fit: frozenset):
    table: dict = {"timing": {"kernel_rate": 0}}
    for (*path, key), value in fit:
        functools.reduce(lambda inner, name: inner.setdefault(name, {}), path, table)[key] = value
    design = design_of(number)
    design.device.change(changes_text(table))
    return design.run({}, Settings(timing_only=True))


def simulated(row: Row, fit: Fit):
    """With the device's own figures, but for those in `fit`."""
    return _simulated(TIMED_ROWS.index(row), frozenset(fit.items()))


def error(row: Row, fit: Fit) -> float:
    """Relative, in what was measured: a GEMM's speed, or the others' time."""
    seconds = simulated(row, fit).simulated_seconds
    if row in VECTOR_ROWS:
        return seconds * 1e6 / float(row["microseconds"]) - 1
    return problem_of(row).operations / seconds / 1e12 / float(row["tops"]) - 1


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
        errors = [error(row, self.fit_at(drift)) for row in self.rows]
        return np.concatenate([np.log1p(errors), PULL * drift])

    def limited(self, drift: np.ndarray) -> np.ndarray:
        limits = [np.divide(LIMITS.get(key, (1e-30, 1e30)), x) for key, x in self.start.items()]
        return drift.clip(*np.log(limits).T)

    def slopes(self, drift: np.ndarray) -> np.ndarray:
        nudged = [self.residuals(drift + NUDGE * axis) for axis in np.eye(len(drift))]
        return (nudged - self.residuals(drift)).T / NUDGE

    def improved(self, drift: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """One Gauss-Newton step, shortened until the simulator agrees that it is better."""
        residuals = self.residuals(drift)
        step = np.linalg.lstsq(slopes, -residuals)[0].clip(-0.7, 0.7)
        is_held = ~np.isclose(self.limited(drift + step), drift + step)
        if is_held.any():  # Those stop at their limits, and the others make up for that.
            step = np.where(is_held, self.limited(drift + step) - drift, 0)
            step += np.linalg.lstsq(np.where(is_held, 0, slopes), -residuals - slopes @ step)[0]
        trials = (drift + share * step for share in (1, 1 / 3, 1 / 9))
        norm = np.linalg.norm
        return next((x for x in trials if norm(self.residuals(x)) < norm(residuals)), drift)


def kernels_without(row: Row, rows: list[Row]) -> Fit:
    """All of `rows` count if the others cannot settle the instruction's parameters."""
    others = [each for each in rows if kernel_of(each) != kernel_of(row)]
    is_settled = not problem_of(row).instruction.is_bfp16
    return fit_kernels(others if is_settled else rows)


def fit_rows(whole: Fitting, kernel_rows: list[Row]) -> tuple[Fit, list[float]]:
    """The fit, and each row's relative error when the fit is made without that row."""
    drift, left_out = np.zeros(len(whole.start)), []
    for _ in range(STEPS):
        drift = whole.improved(drift, whole.slopes(drift))
    for number, row in enumerate(whole.rows):
        others = [each for each in whole.rows if each is not row]
        kernels = kernels_without(row, kernel_rows) if kernel_rows else {}
        rest = Fitting(others, kernels, whole.start)
        own = rest.improved(drift, np.delete(whole.slopes(drift), number, axis=0))
        left_out.append(error(row, rest.fit_at(own)))
    return whole.fit_at(drift), left_out


def fit_gemms(device: str) -> tuple[Fit, list[float]]:
    rows = [row for row in ROWS if row["device"] == device]
    arrays = [row for row in rows if row in ARRAY_ROWS]
    return fit_rows(Fitting(arrays, fit_kernels(rows), STARTS[device]), rows)


def shipped(device: str, path: tuple[str, ...]) -> float:
    npu = npu_named(device)
    owners = {"timing": npu.timing} | {each.name: each for each in npu.instructions}
    return getattr(owners[path[-2]], path[-1])


def report(fits: dict[str, tuple[Fit, list[float]]], headings: list[str], table: list) -> None:
    """The table's rows are in the order of the fits' own, and get their leave-one-out errors."""
    if not fits:
        print_table(headings, table)
        return
    parameters = (
        [device, ".".join(path[1:]), f"{value:.4g}", f"{shipped(device, path):.4g}"]
        for device, (fit, _) in fits.items()
        for path, value in fit.items()
    )
    print_table(["device", "parameter", "fitted now", "in the device's file"], parameters)
    left_out = [each for _, own in fits.values() for each in own]
    rows = ([*row, f"{unseen:+.1%}"] for row, unseen in zip(table, left_out, strict=True))
    print_table([*headings, "left out"], rows)
    print(f"mean leave-one-out error: {np.mean(np.abs(left_out)):.1%}")


def gemms(*, fits: bool) -> None:
    table = []
    for row in sorted(ARRAY_ROWS, key=lambda row: row["device"]):
        measured, result = float(row["tops"]), simulated(row, {})
        rate = {("timing", "kernel_rate"): float(row["macs_per_cycle"])}
        design = f"{row['in']},{row['out']} {'x'.join(map(str, tile_of(row)))} k_mt {row['k_mt']}"
        table.append([
            row["device"], design + (" no overlap" if row["bd_overlap"] == "no" else ""),
            f"{result.l1_bytes / 1024:.1f} ({row['l1_kb']})",
            f"{result.l2_bytes / 1024:.0f} ({row['l2_kb'] or '-'})",
            f"{measured:.2f}", f"{measured * (1 + error(row, {})):.2f}",
            f"{error(row, {}):+.1%}", f"{error(row, rate):+.1%}",
        ])  # fmt: skip
    headings = ["device", "design", "L1 KB", "L2 KB", "measured TOPS", "simulated", "error"]
    report({x: fit_gemms(x) for x in STARTS if fits}, [*headings, "given the rate"], table)


def vectors(*, fits: bool) -> None:
    table = [
        [
            *(row["device"], f"{row['run']} {'x'.join(filter(None, [row['M'], row['K']]))}"),
            *(row["columns"], row["microseconds"]),
            *(f"{simulated(row, {}).simulated_seconds * 1e6:.0f}", f"{error(row, {}):+.1%}"),
        ]
        for row in VECTOR_ROWS
    ]
    fitted = {"npu2": fit_rows(Fitting(VECTOR_ROWS, {}, VECTOR_START), [])} if fits else {}
    report(fitted, ["device", "kernel", "cores", "measured us", "simulated", "error"], table)


def main() -> None:
    parts = {"vector": vectors, "gemm": gemms}
    parser = parser_for(__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="by default both")
    parser.add_argument("--shipped", action="store_true", help="fit nothing; only compare")
    options = parser.parse_args()
    for name in [options.part] if options.part else parts:
        parts[name](fits=not options.shipped)


if __name__ == "__main__":
    main()
