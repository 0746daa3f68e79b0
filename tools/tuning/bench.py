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

from ...backends.runtime.model import Model
from ...backends.runtime.profile import Profile
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.program.module import DEVICE, allow_flushing
from ...driver.checking.comparison import compare
from ...driver.checking.sampling import probing_inputs, sample_inputs
from ...driver.entry import compile
from ...driver.kernels import Kernel, examples_of
from ...driver.lone_kernels import argument_names
from ...driver.pipelines import standard_pipeline
from ...driver.registered_schedules import RECIPES
from ...driver.runner import Runner
from ...driver.text import read_text
from ...passes.graph.editing import graph_before
from ...passes.loop.cpu_schedule import scheduled_for
from ...passes.loop.recipes import recipes_for
from ...passes.loop.schedule_catalog import Choice
from ...passes.loop.tuning.store import TunedCandidate, machine_of, set_parameters
from ...passes.loop.tuning.tunables import Subject
from ...passes.targets.lookup import target_named
from ...passes.targets.set_target import SetTarget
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
    device: str | None
    threads: int | None
    files: Files
    may_flush: bool
    """As in a model whose precision is lowered."""

    def machine(self) -> str:
        """The name by which results are kept, for the machine that this is called on."""
        module = ModuleOp([])
        Runner().run(module, [SetTarget(self.target, self.cpu, self.device)])
        return machine_of(target_named(self.target), module)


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
        if self._subject.is_simulated:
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
        if self._is_graph:
            return self._operator(module, function)
        if self._right is None:
            self._inputs, self._right = _unscheduled_run(Kernel(function), self._subject.device)
        is_on_host = self._subject.device == "cpu"
        return self._host_kernel(function) if is_on_host else self._launched(module, function)

    def _model(self, module: ModuleOp) -> Model:
        setup = self._setup
        if setup.may_flush:
            allow_flushing(module)
        passes = standard_pipeline(setup.target, "keep", setup.cpu, setup.device)
        is_placed = any(DEVICE in op.attributes for op in module.walk())
        skipped = "use-tuning", *(("npu-place", "npu-offload") if is_placed else ())
        return compile(module, passes=passes.skip(*skipped), threads=setup.threads)

    def _timed(self, model: Model, inputs: dict[str, Array], first: Profile) -> Callable[[], float]:
        """A device's own clock times its kernels, without the copies to it and back."""
        device = self._subject.device
        if self._subject.is_simulated:
            return lambda: first.simulated_seconds
        if device == "cpu":
            return lambda: model.profile(inputs).host_seconds
        if not _seconds_on(self._setup.target, first):
            raise TegulaError(f"it does not run on the {device}")
        return lambda: _seconds_on(self._setup.target, model.profile(inputs))

    def _operator(self, module: ModuleOp, main: func.FuncOp) -> _Candidate:
        """It is held to its contract."""
        (op,) = ops_in(module, OperatorOp)
        inputs, contract = sample_inputs(main), op.contract
        if not spec_of(op.operands[0]).element.is_float:  # Ones would hide a wrong index.
            inputs = dict(zip(inputs, probing_inputs(main.args)[0][1], strict=True))
        operands = list(inputs.values())
        for position, value in self._subject.fills.items():
            operands[position][...] = value
        graph = graph_before(op)
        for position in self._subject.weights:
            op.operands[position] = graph.constant(operands[position]).value
        model = self._model(module)
        profile = model.profile(inputs)
        results, problem = list(profile.outputs.values()), None
        if self._right is None or not all(map(np.array_equal, results, self._right)):
            problem = contract.violation(operands, results)
            self._right = self._right if problem else results
        return _Candidate(self._timed(model, inputs, profile), problem)

    def _launched(self, module: ModuleOp, function: func.FuncOp) -> _Candidate:
        """A program launches the kernel. Its results start as zeros, unless they are inputs too."""
        plain, given = (
            Kernel(function.clone()),
            dict(zip(argument_names(function), self._inputs, strict=True)),
        )
        model = self._model(module)
        inputs = {port.name: given[port.name] for port in model.inputs}
        right = {
            name: x.copy() if name in inputs else np.zeros_like(x) for name, x in given.items()
        }
        plain(*right.values())
        profile = model.profile(inputs)
        problems = (compare(x, right[name]).problem for name, x in profile.outputs.items())
        return _Candidate(self._timed(model, inputs, profile), next(filter(None, problems), None))

    def _host_kernel(self, function: func.FuncOp) -> _Candidate:
        """It is called directly, and held to the same kernel without a schedule."""
        assert self._right is not None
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


def _seconds_on(device: str, profile: Profile) -> float:
    kernels = (each for each in profile.kernels if each.device == device and each.kernel != "copy")
    return sum(each.seconds for each in kernels)


def _unscheduled_run(kernel: Kernel, device: str) -> tuple[list[Array], list[Array]]:
    """The first inputs that it takes, and what it leaves of them. Integers may be indices.

    Those are the examples of its trace, and random ones where it was given only types.
    """
    traced = (x.example for x in recipes_for(kernel.function, device, RECIPES) if x.example)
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
