"""What a module computes on a few sets of inputs, to hold later versions of it to."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from ...dialects.program.signature import listed
from ...support.corrections.verifier import verify
from ...support.errors import TegulaError
from ...support.ir.assumptions import assumptions_of
from ...support.ir.locations import error_at, source_location
from ...support.ir.rewriting import written_name
from ...support.ir.watching import Remark
from ...support.tensors.elements import Array, Element
from ..converting import convert_inputs, converted, first_foreign_op
from .hazards import HazardMessages, SimulatorHazards, unsafe_marks
from .probes import Judge, Run, is_worth_running, probes_for
from .sampling import Kind
from .sizes import is_allowed
from .subjects import (
    Ways,
    executors,
    has_unchecked_accesses,
    left_out,
    subjects,
    with_numbers_as_buffers,
)

_NO_SUBJECT = "only a function of one block on tensors or buffers can be run by itself"


@dataclass(frozen=True)
class Difference:
    """`kind` is `invalid`, `removed`, `fails`, `numbers` or `hazard`.

    `text` ends a sentence about a pass.
    """

    kind: str
    text: str
    notes: Sequence[str] = ()
    shown_by: Collection[Kind] = ()
    """The inputs that it takes to see it."""


class Baseline:
    """`rounded_to` is the precision that an earlier pass has lowered `module` to.

    Besides seeded inputs it uses those that are `given`, for each subject that they fit.
    """

    def __init__(
        self,
        module: ModuleOp,
        rounded_to: Element | None = None,
        given: Mapping[str, Array] | None = None,
        ways: Ways = Ways.ALL,
    ) -> None:
        module, self._rounded_to = module.clone(), rounded_to  # Bounds are found when needed.
        self.defining_passes = convert_inputs(module) if first_foreign_op(module) else []
        """Those without which `module` does not run, so that nothing can check them."""
        module = with_numbers_as_buffers(module)
        self.remarks = [
            Remark(f"@{x.sym_name.data} is not checked: {_NO_SUBJECT}", source_location(x))
            for x in left_out(module)
        ]
        self._runs = {x: self._first(module, x, given or {}, ways) for x in subjects(module)}
        if not self._runs:
            raise error_at(module, "there is nothing in this module that can be run and checked")
        self._simulator = SimulatorHazards()
        self._hazards = unsafe_marks(module) | self._simulator.of(module)

    @property
    def uses_given_inputs(self) -> bool:
        return any(run.kind is Kind.GIVEN for runs in self._runs.values() for run in runs)

    def _first(
        self, module: ModuleOp, name: str, given: Mapping[str, Array], ways: Ways
    ) -> list[Run]:
        subject, runs, pairs = subjects(module)[name], list[Run](), list[tuple[Run, Run]]()
        try:
            evaluators = list(executors(module, name, ways))
            failures: list[TegulaError] = []
            may_crash = has_unchecked_accesses(module)
            inlined = subjects(converted(module))[name]  # To see its loops and indices.
            for kind, inputs in probes_for(inlined, given, assumptions_of(module)):
                # The interpreter comes first, and keeps from native code what would crash it.
                chosen = [way for way in evaluators if may_crash or is_worth_running(way, kind)]
                try:
                    own = [Run(subject, way, kind, inputs, way.run(inputs)) for way in chosen]
                except TegulaError as error:  # Such as an index that these inputs put out of range.
                    if kind is Kind.GIVEN:
                        raise
                    failures.append(error)
                    continue
                runs.append(own[-1])
                pairs += [(own[-1], x) for x in own[:-1] if is_worth_running(x.executor, kind)]
            if not runs:
                raise failures[0]
            if not any(run.kind is Kind.RANDOM for run in runs) and failures:
                text = f"{name} is not checked on random inputs, on which it fails before any pass"
                self.remarks.append(Remark(f"{text}: {failures[0].message}", failures[0].place))
        except TegulaError as error:
            error.notes += (f"so {name} cannot be checked: it fails even before any pass",)
            raise
        if found := next(Judge(self._rounded_to, None).problems(pairs), None):
            problem = "native code and the interpreter disagree about it even before any pass"
            raise error_at(module, f"this module cannot be checked: {problem}", [found[1]])
        return runs

    def difference(
        self,
        module: ModuleOp,
        rounded_to: Element | None = None,
        like: Difference | None = None,
        ways: Ways = Ways.ALL,
    ) -> Difference | None:
        """How `module` departs from the baseline, allowing for a rounding that it has declared.

        It is quicker to look only for a difference that is `like` a known one.
        """
        try:
            verify(module)
        except TegulaError as error:
            return Difference("invalid", "makes the IR invalid", str(error).split("\n"))
        try:
            module = runnable(module)
        except TegulaError:  # A later pass may lower what is in the way, so this is no fault.
            return None
        judge, kinds = Judge(self._rounded_to, rounded_to), like.shown_by if like else Kind
        assumptions = assumptions_of(module)  # Sizes that fail a new guard get another program.
        for name, runs in self._runs.items():
            if name not in subjects(module):
                return Difference("removed", f"removes {name}")
            chosen = [run for run in runs if run.kind in kinds and judge.can_judge(run)]
            chosen = [run for run in chosen if is_allowed(run.sizes, assumptions)]
            if chosen and (found := _compared(module, name, chosen, judge, ways)):
                return found
        if like and like.kind != "hazard":
            return None
        unsafe = self._new("marks a loop unsafely", unsafe_marks(module))
        return unsafe or self._new("gives a design a hazard", self._simulator.of(module))

    def _new(self, text: str, hazards: HazardMessages) -> Difference | None:
        new = (message for key, message in hazards.items() if key not in self._hazards)
        return next((Difference("hazard", text, message.split("\n")) for message in new), None)


def runnable(module: ModuleOp) -> ModuleOp:
    """The module itself, or a converted copy if it has ops that run only so."""
    if first_foreign_op(module) and (op := first_foreign_op(module := converted(module))):
        raise error_at(op, f"'{written_name(op)}' cannot run, and nothing registered lowers it")
    return with_numbers_as_buffers(module)


def _compared(
    module: ModuleOp, name: str, runs: Sequence[Run], judge: Judge, ways: Ways
) -> Difference | None:
    subject, latest = subjects(module)[name], runs[0]
    try:
        for way in executors(module, name, ways):
            pairs: list[tuple[Run, Run]] = []
            for old in (run for run in runs if is_worth_running(way, run.kind)):
                latest = old
                pairs.append((old, Run(subject, way, old.kind, old.inputs, way.run(old.inputs))))
            if found := next(judge.problems(pairs), None):
                kinds, problem = found
                return Difference("numbers", f"changes the numbers of {name}", [problem], kinds)
    except TegulaError as error:
        text = f"makes {name} fail{f' with {listed(latest.sizes)}' if latest.sizes else ''}"
        return Difference("fails", text, str(error).split("\n"), [latest.kind])
    return None
