"""Rules: a graph pattern, and a function that writes what is to replace a match.

    @rule(op("pow", "x", 2))
    def square_by_multiplying(x):
        return x * x

The function is given the captures that it has parameters for, as tensors, and the whole `match` if
it asks for that. A rule is an ordinary xDSL `RewritePattern`.
"""

import copy
import inspect
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Concatenate, Self, TypeAlias, TypeVar, overload

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from ...dialects.ccuo.folding import constant_source
from ...dialects.ccuo.graph import Graph, Tensor
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.ccuo.region_ops import FusionOp
from ...support.corrections.patterns import apply_patterns, name_of
from ...support.errors import TegulaError, suggestion, unknown
from ...support.ir.ir_types import spec_of
from ...support.ir.watching import explain
from ..op_rules import Decline, OpRule, Outcome
from .grouping import fusion_of, operands_first
from .matching import Found, Like, Matcher, Misses, as_matcher


@dataclass(frozen=True)
class Match:
    """`root` is the value that is being replaced, and `ops` are the operators that matched."""

    root: Tensor
    ops: Sequence[Operation]

    def fuse(self) -> Tensor:
        """The matched operators as one fusion. Those with other users also stay where they are."""
        members, root = set(self.ops), self.ops[0]
        for value in [operand for op in self.ops for operand in op.operands]:
            # A broadcast constant comes along, so that it is never stored at full size.
            while constant_source(value) and isinstance(owner := value.owner, Operation):
                if owner.operands or spec_of(value).count == 1:
                    members.add(owner)
                if not owner.operands:
                    break
                value = owner.operands[0]
        self.root.graph.insert(fusion := fusion_of(operands_first(root.results, members)))
        return self.root.graph.tensor(fusion.results[0])


Replacement: TypeAlias = Callable[..., Tensor | None]
OpT = TypeVar("OpT", bound=Operation)


class Rule(RewritePattern):
    """Looks at operators with one result, outside fusions."""

    def __init__(self, pattern: Like, replacement: Replacement) -> None:
        self.name = replacement.__name__
        self.__doc__, self.__module__ = replacement.__doc__, replacement.__module__
        self._pattern, self._replacement = as_matcher(pattern), replacement
        roots, self._near_miss = self._pattern.roots, self._pattern.size / 2
        self.op_names = roots and {f"ccuo.{name}" for name in roots}
        self._parameters = list(inspect.signature(replacement).parameters)
        known = [*sorted(self._pattern.names()), "match"]
        for parameter in (name for name in self._parameters if name not in known):
            hint = suggestion(parameter, known) or f"; it has: {', '.join(known)}"
            raise TegulaError(f"the pattern of '{self.name}' captures no '{parameter}'{hint}")

    def reticent(self) -> Self:
        """A copy that does not explain itself at every operator like the root of its pattern."""
        rule = copy.copy(self)
        rule._near_miss = max(self._near_miss, 2)
        return rule

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not isinstance(op, OperatorOp) or len(op.results) != 1:
            return
        is_candidate = not self.op_names or op.name in self.op_names
        if not is_candidate or isinstance(op.parent_op(), FusionOp):
            return
        misses = Misses()
        for found in self._pattern.ways(op.results[0], "the result", Found(), misses):
            written: list[Operation] = []
            try:
                result = self._replace(op, found, Graph(written.append))
            except Decline as reason:
                result = None
                misses.note(Found(score=found.score + 1), str(reason))
            if any(op.results[0] in new.operands for new in written):
                raise TegulaError(
                    f"'{self.name}' uses the value that it replaces; use its captures"
                )
            if result is not None:
                rewriter.insert(_needed(written, result.value))
                rewriter.replace(op, [], [result.value])
                return
            for abandoned in reversed(written):
                abandoned.erase()
            misses.note(Found(score=found.score + 1), "")
        if misses.reason and misses.score >= self._near_miss:
            explain(op, f"'{self.name}' does not apply to this '{op.name}': {misses.reason}")

    def _replace(self, op: OperatorOp, found: Found, graph: Graph) -> Tensor | None:
        root = graph.tensor(op.results[0])
        given = {name: graph.tensor(value) for name, value in found.captures.items()}
        arguments = given | {"match": Match(root, list(dict.fromkeys([op, *found.ops])))}
        result: object = self._replacement(**{p: arguments.get(p) for p in self._parameters})
        if result is None or result == root:
            return None
        if not isinstance(result, Tensor):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise TegulaError(f"'{self.name}' must return a tensor, not {type(result).__name__}")
        if result.spec != root.spec:
            raise TegulaError(
                f"'{self.name}' replaces a value of {root.spec} by one of {result.spec}"
            )
        return result


def _needed(written: Sequence[Operation], result: SSAValue) -> list[Operation]:
    """Erases the others."""
    kept: list[Operation] = []
    for op in reversed(written):
        if any(value is result or value.uses for value in op.results):
            kept.append(op)
        else:
            op.erase()
    return kept[::-1]


@overload
def rule(pattern: Matcher | float) -> Callable[[Replacement], Rule]: ...
@overload
def rule(
    pattern: type[OpT], *others: type[OpT]
) -> Callable[[Callable[Concatenate[OpT, ...], Outcome]], OpRule]: ...
@overload
def rule(
    pattern: str | type[Operation], *others: str | type[Operation]
) -> Callable[[Callable[..., Outcome]], RewritePattern]: ...
def rule(pattern: Any, *others: Any) -> Callable[[Any], RewritePattern]:
    """Make a rewrite pattern of a function, which returns the replacement.

    `pattern` is a graph pattern, whose captures the function takes. Or it is one or more op classes
    or names such as "toy.add", and the function takes the op. To leave a match alone, the function
    returns None or raises `Decline`.
    """
    if inspect.isfunction(pattern):
        raise TegulaError('a rule needs a pattern, as in @rule(op("exp", "x")) or @rule(ForOp)')
    if not others and not isinstance(pattern, type) and not _is_op_name(pattern):
        return lambda replacement: Rule(pattern, replacement)
    for kind in (kinds := (pattern, *others)):
        if not _is_op_name(kind) and not (inspect.isclass(kind) and issubclass(kind, Operation)):
            wanted = 'op classes or names such as "toy.add", or one graph pattern'
            raise TegulaError(f"a rule takes {wanted}, but not {kind!r}")
    return lambda function: OpRule(kinds, function)


def _is_op_name(kind: object) -> bool:
    """A name without a dot is a capture."""
    return isinstance(kind, str) and "." in kind


@dataclass(frozen=True)
class Switched(ModulePass):
    """A pass made of named rules, of which those in `skip` are switched off."""

    skip: tuple[str, ...] = ()

    @classmethod
    @abstractmethod
    def rule_names(cls) -> list[str]: ...

    def __post_init__(self) -> None:
        for name in (name for name in self.skip if name not in self.rule_names()):
            raise unknown(f"rule of '{self.name}'", name, self.rule_names())


@dataclass(frozen=True)
class RuleSet(Switched):
    rules: ClassVar[Sequence[RewritePattern]]

    @classmethod
    def rule_names(cls) -> list[str]:
        return list(dict.fromkeys(map(name_of, cls.rules)))

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rules = (each for each in self.rules if name_of(each) not in self.skip)
        apply_patterns(op, [x.reticent() if isinstance(x, Rule) else x for x in rules])
