"""`tegula run`: compile or load a model, run it once and check it."""

import argparse
import dataclasses
import functools
import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ...backends.runtime.archive import Archive, Contents
from ...backends.runtime.bucket_padding import Padding
from ...backends.runtime.container import SUFFIX
from ...backends.runtime.dispatch import Dispatcher
from ...backends.runtime.guards import first_unmet
from ...backends.runtime.model import Model
from ...backends.runtime.profile import Profile
from ...backends.runtime.programs import Program
from ...backends.runtime.report import Timing
from ...dialects.ccuo.contract import Draw
from ...dialects.program.module import entry_point, inputs_of, outputs_of
from ...dialects.program.precisions import element_of_precision
from ...dialects.program.randomness import with_stream, without_stream
from ...dialects.program.signature import (
    Port,
    check_dims,
    dimension_names,
    listed,
    ports,
    specialized,
)
from ...dialects.program.state import StateAccess, StateLayout
from ...driver.by_value import module_for_call
from ...driver.checking.sampling import plain_inputs, sample_inputs
from ...driver.compiler import compiled, model_of
from ...driver.converting import convert_inputs, converted
from ...driver.loading import restored, saved_model
from ...driver.opened import BindsSizes
from ...driver.pipelines import Pipeline, reference_conversion
from ...driver.recompiling import recompiled, stored_graph
from ...driver.runnable import open_to_run
from ...driver.runner import Runner
from ...driver.specializing import Attempt
from ...driver.text import write_text
from ...driver.unnamed_sizes import awaits_conversion
from ...lowering.deciding_values import NeedsValues
from ...passes.targets.set_target import SetTarget
from ...support.devices.cpu import checked_threads
from ...support.errors import TegulaError
from ...support.ir.assumptions import assumptions_of
from ...support.ir.assumptions import specialized as specialized_module
from ...support.sizes import evaluated
from ...support.sizes.text import parse_size
from ...support.storage.files import write_bytes
from ...support.tensors.elements import Array
from ..arrays import (
    drawn_rows,
    inputs_to_draw,
    read_arrays,
    read_inputs,
    require_room,
    write_arrays,
)
from ..checks import CheckedRun, OutputCheck, check_expectations
from ..compile_options import asked_sizes, lower_partly, lowering, refuse_compile_options
from ..options import by_name, require_directories
from ..reports.perfetto import model_trace
from ..reports.run import RunReport
from ..results import finish, print_ir

_MOST_RUNS, _BUDGET_SECONDS = 25, 2  # Of `--profile`.

Profiler: TypeAlias = Callable[[Mapping[str, Array]], Profile]


def _given(
    options: argparse.Namespace, inputs: Sequence[Port], dims: dict[str, int]
) -> dict[str, Array]:
    """The input files' arrays, whose shapes add to `dims`."""
    check_dims(inputs, dims)
    return read_inputs(options.input, inputs, dims)


def _on_reference(module: ModuleOp, attempt: Attempt) -> Program:
    passes = Pipeline((SetTarget("reference"), *reference_conversion()))
    return compiled(module, passes, Runner(), attempt, 1)


def _read_expected(options: argparse.Namespace, outputs: Sequence[Port]) -> dict[str, Array]:
    expected = read_arrays("output", options.expect, outputs)
    if options.output:
        require_room(options.output, len(outputs))
    return expected


def _profiler(
    options: argparse.Namespace, model: Model, layout: StateLayout | None = None
) -> Profiler:
    """Each run has a new state."""

    def profile(inputs: Mapping[str, Array]) -> Profile:
        state = layout and model.state()
        if state and options.state_length:
            state.skip(options.state_length)
        modes = {"strict": options.strict, "timing_only": options.timing_only}
        return model.profile(inputs, state=state, seed=options.seed, **modes)

    return profile


def _without_state(options: argparse.Namespace) -> TegulaError:
    note = "compile it with --state, or give the length of its cache with --dim"
    return TegulaError("--state-length needs a model with a state", options.model, [note])


def main(options: argparse.Namespace) -> int:
    is_saved = Path(options.model).suffix.lower() == SUFFIX
    if options.trusted_key and not is_saved:
        message = f"a trusted key is required, but only a {SUFFIX} file can be signed"
        raise TegulaError(message, options.model)
    if options.state_length is not None and not is_saved:
        raise _without_state(options)
    require_directories(options.output, options.trace)
    return _run_saved(options) if is_saved else _compile_and_run(options)


