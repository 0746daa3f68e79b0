"""`--check-each`: runs the module after every pass, and traces a difference to a single rewrite."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..support.changes import Snapshots, difference
from ..support.elements import Element
from ..support.errors import TegulaError
from ..support.watching import Watch
from .baseline import Baseline, Difference
from .running import Instrument, run_pass

_MOST_DIFF_LINES = 60


def declared_precision(current: ModulePass) -> Element | None:
    name: str | None = getattr(current, "lowers_precision", None)
    return Element.named(name) if name else None


class CheckEach(Instrument):
    """Every stage is held to the first, or to the one after a pass that lowers precision."""

    def __init__(self) -> None:
        self._checked: ModuleOp | None = None

    def before(self, current: ModulePass, module: ModuleOp) -> None:
        if self._checked is not module:
            self._checked, self._baseline = module, Baseline(module)
        self._previous = module.clone()

    def after(self, current: ModulePass, module: ModuleOp, watch: Watch, seconds: float) -> None:
        if module.body.is_structurally_equivalent(self._previous.body):
            return
        precision = declared_precision(current)
        if found := self._baseline.difference(module, precision):
            raise self._blame(current, len(watch.rewrites), found)
        if precision:
            self._baseline = Baseline(module, precision)

    def _replay(self, current: ModulePass, limit: int | None) -> tuple[ModuleOp, Watch, list[str]]:
        """Run the pass again, for `limit` rewrites. Also gives the diff of the last, or of all."""
        module = self._previous.clone()
        snapshots = Snapshots(module)
        before = [snapshots.take(with_dead_ops=False)]

        def after_rewrite(count: int) -> None:
            if count + 1 == limit:
                before.append(snapshots.take(with_dead_ops=False))

        run_pass(current, module, watch := Watch(limit=limit, after_rewrite=after_rewrite))
        try:
            lines = difference(before[-1], snapshots.take(with_dead_ops=False))
        except Exception:  # An op that is invalid may be unable to print itself.
            lines = ["(it cannot be printed)"]
        more = len(lines) - _MOST_DIFF_LINES
        return module, watch, lines[:_MOST_DIFF_LINES] + [f"... and {more} more lines"] * (more > 0)

    def _after_rewrites(self, current: ModulePass, count: int) -> Difference | None:
        module = self._previous.clone()
        run_pass(current, module, Watch(limit=count))
        return self._baseline.difference(module, declared_precision(current))

    def _blame(self, current: ModulePass, total: int, found: Difference) -> TegulaError:
        """Bisect for a rewrite with no such difference before it, and one after it."""
        subject, place, good, bad = f"the pass '{current.name}'", None, 0, total
        if total and self._after_rewrites(current, 0) is None:
            while bad - good > 1:
                middle = (good + bad) // 2
                # The IR may be invalid halfway through a pass that leaves it valid.
                there = self._after_rewrites(current, middle)
                if there and (there.kind != "invalid" or found.kind == "invalid"):
                    bad, found = middle, there
                else:
                    good = middle
            _, watch, lines = self._replay(current, bad)
            rewrite = watch.rewrites[bad - 1]
            where = f"rewrite {bad} of {total}: '{rewrite.name}' on this '{rewrite.op_name}'"
            message, place = f"{subject} {found.text}, in its {where}", rewrite.place
        else:
            message, (_, _, lines) = f"{subject} {found.text}", self._replay(current, None)
        return TegulaError(message, place, [*found.notes, "before (-) and after (+):", *lines])
