"""What the conversions of a design share. Each analyses a whole before it rewrites any part."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import RewritePattern

from ...support.corrections.patterns import convert
from ...support.ir.watching import as_one_rewrite, each_rewrite
from ..conversion import Conversion

_DESIGN_DIALECTS = {"aie", "aiex", "tile", "func", "arith", "math", "memref", "scf", "cf", "affine"}


@dataclass(frozen=True)
class DesignConversion(Conversion):
    """A design that is half converted means nothing, so each root counts as one rewrite."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for root in each_rewrite(self.name, list(self.roots(op))):
            with as_one_rewrite():
                self.convert(root)


def is_foreign(op: Operation) -> bool:
    """Whether `op` is of a dialect that no analysis of a design understands."""
    return op.dialect_name() not in _DESIGN_DIALECTS


def convert_ahead(
    root: Operation, patterns: Sequence[RewritePattern], is_chosen: Callable[[Operation], bool]
) -> bool:
    """Offer some of the ops in `root` to a user's patterns, so that analyses see the results.

    Returns whether anything was rewritten.
    """
    if not patterns:
        return False
    changed = False
    for op in list(filter(is_chosen, root.walk())):
        if root.is_ancestor(op):  # Else a pattern has erased it since.
            changed |= convert(op, patterns)
    return changed