def _compile_and_run(options: argparse.Namespace) -> int:
    source, dims = open_to_run(options.model), by_name("--dim", options.dim)
    if overridden := set(source.optional).intersection(name for name, _ in options.input):
        source = source.overriding(overridden)
    choices, sizes = asked_sizes(options, source), dict(dims)
    given = _given(options, own := without_stream(source.inputs), sizes)
    missing = inputs_to_draw(options, (port.name for port in own), given)
    # It is static in the sizes of the input files too, unless one is asked to be typical.
    dims |= {name: size for name, size in sizes.items() if name not in choices.typical}
    if choices.why_static:
        specialized(source.inputs, dims := {**choices.typical, **sizes})
        source = source.without_bindings() if isinstance(source, BindsSizes) else source
    try:
        attempt, module = Attempt(dims), source.module(dims, {**sizes, **choices.typical})
    except NeedsValues:
        attempt = Attempt(dims := {**choices.typical, **sizes})
        specialized(source.inputs, dims)
        rng = np.random.default_rng(options.seed)
        drawn = {x.name: Draw(x.element, rng)(x.given(dims).spec.shape) for x in source.inputs}
        given = {x.name: drawn[x.name] for x in own} | given
        whole = with_stream(source.inputs, given, options.seed, offset=options.seed)
        module = module_for_call(functools.partial(source.module, dims), whole)
    if dimension_names(source.inputs) and awaits_conversion(module):  # Which names its sizes.
        convert_inputs(module)
    typical_of = assumptions_of(module).typical_of
    sizes = {name: sizes.get(name, typical_of(name)) for name in dimension_names(source.inputs)}
    outputs = ports(outputs_of(entry_point(module)))
    expected = _read_expected(options, [port.given(sizes) for port in outputs])
    if options.stop_before or options.stop_after:
        lower_partly(options, source, module, given)
        return print_ir(options, write_text(module))
    drawn = _drawn(module, sizes, options.seed)
    inputs = {port.name: drawn[port.name] for port in own} | given
    program = lowering(options, source, options.threads, given)(module, attempt)
    model = Model(source.inputs, outputs, Dispatcher(source.inputs, [dims], [program]))
    ours, reference = _profiler(options, model), None
    if options.check:
        on_reference = model_of(source, [sizes], _on_reference, choices)
        reference = _profiler(options, on_reference)
    return _run(options, program, own, ours, reference, inputs, missing, expected)


def _drawn(module: ModuleOp, sizes: Mapping[str, int], seed: int) -> dict[str, Array]:
    names = dimension_names(ports(inputs_of(entry_point(module))))
    if own := {name: sizes[name] for name in names if name in sizes}:
        module = specialized_module(module, own)
    if any(spec.element.is_integer for spec in inputs_of(entry_point(module)).values()):
        module = converted(module)  # Only operators say which integers are indices.
    return sample_inputs(entry_point(module), seed)


def _run_saved(options: argparse.Namespace) -> int:
    refuse_compile_options(options)
    start, threads = time.perf_counter(), checked_threads(options.threads)
    archive = Archive(Path(options.model), trusted_key=options.trusted_key)
    dims = by_name("--dim", options.dim)
    manifest, given = archive.manifest, _given(options, archive.manifest.given(), dims)
    missing = inputs_to_draw(options, (port.name for port in manifest.given()), given)
    contents = _bucket_for(archive, dims)
    bucket, names = contents.bucket, dimension_names(manifest.inputs)
    typical = {name: size for name, size in (bucket.typical or {}).items() if name in names}
    dims = {**typical, **bucket.dims, **dims}
    outputs = bucket.outputs if bucket.dims.items() <= dims.items() else manifest.outputs
    if layout := manifest.state:
        dims |= _step_lengths(layout, bucket.state_access, dims, options.state_length or 0)
    elif options.state_length is not None:
        raise _without_state(options)
    expected = _read_expected(options, manifest.returned([port.given(dims) for port in outputs]))

    def profiler(program: Program) -> Profiler:
        return _profiler(options, saved_model(archive, [program]), layout)

    program = restored(archive, contents, threads, options.device)
    seconds, inputs = time.perf_counter() - start, given
    if missing:
        try:
            sizes = {**(bucket.typical or {}), **dims}  # A state's room is no name of the model's.
            drawn = _drawn(stored_graph(archive, contents), sizes, options.seed)
        except TegulaError:  # The graph has a user's op, which the compiled code does not need.
            drawn = plain_inputs([x.given(dims) for x in manifest.given()], options.seed)
        cuts = {x.name: (*map(slice, x.given(dims).shape), ...) for x in manifest.given()}
        inputs = {name: drawn[name][cut] for name, cut in cuts.items()} | given
    reference = profiler(recompiled(archive, contents, "reference", 1)) if options.check else None
    ours, declared = profiler(program), manifest.given()
    return _run(options, program, declared, ours, reference, inputs, missing, expected, seconds)


