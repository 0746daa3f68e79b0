"""`--check-each`: runs the module after every pass, and says which one makes a difference."""

from collections.abc import Mapping

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects.aie.array import DeviceOp
from ...dialects.program.precisions import element_of_precision
from ...lowering.tile_to_vector import PIPELINE as TILE_TO_VECTOR
from ...support.corrections.verifier import verify
from ...support.errors import TegulaError
from ...support.ir.locations import source_location
from ...support.ir.rewriting import are_equivalent, ops_in, written_name
from ...support.ir.watching import Remark, Watch
from ...support.tensors.elements import Array, Element
from ..converting import first_foreign_op
from ..registry import is_built_in, own_name, passes_of
from ..single_pass import Instrument, print_remark
from .baseline import Baseline, Difference, runnable
from .blame import Fault, Search, faulty_step
from .gpu_kernels import TO_LAUNCHES, has_barriers_in_loops, with_launches
from .hazards import has_doubtful_marks
from .subjects import Ways, has_small_kernels, lack_of_device


def declared_precision(current: ModulePass) -> Element | None:
    name: str | None = getattr(current, "lowers_precision", None)
    return element_of_precision(name) if name else None


def difference_after(
    current: ModulePass,
    module: ModuleOp,
    baseline: Baseline,
    like: Difference | None = None,
    ways: Ways = Ways.ALL,
) -> Difference | None:
    """A pass that `saturates` holds only for inputs like its samples, which the seeded are not."""
    found = baseline.difference(module, declared_precision(current), like, ways)
    is_expected = found and found.kind == "numbers" and getattr(current, "saturates", False)
    return None if is_expected else found


