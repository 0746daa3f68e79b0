"""`tegula sim`: run a design on the simulator, and say where its time went."""

import argparse
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from ...backends.npu.simulator.engine.hazards import require_harmless
from ...backends.npu.simulator.settings import Settings
from ...dialects.program.signature import conform
from ...driver.npu.build import BuildOptions
from ...driver.npu.designs import unprinted
from ...driver.npu.external_kernels import external_kernels
from ...driver.npu.results import Simulation
from ...driver.npu.simulation import (
    design_of,
    read_sequence,
    scalar_inputs,
)
from ...driver.text import parse_text
from ...support.errors import TegulaError
from ...support.storage.files import decode
from ...support.tensors.elements import Array
from ..arrays import describe, drawn_rows, inputs_to_draw, read_arrays, require_room, write_arrays
from ..checks import CheckedRun, OutputCheck, check_expectations
from ..options import require_directories
from ..reports.roofline import Roofline
from ..reports.simulation import facts_of, report_simulation, reporting_faults, rows_of


def _source(name: str) -> str | ModuleOp:
    if name != "-":
        return name
    return parse_text(decode(sys.stdin.buffer.read(), "<stdin>"), "<stdin>", Path())


def _settings(options: argparse.Namespace) -> Settings:
    defines = (define.partition("=") for define in options.define)
    external = external_kernels(options.kernels, options.include_dir)
    return Settings(
        timing_only=options.timing_only,
        records=bool(options.trace or options.report or options.details),
        checks=not options.timing_only,
        jitter=options.jitter,
        kernels=external.stand_ins,
        sources=external.sources,
        defines={name: value if equals else "1" for name, equals, value in defines},
        stubs=options.stub_kernels,
    )


def _with_origin(check: OutputCheck, result: Simulation) -> OutputCheck:
    if (first := check.comparison.first_wrong) is None:
        return check
    notes = [f"element {first} is the first that differs", *result.origin_of(check.output, first)]
    return replace(check, notes=notes)


def main(options: argparse.Namespace) -> int:
    build = BuildOptions(options.alloc_scheme, options.ctrl_pkt_overlay, dict(options.host_buffer))
    sequence = read_sequence(_source(options.design), options.design_name, options.sequence, build)
    files = [pair for pair in options.input if pair[0] not in scalar_inputs(sequence)]
    design = design_of(
        sequence, dict(options.input), options.device, options.kernel_rate, options.dispatch_us
    )
    inputs = read_arrays("argument", files, design.arguments)
    drawn = [] if options.timing_only else inputs_to_draw(options, design.inputs, inputs)
    expected = read_arrays("output", options.expect, design.outputs)
    require_directories(options.trace, options.report)
    if options.output:
        require_room(options.output, len(design.outputs))
    settings = _settings(options)
    kernels_print_to = sys.stderr if options.json else sys.stdout
    with reporting_faults(options, design), redirect_stdout(kernels_print_to):
        result = design.run(inputs, settings, seed=options.seed, runs=options.runs)
    if options.strict:
        with reporting_faults(options, design, result):
            require_harmless(result.warnings)
    for warning in result.warnings:
        print(warning, file=sys.stderr)
    if lacking := [name for name in result.unknown if options.output or name in expected]:
        raise TegulaError(f"{lacking[0]} depends on a stub, so it cannot be saved or checked")
    if options.output:
        write_arrays(options.output, result.outputs)
    outputs = describe(result.outputs) | dict.fromkeys(result.unknown, "unknown")
    rows = [*rows_of(result), *(("output", f"{name}: {spec}") for name, spec in outputs.items())]
    if result.inherited or options.runs > 1:
        rows += [("inherited", line) for line in result.inherited or ["nothing"]]
    rows += drawn_rows(drawn, options.seed)

    def repeat(others: Mapping[str, Array]) -> Mapping[str, Array]:
        with unprinted():
            return design.run(others, settings, seed=options.seed, runs=options.runs).outputs

    typed = {x.name: conform(x, inputs[x.name]) for x in design.arguments if x.name in inputs}
    checks = check_expectations(options, expected, CheckedRun(typed, result.outputs, repeat))
    checks = [_with_origin(check, result) for check in checks]
    facts = facts_of(result) | {"outputs": outputs, "random_inputs": drawn}
    return report_simulation(
        options, design, result, facts, rows, checks, Roofline.of_design(design, result)
    )