def _step_lengths(
    layout: StateLayout, access: StateAccess, dims: Mapping[str, int], past: int
) -> dict[str, int]:
    """The lengths before and after a step from a state of `past` positions."""
    before = dict.fromkeys(layout.past, past)
    lengths = (evaluated(parse_size(each.length), {**dims, **before}) for each in access.appends)
    length = next(lengths, past + access.growth)
    return before | dict.fromkeys(layout.total if length else (), length)


def _bucket_for(archive: Archive, dims: Mapping[str, int]) -> Contents:
    """The smallest that takes these sizes, whichever others it has."""
    padding = archive.manifest.padding or Padding({}, [], [])
    buckets = [each.bucket.dims for each in archive.programs]
    fitting = [b for b in buckets if padding.nearest([b], {**b, **dims}) is not None]
    if not fitting:
        compiled_for = " or ".join(map(listed, buckets))
        message = f"the sizes are {listed(dims)}, but the model was compiled for {compiled_for}"
        raise TegulaError(message, archive.file.name)
    smallest = min(fitting, key=lambda b: math.prod(b.values()))
    own = [each for each in archive.programs if each.bucket.dims == smallest]
    return next((x for x in own if not first_unmet(x.bucket.assumptions.guards, dims)), own[0])


def _timed(
    options: argparse.Namespace, inputs: Mapping[str, Array], run: Callable[[], Profile]
) -> tuple[Profile, int]:
    """One run, or for `--profile` each launch's median over further runs, and their number."""
    for array in inputs.values():
        array.setflags(write=False)  # They are used again, so none may be updated in place.
    first = run()
    if not options.profile or any(timing.simulated for timing in first.timings):
        return first, 0
    runs, end = list[Sequence[Timing]](), time.perf_counter() + _BUDGET_SECONDS
    while not runs or (len(runs) < _MOST_RUNS and time.perf_counter() < end):
        runs.append(run().timings)
    medians = [
        dataclasses.replace(same[0], seconds=statistics.median(each.seconds for each in same))
        for same in zip(*runs, strict=False)
    ]
    return Profile(first.outputs, medians), len(runs)


def _run(
    options: argparse.Namespace,
    program: Program,
    declared: Sequence[Port],
    profiler: Profiler,
    reference: Profiler | None,
    inputs: Mapping[str, Array],
    drawn: Sequence[str],
    expected: Mapping[str, Array],
    load_seconds: float | None = None,
) -> int:
    """Run, save, check and report. `drawn` names the inputs that are made up."""
    profile, runs = _timed(options, inputs, lambda: profiler(inputs))
    report = program.report
    if options.output:
        write_arrays(options.output, profile.outputs)
    if options.trace:
        write_bytes(options.trace, model_trace(profile))

    computed_in = element_of_precision(report.precision)
    ours = CheckedRun(inputs, profile.outputs, lambda x: profiler(x).outputs, computed_in)
    checks = check_expectations(options, expected, ours)
    if reference:
        theirs = CheckedRun(
            inputs, reference(inputs).outputs, lambda x: reference(x).outputs, computed_in
        )
        for name, wanted in theirs.outputs.items():
            checks.append(
                OutputCheck(name, "reference", theirs.compare(name, ours.outputs[name], wanted))
            )
    run = RunReport(
        options.model,
        declared,
        report,
        profile,
        runs,
        load_seconds,
        options.profile,
        options.timing_only,
    )
    facts = run.facts() | {"random_inputs": drawn}
    rows = [*run.rows(), *drawn_rows(drawn, options.seed)]
    return finish(options, facts, rows, checks, run.tables())
