"""Lowers and links an opened source, once for each bucket of sizes."""

import dataclasses
import functools
import itertools
import math
import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeAlias, cast

from xdsl.dialects.builtin import ModuleOp

from ..backends.runtime.bucket_padding import Padding
from ..backends.runtime.dispatch import Dispatcher
from ..backends.runtime.guards import GuardText
from ..backends.runtime.model import Model
from ..backends.runtime.plan import Plan
from ..backends.runtime.programs import Program
from ..backends.runtime.report import Accuracy, Report
from ..dialects import task
from ..dialects.ccuo import bindings
from ..dialects.program.module import TARGET, entry_point, inputs_of, is_graph, outputs_of
from ..dialects.program.precisions import LayerPrecision
from ..dialects.program.signature import check_dims, dimension_names, ports
from ..dialects.program.state_attributes import state_access
from ..passes.targets.set_target import chosen_target
from ..support.devices.cpu import checked_threads
from ..support.errors import TegulaError, require
from ..support.ir.assumptions import assumptions_of
from ..support.ir.locations import error_at
from ..support.ir.records import get_text
from .linking import link
from .opened import Opened, OpenedModule
from .padding.planning import padding_for
from .pipelines import (
    Narrowing,
    Pipeline,
    proving_marks,
    standard_pipeline,
    target_of,
    without_vector_steps,
)
from .precision import KeepPrecisions, Measure, Precision, as_pass, reported_precision
from .runner import Runner
from .saving import KeepGraph, contents_of
from .specializing import Attempt, Lowering, SizeChoices, Specializer
from .state import Stateful

MAX_BUCKETS = 4096
_BINDINGS = bindings.BindSizeOp, task.BindSizeOp

Dims: TypeAlias = Mapping[str, int | Sequence[int]]


def compile_module(module: ModuleOp) -> Model:
    """For the host, with every option at its default."""

    def lowered(module: ModuleOp, attempt: Attempt) -> Program:
        return compiled(module, standard_pipeline("cpu", for_linking=True), Runner(), attempt, None)

    return model_of(OpenedModule(module), [{}], lowered, SizeChoices())


def model_of(
    source: Opened,
    buckets: Sequence[Mapping[str, int]],
    lower: Lowering,
    choices: SizeChoices,
    padding: Padding | None = None,
) -> Model:
    def overriding(names: Collection[str]) -> Model:
        own = source.overriding(names)
        try:
            own_padding = padding and padding_for(own, buckets, padding.values)
        except TegulaError:  # Calls of the buckets' own sizes are still right.
            own_padding = None
        return model_of(own, buckets, lower, choices, own_padding)

    layout = source.layout if isinstance(source, Stateful) else None
    # What a target cannot do at any length it leaves to the host.
    lengths = (
        source.lengths(buckets[0]) if choices.why_static and isinstance(source, Stateful) else ()
    )
    specializer = Specializer(source, lower, choices, padding, lengths)
    ahead = [program for bucket in buckets if (program := specializer.ahead(bucket))]
    dispatcher = Dispatcher(source.inputs, buckets, ahead, specializer)
    signature = source.inputs, source.outputs
    return Model(*signature, dispatcher, source.optional, overriding, padding, layout)


def size_choices(
    source: Opened,
    typical: Mapping[str, int],
    target: str | None,
    *,
    has_cluster: bool,
    is_checked: bool,
) -> SizeChoices:
    """A fault that `check_each` finds in a general program is not to be hidden by a static one."""
    check_dims(source.inputs, typical, "typical")
    if target is None and isinstance(plain := getattr(source, "plain", source), OpenedModule):
        target = plain.target
    chosen = chosen_target(target or "cpu")
    reason = None if chosen.takes_any_size else f"'{chosen.name}' needs static sizes"
    reason = "a cluster needs static sizes" if has_cluster else reason
    return SizeChoices({k: int(v) for k, v in typical.items()}, reason, falls_back=not is_checked)


def resolved(
    source: Opened,
    target: str | None,
    precision: str | Precision | None,
    cpu: str | None,
    device: str | None,
) -> tuple[Narrowing, Measure | None]:
    """A precision as a pipeline takes it, and a way to find what it costs on its samples."""
    if not isinstance(precision, Precision):
        return precision, None
    lowering = as_pass(precision)
    if not precision.samples:
        return lowering, None
    from .accuracy import measured

    def before(module: ModuleOp) -> Pipeline:
        return pipeline_for(module, target, lowering, cpu, device).stop(before=lowering.name)

    return measured(source, precision, before)


