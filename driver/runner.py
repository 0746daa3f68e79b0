"""Runs passes, with the checks that every pass gets and the instruments that were asked for."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from ..dialects.program.module import TARGET
from ..dialects.program.signature import Port
from ..dialects.tile.spaces import check_module
from ..passes.conversion import left_behind
from ..support.corrections.verifier import verify
from ..support.errors import TegulaError, crash, require
from ..support.ir.assumptions import assumptions_of
from ..support.ir.watching import Remark, Watch
from ..support.python.arguments import checks_arguments
from ..support.python.heap import compiling
from ..support.sizes.guards import Guard
from .pipelines import PipelineLike, pipeline
from .registered_schedules import with_registered_schedules
from .registry import is_built_in
from .single_pass import Instrument, print_remark, run_pass
from .unnamed_sizes import name_sizes

CheckEachLike: TypeAlias = bool | Mapping[str, Any]
"""Whether to check each pass, or inputs by name to check it with, besides the seeded ones."""


@dataclass(frozen=True)
class Runner:
    """The module is verified after the last pass, after any user's, and with `verify_each` all.

    Without `verifies` it never is.
    """

    instruments: Sequence[Instrument] = ()
    explains: bool = False
    verify_each: bool = False
    on_remark: Callable[[Remark], None] = print_remark
    verifies: bool = True

    @property
    def is_watched(self) -> bool:
        """Whether anyone would notice that a pass did not run here."""
        return bool(self.instruments) or self.explains

    @staticmethod
    def for_options(
        *, check_each: CheckEachLike, explain: bool, inputs: Sequence[Port] | ModuleOp = ()
    ) -> "Runner":
        """Arrays in `check_each` must be for these `inputs`, or for those of this module."""
        require(check_each, int | np.bool_ | Mapping, "check_each must be True, False or inputs")
        if not isinstance(check_each, Mapping) and not check_each:
            return Runner(explains=explain)
        from .checking.check_each import CheckEach
        from .checking.given import checked_ports, conformed

        if not isinstance(check_each, Mapping) or not check_each:
            return Runner([CheckEach()], explain)
        ports = checked_ports(inputs) if isinstance(inputs, ModuleOp) else inputs
        return Runner([CheckEach(conformed(ports, check_each))], explain)

    def run(self, module: ModuleOp, passes: Iterable[ModulePass]) -> None:
        """`module` must be valid."""
        succeeded = False
        try:
            with compiling():
                self._run(module, with_registered_schedules(passes))
            succeeded = True
        finally:
            for instrument in self.instruments:
                instrument.finish(succeeded)

    def _run(self, module: ModuleOp, passes: Sequence[ModulePass]) -> None:
        explained = set[Guard]()
        for number, current in enumerate(passes, start=1):
            for instrument in self.instruments:
                instrument.before(current, module)
            try:
                self._run_checked(current, module, is_last=number == len(passes))
            except TegulaError as error:
                for instrument in self.instruments:
                    instrument.failed(current, module, error)
                raise
            for guard in assumptions_of(module).guards if self.explains else ():
                if guard not in explained:
                    explained.add(guard)
                    self.on_remark(Remark(guard.explanation, guard.origin or None))

    def _run_checked(self, current: ModulePass, module: ModuleOp, *, is_last: bool) -> None:
        watch, start = Watch(self.explains), time.perf_counter()
        try:
            run_pass(current, module, watch)
        finally:
            for remark in watch.all_remarks():
                self.on_remark(remark)
        seconds = time.perf_counter() - start
        for instrument in self.instruments:
            instrument.after(current, module, watch, seconds)
        _refuse_leftovers(current, module)
        is_trusted = is_built_in(current) and not self.verify_each
        if self.verifies and (not is_trusted or is_last):
            _verify_after(None if is_trusted else current, module)


def _verify_after(current: ModulePass | None, module: ModuleOp) -> None:
    try:
        verify(module)
        if current and TARGET in module.attributes:
            check_module(module)
    except TegulaError as error:
        error.notes += (f"after the pass '{current.name}'",) if current else ()
        raise
    except Exception as error:  # A verifier may rely on what a faulty pass has broken.
        culprit = f"the verifier, after the pass '{current.name}'," if current else "the verifier"
        raise crash(culprit, error) from error


def _refuse_leftovers(current: ModulePass, module: ModuleOp) -> None:
    """A lowering has a method `lowers` that says which ops must be gone after it."""
    lowers: Callable[[Operation], bool] | None = getattr(current, "lowers", None)
    if lowers and (left := list(filter(lowers, module.walk()))):
        raise left_behind(f"'{current.name}'", left, getattr(current, "how_to_lower", None))


@checks_arguments
def apply(
    module: ModuleOp,
    passes: PipelineLike,
    *,
    check_each: CheckEachLike = False,
    explain: bool = False,
) -> ModuleOp:
    """Run passes on `module`, in place, and return it.

    Args:
        module: From `tegula.read`.
        passes: Text such as `"fuse,cse"`, a `Pipeline`, a pass, or rules.
        check_each: Run the module after every pass, and raise an error if its numbers change.
            Inputs by name, instead of True, are used besides the seeded ones.
        explain: Print to standard error why patterns and passes left ops alone.
    """
    chosen = pipeline(passes)
    require(module, ModuleOp, "the module must be one from tegula.read")
    name_sizes(module)
    verify(module)
    Runner.for_options(check_each=check_each, explain=explain, inputs=module).run(module, chosen)
    return module
