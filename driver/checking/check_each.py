"""`--check-each`: runs the module after every pass, and traces a difference to a single rewrite."""

from collections.abc import Mapping

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects.aie.array import DeviceOp
from ...support.errors import TegulaError
from ...support.ir.diffs import Snapshots, difference
from ...support.ir.rewriting import are_equivalent, ops_in
from ...support.ir.watching import Remark, Rewrite, Watch
from ...support.tensors.elements import Array, Element
from ..single_pass import Instrument, print_remark, run_pass
from .baseline import Baseline, Difference

_MOST_DIFF_LINES = 60


def declared_precision(current: ModulePass) -> Element | None:
    name: str | None = getattr(current, "lowers_precision", None)
    return Element.named(name) if name else None


def difference_after(
    current: ModulePass, module: ModuleOp, baseline: Baseline, like: Difference | None = None
) -> Difference | None:
    """A pass that `saturates` holds only for inputs like its samples, which the seeded are not."""
    found = baseline.difference(module, declared_precision(current), like)
    is_expected = found and found.kind == "numbers" and getattr(current, "saturates", False)
    return None if is_expected else found


class CheckEach(Instrument):
    """Every stage is held to the first that can run, or to the one after a declared rounding."""

    def __init__(self, given: Mapping[str, Array] | None = None) -> None:
        self._given = given
        self._baseline: Baseline | None = None
        self._obstacle: TegulaError | None = None

    def before(self, current: ModulePass, module: ModuleOp) -> None:
        if self._baseline is None:
            try:
                self._baseline = Baseline(module, given=self._given)
            except TegulaError as error:  # Such as ops of a user's dialect, yet to be lowered.
                self._obstacle = error
            if self._given and self._baseline and not self._baseline.uses_given_inputs:
                print_remark(
                    Remark("the given inputs do not fit, so only seeded ones are used", None)
                )
        self._previous = module.clone()

    def after(self, current: ModulePass, module: ModuleOp, watch: Watch, seconds: float) -> None:
        if are_equivalent(module.body, self._previous.body):
            return
        if self._baseline is None:
            assert self._obstacle is not None
            unchecked = f"the pass '{current.name}' is not checked: {self._obstacle.message}"
            print_remark(Remark(unchecked, self._obstacle.place))
            return
        precision = declared_precision(current)
        if found := difference_after(current, module, self._baseline):
            error = self._blame(current, module, len(watch.rewrites), found)
            error.notes += _other_suspects(self._previous, module)
            raise error
        if precision:
            self._baseline = Baseline(module, precision, self._given)

    def finish(self, succeeded: bool) -> None:
        baseline, obstacle = self._baseline, self._obstacle
        self._baseline = self._obstacle = None
        if succeeded and baseline is None and obstacle is not None:
            raise obstacle

    def _after_rewrites(
        self, current: ModulePass, count: int, like: Difference
    ) -> Difference | None:
        assert self._baseline is not None
        module = self._previous.clone()
        run_pass(current, module, Watch(limit=count))
        return difference_after(current, module, self._baseline, like)

    def _blame(
        self, current: ModulePass, module: ModuleOp, total: int, found: Difference
    ) -> TegulaError:
        """Bisect for a rewrite with no such difference before it, and one after it."""
        culprit, good, bad = f"the pass '{current.name}'", 0, total
        # A pass that keeps state, or changes things outside its rewrites, cannot be taken apart.
        if (
            not total
            or self._after_rewrites(current, 0, found)
            or not self._after_rewrites(current, total, found)
        ):
            changes = _changes(
                Snapshots(self._previous).take(with_dead_ops=False), Snapshots(module)
            )
            return TegulaError(f"{culprit} {found.text}", None, [*found.notes, *changes])
        like = found
        while bad - good > 1:
            middle = (good + bad) // 2
            # The IR may be invalid halfway through a pass that leaves it valid.
            there = self._after_rewrites(current, middle, like)
            if there and (there.kind != "invalid" or found.kind == "invalid"):
                bad, found = middle, there
            else:
                good = middle
        rewrite, changes = self._replay(current, bad)
        where = f"rewrite {bad} of {total}: '{rewrite.name}' on this '{rewrite.op_name}'"
        message = f"{culprit} {found.text}, in its {where}"
        return TegulaError(message, rewrite.place, [*found.notes, *changes])

    def _replay(self, current: ModulePass, count: int) -> tuple[Rewrite, list[str]]:
        """Run the pass again for `count` rewrites. Gives the last, and what it changed."""
        snapshots = Snapshots(module := self._previous.clone())
        before = [snapshots.take(with_dead_ops=False)]

        def after_rewrite(made: int) -> None:
            if made + 1 == count:
                before.append(snapshots.take(with_dead_ops=False))

        run_pass(current, module, watch := Watch(limit=count, after_rewrite=after_rewrite))
        return watch.rewrites[-1], _changes(before[-1], snapshots)


def _other_suspects(before: ModuleOp, after: ModuleOp) -> tuple[str, ...]:
    """The simulator runs only lowered designs, so the first check of one tries more passes."""
    if ops_in(before, DeviceOp) or not ops_in(after, DeviceOp):
        return ()
    passes = "'legalize-dma', 'allocate-bds' and 'lower-objectfifos'"
    return (f"the design went through {passes} to be simulated, so one of those may be at fault",)


def _changes(before: list[str], now: Snapshots) -> list[str]:
    try:
        lines = difference(before, now.take(with_dead_ops=False))
    except Exception:  # An op that is invalid may be unable to print itself.
        return []
    more = len(lines) - _MOST_DIFF_LINES
    shown = lines[:_MOST_DIFF_LINES]
    if more > 0:
        shown.append(f"... and {more} more lines")
    return ["before (-) and after (+):", *shown]
