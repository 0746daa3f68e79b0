"""`tegula run`: compile or load a model, run it once and check it."""

import argparse
import dataclasses
import math
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.console import Group
from xdsl.dialects.builtin import ModuleOp

from ...backends.runtime.archive import Archive, Contents
from ...backends.runtime.container import SUFFIX
from ...backends.runtime.model import Model, Program
from ...backends.runtime.padding import Padding
from ...backends.runtime.report import Accuracy, Profile, Report, Timing
from ...driver.checking.comparison import compare
from ...driver.checking.sampling import plain_inputs, sample_inputs
from ...driver.compiler import Lowering, compiled, model_of, pipeline_for, resolved, specialized
from ...driver.loading import restored
from ...driver.pipelines import Narrowing, Pipeline, forcing_npu, put_on_cluster
from ...driver.recompiling import recompiled, stored_graph
from ...driver.runner import Runner
from ...driver.sources import Opened, open_source
from ...driver.state import Stateful
from ...driver.targets import SetTarget
from ...support.devices.cluster import description_of
from ...support.devices.cpu import checked_threads
from ...support.elements import Array
from ...support.errors import TegulaError
from ...support.files import write_bytes
from ...support.precisions import element_of_precision
from ...support.programs import TARGET, entry_point, outputs_of
from ...support.records import get_text
from ...support.signature import Port, bind_shape, check_dims, listed, ports
from ...support.units import duration, size
from ..arrays import check_destination, write_arrays
from ..pass_options import Watching, edited
from ..precision import FINER_OPTIONS, accuracy_rows, precision_from
from ..reports.cluster import cluster_facts, cluster_rows, cluster_table
from ..reports.npu_time import array_rows, layer_table
from ..reports.profile import details, kernel_facts, summary, typical
from ..reports.stream_trace import perfetto_trace
from ..results import (
    Check,
    check_expectations,
    describe,
    finish,
    print_ir,
    read_arrays,
)

_FOR_COMPILING = [
    *[
        "target",
        "precision",
        "cpu",
        "device",
        "force_npu",
        "cluster",
        "skip",
        "check_each",
        *FINER_OPTIONS,
    ],
    *(f"{edit}_{side}" for edit in ("insert", "start", "stop") for side in ("before", "after")),
]


def _given(
    options: argparse.Namespace, inputs: Sequence[Port], dims: dict[str, int]
) -> dict[str, Array]:
    """The input files' arrays, whose shapes add to `dims`."""
    check_dims(inputs, dims)
    declared, files = [port.given(dims) for port in inputs], dict[str, str](options.input)
    given = read_arrays("input", options.input, declared)
    for port in (port for port in declared if port.name in given):
        try:
            bind_shape(port, given[port.name].shape, dims)
        except TegulaError as error:
            raise error.at(files[port.name]) from None
    return given


def _pipeline(options: argparse.Namespace, module: ModuleOp, narrowing: Narrowing) -> Pipeline:
    passes = pipeline_for(module, options.target, narrowing, options.cpu)
    passes = edited(forcing_npu(passes) if options.force_npu else passes, options)
    if options.device:
        target = options.target or get_text(module, TARGET) or "cpu"
        passes = Pipeline((SetTarget(target, device=options.device), *passes))
    put_on_cluster(module, passes, description_of(options.cluster) if options.cluster else None)
    return passes


def _precision(options: argparse.Namespace, source: Opened) -> tuple[Narrowing, Accuracy | None]:
    given = source.layout.given(source.inputs) if isinstance(source, Stateful) else source.inputs
    return resolved(source, options.target, precision_from(options, given), options.cpu)


def lowering(options: argparse.Namespace, source: Opened, threads: int | None) -> Lowering:
    """Compiles as the options say."""
    narrowing, accuracy = _precision(options, source)

    def lower(module: ModuleOp, sizes: Mapping[str, int], start: float) -> Program:
        passes, watching = _pipeline(options, module, narrowing), Watching(options)
        program = compiled(
            module, passes, watching.runner, sizes, threads, start, accuracy=accuracy
        )
        watching.finish()
        return program

    return lower


