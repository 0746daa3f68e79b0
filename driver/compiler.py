"""Lowers and links an opened source, once for each bucket of sizes."""

import dataclasses
import functools
import itertools
import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeAlias, cast

from xdsl.dialects.builtin import ModuleOp, StringAttr

from ..backends.runtime.bucket_padding import Padding
from ..backends.runtime.model import Model
from ..backends.runtime.programs import Program, Specialized
from ..backends.runtime.report import Accuracy, Report
from ..backends.runtime.staged import CompiledSubgraph, StagedProgram
from ..dialects.program.module import SUBGRAPH, TARGET, entry_point, inputs_of, is_graph, outputs_of
from ..dialects.program.signature import check_dims, ports
from ..lowering.graph_breaks import Subgraph
from ..support.devices.cpu import checked_threads
from ..support.errors import TegulaError, require
from ..support.ir.locations import error_at
from ..support.ir.records import get_text
from ..support.python.heap import compiling
from ..support.tensors.elements import Array
from .linking import link
from .opened import Opened, OpenedModule
from .padding.planning import padding_for, verify_bucket
from .pipelines import (
    Narrowing,
    Pipeline,
    standard_pipeline,
    without_vector_steps,
)
from .precision import Precision, as_pass, reported_precision
from .runner import Runner
from .saving import KeepGraph, appended_by, contents_of
from .state import Stateful

MAX_BUCKETS = 4096

Dims: TypeAlias = Mapping[str, int | Sequence[int]]
Lowering: TypeAlias = Callable[[ModuleOp, Mapping[str, int], float], Program]
"""Takes a module, the sizes that it was made for, and the time when that began."""


def compile_module(module: ModuleOp) -> Model:
    """For the host, with every option at its default."""

    def lowered(module: ModuleOp, sizes: Mapping[str, int], start: float) -> Program:
        return compiled(
            module, standard_pipeline("cpu", for_linking=True), Runner(), sizes, None, start
        )

    return model_of(OpenedModule(module), [{}], lowered)


def model_of(
    source: Opened,
    buckets: Sequence[Mapping[str, int]],
    lower: Lowering,
    padding: Padding | None = None,
) -> Model:
    @compiling()
    def specialize(sizes: Mapping[str, int]) -> Specialized:
        start = time.perf_counter()
        if padding and sizes not in buckets:
            verify_bucket(source, padding, sizes)
        return specialized(source, source.first_subgraph(sizes), sizes, lower, start)

    def overriding(names: Collection[str]) -> Model:
        own = source.overriding(names)
        try:
            own_padding = padding and padding_for(own, buckets, padding.values)
        except TegulaError:  # Calls of the buckets' own sizes are still right.
            own_padding = None
        return model_of(own, buckets, lower, own_padding)

    layout = source.layout if isinstance(source, Stateful) else None
    signature = source.inputs, source.outputs
    return Model(*signature, buckets, specialize, source.optional, overriding, padding, layout)


def specialized(
    source: Opened, first: Subgraph, sizes: Mapping[str, int], lower: Lowering, start: float
) -> Specialized:
    """Later subgraphs are compiled when a run comes to them."""

    def link_of(subgraph: Subgraph, start: float) -> CompiledSubgraph:
        inputs = list(inputs_of(entry_point(subgraph.module))) if subgraph.module else []
        if subgraph.module and first.graph_break:
            subgraph.module.attributes[SUBGRAPH] = StringAttr(
                "first" if subgraph is first else "later"
            )
        program = lower(subgraph.module, sizes, start) if subgraph.module else None
        if (graph_break := subgraph.graph_break) is None:
            return CompiledSubgraph(program, inputs)

        def following(values: Sequence[Array]) -> CompiledSubgraph:
            start = time.perf_counter()
            return link_of(graph_break.rest(values), start)

        return CompiledSubgraph(program, inputs, graph_break.deciding, following)

    head = link_of(first, start)
    if not first.graph_break:
        assert head.program
        return head.program
    outputs = [port.given(sizes) for port in source.outputs]
    return StagedProgram(
        head, [port.name for port in source.inputs], outputs, first.graph_break.obstacle
    )


def resolved(
    source: Opened, target: str | None, precision: str | Precision | None, cpu: str | None
) -> tuple[Narrowing, Accuracy | None]:
    """A precision as a pipeline takes it, and what it costs on its samples."""
    if not isinstance(precision, Precision):
        return precision, None
    lowering = as_pass(precision)
    if not precision.samples:
        return lowering, None
    from .accuracy import measured

    def before(module: ModuleOp) -> Pipeline:
        return pipeline_for(module, target, lowering, cpu).stop(before=lowering.name)

    return measured(source, precision, before)


def pipeline_for(
    module: ModuleOp,
    target: str | None,
    precision: Narrowing,
    cpu: str | None,
    *,
    for_linking: bool = True,
) -> Pipeline:
    chosen = target or get_text(module, TARGET) or "cpu"
    return standard_pipeline(chosen, precision, cpu, for_linking=for_linking)


def compiled(
    module: ModuleOp,
    passes: Pipeline,
    runner: Runner,
    dims: Mapping[str, int],
    threads: int | None,
    start: float,
    precision: str = "keep",
    accuracy: Accuracy | None = None,
) -> Program:
    """Lower and link a module of that `precision`, in a compile that began at the time `start`."""
    keeper = KeepGraph()
    if not runner.is_watched:
        passes = without_vector_steps(passes)
    dataclasses.replace(runner, instruments=[*runner.instruments, keeper]).run(module, passes)
    precision = reported_precision(passes, module, precision)
    return finished(keeper.graph or module, module, precision, dims, threads, start, accuracy)


def finished(
    graph: ModuleOp,
    module: ModuleOp,
    precision: str,
    dims: Mapping[str, int],
    threads: int | None,
    start: float,
    accuracy: Accuracy | None,
) -> Program:
    """Link `module`, which is `graph` lowered."""
    target, entry = get_text(module, TARGET) or "cpu", entry_point(module)
    if target != "reference" and is_graph(entry):
        raise error_at(entry, f"the pipeline leaves a graph, which '{target}' cannot run")
    runnable = link(module, entry, native=target != "reference", threads=checked_threads(threads))
    seconds, sizes = time.perf_counter() - start, (runnable.arena_bytes, runnable.weight_bytes)
    report = Report(target, precision, dict(dims), seconds, runnable.launches, *sizes, accuracy)
    outputs = ports(outputs_of(entry))
    contents = functools.partial(contents_of, graph, module, runnable, outputs, report)
    return Program(runnable, outputs, report, contents, appended_by(module))


def buckets_of(source: Opened, dims: Dims | Sequence[Dims]) -> list[dict[str, int]]:
    """Each combination of sizes, once."""
    buckets, given = list[dict[str, int]](), _buckets(dims) or [{}]
    if isinstance(source, Stateful):
        source.check(given)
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
