"""`tegula run`: compile a model, run it once and check it."""

import argparse
import dataclasses
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text
from xdsl.dialects.builtin import ModuleOp

from ..backends.runtime.model import Model, Program
from ..backends.runtime.report import Profile, Report, Timing
from ..driver.checking import compare
from ..driver.compiler import finished, model_of, pipeline_for, specialized
from ..driver.pipelines import Pipeline
from ..driver.running import apply
from ..driver.sampling import plain_inputs, sample_inputs
from ..driver.sources import Opened, open_source
from ..driver.targets import SetTarget
from ..support.elements import ELEMENTS, Array
from ..support.errors import TegulaError
from ..support.programs import TARGET, entry_point, outputs_of
from ..support.records import get_text
from ..support.signature import bind_shape, check_dims, ports
from ..support.units import duration, size
from .arrays import check_destination, write_arrays
from .pass_options import Watching, edited
from .results import (
    Check,
    check_expectations,
    describe,
    finish,
    print_ir,
    read_arrays,
)

_KERNELS_SHOWN = 6  # For each device, the slowest.


def _given(options: argparse.Namespace, source: Opened, dims: dict[str, int]) -> dict[str, Array]:
    """The input files' arrays, whose shapes add to `dims`."""
    check_dims(source.inputs, dims)
    declared, files = [port.given(dims) for port in source.inputs], dict[str, str](options.input)
    given = read_arrays("input", options.input, declared)
    for port in (port for port in declared if port.name in given):
        try:
            bind_shape(port, given[port.name].shape, dims)
        except TegulaError as error:
            raise error.at(files[port.name]) from None
    return given


def _run_passes(options: argparse.Namespace, module: ModuleOp) -> Pipeline:
    passes = edited(pipeline_for(module, options.target, options.precision, options.cpu), options)
    if options.device:
        target = options.target or get_text(module, TARGET) or "cpu"
        passes = Pipeline((SetTarget(target, device=options.device), *passes))
    watching = Watching(options)
    watching.runner.run(module, passes)
    watching.finish()
    return passes


def _on_reference(module: ModuleOp, sizes: Mapping[str, int], start: float) -> Program:
    apply(module, passes := Pipeline((SetTarget("reference"),)))
    return finished(module, passes, sizes, 1, start)


def main(options: argparse.Namespace) -> int:
    source, dims = open_source(options.model), dict[str, int](options.dim)
    if overridden := set(source.optional).intersection(name for name, _ in options.input):
        source = source.overriding(overridden)
    given, start = _given(options, source, dims), time.perf_counter()
    first = source.first_part(dims)
    entry = first.module and entry_point(first.module)
    outputs = ports(outputs_of(entry)) if entry and not first.fork else source.outputs
    expected = read_arrays("output", options.expect, outputs)
    if options.output:
        check_destination(options.output, len(outputs))
    if options.stop_before or options.stop_after:
        _run_passes(options, module := first.whole())
        return print_ir(options, module)

    def lower(module: ModuleOp, sizes: Mapping[str, int], start: float) -> Program:
        return finished(module, _run_passes(options, module), sizes, options.threads, start)

    declared = [port.given(dims) for port in source.inputs]
    inputs = (
        sample_inputs(entry, options.seed) if entry else plain_inputs(declared, options.seed)
    ) | given
    program = specialized(source, first, dims, lower, start)
    model = Model(declared, program.outputs, [{}], lambda _: program)
    profile, report = model.profile(inputs), program.report
    if options.output:
        write_arrays(options.output, profile.outputs)

    computed_in = ELEMENTS.get(report.precision)
    checks = check_expectations(options, expected, profile.outputs, computed_in)
    if options.check:
        for name, wanted in model_of(source, [dims], _on_reference).run(inputs).items():
            checks.append(
                Check(name, "reference", compare(profile.outputs[name], wanted, computed_in))
            )
    facts = dataclasses.asdict(report) | {
        "kernels": report.kernels,
        "launches": [_launch_facts(timing) for timing in profile.timings],
        "host_seconds": profile.host_seconds,
        "simulated_seconds": profile.simulated_seconds,
        "simulated_configure_seconds": profile.simulated_configure_seconds,
        "outputs": describe(profile.outputs),
    }
    return finish(options, facts, _rows(options.model, report, profile), checks, _kernels(profile))


def _launch_facts(timing: Timing) -> dict[str, Any]:
    clock = "simulated_seconds" if timing.simulated else "seconds"
    return dataclasses.asdict(timing.launch) | {clock: timing.seconds}


def _rows(model: str, report: Report, profile: Profile) -> list[tuple[str, str]]:
    simulated = [timing for timing in profile.timings if timing.simulated]
    plan = f"{len(report.launches)} launches of {report.kernels} kernels"
    rows = [
        ("model", f"{model}, for {report.target} with precision {report.precision}"),
        ("compiled", f"in {duration(report.compile_seconds)}, to {plan}"),
        ("memory", f"{size(report.weight_bytes)} of weights, {size(report.arena_bytes)} of arena"),
        ("host", f"{duration(profile.host_seconds)} measured, in a first run"),
    ]
    if simulated:
        spent = f"{duration(profile.simulated_seconds)} simulated in {len(simulated)} dispatches"
        loading = f"{duration(profile.simulated_configure_seconds)} simulated to load the design"
        rows.append((simulated[0].launch.device, f"{spent}, after {loading}"))
    return rows + [
        ("output", f"{name}: {spec}") for name, spec in describe(profile.outputs).items()
    ]


def _kernels(profile: Profile) -> Table:
    by_device = defaultdict[str, dict[str, list[Timing]]](dict)
    for timing in profile.timings:
        by_device[timing.launch.device].setdefault(timing.launch.kernel, []).append(timing)
    table = Table("kernel", "device", "tier", "launches", "time", box=box.SIMPLE_HEAD)
    for kernels in by_device.values():
        slowest = sorted(kernels.values(), key=lambda runs: -sum(run.seconds for run in runs))
        for runs in slowest[:_KERNELS_SHOWN]:
            launch, clock = runs[0].launch, "simulated" if runs[0].simulated else "measured"
            device = " ".join([launch.device, *launch.instructions])
            spent = f"{duration(sum(run.seconds for run in runs))} {clock}"
            table.add_row(
                *map(Text, (launch.kernel, device, str(launch.tier), str(len(runs)), spent))
            )
        if rest := slowest[_KERNELS_SHOWN:]:
            launches = [run for runs in rest for run in runs]
            tiers = ", ".join(sorted({str(run.launch.tier) for run in launches}))
            row = f"{len(rest)} more", launches[0].launch.device, tiers, str(len(launches))
            table.add_row(*map(Text, row), style="dim")
    return table
