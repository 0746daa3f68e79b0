"""`tegula.compile`."""

import functools
import os
from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp

from ..backends.runtime.model import Model
from ..backends.runtime.programs import Program
from ..passes.targets.set_target import chosen_target
from ..support.devices.cluster import ClusterLike, description_of
from ..support.devices.cpu import checked_threads
from ..support.errors import TegulaError, require
from ..support.python.arguments import checks_arguments
from ..support.python.heap import compiling
from .compiler import Dims, buckets_of, compiled, model_of, pipeline_for, resolved, size_choices
from .padding.planning import padding_for
from .pipelines import (
    PipelineLike,
    forcing_npu,
    pipeline,
    put_on_cluster,
    standard_pipeline,
    target_of,
)
from .precision import Precision, narrowing_of
from .runnable import open_to_run
from .runner import CheckEachLike, Runner
from .sources import Source
from .specializing import Attempt
from .state import with_state


@checks_arguments
@compiling()
def compile(
    source: Source,
    *,
    target: str | None = None,
    dims: Dims | Sequence[Dims] | None = None,
    typical: Mapping[str, int] | None = None,
    pad: Mapping[str, float] | None = None,
    state: Mapping[str, str] | None = None,
    capacity: Mapping[str, int] | None = None,
    precision: str | Precision | None = None,
    cpu: str | None = None,
    device: str | int | os.PathLike[str] | None = None,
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
            `hf://OWNER/REPO[@REVISION]/FILE.onnx`, a `torch.export.ExportedProgram`, or IR as
            text or a module.
        target: `cpu`, `gpu`, `auto`, `reference`, or the simulated `npu1` or `npu2`. By default
            the one that the IR names, and otherwise `cpu`.
        dims: Sizes for the model's named dimensions. A list of sizes compiles for each, and a list
            of mappings for exactly those. A dimension that is left out may have any size.
        typical: For dimensions that are left out, the sizes to choose the schedules for.
        pad: A value for each input, with which a call of other sizes is padded up to the next
            bucket. Its outputs are trimmed. Padding that would change the results is refused.
        state: For each output that a `State` keeps, the input that it is in the next run, as in
            `{"present.*": "past.*"}`.
        capacity: For the dimension along which the state grows, the most that it may reach. By
            default there is no limit.
        precision: `keep`, `bf16`, `int8` or `int4` for the layers with weights, or a
            `tegula.Precision`. The default is `keep`, and on an NPU `auto`: bf16 on the array only.
        cpu: A name such as `x86-64-v3`, to use only that CPU's instructions and its schedules.
        device: Which of the target's devices: a number from `tegula.devices()`, or part of a name.
            On `gpu` also a description such as `generic` or `sm_80`, which needs no driver. On an
            NPU, a file with changes to its description.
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
    device = None if device is None else str(device)
    if passes is not None and (target or precision or cpu):
        raise TegulaError("a pipeline decides the target, CPU and precision, so give only that")
    if passes is not None and device:
        raise TegulaError("a pipeline decides the device too, as gpu{device=0} does")
    chosen = None if passes is None else pipeline(passes)
    named = precision.default if isinstance(precision, Precision) else precision
    standard_pipeline(target or "cpu", named, cpu, for_linking=True)  # Refuses wrong names.
    if target:
        chosen_target(target, device)
    checked_threads(threads)
    description = None if cluster is None else description_of(cluster)
    buckets = buckets_of(opened := open_to_run(source), {} if dims is None else dims)
    opened = with_state(opened, state, capacity, buckets, has_padding=pad is not None)
    new_runner = functools.partial(Runner.for_options, check_each=check_each, inputs=opened.inputs)
    choices = size_choices(
        opened,
        {} if typical is None else typical,
        target_of(chosen) if chosen else target,
        has_cluster=description is not None,
        is_checked=new_runner(explain=False).is_watched,
    )
    padding = (
        None
        if pad is None
        else padding_for(opened, buckets, pad, narrowing_of(chosen or precision))
    )
    narrowing, measure = resolved(opened, target, precision, cpu, device)

    def lowered(module: ModuleOp, attempt: Attempt) -> Program:
        runner = new_runner(explain=explain)
        own = chosen or pipeline_for(
            module, target, narrowing, cpu, device, for_linking=not runner.is_watched
        )
        own = forcing_npu(own) if force_npu else own
        put_on_cluster(module, own, description)
        return compiled(module, own, runner, attempt, threads, measure=measure)

    return model_of(opened, buckets, lowered, choices, padding)
