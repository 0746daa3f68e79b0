"""`tegula sim`: run a design on the simulator, and say where its time went."""

import argparse
import dataclasses
import re
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text
from xdsl.dialects.builtin import ModuleOp

from ...backends.npu.simulator import Unit
from ...backends.npu.simulator.settings import Settings
from ...driver.npu.designs import Design, Simulation
from ...driver.npu.simulation import (
    chosen_sequence,
    design_of,
    integer_arguments,
    require_no_hazards,
    stand_ins,
)
from ...driver.sources import read
from ...driver.text import read_text
from ...support.errors import TegulaError
from ...support.files import decode, write_bytes
from ...support.units import duration, size
from ..arrays import check_destination, write_arrays
from ..reports.roofline import Roofline
from ..reports.timeline import perfetto_trace
from ..results import Check, check_expectations, describe, finish, read_arrays

_LEAST_SHARE = 0.005  # Of a cause that is worth a mention.


def facts_of(result: Simulation) -> dict[str, Any]:
    own = {name: value for name, value in vars(result).items() if name != "outputs"}
    units = [{"name": unit.name, "kind": unit.kind, "cycles": unit.cycles} for unit in result.units]
    memories = {str(tile): sizes for tile, sizes in result.memories.items()}
    warnings = [dataclasses.asdict(warning) for warning in result.warnings]
    return own | {"bound": result.bound, "units": units, "memories": memories, "warnings": warnings}


def _causes(units: Sequence[Unit], *, merged: bool = False) -> str:
    """If `merged`, locks whose names differ only in a tile's or a buffer's number count as one."""
    cycles = Counter[str]()
    for cause, count in (item for unit in units for item in unit.cycles.items()):
        cycles[
            re.sub(r"\.(c\d+|r\d+|c\d+r\d+|cons\d+|prod)\b", "", cause) if merged else cause
        ] += round(count)
    shares = ((cause, count / max(cycles.total(), 1)) for cause, count in cycles.most_common())
    return ", ".join(f"{share:.0%} {cause}" for cause, share in shares if share >= _LEAST_SHARE)


def rows_of(result: Simulation) -> list[tuple[str, str]]:
    time = (
        f"{duration(result.simulated_seconds)} simulated, {result.cycles} cycles of {result.device}"
    )
    shares = ", ".join(f"{name} {share:.0%}" for name, share in result.shares.items())
    on_chip = f"{size(result.l1_bytes)} of L1 in a core, {size(result.l2_bytes)} of L2 in all"
    cores = [unit for unit in result.units if unit.kind == "core"]
    return [
        ("time", time),
        ("bound", f"by {result.bound}; busy: {shares}"),
        *[("cores", _causes(cores, merged=True))] * bool(cores),
        ("memory", f"{on_chip}, {size(result.dram_bytes)} of DRAM traffic"),
    ]


def _details(result: Simulation) -> Group:
    times = Table("unit", "simulated time", box=box.SIMPLE_HEAD)
    for unit in sorted(result.units, key=lambda unit: (unit.tile or (-1, 0), unit.name)):
        times.add_row(Text(unit.name), Text(_causes([unit])))
    memories = Table("memory", "bytes", "buffers", box=box.SIMPLE_HEAD)
    for tile, sizes in result.memories.items():
        buffers = ", ".join(f"{name} {count}" for name, count in sizes.items())
        memories.add_row(str(tile), str(sum(sizes.values())), Text(buffers))
    return Group(times, memories)


def check_destinations(options: argparse.Namespace) -> None:
    for path in filter(None, (options.trace, options.report)):
        if not path.parent.is_dir():
            raise TegulaError("cannot write the file: its folder does not exist", str(path))


def reported(
    options: argparse.Namespace,
    design: Design,
    dispatch: Simulation,
    facts: Mapping[str, Any],
    rows: Sequence[tuple[str, str]],
    checks: Sequence[Check],
    roofline: Roofline | None = None,
) -> int:
    """Write the files that were asked for, and print the results."""
    if options.trace:
        write_bytes(options.trace, perfetto_trace(dispatch, design.device.npu).encode())
    if options.report:
        from ..reports.simulation_page import page

        write_bytes(options.report, page(design.device, dispatch, rows, roofline).encode())
    return finish(options, facts, rows, checks, _details(dispatch) if options.details else None)


def _module(name: str) -> ModuleOp:
    if name != "-":
        return read(name)
    return read_text(decode(sys.stdin.buffer.read(), "<stdin>"), "<stdin>", Path())


def _settings(options: argparse.Namespace) -> Settings:
    defines = (define.partition("=") for define in options.define)
    return Settings(
        timing_only=options.timing_only,
        records=bool(options.trace or options.report),
        checks=not options.timing_only,
        jitter=options.jitter,
        kernels={name: f for file in options.kernels for name, f in stand_ins(file).items()},
        defines={name: value or "1" for name, _, value in defines},
        stubs=options.stub_kernels,
    )


def main(options: argparse.Namespace) -> int:
    sequence = chosen_sequence(_module(options.design), options.design_name, options.sequence)
    files = [pair for pair in options.input if pair[0] not in integer_arguments(sequence)]
    design = design_of(sequence, dict(options.input), options.device, options.kernel_rate)
    inputs = read_arrays("argument", files, design.arguments)
    expected = read_arrays("output", options.expect, design.outputs)
    check_destinations(options)
    if options.output:
        check_destination(options.output, len(design.outputs))
    result = design.run(inputs, _settings(options), seed=options.seed, runs=options.runs)
    if options.strict:
        require_no_hazards(result)
    for warning in result.warnings:
        print(warning, file=sys.stderr)
    if lacking := [name for name in result.unknown if options.output or name in expected]:
        raise TegulaError(f"{lacking[0]} depends on a stub, so it cannot be saved or checked")
    if options.output:
        write_arrays(options.output, result.outputs)
    outputs = describe(result.outputs) | dict.fromkeys(result.unknown, "unknown")
    rows = [*rows_of(result), *(("output", f"{name}: {spec}") for name, spec in outputs.items())]
    rows += [("inherited", line) for line in result.inherited or ["nothing"] * (options.runs > 1)]
    checks = check_expectations(options, expected, result.outputs)
    facts = facts_of(result) | {"outputs": outputs}
    return reported(
        options, design, result, facts, rows, checks, Roofline.of_design(design, result)
    )
