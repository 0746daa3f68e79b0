"""Tuning results, in one JSON file for each subject and kind of machine, and their use."""

import dataclasses
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import DictionaryAttr, ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from ....dialects.program.module import DEVICE
from ....dialects.program.npu_placement import DEDICATED, NPU
from ....support.errors import TegulaError
from ....support.ir.records import to_attribute
from ....support.ir.watching import remark
from ....support.storage.files import cache_directory, decode, read_bytes, write_to_cache
from ...targets.declaration import Target
from ...targets.destinations import destination, target_of
from ..schedule_catalog import Choice, Declaration, declarations, scheduled_by_users
from .tunables import Point, Subject, subject_of, tunable_ops

FORMAT = 1
_NOISE = 0.02  # A measured gain below this is not worth leaving the defaults for.


@dataclass(frozen=True)
class TunedCandidate:
    """One candidate. It has a time and a speed relative to the defaults, or else a problem."""

    parameters: dict[str, Choice]
    seconds: float | None = None
    speedup: float | None = None
    problem: str | None = None
    is_confirmed: bool = False
    """Whether it is simulated, or was measured again and for longer."""

    @staticmethod
    def of(fields: Any) -> "TunedCandidate":
        """From JSON. Raises `TypeError` or `ValueError` if that is not a trial."""
        trial = TunedCandidate(**fields)
        numbers: list[Any] = [] if trial.problem else [trial.seconds, trial.speedup]
        are_times = all(isinstance(x, int | float) and 0 < x < float("inf") for x in numbers)
        if not (are_times and trial.parameters):
            raise ValueError("a trial needs parameters and positive times")
        return dataclasses.replace(trial, parameters=dict(trial.parameters))


def machine_name(description: Any) -> str:
    """The name by which measured results are kept. It is the same for machines of one kind."""
    facts = dataclasses.asdict(description)
    facts.pop("extensions", None)  # Results outlive a change in what the system permits.
    digest = hashlib.sha256(json.dumps(facts).encode()).hexdigest()
    return f"{''.join(filter(str.isalnum, description.name))}-{digest[:8]}"


def machine_of(target: Target, module: ModuleOp) -> str:
    """That of this back end's results, for the device that the module describes."""
    return target.name if target.simulated else machine_name(target.schedules().machine(module))


def tuning_directory() -> Path:
    return cache_directory() / "tuning"


class DamagedResults(TegulaError):
    """A file that can only be started afresh."""


class Results:
    """The trials of one subject on one kind of machine."""

    def __init__(self, subject: Subject, machine: str) -> None:
        self.subject, self.machine = subject, machine
        self.path = tuning_directory() / machine / f"{subject.key}.json"
        self.trials: dict[Point, TunedCandidate] = {}
        self._others: list[TunedCandidate] = []  # Of values that the space does not have now.

    def load(self) -> "Results":
        path = self.path if self.path.exists() else self.path.with_stem(self.subject.former_key)
        if not path.exists():
            return self
        data = read_bytes(path)
        try:
            stored = json.loads(decode(data, str(path)))
            if (version := stored["format"]) > FORMAT:
                newer = f"these tuning results have format {version}, from a later Tegula"
                raise TegulaError(newer, str(path))
            trials = [TunedCandidate.of(fields) for fields in stored["trials"]]
        except (KeyError, TypeError, ValueError, RecursionError) as error:
            raise DamagedResults(f"these tuning results are damaged: {error}", str(path)) from None
        for trial in trials:
            if (point := self.subject.point(trial.parameters)) is None:
                self._others.append(trial)
            else:
                self.trials[point] = trial
        return self

    def record(self, point: Point, trial: TunedCandidate) -> None:
        self.trials[point] = trial
        trials = [dataclasses.asdict(each) for each in (*self._others, *self.trials.values())]
        subject = self.subject
        head = {"format": FORMAT, "subject": subject.title, "schedule": subject.schedule}
        write_to_cache(self.path, json.dumps(head | {"trials": trials}, indent=1).encode())

    @property
    def scores(self) -> dict[Point, float]:
        working = ((point, trial) for point, trial in self.trials.items() if not trial.problem)
        return {point: trial.speedup or 0 for point, trial in working}

    @property
    def best(self) -> Point | None:
        scores, defaults = self.scores, (0,) * len(self.subject.space)
        if defaults in scores:
            noise = 0 if self.subject.is_simulated else _NOISE
            scores[defaults] = 1 + noise + 1e-9
        return max(scores, key=scores.__getitem__, default=None)


def _give_parameters(op: Operation, subject: Subject, machine: str) -> None:
    try:
        best = Results(subject, machine).load().best
    except TegulaError as error:
        remark(op, f"{error.place} is not used: {error.message}")
        return
    if best is not None and any(best):
        set_parameters(op, subject, subject.parameters(best))


def set_parameters(op: Operation, subject: Subject, parameters: dict[str, Choice]) -> None:
    values = {name: to_attribute(value) for name, value in parameters.items()}
    op.attributes[subject.attribute] = DictionaryAttr(values)


def with_tuned_parameters(
    kernel: func.FuncOp, target: Target, description: Any, declared: Sequence[Declaration]
) -> func.FuncOp:
    """For a kernel by itself, which is to run on this machine of the target's."""
    if tuning_directory().is_dir() and (subject := subject_of(kernel, declared, target)):
        _give_parameters(kernel := kernel.clone(), subject, machine_name(description))
    return kernel


def _are_tuned_together(placed: Sequence[Operation], module: ModuleOp) -> bool:
    """On an NPU a result brings the GEMM design, and must cost neither a reload nor a chain."""
    on_overlay = [
        x for x in placed if x.attributes[DEVICE] == NPU and DEDICATED not in x.attributes
    ]
    is_chain = len(on_overlay) > 1 and "matmul" not in scheduled_by_users(module, NPU.data)
    return len({each.operand_types for each in placed}) == 1 and not is_chain


@dataclass(frozen=True)
class UseTuning(ModulePass):
    """Give operators and kernels the best parameters that `tegula tune` found for this machine."""

    name = "use-tuning"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ops = tunable_ops(op) if tuning_directory().is_dir() else []
        declared, target = declarations(op), target_of(op)
        is_tuned = _are_tuned_together([x for x in ops if DEVICE in x.attributes], op)
        for each in (x for x in ops if is_tuned or DEVICE not in x.attributes):
            back_end = destination(each, target)
            if back_end and (subject := subject_of(each, declared, target)):
                _give_parameters(each, subject, machine_of(back_end, op))
