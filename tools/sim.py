"""`tegula sim`: run a design on the simulator."""

import argparse
from typing import Any

from ..driver.simulation import Design, Simulation
from ..driver.sources import read
from ..support.units import duration, size
from .arrays import check_destination, write_arrays
from .results import check_expectations, describe, finish, read_arrays


def facts_of(result: Simulation) -> dict[str, Any]:
    return {name: value for name, value in vars(result).items() if name != "outputs"}


def rows_of(result: Simulation) -> list[tuple[str, str]]:
    time = (
        f"{duration(result.simulated_seconds)} simulated, {result.cycles} cycles of {result.device}"
    )
    on_chip = f"{size(result.l1_bytes)} of L1 in a core, {size(result.l2_bytes)} of L2 in all"
    return [("time", time), ("memory", f"{on_chip}, {size(result.dram_bytes)} of DRAM traffic")]


def main(options: argparse.Namespace) -> int:
    design = Design(read(options.design), options.sequence)
    inputs = read_arrays("argument", options.input, design.arguments)
    expected = read_arrays("output", options.expect, design.outputs)
    if options.output:
        check_destination(options.output, len(design.outputs))
    result = design.run(inputs, timing_only=options.timing_only, seed=options.seed)
    if options.output:
        write_arrays(options.output, result.outputs)
    outputs = describe(result.outputs)
    rows = [*rows_of(result), *(("output", f"{name}: {spec}") for name, spec in outputs.items())]
    checks = check_expectations(options, expected, result.outputs)
    return finish(options, facts_of(result) | {"outputs": outputs}, rows, checks)