def pipeline_for(
    module: ModuleOp,
    target: str | None,
    precision: Narrowing,
    cpu: str | None,
    device: str | None,
    *,
    for_linking: bool = True,
) -> Pipeline:
    chosen = target or get_text(module, TARGET) or "cpu"
    return standard_pipeline(chosen, precision, cpu, device, for_linking=for_linking)


def compiled(
    module: ModuleOp,
    passes: Pipeline,
    runner: Runner,
    attempt: Attempt,
    threads: int | None,
    precision: str = "keep",
    measure: Measure | None = None,
    layers: Sequence[LayerPrecision] = (),
) -> Program:
    """Lower and link a module of that `precision`, with which it has those `layers`."""
    keeper, chosen = KeepGraph(), KeepPrecisions(layers)
    if not runner.is_watched:
        passes = without_vector_steps(passes)
    if target_of(passes) != "reference":
        passes = proving_marks(passes)
    instruments = [*runner.instruments, keeper, chosen, attempt.stop]
    dataclasses.replace(runner, instruments=instruments).run(module, passes)
    precision = reported_precision(passes, module, precision)
    accuracy = measure(chosen.layers) if measure else None
    graph = keeper.graph or module
    return finished(graph, module, precision, attempt, threads, accuracy, chosen.layers)


def finished(
    graph: ModuleOp,
    module: ModuleOp,
    precision: str,
    attempt: Attempt,
    threads: int | None,
    accuracy: Accuracy | None,
    layers: Sequence[LayerPrecision],
) -> Program:
    """Link `module`, which is `graph` lowered."""
    target, entry = get_text(module, TARGET) or "cpu", entry_point(module)
    if target != "reference" and is_graph(entry):
        raise error_at(entry, f"the pipeline leaves a graph, which '{target}' cannot run")
    runnable = link(module, entry, native=target != "reference", threads=checked_threads(threads))
    inputs, outputs = ports(inputs_of(entry)), ports(outputs_of(entry))
    assumptions = assumptions_of(module)
    bound = [op.size_name.data for op in entry.walk() if isinstance(op, _BINDINGS)]
    device = runnable.device if isinstance(runnable, Plan) else None
    report = Report(
        target,
        precision,
        dict(attempt.dims),
        time.perf_counter() - attempt.start,
        runnable.launches,
        runnable.arena_bytes,
        runnable.weight_bytes,
        accuracy,
        {name: assumptions.typical_of(name) for name in (*dimension_names(inputs), *bound)},
        tuple(map(GuardText.of, assumptions.guards)),
        precisions=tuple(layers),
        device=device.device_name if device else None,
    )
    contents = functools.partial(contents_of, graph, module, runnable, inputs, outputs, report)
    return Program(runnable, outputs, report, contents, state_access(module))


def buckets_of(source: Opened, dims: Dims | Sequence[Dims]) -> list[dict[str, int]]:
    """Each combination of sizes, once."""
    buckets, given = list[dict[str, int]](), _buckets(dims) or [{}]
    for bucket in given:
        check_dims(source.inputs, bucket)
        if bucket not in buckets:
            buckets.append(bucket)
    return buckets


def _buckets(dims: Any) -> list[dict[str, int]]:
    if isinstance(dims, list | tuple):
        return [bucket for entry in cast(Sequence[Any], dims) for bucket in _buckets(entry)]
    require(dims, Mapping, "dims must map names to sizes")
    choices: dict[str, Sequence[Any]] = {}
    for name, sizes in cast(Mapping[str, Any], dims).items():
        choices[name] = sizes if isinstance(sizes, list | tuple | range) else [sizes]
        if not choices[name]:
            raise TegulaError(f"dimension '{name}' has an empty list of sizes")
    if (count := math.prod(map(len, choices.values()))) > MAX_BUCKETS:
        raise TegulaError(f"these sizes make {count} buckets, of at most {MAX_BUCKETS}; try pad=")
    return [dict(zip(choices, row, strict=True)) for row in itertools.product(*choices.values())]
