"""What users and packages add: passes with their insertion points, patterns, and dialects."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar, cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import RewritePattern

from ..dialects.program.precisions import BFP16
from ..dialects.tile.instructions.catalog import register_instruction
from ..dialects.tile.instructions.record import Instruction
from ..support.corrections.patterns import apply_patterns, name_of
from ..support.errors import TegulaError
from ..support.python.arguments import checks_arguments
from ..support.tensors.elements import Element

Patterns: TypeAlias = RewritePattern | type[RewritePattern]
PassLike: TypeAlias = (
    type[ModulePass] | Patterns | Sequence[Patterns] | Callable[[ModuleOp], object]
)
T = TypeVar("T", bound=PassLike | Dialect | Instruction)


@dataclass(frozen=True)
class Registration:
    kind: type[ModulePass]
    source: object
    before: str | None
    after: str | None


PASSES: dict[str, Registration] = {}
PATTERNS: dict[str, tuple[RewritePattern, ...]] = {}
"""For each conversion, those to try before its own. The last one registered comes first."""
DIALECTS: dict[str, Dialect] = {}


def _dashed(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|_", "-", name).strip("-").lower()


def members_of(source: object) -> Sequence[object]:
    return cast(Sequence[object], source) if isinstance(source, list | tuple) else [source]


def patterns_in(source: object) -> list[RewritePattern]:
    """Empty unless all of `source` are patterns, or classes of them."""
    patterns: list[RewritePattern] = []
    for member in members_of(source):
        if isinstance(member, RewritePattern):
            patterns.append(member)
        elif inspect.isclass(member) and issubclass(member, RewritePattern):
            patterns.append(member())
        else:
            return []
    return patterns


def declared_precision(members: Sequence[object]) -> str | None:
    """The type to which the first of these passes or patterns that rounds says it does."""
    declared = (getattr(each, "lowers_precision", None) for each in members)
    return next(filter(None, declared), None)


def as_pass(
    source: PassLike, name: str | None = None, lowers_precision: str | None = None
) -> type[ModulePass]:
    """The pass that applies some patterns or calls a function. A pass is taken as it is."""
    members: dict[str, object] = {}
    patterns, is_function = patterns_in(source), inspect.isfunction(source)
    if lowers_precision := lowers_precision or declared_precision(members_of(source)):
        is_type = lowers_precision != BFP16
        members["lowers_precision"] = Element.named(lowers_precision).name if is_type else BFP16
    if isinstance(source, type) and issubclass(source, ModulePass):
        if name:
            members["name"] = name
        own = {"__doc__": source.__doc__, "__module__": source.__module__}
        return type(source.__name__, (source,), own | members) if members else source

    if not patterns and not is_function:
        raise TegulaError(f"a pass is a ModulePass, patterns or a function, but not {source!r}")
    first = patterns[0] if patterns else cast(Callable[[ModuleOp], object], source)

    def apply(self: ModulePass, ctx: Context, op: ModuleOp) -> None:
        if isinstance(first, RewritePattern):
            apply_patterns(op, patterns)
        else:
            first(op)

    own_name = name_of(first) if isinstance(first, RewritePattern) else first.__name__
    members |= {"name": name or _dashed(own_name), "apply": apply, "__doc__": first.__doc__ or " "}
    members["__module__"] = first.__module__
    return dataclass(frozen=True)(type(own_name, (ModulePass,), members))


@checks_arguments
def register(
    source: T,
    *,
    name: str | None = None,
    before: str | None = None,
    after: str | None = None,
    into: str | None = None,
    lowers_precision: str | None = None,
) -> T:
    """Make a pass, a dialect or an instruction known by its name, or add patterns to a conversion.

    Args:
        source: A rule or a `RewritePattern`, a list of them, a function that changes a module, a
            `ModulePass`, a `Dialect`, or an `Instruction`.
        name: The pass's name. By default it is the source's own, in lower case with dashes.
        before: A pass or a named pipeline. The standard pipelines that have it run this one first.
        after: The same, to run after it.
        into: A conversion, such as `ccuo-to-tile`, which then tries these patterns before its own.
        lowers_precision: The type, such as `bf16`, to which the pass deliberately rounds.

    Returns:
        `source`.
    """
    if into is not None:
        if name or before or after or lowers_precision:
            raise TegulaError("patterns that go into a conversion are no pass, so give only 'into'")
        if not (patterns := patterns_in(source)):
            raise TegulaError(f"only patterns or rules can go into '{into}', not {source!r}")
        PATTERNS[into] = (*patterns, *PATTERNS.get(into, ()))
        return source
    if isinstance(source, Instruction):
        if name or before or after or lowers_precision:
            raise TegulaError("an instruction is no pass, so it takes no options")
        register_instruction(source)
        return cast(T, source)
    if isinstance(source, Dialect):
        DIALECTS[source.name] = source
        return cast(T, source)
    if before and after:
        raise TegulaError("a pass has one insertion point: give 'before' or 'after', not both")
    kind = as_pass(source, name, lowers_precision)
    if not re.fullmatch(r"[A-Za-z][\w-]*", getattr(kind, "name", "")):
        raise TegulaError(f"the pass {kind.__name__} needs a name of letters, digits and dashes")
    if kind.name in PASSES and PASSES[kind.name].kind.__module__ != kind.__module__:
        raise TegulaError(f"{PASSES[kind.name].kind.__module__} already has a pass '{kind.name}'")
    PASSES[kind.name] = Registration(kind, source, before, after)
    return source
