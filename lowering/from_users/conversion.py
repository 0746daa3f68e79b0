"""The pass `lower-custom-ops`.

A custom op has no contract, so its lowering is what says what it computes, also on `reference`.
All else that a user adds stays out of that target, since it is what a check is to check.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import RewritePattern

from ...passes import plugins
from ...passes.conversion import Conversion, with_added_patterns
from ...support.corrections.patterns import apply_patterns, convert
from ...support.corrections.verifier import verify
from ...support.errors import TegulaError, crash
from ...support.ir.watching import Watch, report_findings, watched
from .custom_ops import custom_ops, erase_dead_custom_ops, for_custom_ops


class NeededPass(NamedTuple):
    """A finding: the custom ops could not have been lowered without this pass of a user's."""

    name: str


@dataclass(frozen=True)
class LowerCustomOps(Conversion):
    """Offer the ops of your own dialects to your patterns, also to those for `ccuo-to-tile`.

    With `with_passes`, it then runs those of your registered passes that it cannot lower the rest
    without. The `reference` target does that, in place of running them at their insertion points.
    """

    name = "lower-custom-ops"
    borrows_from: ClassVar[tuple[str, ...]] = ("ccuo-to-tile",)
    with_passes: bool = False

    def patterns(self, root: Operation) -> Sequence[RewritePattern]:
        return []

    def convert(self, root: Operation) -> bool:
        has_changed = convert(root, for_custom_ops(self.added))
        erase_dead_custom_ops(root)
        return has_changed

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not (self.added or self.with_passes) or not custom_ops(op):
            return
        self.convert(op)
        if self.with_passes and custom_ops(op):
            needed = self._needed_passes(ctx, op)
            self._run(needed, ctx, op)
            report_findings(NeededPass(entry.kind.name) for entry in needed)

    def _needed_passes(self, ctx: Context, module: ModuleOp) -> list[plugins.Registration]:
        """Each is left out if the others are enough."""
        needed = [entry for entry in plugins.PASSES.values() if entry.before or entry.after]
        for entry in list(needed):
            others = [other for other in needed if other is not entry]
            if self._are_enough(others, ctx, module.clone()):
                needed = others
        return needed

    def _are_enough(
        self, passes: Sequence[plugins.Registration], ctx: Context, copy: ModuleOp
    ) -> bool:
        try:
            with watched(Watch()):
                self._run(passes, ctx, copy)
        except TegulaError:  # A pass may rely on the one that is left out.
            return False
        return not custom_ops(copy)

    def _run(self, passes: Sequence[plugins.Registration], ctx: Context, module: ModuleOp) -> None:
        """In rounds, since one pass may write the ops that an earlier one lowers."""
        for _ in passes:
            before = custom_ops(module)
            for entry in passes:
                if custom_ops(module):
                    _lower_with(entry, ctx, module)
                    self.convert(module)
            if custom_ops(module) == before:
                return


def _lower_with(entry: plugins.Registration, ctx: Context, module: ModuleOp) -> None:
    """Of a pass that is made of patterns, those for Tegula's own ops stay out."""
    try:
        if patterns := plugins.patterns_in(entry.source):
            apply_patterns(module, for_custom_ops(patterns))
        else:
            with_added_patterns(entry.kind(), plugins.PATTERNS).apply(ctx, module)
        verify(module)
    except TegulaError as error:
        error.notes += (f"in the pass '{entry.kind.name}', which was run to lower custom ops",)
        raise
    except Exception as error:
        raise crash(f"the pass '{entry.kind.name}'", error) from error
