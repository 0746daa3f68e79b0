"""Fits the NPUs' timing to the two calibration files, and prints prediction against measurement.

    python benchmarks/calibrate.py [npu1] [npu2]              fit, which takes a few minutes
    python benchmarks/calibrate.py --shipped                  only compare
    python benchmarks/calibrate.py --rows FILE.csv            predict other rows, with no fit

docs/npu-timing.md has the model, the method and the format of the rows.
"""

import statistics
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from calibration.fitting import PRIORS, fit, shipped
from calibration.prediction import (
    DISPATCH,
    KERNEL_RATE,
    Figures,
    changes_for,
    error,
    predicted,
    simulation,
)
from calibration.rows import FILES, Row, read_rows
from measuring import parser_for, print_table

from tegula.support.errors import TegulaError
from tegula.tools.options import rate

HEADINGS = ["machine", "design", "metric", "measured", "simulated", "error", "bound"]


def bound_of(row: Row, figures: Figures) -> str:
    return simulation(row, changes_for(row, figures)).bound if any(row.sizes) else ""


def line_of(row: Row, figures: Figures) -> list[str]:
    value = predicted(row, changes_for(row, figures))
    numbers = f"{row.value:g}", f"{value:.5g}", f"{value / row.value - 1:+.1%}"
    return [row.machine, str(row), row.metric, *numbers, bound_of(row, figures)]


def given_its_rate(row: Row, figures: Figures) -> str:
    own = {**figures, (row.design, *KERNEL_RATE): row.kernel_rate}
    return f"{error(row, own):+.1%}" if row.kernel_rate else ""


def print_means(heading: str, errors: Iterable[tuple[str, float]]) -> None:
    groups = defaultdict[str, list[float]](list)
    for group, each in errors:
        groups[group].append(abs(each))
    table = (
        [group, str(len(own)), f"{statistics.mean(own):.1%}", f"{max(own):.1%}"]
        for group, own in groups.items()
    )
    print_table([heading, "rows", "mean error", "worst"], table)


def kind_of(row: Row) -> str:
    return f"{row.device} {'microbenchmarks' if row.is_microbenchmark else row.design}"


def compare(rows: list[Row], figures: Figures) -> int:
    """Gives the number of rows that have no prediction."""
    table: dict[Row, list[str]] = {}
    for row in rows:
        try:
            table[row] = [*line_of(row, figures), given_its_rate(row, figures)]
        except TegulaError as refusal:
            print(f"{row.machine}, {row}: no prediction: {refusal.message}", file=sys.stderr)
    print_table([*HEADINGS, "given the rate"], table.values())
    print_means("design", ((kind_of(row), error(row, figures)) for row in table))
    return len(rows) - len(table)


def print_parts(errors: Mapping[Row, float], figures: Figures) -> None:
    """For the devices' `[errors]`. A row counts for each part by its share of the critical path."""
    shares = defaultdict[str, dict[Row, float]](dict)
    for row in errors:
        for part, share in simulation(row, changes_for(row, figures)).blame.parts.items():
            shares[part][row] = share
    table = []
    for part, own in shares.items():
        mean = statistics.fmean([abs(errors[row]) for row in own], list(own.values()))
        table.append([part, f"{sum(own.values()):.2f}", f"{mean:.1%}"])
    print_table(["left out, by part", "rows", "mean error"], table)


def refit(device: str, rows: list[Row]) -> None:
    result = fit(device, rows)
    parameters = (
        [key[0], ".".join(key[2:]), f"{value:.4g}", f"{shipped(key):.4g}"]
        for key, value in result.figures.items()
    )
    print_table(["of", "parameter", "fitted now", "shipped"], parameters)
    unseen: Mapping[Row, float] = {x: e for x in rows if (e := result.left_out(x)) is not None}
    table = (
        [*line_of(row, result.figures), f"{unseen[row]:+.1%}" if row in unseen else ""]
        for row in rows
    )
    print_table([*HEADINGS, "left out"], table)
    print_means("left out, by design", ((kind_of(row), unseen[row]) for row in unseen))
    print_parts({row: each for row, each in unseen.items() if any(row.sizes)}, result.figures)


def main() -> int:
    parser = parser_for(__doc__, "device", PRIORS)
    add = parser.add_argument
    add("--shipped", action="store_true", help="fit nothing; only compare")
    add("--rows", type=Path, metavar="FILE.csv", help="fit nothing; predict the rows of this file")
    add("--dispatch-us", type=rate, help="with --rows, the dispatch cost of all their machines")
    add("--kernel-rate", type=rate, help="with --rows, the multiply-adds a cycle of their kernels")
    options = parser.parse_args()
    if (options.dispatch_us or options.kernel_rate) and not options.rows:
        parser.error("--dispatch-us and --kernel-rate need --rows")
    files = [options.rows] if options.rows else FILES
    rows = [row for file in files for row in read_rows(file) if row.device in options.names]
    if not (options.rows or options.shipped):
        for device in options.names:
            refit(device, [row for row in rows if row.device == device])
        return 0
    figures = {}
    if options.dispatch_us:
        figures |= {(row.machine, *DISPATCH): options.dispatch_us / 1e6 for row in rows}
    if options.kernel_rate:
        figures |= {(row.design, *KERNEL_RATE): options.kernel_rate for row in rows}
    return 1 if compare(rows, figures) else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except TegulaError as problem:
        sys.exit(str(problem))
