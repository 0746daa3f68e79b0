"""`tegula.compile`."""

import itertools
import time
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, cast

from ..backends.runtime.model import Model, Program
from ..backends.runtime.report import Report
from ..support.devices.cpu import MAX_THREADS, available_cores
from ..support.errors import TegulaError, unknown
from ..support.programs import TARGET, entry_point, outputs_of
from ..support.records import get_text
from ..support.signature import check_dims, ports
from .linking import link
from .pipeline import read_pipeline, run_passes
from .registry import default_precision, standard_pipeline
from .sources import Opened, Source, open_source
from .targets import PRECISIONS, check_target

Dims: TypeAlias = Mapping[str, int | Sequence[int]]


def compile(
    source: Source,
    *,
    target: str | None = None,
    dims: Dims | Sequence[Dims] | None = None,
    precision: str | None = None,
    threads: int | None = None,
) -> Model:
    """Compile an ONNX model, or IR at any level.

    Args:
        source: The path of an `.onnx` or `.mlir` file, an `onnx.ModelProto`, or a module.
        target: `cpu`, `reference`, or the simulated `npu1` or `npu2`. By default the one that the
            IR names, and otherwise `cpu`.
        dims: Sizes for the model's named dimensions. A list of sizes compiles for each, and a list
            of mappings for exactly those. A dimension left out is specialised at each new call.
        precision: `keep`, or `bf16` for the operands of matmuls with a weight. The default is
            `keep`, and `bf16` on an NPU.
        threads: The number of host threads; by default one for each available core.
    """
    return compile_opened(open_source(source), target, dims, precision, threads)


def compile_opened(
    opened: Opened,
    target: str | None,
    dims: Dims | Sequence[Dims] | None,
    precision: str | None,
    threads: int | None,
) -> Model:
    if target is not None:
        check_target(target)
    if precision not in (None, *PRECISIONS):
        raise unknown("precision", str(precision), PRECISIONS)
    if threads is not None and threads not in range(1, MAX_THREADS + 1):
        raise TegulaError(f"threads must be from 1 to {MAX_THREADS}, but is {threads!r}")
    buckets = _buckets(dims or {})
    for bucket in buckets:
        check_dims(opened.inputs, bucket)

    def specialize(sizes: Mapping[str, int]) -> Program:
        start = time.perf_counter()
        module = opened.convert(sizes)
        chosen = target or get_text(module, TARGET) or "cpu"
        check_target(chosen)
        rounding = precision or default_precision(chosen)
        run_passes(module, read_pipeline(",".join(standard_pipeline(chosen, rounding))))
        cores = int(threads or min(available_cores(), MAX_THREADS))
        runnable = link(module, native=chosen != "reference", threads=cores)
        sizes_used = runnable.arena_bytes, runnable.weight_bytes
        seconds = time.perf_counter() - start
        report = Report(chosen, rounding, dict(sizes), seconds, runnable.launches, *sizes_used)
        return Program(runnable, ports(outputs_of(entry_point(module))), report)

    return Model(opened.inputs, opened.outputs, buckets, specialize)


def _buckets(dims: Any) -> list[dict[str, int]]:
    if isinstance(dims, list | tuple):
        return [bucket for entry in cast(Sequence[Any], dims) for bucket in _buckets(entry)]
    if not isinstance(dims, Mapping):
        raise TegulaError(f"dims must map names to sizes, but is {dims!r}")
    choices: dict[str, Sequence[Any]] = {}
    for name, sizes in cast(Mapping[str, Any], dims).items():
        choices[name] = sizes if isinstance(sizes, list | tuple | range) else [sizes]
        if not choices[name]:
            raise TegulaError(f"dimension '{name}' has an empty list of sizes")
    return [dict(zip(choices, row, strict=True)) for row in itertools.product(*choices.values())]