def _on_reference(module: ModuleOp, sizes: Mapping[str, int], start: float) -> Program:
    return compiled(module, Pipeline((SetTarget("reference"),)), Runner(), sizes, 1, start)


def _read_expected(options: argparse.Namespace, outputs: Sequence[Port]) -> dict[str, Array]:
    expected = read_arrays("output", options.expect, outputs)
    if options.output:
        check_destination(options.output, len(outputs))
    return expected


def main(options: argparse.Namespace) -> int:
    is_saved = Path(options.model).suffix.lower() == SUFFIX
    if options.trusted_key and not is_saved:
        raise TegulaError(
            f"a trusted key is required, but only a {SUFFIX} file can be signed", options.model
        )
    return _run_saved(options) if is_saved else _compile_and_run(options)


def _compile_and_run(options: argparse.Namespace) -> int:
    source, dims = open_source(options.model), dict[str, int](options.dim)
    if overridden := set(source.optional).intersection(name for name, _ in options.input):
        source = source.overriding(overridden)
    given, start = _given(options, source.inputs, dims), time.perf_counter()
    first = source.first_part(dims)
    entry = first.module and entry_point(first.module)
    outputs = ports(outputs_of(entry)) if entry and not first.fork else source.outputs
    expected = _read_expected(options, outputs)
    if options.stop_before or options.stop_after:
        module, watching = first.whole(), Watching(options)
        watching.runner.run(module, _pipeline(options, module, _precision(options, source)[0]))
        watching.finish()
        return print_ir(options, module)

    declared = [port.given(dims) for port in source.inputs]
    inputs = (
        sample_inputs(entry, options.seed) if entry else plain_inputs(declared, options.seed)
    ) | given
    program = specialized(source, first, dims, lowering(options, source, options.threads), start)
    model = Model(declared, program.outputs, [{}], lambda _: program)
    timed = _timed(options, inputs, lambda: model.profile(inputs))
    wanted = model_of(source, [dims], _on_reference).run(inputs) if options.check else {}
    return _conclude(options, program.report, *timed, expected, wanted)


def _run_saved(options: argparse.Namespace) -> int:
    for name in _FOR_COMPILING:
        if getattr(options, name):
            flag = "--" + name.replace("_", "-")
            raise TegulaError(
                f"this model is compiled already, so {flag} has no use", options.model
            )
    start, threads = time.perf_counter(), checked_threads(options.threads)
    archive = Archive(Path(options.model), trusted_key=options.trusted_key)
    dims = dict[str, int](options.dim)
    manifest, given = archive.manifest, _given(options, archive.manifest.given(), dims)
    contents = _bucket_for(archive, dims)
    dims = {**contents.bucket.dims, **dims}
    is_exact = dims == contents.bucket.dims
    outputs = contents.bucket.outputs if is_exact else [x.given(dims) for x in manifest.outputs]
    expected, layout = _read_expected(options, manifest.returned(outputs)), manifest.state
    if layout:  # Each run is the first step of a new state.
        dims |= dict.fromkeys(layout.past, 0) | dict.fromkeys(layout.total, contents.bucket.growth)

    def profiled(program: Program) -> Profile:
        buckets, padding = [contents.bucket.dims], manifest.padding
        model = Model(
            manifest.inputs, outputs, buckets, lambda _: program, padding=padding, layout=layout
        )
        return model.profile(inputs, state=layout and model.state())

    program = restored(archive, contents, threads)
    seconds, inputs = time.perf_counter() - start, given
    if len(given) < len(manifest.given()):
        drawn = sample_inputs(entry_point(stored_graph(archive, contents)), options.seed)
        cuts = {x.name: (*map(slice, x.given(dims).shape), ...) for x in manifest.given()}
        inputs = {name: drawn[name][cut] for name, cut in cuts.items()} | given
    timed = _timed(options, inputs, lambda: profiled(program))
    wanted = (
        profiled(recompiled(archive, contents, "reference", 1)).outputs if options.check else {}
    )
    return _conclude(options, program.report, *timed, expected, wanted, seconds)


