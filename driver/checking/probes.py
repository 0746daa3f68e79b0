"""Runs of one subject on a few sets of inputs, and how two such runs differ."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...dialects.ccuo.bindings import BindSizeOp
from ...dialects.ccuo.contract import Arrays, Contract
from ...dialects.ccuo.evaluate import evaluate
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.ccuo.region_ops import WhileOp
from ...dialects.ccuo.sensitivity import Sensitivity, Trials, of_graph, of_program, rounds_in_steps
from ...dialects.ccuo.tolerance import has_short_range, worst_mismatch
from ...dialects.program.module import functions, is_graph, outputs_of
from ...dialects.program.signature import listed
from ...dialects.task import control
from ...dialects.task import sizes as task_sizes
from ...passes.graph.decompose import ExpandComposite
from ...support.corrections.patterns import convert
from ...support.errors import TegulaError
from ...support.ir.assumptions import specialize
from ...support.ir.ir_types import spec_of
from ...support.ir.labels import label_of
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import Watch, watched
from ...support.sizes.guards import Assumptions
from ...support.tensors.elements import Array, Element, TensorSpec
from .bias import Errors, bias, may_be_biased
from .comparison import whole_model_tolerance
from .sampling import (
    Kind,
    SampledInputs,
    boundary_inputs,
    extreme_inputs,
    given_inputs,
    probing_inputs,
    random_inputs,
)
from .sizes import WITH_TAIL, arguments_at, sample_sizes, sizes_of
from .subjects import Evaluator

_MOST_STEPS_IN_LOOPS = 5000  # Operators that run, after which a loop is taken to be endless.
_LARGEST_BOUND = 1024  # For a size from data, unless an input has as many elements.
_INDEPENDENT = Kind.RANDOM, Kind.LARGE, Kind.BINARY, Kind.NAN, Kind.INFINITIES
_ALIKE = Kind.ZERO, Kind.CONSTANT
_UNRELATED = Kind.RANDOM, Kind.POSITIVE  # Most results are of some size on both.
_RARE = 1e-3  # Of the elements.
# The interpreter is slow, and what only it shows seldom depends on the values.
_INTERPRETED = Kind.GIVEN, Kind.RANDOM, Kind.BINARY, Kind.OTHER_SIZES


@dataclass(frozen=True)
class Run:
    subject: Operation
    executor: Evaluator
    kind: Kind
    inputs: Arrays
    outputs: Arrays

    @functools.cached_property
    def sizes(self) -> dict[str, int]:
        return sizes_of(self.subject, self.inputs)

    @property
    def description(self) -> str:
        return f"{self.kind.value} with {listed(self.sizes)}" if self.sizes else self.kind.value

    @property
    def is_graph(self) -> bool:
        return isinstance(self.subject, func.FuncOp) and is_graph(self.subject)

    @functools.cached_property
    def _known(self) -> dict[Trials, Sensitivity]:
        return {}

    @functools.cached_property
    def bounds_in_parts(self) -> list[Array] | None:
        """Those of the graph with its composites decomposed, if it has any.

        A composite's tolerance is for ordinary inputs. Only its parts show a cancellation within
        it, as when a layernorm subtracts the mean from a row of equal values.
        """
        if not self.is_graph or not isinstance(module := self.subject.parent_op(), ModuleOp):
            return None
        copy = module.clone()
        twin = functions(copy)[functions(module).index(cast(func.FuncOp, self.subject))]
        specialize(copy, self.sizes)
        with watched(Watch()):
            if not convert(copy, [ExpandComposite(lambda _: True)]):
                return None
        block, trials = twin.body.block, Trials(thorough=True, correlated=self.kind in _ALIKE)
        # Around its own outputs, or a wrong decomposition would widen its own bound.
        return of_graph(block, self.inputs, evaluate(block, self.inputs), trials).bounds

    def sensitivity(
        self, rounded_to: Element | None, *, thorough: bool, tipping: bool = True
    ) -> Sensitivity:
        trials = Trials(rounded_to, thorough, self.kind in _ALIKE, tipping)
        if trials not in self._known:
            self._known[trials] = (
                of_graph(self.subject.regions[0].block, self.inputs, self.outputs, trials)
                if self.is_graph
                else of_program(self.executor.run, self.inputs, self.outputs, trials)
            )
        return self._known[trials]


def probes_for(
    subject: Operation, given: Mapping[str, Array], assumptions: Assumptions
) -> list[SampledInputs]:
    first, *others = sample_sizes(subject, assumptions)
    arguments = arguments_at(subject, first)
    seeded = [*probing_inputs(arguments), *extreme_inputs(arguments), *boundary_inputs(arguments)]
    for sizes in others:
        kind = Kind.TYPICAL if max(sizes.values()) > WITH_TAIL else Kind.OTHER_SIZES
        seeded.append((kind, random_inputs(arguments_at(subject, sizes))))
    ending = [probe for probe in seeded if _is_likely_to_end(subject, *probe)]
    return [*given_inputs(subject, given), *(ending or seeded[:1])]


def is_worth_running(executor: Evaluator, kind: Kind) -> bool:
    return not executor.is_second_opinion or kind in _INTERPRETED


def _is_likely_to_end(subject: Operation, kind: Kind, inputs: Arrays) -> bool:
    """A loop may count to a large integer, or double zeros until they are large enough.

    A large integer may also become a size, for which there is neither the time nor the memory.
    """
    bound = {op.value for op in ops_in(subject, BindSizeOp)}
    if not (bound or ops_in(subject, WhileOp)):
        if kind is Kind.LARGE and ops_in(subject, task_sizes.BindSizeOp):
            return False
        return kind in (Kind.RANDOM, Kind.BINARY) or not ops_in(subject, control.WhileOp)
    steps, most = itertools.count(), _MOST_STEPS_IN_LOOPS + sum(1 for _ in subject.walk())

    def counted(contract: Contract, operands: Arrays) -> list[Array]:
        if next(steps) > most:
            raise TegulaError("the loop goes on")
        return contract.evaluate(operands)

    def limited(value: SSAValue, array: Array) -> None:
        if value in bound and array > max([_LARGEST_BOUND, *map(np.size, inputs)]):
            raise TegulaError("the size is too large")

    try:
        evaluate(subject.regions[0].block, inputs, counted, limited)
    except TegulaError:
        return False
    return True


@dataclass(frozen=True)
class Judge:
    """`earlier` is a rounding that both runs have, and `declared` one that only the new run has."""

    earlier: Element | None
    declared: Element | None

    def can_judge(self, old: Run) -> bool:
        """Whether the declared type can stand for its inputs."""
        if self.declared and self.declared.is_integer:
            return all(np.isfinite(array).all() for array in old.inputs)
        return not (self.declared and old.kind is Kind.TINY and has_short_range(self.declared))

    def problems(self, pairs: Sequence[tuple[Run, Run]]) -> Iterator[tuple[Sequence[Kind], str]]:
        """Each with the kinds of inputs that show it."""
        for old, new in pairs:
            if problem := self._mismatch(old, new):
                yield (old.kind,), f"on {old.description}, {problem}"
        for kinds in (_INDEPENDENT, (Kind.GIVEN,)):
            chosen = [(old, new) for old, new in pairs if old.kind in kinds]
            if chosen and (problem := self._bias(chosen)):
                yield kinds, f"on {kinds[0].value}, {problem}"
        chosen = [(old, new) for old, new in pairs if old.kind in _UNRELATED and old.is_graph]
        if not (self.declared or self.earlier) and (problem := _changed_rounding(chosen)):
            yield _UNRELATED, f"on {Kind.RANDOM.value}, {problem}"

    def _sensitivities(self, old: Run, new: Run, *, thorough: bool) -> list[Sensitivity]:
        """A graph shows its own roundings, so for a declared one the new graph has a say too."""
        rounded_to = self.declared or (None if old.is_graph else self.earlier)
        runs = (old, new) if self.declared and new.is_graph else (old,)
        return [run.sensitivity(rounded_to, thorough=thorough) for run in runs]

    def _bounds(self, old: Run, new: Run, position: int) -> Iterator[Array]:
        """Each is wider than the last, and dearer. A few trials may miss a step that is near."""
        expected = old.outputs[position]
        yield (bound := np.zeros(expected.shape))
        if self.declared or not old.is_graph:
            yield (bound := whole_model_tolerance(expected, self.declared or self.earlier))
        if old.is_graph or any(Element.of(x.dtype).is_float for x in old.inputs):
            for thorough in (False, True) if old.is_graph else (True,):
                for each in self._sensitivities(old, new, thorough=thorough):
                    yield (bound := np.maximum(bound, each.bounds[position]))
        if in_parts := old.bounds_in_parts:
            yield np.maximum(bound, in_parts[position])

    def _mismatch(self, old: Run, new: Run) -> str | None:
        if len(new.outputs) != len(old.outputs):
            return f"there are {len(new.outputs)} results where there were {len(old.outputs)}"
        rows = list(zip(_output_names(old.subject), new.outputs, old.outputs, strict=False))
        for name, actual, expected in rows:
            if (got := TensorSpec.of(actual)) != (want := TensorSpec.of(expected)):
                return f"{name} is {got} where it was {want}"
        has_ties = bool(self.declared or self.earlier) or old.kind in (*_ALIKE, Kind.TINY)
        for position, (name, actual, expected) in enumerate(rows):
            actual = np.where(_are_undefined(old.kind, actual, expected), expected, actual)
            # Rounding may decide an integer, such as an argmax or a code, but seldom by chance.
            is_rare = np.count_nonzero(actual != expected) <= 1 + _RARE * expected.size
            may_tip = not Element.of(expected.dtype).is_float and (has_ties or is_rare)
            mismatch = None
            for bound in self._bounds(old, new, position):
                free = bound > 0 if may_tip else np.isinf(bound)
                mismatch = worst_mismatch(np.where(free, expected, actual), expected, bound)
                if not mismatch:
                    break
            if mismatch:
                return f"{name} has {mismatch}"
        return None

    def _errors(self, old: Run, new: Run, position: int) -> Errors:
        found = self._sensitivities(old, new, thorough=False)
        expected, actual = (run.outputs[position].astype(np.float64) for run in (old, new))
        with np.errstate(invalid="ignore"):
            simulated = [
                sample[position].astype(np.float64) - origin
                for each, origin in zip(found, (expected, actual), strict=False)
                for sample in each.samples
            ]
            bound = np.max([each.bounds[position] for each in found], 0)
            return Errors(expected, actual - expected, simulated, bound)

    def _bias(self, pairs: Sequence[tuple[Run, Run]]) -> str | None:
        names = _output_names(pairs[0][0].subject)
        for position, name in enumerate(names[: len(pairs[0][0].outputs)]):
            expected = [old.outputs[position] for old, _ in pairs]
            actual = [new.outputs[position] for _, new in pairs]
            if not any(map(may_be_biased, actual, expected)):
                continue
            errors = [self._errors(old, new, position) for old, new in pairs]
            if problem := bias(errors):
                return f"{name} {problem}"
        return None


def _changed_rounding(pairs: Sequence[tuple[Run, Run]]) -> str | None:
    """Chance may tip any one rounding, but not most of them, on one input after another."""
    if len(pairs) < 2 or not any(map(_may_tip, ops_in(pairs[0][0].subject, OperatorOp))):
        return None
    for position, name in enumerate(_output_names(pairs[0][0].subject)):
        if all(_have_most_moved(old, new, position) for old, new in pairs):
            return f"most of {name} moves, as when a cast or a quantisation is dropped or changed"
    return None


def _may_tip(op: OperatorOp) -> bool:
    return rounds_in_steps(op.contract, op.operand_specs, spec_of(op.results[0]).element)


def _have_most_moved(old: Run, new: Run, position: int) -> bool:
    expected, actual = old.outputs[position], new.outputs[position]
    counted = np.isfinite(expected) & (expected != 0)
    if not Element.of(expected.dtype).is_float or not counted.any():
        return False
    errors = np.abs(actual[counted].astype(np.float64) - expected[counted].astype(np.float64))
    found = (old.sensitivity(None, thorough=x, tipping=False) for x in (False, True))
    bounds = itertools.chain([0], (each.bounds[position][counted] for each in found))
    return all(np.mean(errors > bound) > 1 / 2 for bound in bounds)


def _are_undefined(kind: Kind, actual: Array, expected: Array) -> Array:
    """The elements that the order of a sum may change beyond any bound."""
    if kind is Kind.INFINITIES:  # Whether infinities meet and make a NaN.
        return np.isnan(expected) | (np.isinf(expected) & np.isnan(actual))
    if kind is Kind.ZERO:  # The sign of a sum of zeros, which a division shows.
        return np.isinf(expected) & np.isinf(actual)
    return np.zeros(expected.shape, bool)


def _output_names(subject: Operation) -> list[str]:
    outputs = outputs_of(subject) if isinstance(subject, func.FuncOp) else {}
    labels = ((x.index, label_of(x)) for x in subject.regions[0].block.args)
    arguments = [f"argument {n} ('{label}')" if label else f"argument {n}" for n, label in labels]
    return [f"output {output!r}" for output in outputs] or arguments
