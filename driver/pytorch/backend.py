"""The back end of `torch.compile`."""

import copy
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
from ...lowering.from_torch.decompositions import decompositions, keeping_operators_whole
from ...lowering.from_torch.nodes import location_of
from ...lowering.from_torch.partition import Fragment, partitioned
from ...lowering.from_torch.storage import fills_its_memory, seen_memory
from ...support.devices.cpu import checked_threads
from ...support.errors import TegulaError, require, unknown
from ...support.ir.locations import describe
from ..pipelines import standard_pipeline
from ..precision import Precision
from .fragment_source import FILE
from .fragments import FragmentRunner
from .gradients import for_inference, is_transformed, needing_autograd, refuse_gradients
from .varying_floats import specialize_rounded_floats

_OPTIONS = (
    *("target", "device", "precision", "threads", "cpu"),
    *("force_npu", "passes", "check_weights"),
)
_TRANSFORMED = "it is called under forward-mode AD or a transform of torch.func"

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
    models = [model for runner in runners for _, model in runner.models.values()]
    return [report for model in models for report in model.reports]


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

    for node, reason in needing_autograd(module):
        return _Eager(module).because(reason, node)
    if is_transformed():
        return _Eager(module).because(_TRANSFORMED)
    specialize_rounded_floats(module)
    eager, seen_inputs = _Eager(module), list[fx.Node]()

    def compile_aten(graph: fx.GraphModule, _: object) -> Any:
        seen_inputs.extend(_seeing_inputs(graph.graph))
        return make_boxed_func(_partitioned(graph, settings, trusting=trusting))

    lowering: Any = aot_autograd(
        fw_compiler=compile_aten, bw_compiler=refuse_gradients, decompositions=decompositions()
    )
    with keeping_operators_whole():
        compiled = for_inference(module, lambda: lowering(module, examples))
    was_plain = not seen_inputs or _fill_their_memory(examples)

    def run(*arguments: Any) -> Sequence[Any]:
        if is_transformed():
            return eager.because(_TRANSFORMED)(*arguments)
        if seen_inputs and not (was_plain and _fill_their_memory(arguments)):
            return eager.because("it reads the memory around an input", seen_inputs[0])(*arguments)
        return compiled(*arguments)

    return run


class _Eager:
    """A whole graph of Dynamo's as it came, for the calls that are left to PyTorch."""

    def __init__(self, module: fx.GraphModule) -> None:
        self._module = fx.GraphModule(module, copy.deepcopy(module.graph))

    def because(self, reason: str, node: fx.Node | None = None) -> fx.GraphModule:
        if self._module not in _graphs:
            location = (node and describe(location_of(node, FILE))) or FILE
            _graphs[self._module] = _Facts([Unsupported("a whole graph", reason, location)], [])
            _log.warning("a whole graph runs in PyTorch, since %s (%s)", reason, location)
        return self._module


def _seeing_inputs(graph: fx.Graph) -> list[fx.Node]:
    """The nodes that may see an input's memory, whose offset and extent PyTorch does not guard."""
    changes = cast(Any, TracingContext.get().fw_metadata).mutated_inp_runtime_indices
    return [node for node, x in seen_memory(graph).items() if changes or x.op == "placeholder"]


def _fill_their_memory(arguments: Sequence[Any]) -> bool:
    return all(fills_its_memory(x) for x in arguments if isinstance(x, torch.Tensor))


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
    standard_pipeline(
        options.get("target") or "cpu", precision, options.get("cpu"), for_linking=True
    )
    checked_threads(options.get("threads"))
    return dict(options)


def _partitioned(
    module: fx.GraphModule, options: Mapping[str, Any], *, trusting: bool
) -> fx.GraphModule:
    coverage.drop_type_checks(module.graph)
    lacking, weights = coverage.unsupported(module.graph, FILE), _weights(module.graph)
    if lacking:
        lines = "".join(f"\n  {line}" for line in coverage.summary(lacking.values()))
        _log.warning("these operators are not supported, and run in PyTorch:%s", lines)
    runners: list[FragmentRunner] = []

    def runner(fragment: Fragment) -> FragmentRunner:
        made = FragmentRunner(fragment, weights, options, trusting=trusting, is_first=not runners)
        runners.append(made)
        return made

    whole = partitioned(module, lacking, runner)
    _graphs[whole] = _Facts(list(lacking.values()), runners)
    return whole


def _weights(graph: fx.Graph) -> set[fx.Node]:
    """Constants, and the parameters and buffers that the graph does not itself change."""
    inputs, facts = graph.find_nodes(op="placeholder"), cast(Any, TracingContext.get().fw_metadata)
    positions = set(facts.static_input_indices) - set(facts.mutated_inp_runtime_indices)
    nodes = [*(inputs[position] for position in positions), *graph.find_nodes(op="get_attr")]
    return {node for node in nodes if isinstance(node.meta.get("val"), torch.Tensor)}