def _bucket_for(archive: Archive, dims: Mapping[str, int]) -> Contents:
    """The smallest that takes these sizes, whichever others it has."""
    padding = archive.manifest.padding or Padding({}, [], [])
    buckets = [each.bucket.dims for each in archive.programs]
    fitting = [b for b in buckets if padding.nearest([b], {**b, **dims}) is not None]
    if not fitting:
        compiled_for = " or ".join(map(listed, buckets))
        message = f"the sizes are {listed(dims)}, but the model was compiled for {compiled_for}"
        raise TegulaError(message, archive.file.name)
    return archive.programs[buckets.index(min(fitting, key=lambda b: math.prod(b.values())))]


def _timed(
    options: argparse.Namespace, inputs: Mapping[str, Array], run: Callable[[], Profile]
) -> tuple[Profile, int]:
    """With the number of runs after the first whose medians it has."""
    for array in inputs.values():
        array.setflags(write=False)  # They are used again, so none may be updated in place.
    return typical(run(), run) if options.profile else (run(), 0)


def _conclude(
    options: argparse.Namespace,
    report: Report,
    profile: Profile,
    runs: int,
    expected: Mapping[str, Array],
    reference: Mapping[str, Array],
    load_seconds: float | None = None,
) -> int:
    if options.output:
        write_arrays(options.output, profile.outputs)
    if options.trace:
        write_bytes(options.trace, perfetto_trace(profile).encode())

    computed_in = element_of_precision(report.precision)
    checks = check_expectations(options, expected, profile.outputs, computed_in)
    for name, wanted in reference.items():
        checks.append(Check(name, "reference", compare(profile.outputs[name], wanted, computed_in)))
    facts = dataclasses.asdict(report) | {
        "kernels": report.kernels,
        "launches": [_launch_facts(timing) for timing in profile.timings],
        "host_seconds": profile.host_seconds,
        "simulated_seconds": profile.simulated_seconds,
        "simulated_configure_seconds": profile.simulated_configure_seconds,
        "outputs": describe(profile.outputs),
    }
    facts |= {} if load_seconds is None else {"load_seconds": load_seconds}
    facts |= {"profile": list(map(kernel_facts, profile.kernels))} if options.profile else {}
    rows = _rows(options.model, report, profile, runs, load_seconds)
    is_simulated = any(timing.array for timing in profile.timings)
    facts |= {"layers": list(map(dataclasses.asdict, profile.layers))} if is_simulated else {}
    tables = Group(details(profile), layer_table(profile)) if options.profile else summary(profile)
    if on_cluster := cluster_facts(profile):
        facts |= on_cluster
        tables = Group(tables, cluster_table(profile, all_links=options.profile))
    return finish(options, facts, rows, checks, tables)


def _launch_facts(timing: Timing) -> dict[str, Any]:
    clock = "simulated_seconds" if timing.simulated else "seconds"
    return dataclasses.asdict(timing.launch) | {clock: timing.seconds}


def _rows(
    model: str, report: Report, profile: Profile, runs: int, load_seconds: float | None
) -> list[tuple[str, str]]:
    plan = f"{len(report.launches)} launches of {report.kernels} kernels"
    bucket = f" for {listed(report.dims)}" if report.dims else ""
    when = f"as each launch's median of {runs} runs" if runs else "in a first run"
    rows = [
        ("model", f"{model}, for {report.target} with precision {report.precision}"),
        ("compiled", f"in {duration(report.compile_seconds)}, to {plan}")
        if load_seconds is None
        else ("loaded", f"in {duration(load_seconds)}, with {plan}{bucket}"),
        ("memory", f"{size(report.weight_bytes)} of weights, {size(report.arena_bytes)} of arena"),
    ]
    rows += cluster_rows(profile) or [
        ("host", f"{duration(profile.host_seconds)} measured, {when}")
    ]
    rows += array_rows(report.target, profile)
    rows += [("output", f"{name}: {spec}") for name, spec in describe(profile.outputs).items()]
    return rows + accuracy_rows(report.accuracy)
