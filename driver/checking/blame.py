"""Traces a difference to the pass that makes it, and to a single rewrite of that pass."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...lowering.tile_to_vector import STEPS, step_named
from ...passes.task.hoist_scratch import HoistScratch
from ...support.errors import TegulaError
from ...support.ir.diffs import Snapshots, difference
from ...support.ir.watching import Rewrite, Watch
from ..single_pass import run_pass
from .baseline import Difference

_MOST_DIFF_LINES = 60

Search: TypeAlias = Callable[[ModuleOp, Difference | None], Difference | None]
"""Looks for a difference in a module: for one like a known one, if that is given."""


@dataclass(frozen=True)
class Fault:
    """`culprit` has made `after` of `before` in that many `rewrites`, and `search` finds fault."""

    culprit: ModulePass
    before: ModuleOp
    after: ModuleOp
    rewrites: int
    search: Search

    def error(self, found: Difference) -> TegulaError:
        """Bisect for a rewrite with no such difference before it, and one after it."""
        culprit, good, bad = f"the pass '{self.culprit.name}'", 0, self.rewrites
        # A pass that keeps state, or changes things outside its rewrites, cannot be taken apart.
        if not bad or self._after_rewrites(0, found) or not self._after_rewrites(bad, found):
            before = Snapshots(self.before).take(with_dead_ops=False)
            changes = _changes(before, Snapshots(self.after))
            return TegulaError(f"{culprit} {found.text}", None, [*found.notes, *changes])
        like = found
        while bad - good > 1:
            middle = (good + bad) // 2
            # The IR may be invalid halfway through a pass that leaves it valid.
            there = self._after_rewrites(middle, like)
            if there and (there.kind != "invalid" or found.kind == "invalid"):
                bad, found = middle, there
            else:
                good = middle
        rewrite, changes = self._replay(bad)
        where = f"rewrite {bad} of {self.rewrites}: '{rewrite.name}' on this '{rewrite.op_name}'"
        message = f"{culprit} {found.text}, in its {where}"
        return TegulaError(message, rewrite.location, [*found.notes, *changes])

    def _after_rewrites(self, count: int, like: Difference) -> Difference | None:
        run_pass(self.culprit, module := self.before.clone(), Watch(limit=count))
        return self.search(module, like)

    def _replay(self, count: int) -> tuple[Rewrite, list[str]]:
        """Run the pass again for `count` rewrites. Gives the last, and what it changed."""
        snapshots = Snapshots(module := self.before.clone())
        before = [snapshots.take(with_dead_ops=False)]

        def after_rewrite(made: int) -> None:
            if made + 1 == count:
                before.append(snapshots.take(with_dead_ops=False))

        run_pass(self.culprit, module, watch := Watch(limit=count, after_rewrite=after_rewrite))
        return watch.rewrites[-1], _changes(before[-1], snapshots)


def faulty_step(module: ModuleOp, search: Search, like: Difference | None) -> TegulaError | None:
    """The first step of `tile-to-vector` after which `search` finds fault, if it finds none before.

    Native code has been through all the steps, so a fault in one shows long before that step runs.
    """
    if search(module, like):
        return None
    run_pass(HoistScratch(), module := module.clone(), Watch())
    for step in map(step_named, STEPS):
        before = module.clone()
        try:
            run_pass(step, module, watch := Watch())
        except TegulaError:  # It refuses what it is given, so it is not at fault.
            return None
        if watch.rewrites and (found := search(module, like)):
            return Fault(step, before, module, len(watch.rewrites), search).error(found)
    return None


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
