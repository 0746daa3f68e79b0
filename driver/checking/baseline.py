"""What a module computes on seeded inputs, to hold later versions of it to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ...dialects.ccuo.sensitivity import output_bounds
from ...dialects.ccuo.tolerance import worst_mismatch
from ...support.elements import Array, Element, TensorSpec
from ...support.errors import TegulaError
from ...support.locations import error_at
from ...support.programs import is_graph, outputs_of
from ...support.verifier import verify
from .comparison import whole_model_tolerance
from .sampling import WITH_INFINITIES, probing_inputs
from .subjects import runs, subjects

# The share of elements that a declared rounding may move any distance, across a pole or a step.
_OUTLIERS_OF_ROUNDING = 0.01


@dataclass(frozen=True)
class Difference:
    """`kind` is `invalid`, `fails` or `numbers`. `text` is the end of a sentence about a pass."""

    kind: str
    text: str
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class _Probe:
    description: str
    inputs: Sequence[Array]
    expected: Sequence[Array]
    bounds: Sequence[Array | float]
    outliers: float = 0


class Baseline:
    """`rounded_to` widens the bounds of a module that has no contracts left to take them from."""

    def __init__(self, module: ModuleOp, rounded_to: Element | None = None) -> None:
        self._probes: dict[str, list[_Probe]] = {}
        self._names: dict[str, list[str]] = {}
        for name, subject in subjects(module).items():
            self._probes[name] = _probes(module, name, subject, rounded_to)
            arguments = [f"argument {n}" for n in range(len(subject.regions[0].block.args))]
            outputs = outputs_of(subject) if isinstance(subject, func.FuncOp) else {}
            self._names[name] = [f"output {output!r}" for output in outputs] or arguments
        if not self._probes:
            raise error_at(module, "there is nothing in this module that can be run and checked")
        is_graph_only = all(_is_graph(subject) for subject in subjects(module).values())
        if not is_graph_only and (own := self.difference(module)):
            problem = "native code and the interpreter disagree about it even before any pass"
            raise error_at(module, f"this module cannot be checked: {problem}", own.notes)

    def difference(self, module: ModuleOp, rounded_to: Element | None = None) -> Difference | None:
        """How `module` departs from the baseline, allowing for a rounding that it has declared."""
        try:
            verify(module)
        except TegulaError as error:
            return Difference("invalid", "makes the IR invalid", str(error).split("\n"))
        for name, probes in self._probes.items():
            if name not in subjects(module):
                return Difference("invalid", f"removes @{name}")
            try:
                ways = list(runs(module, name, [probe.inputs for probe in probes]))
            except TegulaError as error:
                return Difference("fails", f"makes @{name} fail", str(error).split("\n"))
            subject = subjects(module)[name]
            for results in ways:
                for probe, outputs in zip(probes, results, strict=True):
                    if rounded_to and rounded_to.is_integer and not _is_finite(probe):
                        continue  # No code stands for those.
                    allowed = _widened(probe, outputs, subject, rounded_to) if rounded_to else probe
                    if problem := _mismatch(allowed, outputs, self._names[name]):
                        notes = [f"on {probe.description}, {problem}"]
                        return Difference("numbers", f"changes the numbers of @{name}", notes)
        return None


def _is_finite(probe: _Probe) -> bool:
    return all(np.isfinite(array).all() for array in probe.inputs)


def _is_graph(subject: Operation) -> bool:
    return isinstance(subject, func.FuncOp) and is_graph(subject)


def _probes(
    module: ModuleOp, name: str, subject: Operation, rounded_to: Element | None
) -> list[_Probe]:
    probes: list[_Probe] = []
    failures: list[TegulaError] = []
    block = subject.regions[0].block
    for description, inputs in probing_inputs(block.args):
        try:
            (expected,) = next(runs(module, name, [inputs]))
            if _is_graph(subject):
                bounds: Sequence[Array | float] = output_bounds(block, inputs, expected)
            else:
                bounds = [whole_model_tolerance(array, rounded_to) for array in expected]
        except TegulaError as error:  # Such as an index that these inputs put out of range.
            failures.append(error)
            continue
        probes.append(_Probe(description, inputs, expected, bounds))
    if not probes:
        failures[0].notes += (f"so @{name} cannot be checked: it fails even before any pass",)
        raise failures[0]
    return probes


def _widened(probe: _Probe, outputs: Sequence[Array], subject: Operation, to: Element) -> _Probe:
    """Allow for a declared rounding, and in a graph for whatever amplifies it."""
    if list(map(TensorSpec.of, outputs)) != list(map(TensorSpec.of, probe.expected)):
        return probe
    own = probe.bounds
    if _is_graph(subject):
        own = output_bounds(subject.regions[0].block, probe.inputs, outputs)
    rows = zip(probe.bounds, own, probe.expected, strict=True)
    bounds = [np.maximum(np.maximum(a, b), whole_model_tolerance(x, to)) for a, b, x in rows]
    return replace(probe, bounds=bounds, outliers=_OUTLIERS_OF_ROUNDING)


def _mismatch(probe: _Probe, outputs: Sequence[Array], names: Sequence[str]) -> str | None:
    if len(outputs) != len(probe.expected):
        return f"there are {len(outputs)} results where there were {len(probe.expected)}"
    rows = zip(names, outputs, probe.expected, probe.bounds, strict=False)
    for name, actual, expected, bound in rows:
        if (got := TensorSpec.of(actual)) != (want := TensorSpec.of(expected)):
            return f"{name} is {got} where it was {want}"
        free = np.isinf(bound)  # Rounding alone decides these.
        if probe.description == WITH_INFINITIES:
            # Whether infinities meet and make a NaN depends on the order of a sum.
            free = free | np.isnan(expected) | (np.isinf(expected) & np.isnan(actual))
        mismatch = worst_mismatch(np.where(free, expected, actual), expected, bound)
        if mismatch and mismatch.count > probe.outliers * expected.size:
            return f"{name} has {mismatch}"
    return None
