"""Lowering by patterns, which users can add to, with a check that nothing illegal is left."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import ClassVar, Self, cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnregisteredOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import RewritePattern

from ..support.corrections.patterns import convert
from ..support.errors import TegulaError
from ..support.ir.locations import error_at, source_location
from ..support.ir.rewriting import written_name
from .plugins import declared_precision

_LOAD = "an op of an unknown dialect cannot be lowered: load the dialect and its rules"


@dataclass(frozen=True)
class Conversion(ModulePass):
    """A pass that offers each op once to its patterns. Those that a user has added come first."""

    added: ClassVar[tuple[RewritePattern, ...]] = ()
    borrows_from: ClassVar[tuple[str, ...]] = ()
    """Later conversions whose added patterns it gets too, unless they are for `ccuo` alone."""

    def roots(self, module: ModuleOp) -> Iterable[Operation]:
        """The ops to convert one after another, each with all that is in it."""
        return [module]

    def patterns(self, root: Operation) -> Sequence[RewritePattern]:
        """Made anew for each root, so they may share an analysis of it."""
        raise NotImplementedError

    def lowers(self, op: Operation) -> bool:
        """Whether `op` is illegal after this pass."""
        return False

    def how_to_lower(self, op: Operation) -> str:
        """Advice for an illegal op that no pattern has taken."""
        return f"to lower '{op.name}', add a pattern with register(pattern, into=\"{self.name}\")"

    def extended(self, patterns: Sequence[RewritePattern]) -> Self:
        """The same pass, but it tries `patterns` before its own."""
        members: dict[str, object] = {"__doc__": self.__doc__, "__module__": self.__module__}
        members["added"] = (*patterns, *self.added)
        if precision := declared_precision(patterns):
            members["lowers_precision"] = precision
        kind = cast(type[Self], type(type(self).__name__, (type(self),), members))
        return kind(**{field.name: getattr(self, field.name) for field in fields(self)})

    def convert(self, root: Operation) -> bool:
        """Returns whether anything was rewritten."""
        return convert(root, [*self.added, *self.patterns(root)])

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for root in list(self.roots(op)):
            self.convert(root)


def with_added_patterns(
    current: ModulePass, added: Mapping[str, Sequence[RewritePattern]]
) -> ModulePass:
    """`added` has users' patterns by the name of their conversion."""
    if not isinstance(current, Conversion):
        return current
    borrowed = (pattern for name in current.borrows_from for pattern in added.get(name, ()))
    patterns = [*added.get(current.name, ()), *(x for x in borrowed if not _is_override(x))]
    return current.extended(patterns) if patterns else current


def _is_override(pattern: RewritePattern) -> bool:
    names: str | Iterable[str] | None = getattr(pattern, "op_names", None)
    listed = [names] if isinstance(names, str) else names
    return listed is not None and all(name.startswith("ccuo.") for name in listed)


def left_behind(
    culprit: str, ops: Sequence[Operation], how_to_lower: Callable[[Operation], str] | None
) -> TegulaError:
    """The error that names each kind of illegal op, with its first location and how to lower it."""
    counts = Counter(map(written_name, ops))
    firsts = [next(op for op in ops if written_name(op) == name) for name in counts]
    listed = ", ".join(f"{count} '{name}'" for name, count in counts.items())
    others = ((source_location(op) or "unknown", written_name(op)) for op in firsts[1:])
    notes = [f"{location}: the first '{name}'" for location, name in others]
    if how_to_lower:
        advice = (_LOAD if isinstance(op, UnregisteredOp) else how_to_lower(op) for op in firsts)
        notes += dict.fromkeys(advice)
    return error_at(ops[0], f"{culprit} has left behind {listed}", notes)
