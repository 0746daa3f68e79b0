"""Compiles as the options of `tegula run` and `tegula compile` say."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from ..backends.runtime.programs import Program
from ..dialects.program.module import TARGET
from ..dialects.program.randomness import without_stream
from ..dialects.program.signature import Port
from ..driver.compiler import compiled, pipeline_for, resolved, size_choices
from ..driver.opened import Opened
from ..driver.pipelines import Narrowing, Pipeline, forcing_npu, put_on_cluster, target_of
from ..driver.precision import Measure, Precision
from ..driver.runner import Runner
from ..driver.specializing import Attempt, Lowering, SizeChoices
from ..driver.state import Stateful
from ..passes.targets.set_target import SetTarget, chosen_target
from ..support.devices.cluster import description_of
from ..support.errors import TegulaError
from ..support.ir.records import get_text
from ..support.tensors.elements import Array
from .arrays import read_array
from .options import by_name
from .pass_options import Instrumentation, edited, has_edits

_FINER_PRECISION = ("precision_of", "activations", "group_size", "sample")
_SHAPING_A_COMPILE = (
    *("target", "precision", "cpu", "force_npu", "cluster", "skip", "check_each"),
    "typical",
    *_FINER_PRECISION,
    *(f"{edit}_{side}" for edit in ("insert", "start", "stop") for side in ("before", "after")),
)


def asked_precision(options: argparse.Namespace, inputs: Sequence[Port]) -> str | Precision | None:
    if not any(getattr(options, name) for name in _FINER_PRECISION):
        return options.precision
    given = {name: x for name in ("activations", "group_size") if (x := getattr(options, name))}
    # The last that matches decides, also if a pattern is given twice.
    overrides = dict[str, str]()
    for pattern, precision in options.precision_of:
        overrides.pop(pattern, None)
        overrides[pattern] = precision
    own = without_stream(inputs)
    return Precision(
        options.precision or chosen_target(options.target or "cpu").precision,
        overrides=overrides,
        samples=[{x.name: read_array(Path(file), x) for x in own} for file in options.sample],
        **given,
    )


def _precision(options: argparse.Namespace, source: Opened) -> tuple[Narrowing, Measure | None]:
    given = source.layout.given(source.inputs) if isinstance(source, Stateful) else source.inputs
    precision = asked_precision(options, given)
    return resolved(source, options.target, precision, options.cpu, options.device)


def _pipeline(
    options: argparse.Namespace, module: ModuleOp, narrowing: Narrowing, runner: Runner
) -> Pipeline:
    for_linking = not (runner.is_watched or has_edits(options))
    machine = options.cpu, options.device
    passes = pipeline_for(module, options.target, narrowing, *machine, for_linking=for_linking)
    passes = edited(forcing_npu(passes) if options.force_npu else passes, options)
    if options.device and not target_of(passes):  # An edit has cut `set-target` off.
        target = options.target or get_text(module, TARGET) or "cpu"
        passes = Pipeline((SetTarget(target, device=options.device), *passes))
    put_on_cluster(module, passes, description_of(options.cluster) if options.cluster else None)
    return passes


def lowering(
    options: argparse.Namespace, source: Opened, threads: int | None, given: Mapping[str, Array]
) -> Lowering:
    """`--check-each` uses the `given` inputs too."""
    narrowing, measure = _precision(options, source)

    def lower(module: ModuleOp, attempt: Attempt) -> Program:
        instrumentation = Instrumentation(options)
        passes = _pipeline(options, module, narrowing, runner := instrumentation.runner(given))
        program = compiled(module, passes, runner, attempt, threads, measure=measure)
        instrumentation.finish()
        return program

    return lower


def asked_sizes(options: argparse.Namespace, source: Opened) -> SizeChoices:
    typical, has_cluster = by_name("--typical", options.typical), bool(options.cluster)
    return size_choices(
        source, typical, options.target, has_cluster=has_cluster, is_checked=options.check_each
    )


def lower_partly(
    options: argparse.Namespace, source: Opened, module: ModuleOp, given: Mapping[str, Array]
) -> None:
    """Run the passes up to `--stop-before` or `--stop-after`, and link nothing."""
    narrowing, _ = _precision(options, source)
    instrumentation = Instrumentation(options)
    runner = instrumentation.runner(given)
    runner.run(module, _pipeline(options, module, narrowing, runner))
    instrumentation.finish()


def refuse_compile_options(options: argparse.Namespace) -> None:
    for name in _SHAPING_A_COMPILE:
        if getattr(options, name):
            message = f"this model is compiled already, so --{name.replace('_', '-')} has no use"
            raise TegulaError(message, options.model)
