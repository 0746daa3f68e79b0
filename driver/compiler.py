"""`tegula.compile`."""

import dataclasses
import functools
import itertools
import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeAlias, cast

from xdsl.dialects.builtin import ModuleOp, StringAttr

from ..backends.runtime.model import Model
from ..backends.runtime.padding import Padding
from ..backends.runtime.programs import Program, Specialized
from ..backends.runtime.report import Accuracy, Report
from ..backends.runtime.staged import Link, StagedProgram
from ..dialects.program.module import PART, TARGET, entry_point, inputs_of, is_graph, outputs_of
from ..dialects.program.signature import check_dims, ports
from ..lowering.parts import Part
from ..support.devices.cluster import ClusterLike, description_of
from ..support.devices.cpu import checked_threads
from ..support.errors import TegulaError, require
from ..support.ir.locations import error_at
from ..support.ir.records import get_text
from ..support.python.arguments import checks_arguments
from ..support.python.heap import compiling
from ..support.tensors.elements import Array
from .linking import link
from .padding.planning import padding_for, verify_bucket
from .pipelines import (
    Narrowing,
    Pipeline,
    PipelineLike,
    forcing_npu,
    pipeline,
    put_on_cluster,
    standard_pipeline,
)
from .precision import Precision, as_pass, narrowing_of, reported_precision
from .runner import CheckEachLike, Runner
from .saving import KeepGraph, contents_of, growth_of
from .sources import Opened, Source, open_source
from .state import Stateful, with_state

MAX_BUCKETS = 4096

Dims: TypeAlias = Mapping[str, int | Sequence[int]]
Lowering: TypeAlias = Callable[[ModuleOp, Mapping[str, int], float], Program]
"""Takes a module, the sizes that it was made for, and the time when that began."""


@checks_arguments
@compiling()
def compile(
    source: Source,
    *,
    target: str | None = None,
    dims: Dims | Sequence[Dims] | None = None,
    pad: Mapping[str, float] | None = None,
    state: Mapping[str, str] | None = None,
    capacity: Mapping[str, int] | None = None,
    precision: str | Precision | None = None,
    cpu: str | None = None,
    force_npu: bool = False,
    cluster: ClusterLike | None = None,
    threads: int | None = None,
    passes: PipelineLike | None = None,
    check_each: CheckEachLike = False,
    explain: bool = False,
) -> Model:
    """Compile an ONNX model, a program exported from PyTorch, or IR at any level.

    Args:
        source: The path of an `.onnx`, `.pt2` or `.mlir` file, an `onnx.ModelProto`,
            `hf://OWNER/REPO[@REVISION]/FILE.onnx`, a `torch.export.ExportedProgram`, or a module.
        target: `cpu`, `reference`, or the simulated `npu1` or `npu2`. By default the one that the
            IR names, and otherwise `cpu`.
        dims: Sizes for the model's named dimensions. A list of sizes compiles for each, and a list
            of mappings for exactly those. A dimension left out is specialised at each new call.
        pad: A value for each input, with which a call of other sizes is padded up to the next
            bucket. Its outputs are trimmed. Padding that would change the results is refused.
        state: For each output that a `State` keeps, the input that it is in the next run, as in
            `{"present.*": "past.*"}`.
        capacity: For the dimension along which the state grows, the most that it may reach.
        precision: `keep`, `bf16`, `int8` or `int4` for the layers with weights, or a
            `tegula.Precision`. The default is `keep`, and on an NPU `auto`: bf16 on the array only.
        cpu: A name such as `x86-64-v3`, to use only that CPU's instructions and its schedules.
        force_npu: Put on the NPU all that can run there, and not only what is faster there.
        cluster: Simulated devices to divide mixtures of experts among: a TOML file, or a mapping
            with its keys. The target must be `cpu`.
        threads: The number of host threads; by default one for each available core.
        passes: A pipeline to run instead of the target's own, such as an edit of
            `tegula.pipeline("cpu")`. It then decides the target and the precision.
        check_each: Run the module after every pass, and raise an error if its numbers change.
            Inputs by name, instead of True, are tried besides the seeded ones.
        explain: Print to standard error why patterns and passes left ops alone.
    """
    require(precision, str | Precision | None, "precision must be a name or a tegula.Precision")
    if passes is not None and (target or precision or cpu):
        raise TegulaError("a pipeline decides the target, CPU and precision, so give only that")
    chosen = None if passes is None else pipeline(passes)
    named = precision.default if isinstance(precision, Precision) else precision
    standard_pipeline(target or "cpu", named, cpu)  # Refuses wrong names at once.
    checked_threads(threads)
    description = None if cluster is None else description_of(cluster)
    opened = with_state(open_source(source), state, capacity, has_padding=pad is not None)
    buckets = buckets_of(opened, {} if dims is None else dims)
    padding = (
        None
        if pad is None
        else padding_for(opened, buckets, pad, narrowing_of(chosen or precision))
    )
    narrowing, accuracy = resolved(opened, target, precision, cpu)

    def lowered(module: ModuleOp, sizes: Mapping[str, int], start: float) -> Program:
        own = chosen or pipeline_for(module, target, narrowing, cpu)
        own = forcing_npu(own) if force_npu else own
        put_on_cluster(module, own, description)
        runner = Runner.for_options(check_each=check_each, explain=explain, inputs=opened.inputs)
        return compiled(module, own, runner, sizes, threads, start, accuracy=accuracy)

    return model_of(opened, buckets, lowered, padding)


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
        return specialized(source, source.first_part(sizes), sizes, lower, start)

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
    source: Opened, first: Part, sizes: Mapping[str, int], lower: Lowering, start: float
) -> Specialized:
    """Later parts are compiled when a run comes to them."""

    def link_of(part: Part, start: float) -> Link:
        inputs = list(inputs_of(entry_point(part.module))) if part.module else []
        if part.module and first.fork:
            part.module.attributes[PART] = StringAttr("first" if part is first else "later")
        program = lower(part.module, sizes, start) if part.module else None
        if (fork := part.fork) is None:
            return Link(program, inputs)

        def following(values: Sequence[Array]) -> Link:
            start = time.perf_counter()
            return link_of(fork.rest(values), start)

        return Link(program, inputs, fork.deciding, following)

    head = link_of(first, start)
    if not first.fork:
        assert head.program
        return head.program
    outputs = [port.given(sizes) for port in source.outputs]
    return StagedProgram(head, [port.name for port in source.inputs], outputs, first.fork.obstacle)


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
    module: ModuleOp, target: str | None, precision: Narrowing, cpu: str | None
) -> Pipeline:
    return standard_pipeline(target or get_text(module, TARGET) or "cpu", precision, cpu)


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
    return Program(runnable, outputs, report, contents, growth_of(module))


def buckets_of(source: Opened, dims: Dims | Sequence[Dims]) -> list[dict[str, int]]:
    """Each combination of sizes, once."""
    buckets, given = list[dict[str, int]](), _buckets(dims) or [{}]
    if isinstance(source, Stateful):
        source.check(given)
    for bucket in given:
        check_dims(source.inputs, bucket)
        buckets += [bucket] * (bucket not in buckets)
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
