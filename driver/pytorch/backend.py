"""The back end of `torch.compile`."""

import logging
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.utils import make_boxed_func
from torch._guards import TracingContext

from ...backends.runtime.report import Report
from ...lowering.from_torch import coverage
from ...lowering.from_torch.coverage import Unsupported
from ...lowering.from_torch.partition import Fragment, partitioned
from ...support.devices.cpu import checked_threads
from ...support.errors import TegulaError, require, unknown
from ..pipelines import standard_pipeline
from ..precision import Precision
from .fragments import FILE, FragmentRunner
from .gradients import for_inference, refuse_gradients

_OPTIONS = "target", "precision", "threads", "cpu", "force_npu", "passes", "check_weights"

_log = logging.getLogger("tegula")


@dataclass(frozen=True)
class _Facts:
    unsupported: Sequence[Unsupported]
    runners: Sequence[FragmentRunner]


_graphs = weakref.WeakKeyDictionary[fx.GraphModule, _Facts]()


def unsupported() -> list[Unsupported]:
    """Every use of an operator that `torch.compile` has left to PyTorch, since its last reset."""
    return [use for facts in list(_graphs.values()) for use in facts.unsupported]


def reports() -> list[Report]:
    """The report of each program that `torch.compile` now holds, as `Model.report` gives it."""
    runners = [runner for facts in list(_graphs.values()) for runner in facts.runners]
    return [model.report for runner in runners for model in list(runner.programs.values())]


def backend(
    module: fx.GraphModule,
    examples: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Sequence[Any]]:
    """What `torch.compile(model, backend="tegula", options=...)` calls for each graph."""
    if mode is not None:
        raise TegulaError(f"the back end has options, but no mode such as '{mode}'")
    settings = _checked(options or {})
    trusting = not settings.pop("check_weights", True)

    def compile_aten(graph: fx.GraphModule, _: object) -> Any:
        return make_boxed_func(_partitioned(graph, settings, trusting=trusting))

    lowering: Any = aot_autograd(
        fw_compiler=compile_aten,
        bw_compiler=refuse_gradients,
        decompositions=coverage.decompositions(),
    )
    return for_inference(module, lambda: lowering(module, examples))


cast(Any, backend).reset = _graphs.clear  # `torch.compiler.reset` calls it.


def _checked(options: Mapping[str, Any]) -> dict[str, Any]:
    """Refuses wrong names now, though nothing is compiled before a graph's first run."""
    require(options, Mapping, "options must map names to values")
    for name in options:
        if name not in _OPTIONS:
            raise unknown("option", name, _OPTIONS)
    precision = options.get("precision")
    if isinstance(precision, Precision):
        if precision.samples:
            raise TegulaError(
                "a precision with samples needs tegula.compile of an exported program"
            )
        precision = precision.default
    standard_pipeline(options.get("target") or "cpu", precision, options.get("cpu"))
    checked_threads(options.get("threads"))
    return dict(options)


def _partitioned(
    module: fx.GraphModule, options: Mapping[str, Any], *, trusting: bool
) -> fx.GraphModule:
    coverage.drop_checks(module.graph)
    lacking, weights = coverage.unsupported(module.graph, FILE), _weights(module.graph)
    if lacking:
        lines = "".join(f"\n  {line}" for line in coverage.summary(lacking.values()))
        _log.warning("these operators are not supported, and run in PyTorch:%s", lines)
    runners: list[FragmentRunner] = []

    def runner(fragment: Fragment) -> FragmentRunner:
        runners.append(FragmentRunner(fragment, weights, options, trusting=trusting))
        return runners[-1]

    whole = partitioned(module, lacking, runner)
    _graphs[whole] = _Facts(list(lacking.values()), runners)
    return whole


def _weights(graph: fx.Graph) -> set[fx.Node]:
    """Constants, and the parameters and buffers that the graph does not itself change."""
    inputs, facts = graph.find_nodes(op="placeholder"), cast(Any, TracingContext.get().fw_metadata)
    positions = set(facts.static_input_indices) - set(facts.mutated_inp_runtime_indices)
    nodes = [*(inputs[position] for position in positions), *graph.find_nodes(op="get_attr")]
    return {node for node in nodes if isinstance(node.meta.get("val"), torch.Tensor)}
