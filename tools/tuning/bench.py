"""Compiles one candidate, checks its numbers, and times it against the defaults."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from ...dialects.ccuo.ops import OperatorOp
from ...dialects.program.module import allow_flushing
from ...driver.checking.comparison import compare
from ...driver.checking.sampling import probing_inputs, sample_inputs
from ...driver.entry import compile
from ...driver.kernels import Kernel, examples_of
from ...driver.pipelines import standard_pipeline
from ...driver.registered_schedules import RECIPES
from ...driver.text import read_text
from ...passes.graph.editing import graph_before
from ...passes.loop.cpu_schedule import scheduled_for
from ...passes.loop.recipes import recipes_for
from ...passes.loop.schedule_catalog import Choice
from ...passes.loop.tuning.store import TunedCandidate, set_parameters
from ...passes.loop.tuning.tunables import Subject
from ...support.devices.cpu import cpu_named
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import ops_in
from ...support.tensors.elements import Array
from ..jobs.worker import Files

_SECONDS, _CONFIRMING_SECONDS = 0.2, 1.0
_LEAST_PAIRS = 5
_HOPELESS = 0.5  # A candidate this slow is not timed again.


@dataclass(frozen=True)
class Setup:
    target: str
    cpu: str
    threads: int | None
    files: Files
    may_flush: bool
    """As in a model whose precision is lowered."""


class _Candidate(NamedTuple):
    """`run` returns its seconds. `problem` says how its numbers are wrong, if they are."""

    run: Callable[[], float]
    problem: str | None


class Bench:
    """Keeps what all of a subject's trials share."""

    def __init__(self, subject: Subject, setup: Setup) -> None:
        self._subject, self._setup = subject, setup
        self._module = read_text(subject.text, subject.title, Path())
        self._is_graph = bool(ops_in(self._module, OperatorOp))
        self._inputs: list[Array] = []
        self._right: list[Array] | None = None
        self._defaults: _Candidate | None = None

    def trial(self, parameters: dict[str, Choice], *, confirming: bool) -> TunedCandidate:
        defaults = self._subject.parameters((0,) * len(self._subject.space))
        if self._defaults is None:
            self._defaults = self._candidate(defaults)
        candidate = self._defaults if parameters == defaults else self._candidate(parameters)
        if candidate.problem:
            return TunedCandidate(parameters, problem=f"its result is wrong: {candidate.problem}")
        if self._subject.device == "npu":
            seconds = candidate.run()
            return TunedCandidate(
                parameters, seconds, self._defaults.run() / seconds, is_confirmed=True
            )
        pairs: list[tuple[float, float]] = []
        end = time.perf_counter() + (_CONFIRMING_SECONDS if confirming else _SECONDS)
        while len(pairs) < _LEAST_PAIRS or time.perf_counter() < end:
            pairs.append((candidate.run(), self._defaults.run()))
            if len(pairs) > 1 and all(base < own * _HOPELESS for own, base in pairs):
                break
        seconds = statistics.median(own for own, _ in pairs)
        speedup = 1.0 if parameters == defaults else statistics.median(b / a for a, b in pairs)
        return TunedCandidate(parameters, seconds, speedup, is_confirmed=confirming)

    def _candidate(self, parameters: dict[str, Choice]) -> _Candidate:
        module = self._module.clone()
        (function,) = ops_in(module, func.FuncOp)
        set_parameters([function, *ops_in(module, OperatorOp)][-1], self._subject, parameters)
        return self._operator(module, function) if self._is_graph else self._kernel(function)

    def _operator(self, module: ModuleOp, main: func.FuncOp) -> _Candidate:
        """It is held to its contract."""
        (op,), setup = ops_in(module, OperatorOp), self._setup
        inputs, contract = sample_inputs(main), op.contract
        if not spec_of(op.operands[0]).element.is_float:  # Ones would hide a wrong index.
            inputs = dict(zip(inputs, probing_inputs(main.args)[0][1], strict=True))
        operands = list(inputs.values())
        graph = graph_before(op)
        for position in self._subject.weights:
            op.operands[position] = graph.constant(operands[position]).value
        if setup.may_flush:
            allow_flushing(module)
        passes = standard_pipeline(setup.target, "keep", setup.cpu).skip("use-tuning")
        passes = passes.skip("npu-place", "npu-offload") if setup.target != "cpu" else passes
        model = compile(module, passes=passes, threads=setup.threads)
        profile = model.profile(inputs)
        results, problem = list(profile.outputs.values()), None
        if self._right is None or not all(map(np.array_equal, results, self._right)):
            problem = contract.violation(operands, results)
            self._right = self._right if problem else results
        if self._subject.device == "npu":
            return _Candidate(lambda: profile.simulated_seconds, problem)
        return _Candidate(lambda: model.profile(inputs).host_seconds, problem)

    def _kernel(self, function: func.FuncOp) -> _Candidate:
        """It is held to the same kernel without a schedule."""
        if self._right is None:
            self._inputs, self._right = _unscheduled_run(Kernel(function))
        cpu = cpu_named(self._setup.cpu)
        if not (recipes := recipes_for(function, "cpu", RECIPES)):
            scheduled, _ = scheduled_for(Kernel(function), cpu, reassociate=False)
        elif (scheduled := recipes[0].applied(Kernel(function), cpu)) is None:
            raise TegulaError(f"the schedule '{recipes[0].function.__name__}' returned None")
        call = Kernel(scheduled.function).compile(cpu=self._setup.cpu, threads=self._setup.threads)
        call(*(arrays := [array.copy() for array in self._inputs]))
        problems = (compare(*pair).problem for pair in zip(arrays, self._right, strict=True))

        def run() -> float:
            start = time.perf_counter()
            call(*arrays)
            return time.perf_counter() - start

        return _Candidate(run, next(filter(None, problems), None))


def _unscheduled_run(kernel: Kernel) -> tuple[list[Array], list[Array]]:
    """The first inputs that it takes, and what it leaves of them. Integers may be indices.

    Those are the examples of its trace, and random ones where it was given only types.
    """
    traced = (x.example for x in recipes_for(kernel.function, "cpu", RECIPES) if x.example)
    failure, examples = None, next(map(examples_of, traced), dict[int, Array]())
    for _, drawn in probing_inputs(kernel.function.args):
        inputs = [examples.get(position, array) for position, array in enumerate(drawn)]
        arrays = [array.copy() for array in inputs]
        try:
            kernel(*arrays)
        except TegulaError as error:
            failure = error
        else:
            return inputs, arrays
    raise failure or TegulaError("there are no inputs to try")


_latest: dict[str, Bench] = {}


def tried(
    subject: Subject, setup: Setup, parameters: dict[str, Choice], confirming: bool
) -> TunedCandidate:
    """A worker's job. It keeps the bench for as long as the subject stays the same."""
    if (key := f"{subject.key} {setup}") not in _latest:
        _latest.clear()
        _latest[key] = Bench(subject, setup)
    return _latest[key].trial(parameters, confirming=confirming)
