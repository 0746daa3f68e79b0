"""Custom ops: those of a dialect that Tegula neither runs nor converts by itself."""

from collections.abc import Sequence

from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import Rewriter
from xdsl.transforms.dead_code_elimination import is_trivially_dead

from ...dialects.vector.ops import DIALECT_NAMES
from ...support.corrections.patterns import name_of
from .. import inputs

RUNNABLE_DIALECTS = frozenset(("builtin", "ccuo", "task", "tile", "aie", "aiex", *DIALECT_NAMES))
_KNOWN_DIALECTS = RUNNABLE_DIALECTS | inputs.DIALECTS
_UNREGISTERED = "builtin.unregistered"


def is_custom(op: Operation) -> bool:
    return op.dialect_name() not in _KNOWN_DIALECTS or op.name == _UNREGISTERED


def custom_ops(root: Operation) -> list[Operation]:
    return list(filter(is_custom, root.walk()))


def erase_dead_custom_ops(root: Operation) -> None:
    """Such as a constant that its users' patterns have absorbed, and that needs no lowering."""
    for op in reversed(custom_ops(root)):
        if is_trivially_dead(op):
            Rewriter.erase_op(op)


class _ForCustomOps(RewritePattern):
    def __init__(self, pattern: RewritePattern) -> None:
        self._pattern, self.name = pattern, name_of(pattern)
        self.op_names = getattr(pattern, "op_names", None)

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if is_custom(op):
            self._pattern.match_and_rewrite(op, rewriter)


def for_custom_ops(patterns: Sequence[RewritePattern]) -> list[RewritePattern]:
    """The same patterns, but they leave all other ops alone."""
    return list(map(_ForCustomOps, patterns))
