"""What a module computes on a few sets of inputs, to hold later versions of it to."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ...dialects.ccuo.contract import Arrays, Contract
from ...dialects.ccuo.evaluate import evaluate
from ...dialects.ccuo.region_ops import WhileOp
from ...dialects.ccuo.sensitivity import Trials, output_bounds, rerun_bounds
from ...dialects.ccuo.tolerance import has_short_range, worst_mismatch
from ...dialects.task import control
from ...support.elements import Array, Element, TensorSpec
from ...support.errors import TegulaError
from ...support.locations import error_at
from ...support.programs import is_graph, outputs_of
from ...support.rewriting import ops_in
from ...support.verifier import verify
from .bias import bias
from .comparison import whole_model_tolerance
from .hazards import Hazards, SimulatorHazards, unsafe_marks
from .sampling import Kind, extreme_inputs, given_inputs, probing_inputs
from .subjects import runs, subjects

_MOST_STEPS_IN_LOOPS = 5000  # Operators that run, after which a loop is taken to be endless.
_INDEPENDENT = Kind.RANDOM, Kind.LARGE, Kind.BINARY, Kind.NAN, Kind.INFINITIES


@dataclass(frozen=True)
class Difference:
    """`kind` is `invalid`, `fails`, `numbers` or `hazard`. `text` ends a sentence about a pass."""

    kind: str
    text: str
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class _Run:
    """What one subject of a module gave on one set of inputs."""

    module: ModuleOp
    name: str
    kind: Kind
    inputs: Arrays
    outputs: Arrays

    @functools.cached_property
    def _known_bounds(self) -> dict[Trials, list[Array]]:
        return {}

    def bounds(self, rounded_to: Element | None, *, thorough: bool) -> list[Array]:
        """How far rounding may move each element of the outputs."""
        trials = Trials(rounded_to, thorough, self.kind in (Kind.ZERO, Kind.CONSTANT))
        if trials not in self._known_bounds:
            self._known_bounds[trials] = self._bounds(trials)
        return self._known_bounds[trials]

    def _bounds(self, trials: Trials) -> list[Array]:
        subject = subjects(self.module)[self.name]
        if _is_graph(subject):
            return output_bounds(subject.regions[0].block, self.inputs, self.outputs, trials)
        bounds = [whole_model_tolerance(array, trials.rounded_to) for array in self.outputs]
        if not trials.thorough:
            return bounds
        run = functools.partial(_outputs, self.module, self.name)
        return list(map(np.maximum, bounds, rerun_bounds(run, self.inputs, self.outputs, trials)))


class Baseline:
    """`rounded_to` is the precision that an earlier pass has lowered `module` to.

    Besides seeded inputs it uses those that are `given`, for each subject that they fit.
    """

    def __init__(
        self,
        module: ModuleOp,
        rounded_to: Element | None = None,
        given: Mapping[str, Array] | None = None,
    ) -> None:
        module, self._rounded_to = module.clone(), rounded_to  # Bounds are found when needed.
        self._probes = {name: _probes(module, name, given or {}) for name in subjects(module)}
        self._names = {name: _output_names(op) for name, op in subjects(module).items()}
        if not self._probes:
            raise error_at(module, "there is nothing in this module that can be run and checked")
        self._simulator = SimulatorHazards()
        self._hazards = unsafe_marks(module) | self._simulator.of(module)
        is_graph_only = all(_is_graph(subject) for subject in subjects(module).values())
        if not is_graph_only and (own := self.difference(module)):
            problem = "native code and the interpreter disagree about it even before any pass"
            raise error_at(module, f"this module cannot be checked: {problem}", own.notes)

    @property
    def uses_given_inputs(self) -> bool:
        return any(x.kind is Kind.GIVEN for probes in self._probes.values() for x in probes)

    def difference(self, module: ModuleOp, rounded_to: Element | None = None) -> Difference | None:
        """How `module` departs from the baseline, allowing for a rounding that it has declared."""
        try:
            verify(module)
        except TegulaError as error:
            return Difference("invalid", "makes the IR invalid", str(error).split("\n"))
        for name, probes in self._probes.items():
            if name not in subjects(module):
                return Difference("invalid", f"removes @{name}")
            probes = [probe for probe in probes if _survives(probe, rounded_to)]
            try:
                ways = list(runs(module, name, [probe.inputs for probe in probes]))
            except TegulaError as error:
                return Difference("fails", f"makes @{name} fail", str(error).split("\n"))
            for results in ways:
                pairs = [
                    (old, _Run(module, name, old.kind, old.inputs, outputs))
                    for old, outputs in zip(probes, results, strict=True)
                ]
                if problem := next(self._problems(pairs, rounded_to), None):
                    return Difference("numbers", f"changes the numbers of @{name}", [problem])
        return self._new("marks a loop unsafely", unsafe_marks(module)) or self._new(
            "gives a design a hazard", self._simulator.of(module)
        )

    def _new(self, text: str, hazards: Hazards) -> Difference | None:
        new = (message for key, message in hazards.items() if key not in self._hazards)
        return next((Difference("hazard", text, message.split("\n")) for message in new), None)

    def _problems(
        self, pairs: Sequence[tuple[_Run, _Run]], declared: Element | None
    ) -> Iterator[str]:
        for old, new in pairs:
            if problem := self._mismatch(old, new, declared):
                yield f"on {old.kind.value}, {problem}"
        for kinds in (_INDEPENDENT, (Kind.GIVEN,)):
            chosen = [(old, new) for old, new in pairs if old.kind in kinds]
            if chosen and (problem := self._bias(chosen, declared)):
                yield f"on {kinds[0].value}, {problem}"

    def _spreads(
        self, old: _Run, new: _Run, declared: Element | None, *, thorough: bool
    ) -> list[Array]:
        """A graph shows its own roundings, so for a declared one the new graph has a say too."""
        has_contracts = _is_graph(subjects(old.module)[old.name])
        earlier = None if has_contracts else self._rounded_to
        bounds = old.bounds(declared or earlier, thorough=thorough)
        if declared and _is_graph(subjects(new.module)[new.name]):
            return list(map(np.maximum, bounds, new.bounds(None, thorough=thorough)))
        return bounds

    def _mismatch(self, old: _Run, new: _Run, declared: Element | None) -> str | None:
        if len(new.outputs) != len(old.outputs):
            return f"there are {len(new.outputs)} results where there were {len(old.outputs)}"
        # Elsewhere no two values are so close that rounding decides between them.
        has_ties = bool(declared or self._rounded_to) or old.kind not in _INDEPENDENT
        rows = list(zip(self._names[old.name], new.outputs, old.outputs, strict=False))
        for name, actual, expected in rows:
            if (got := TensorSpec.of(actual)) != (want := TensorSpec.of(expected)):
                return f"{name} is {got} where it was {want}"
        for position, (name, actual, expected) in enumerate(rows):
            actual = np.where(_are_undefined(old.kind, actual, expected), expected, actual)
            mismatch = worst_mismatch(actual, expected, 0)
            for thorough in (False, True):  # A few trials may miss a step or a pole that is near.
                if not mismatch:
                    break
                bound = self._spreads(old, new, declared, thorough=thorough)[position]
                if declared:
                    bound = np.maximum(bound, whole_model_tolerance(expected, declared))
                is_exact = not Element.of(expected.dtype).is_float
                free = bound > 0 if is_exact and has_ties else np.isinf(bound)
                mismatch = worst_mismatch(np.where(free, expected, actual), expected, bound)
            if mismatch:
                return f"{name} has {mismatch}"
        return None

    def _bias(self, pairs: Sequence[tuple[_Run, _Run]], declared: Element | None) -> str | None:
        for position, name in enumerate(self._names[pairs[0][0].name]):
            expected = [old.outputs[position] for old, _ in pairs]
            actual = [new.outputs[position] for _, new in pairs]
            is_same = all(x.tobytes() == y.tobytes() for x, y in zip(actual, expected, strict=True))
            if is_same or not Element.of(expected[0].dtype).is_float:
                continue
            bounds = [self._spreads(*pair, declared, thorough=False)[position] for pair in pairs]
            if problem := bias(actual, expected, bounds):
                return f"{name} {problem}"
        return None


def _are_undefined(kind: Kind, actual: Array, expected: Array) -> Array:
    """The elements that the order of a sum may change beyond any bound."""
    if kind is Kind.INFINITIES:  # Whether infinities meet and make a NaN.
        return np.isnan(expected) | (np.isinf(expected) & np.isnan(actual))
    if kind is Kind.ZERO:  # The sign of a sum of zeros, which a division shows.
        return np.isinf(expected) & np.isinf(actual)
    return np.zeros(expected.shape, bool)


def _survives(probe: _Run, rounded_to: Element | None) -> bool:
    """Whether a type can stand for these inputs."""
    if rounded_to and rounded_to.is_integer:
        return all(np.isfinite(array).all() for array in probe.inputs)
    return not (rounded_to and probe.kind is Kind.TINY and has_short_range(rounded_to))


def _is_graph(subject: Operation) -> bool:
    return isinstance(subject, func.FuncOp) and is_graph(subject)


def _output_names(subject: Operation) -> list[str]:
    outputs = outputs_of(subject) if isinstance(subject, func.FuncOp) else {}
    arguments = [f"argument {n}" for n in range(len(subject.regions[0].block.args))]
    return [f"output {output!r}" for output in outputs] or arguments


def _outputs(module: ModuleOp, name: str, inputs: Arrays) -> Arrays:
    return next(runs(module, name, [inputs]))[0]


def _surely_ends(subject: Operation, inputs: Arrays) -> bool:
    """A loop that doubles a value until it is large enough would never end on zeros."""
    if not ops_in(subject, WhileOp):
        return not ops_in(subject, control.WhileOp)
    steps = itertools.count()

    def counted(contract: Contract, operands: Arrays) -> list[Array]:
        if next(steps) > _MOST_STEPS_IN_LOOPS:
            raise TegulaError("the loop goes on")
        return contract.evaluate(operands)

    try:
        evaluate(subject.regions[0].block, inputs, counted)
    except TegulaError:
        return False
    return True


def _probes(module: ModuleOp, name: str, given: Mapping[str, Array]) -> list[_Run]:
    subject = subjects(module)[name]
    arguments = subject.regions[0].block.args
    probes: list[_Run] = []
    failures: list[TegulaError] = []
    extreme = [pair for pair in extreme_inputs(arguments) if _surely_ends(subject, pair[1])]
    for kind, inputs in [*given_inputs(subject, given), *probing_inputs(arguments), *extreme]:
        try:
            probes.append(_Run(module, name, kind, inputs, _outputs(module, name, inputs)))
        except TegulaError as error:  # Such as an index that these inputs put out of range.
            failures.append(error)
            if kind is Kind.GIVEN:
                break
    if not probes:
        failures[0].notes += (f"so @{name} cannot be checked: it fails even before any pass",)
        raise failures[0]
    return probes