class CheckEach(Instrument):
    """Every stage is held to the first that can run, or to the one after a declared rounding."""

    def __init__(self, given: Mapping[str, Array] | None = None) -> None:
        self._given = given
        self._baseline: Baseline | None = None
        self._obstacle: TegulaError | None = None
        self._unchecked: list[str] = []  # The passes since the last comparison.
        self._steps_in_order = 0  # Of the latest passes, how many begin `tile-to-vector`.
        self._barriers_are_placed = False

    def before(self, current: ModulePass, module: ModuleOp) -> None:
        if self._baseline is None:
            try:
                self._baseline = Baseline(module, given=self._given)
            except TegulaError as error:  # Such as custom ops that only a later pass lowers.
                if fault := self._obstacle_in_steps(module):
                    raise fault from None
                self._obstacle = error
            for remark in self._baseline.remarks if self._baseline else ():
                print_remark(remark)
            if self._given and self._baseline and not self._baseline.uses_given_inputs:
                print_remark(
                    Remark("the given inputs do not fit, so only seeded ones are used", None)
                )
        self._previous = module.clone()

    def after(self, current: ModulePass, module: ModuleOp, watch: Watch, seconds: float) -> None:
        ways = self._ways_after(current)
        self._barriers_are_placed |= current.name == "place-barriers"
        if are_equivalent(module.body, self._previous.body):
            return
        if self._baseline is None:
            assert self._obstacle is not None
            _not_checked(current, self._obstacle.message, self._obstacle.place)
            return
        if obstacle := _obstacle_in(module) or lack_of_device(module):
            _not_checked(current, obstacle.message, obstacle.place)
            self._unchecked.append(f"'{current.name}'")
            return
        search = _search(current, self._baseline, ways)
        if found := search(module, None):
            if found.kind in ("numbers", "fails") and _can_interpret_steps(module):
                interpreting = _search(current, self._baseline, Ways.INTERPRETER)
                if fault := faulty_step(module, interpreting, found):
                    raise fault
            error = Fault(current, self._previous, module, len(watch.rewrites), search).error(found)
            error.notes += _other_suspects(current, self._previous, module)
            if self._unchecked:
                error.notes += (f"the fault may be in {' or '.join(self._unchecked)}, before it",)
            raise error
        if not is_built_in(current):
            self._require_no_new_race(current, module, len(watch.rewrites), self._baseline)
        self._unchecked.clear()
        self._remark_on_limits(current, self._baseline)
        if precision := declared_precision(current):
            self._baseline = Baseline(module, precision, self._given)

    def finish(self, succeeded: bool) -> None:
        baseline, obstacle = self._baseline, self._obstacle
        self._baseline = self._obstacle = None
        self._steps_in_order, self._unchecked, self._barriers_are_placed = 0, [], False
        if succeeded and baseline is None and obstacle is not None:
            raise obstacle

    def _require_no_new_race(
        self, current: ModulePass, module: ModuleOp, rewrites: int, baseline: Baseline
    ) -> None:
        """Loops that run in order hide a missing barrier, so a later pass would get the blame."""
        if not (self._barriers_are_placed or has_barriers_in_loops(self._previous)):
            return

        def search(version: ModuleOp, like: Difference | None) -> Difference | None:
            if not (launched := with_launches(version)) or lack_of_device(launched):
                return None
            return difference_after(current, launched, baseline, like)

        if (found := search(module, None)) and not search(self._previous, found):
            raise Fault(current, self._previous, module, rewrites, search).error(found)

    def _remark_on_limits(self, current: ModulePass, baseline: Baseline) -> None:
        """Where finding no difference does not show that the numbers are kept."""
        if current.name in baseline.defining_passes and (op := first_foreign_op(self._previous)):
            reason = (
                f"'{written_name(op)}' has no reference but its lowering, which this is part of"
            )
            _not_checked(current, reason, source_location(op))
        elif getattr(current, "saturates", False):
            _not_checked(current, "calibrated activations saturate on the seeded inputs", None)

    def _ways_after(self, current: ModulePass) -> Ways:
        """Native code runs the steps after `prove-marks` itself, so those give the same code.

        A GPU's kernels are checked on the host until `tile-to-gpu`, and by that rule from then on.
        """
        remaining = passes_of(own_name(TILE_TO_VECTOR))[self._steps_in_order :]
        is_next = is_built_in(current) and remaining[:1] == [current.name]
        self._steps_in_order = self._steps_in_order + 1 if is_next else 0
        is_covered = self._steps_in_order > 1 and current.name != TO_LAUNCHES
        return Ways.ALL_BUT_NATIVE if is_covered else Ways.ALL

    def _obstacle_in_steps(self, module: ModuleOp) -> TegulaError | None:
        """A faulty step makes native code fail, or differ from the interpreter, at the start."""
        if not _can_interpret_steps(module):
            return None
        try:
            baseline = Baseline(module, given=self._given, ways=Ways.INTERPRETER)
        except TegulaError:
            return None
        return faulty_step(
            module,
            lambda later, like: baseline.difference(later, None, like, Ways.INTERPRETER),
            None,
        )


def _not_checked(current: ModulePass, reason: str, location: str | None) -> None:
    print_remark(Remark(f"the pass '{current.name}' is not checked: {reason}", location))


def _obstacle_in(module: ModuleOp) -> TegulaError | None:
    """Why a module cannot run, if that is for want of a lowering. An invalid one is a fault."""
    if not first_foreign_op(module):
        return None
    try:
        verify(module)
    except TegulaError:
        return None
    try:
        runnable(module)
    except TegulaError as error:
        return error
    return None


def _search(current: ModulePass, baseline: Baseline, ways: Ways) -> Search:
    return lambda module, like: difference_after(current, module, baseline, like, ways)


def _can_interpret_steps(module: ModuleOp) -> bool:
    """A wrong mark shows only once a step has carried it out, but that step is not at fault."""
    return has_small_kernels(module) and not has_doubtful_marks(module)


def _other_suspects(current: ModulePass, before: ModuleOp, after: ModuleOp) -> tuple[str, ...]:
    """The first run of threads side by side, or of a design, tries more passes than the last."""
    if current.name == TO_LAUNCHES:
        return ("threads ran in order until now, so 'place-barriers' may be missing or at fault",)
    if ops_in(before, DeviceOp) or not ops_in(after, DeviceOp):
        return ()
    passes = "'legalize-dma', 'allocate-bds' and 'lower-objectfifos'"
    return (f"the design went through {passes} to be simulated, so one of those may be at fault",)
