"""What a compile assumes about its sizes, and each call must therefore check."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from types import FrameType
from typing import Literal, TypeAlias

from ..errors import TegulaError
from ..python.lazy import cached_property
from .bounds import NO_FACTS, Facts, infimum, supremum
from .polynomial import Polynomial

DEFAULT_TYPICAL = 128  # Large enough for threads and for whole vectors.

Relation: TypeAlias = Literal["<=", "==", "!="]


@dataclass(frozen=True)
class SizeCondition:
    """`difference` stands in this relation to 0."""

    difference: Polynomial
    relation: Relation

    def __str__(self) -> str:
        left = Polynomial({m: c for m, c in self.difference.terms.items() if c > 0})
        right = left - self.difference
        if left.is_constant:
            return f"{right} {'>=' if self.relation == '<=' else self.relation} {left}"
        return f"{left} {self.relation} {right}"

    def negated(self) -> SizeCondition:
        if self.relation == "<=":
            return SizeCondition(-self.difference + 1, "<=")
        return SizeCondition(self.difference, "!=" if self.relation == "==" else "==")

    def holds(self, value_of: Callable[[str], int]) -> bool:
        value = self.difference.evaluate(value_of)
        return value <= 0 if self.relation == "<=" else (value == 0) == (self.relation == "==")

    def follows_from(self, facts: Facts) -> bool:
        high = supremum(self.difference, facts)
        if self.relation == "<=":
            return high <= 0
        low = infimum(self.difference, facts)
        return low >= 0 >= high if self.relation == "==" else (low > 0 or high < 0)


@dataclass(frozen=True)
class Guard:
    """A program is right only for sizes that meet `condition`."""

    condition: SizeCondition
    message: str = ""
    """If there is one, other sizes are an error. If not, they need another program."""
    origin: str = ""
    """The source location of the op or the node for which the question arose."""
    asker: str = ""
    """The Python function that asked."""

    @property
    def pinned(self) -> str | None:
        """The name that this allows only one value."""
        names = self.condition.difference.names
        is_linear = all(factor.kind == "name" for factor in self.condition.difference.factors())
        is_pin = self.condition.relation == "==" and len(names) == 1 and is_linear
        return min(names) if is_pin else None

    @property
    def explanation(self) -> str:
        if self.message:
            return f"a call is refused unless {self.condition}: {self.message}"
        asked = f", since {self.asker} asked" if self.asker else ""
        return f"this program is only for sizes with {self.condition}{asked}"

    def failure(self, values: Mapping[str, int]) -> TegulaError:
        names = sorted(self.condition.difference.names)
        given = ", ".join(f"{name} is {values[name]}" for name in names)
        if self.message:
            cause = f"{self.message}: {self.condition} must hold"
        else:
            cause = f"the program was compiled only for sizes with {self.condition}"
        notes = [f"{self.asker} asked for that"] if self.asker and not self.message else []
        return TegulaError(f"{cause}, but {given}" if given else cause, self.origin or None, notes)


class NeedsAnotherProgram(TegulaError):
    """The sizes may well be valid, but this program assumed others."""

    def __init__(self, guard: Guard, sizes: Mapping[str, int]) -> None:
        failure = guard.failure(sizes)
        super().__init__(failure.message, failure.place, failure.notes)
        self.guard, self.sizes = guard, dict(sizes)


class Assumptions:
    """The typical value of each name, and the guards so far."""

    def __init__(
        self,
        typical: Mapping[str, int] | None = None,
        guards: Iterable[Guard] = (),
        find_local_names: Callable[[], Iterable[str]] = tuple,
    ) -> None:
        self.typical = dict(typical or {})
        self._find_local_names = find_local_names
        self.guards: list[Guard] = []
        self.facts = NO_FACTS
        self._conditions: set[SizeCondition] = set()
        for guard in guards:
            self.add(guard)

    def typical_of(self, name: str) -> int:
        return self.typical.get(name, DEFAULT_TYPICAL)

    @cached_property
    def local_names(self) -> set[str]:
        """Those that a branch or a loop binds. A call that passes it by checks no guard on them."""
        return set(self._find_local_names())

    def _facts_about(self, names: frozenset[str]) -> Facts:
        """Those that a call has checked wherever these names have values."""
        others = [fact for fact in self.facts if len(fact.names) > 1 and not fact.names <= names]
        unchecked = [fact for fact in others if (fact.names - names) & self.local_names]
        return self.facts.difference(unchecked) if unchecked else self.facts

    def decide(self, condition: SizeCondition) -> bool | None:
        facts = self._facts_about(condition.difference.names)
        for answer, claim in ((True, condition), (False, condition.negated())):
            if claim in self._conditions or claim.follows_from(facts):
                return answer
        return None

    def take_back(self, count: int) -> list[Guard]:
        """Forget all guards but the first `count`, and give the others."""
        kept, later = self.guards[:count], self.guards[count:]
        if later:
            self.guards.clear()
            self.facts, self._conditions = NO_FACTS, set()
            for guard in kept:
                self.add(guard)
        return later

    def assume(self, condition: SizeCondition, message: str = "") -> None:
        self.add(Guard(condition, message, asker=_asker()))

    def add(self, guard: Guard) -> None:
        self.guards.append(guard)
        self._conditions.add(condition := guard.condition)
        difference = condition.difference
        if condition.relation == "<=":
            self.facts |= {-difference}
        elif condition.relation == "==":
            self.facts |= {difference, -difference}
        elif infimum(difference, self._facts_about(difference.names)) >= 0:
            self.facts |= {difference - 1}


_CURRENT = ContextVar[Assumptions | None]("assumptions", default=None)
current_assumptions = _CURRENT.get


@contextmanager
def assuming(assumptions: Assumptions | None) -> Generator[None]:
    """Questions within it add to these. With None, an undecided question is an error."""
    token = _CURRENT.set(assumptions)
    try:
        yield
    finally:
        _CURRENT.reset(token)


@contextmanager
def tentatively() -> Generator[None]:
    """If it ends in an exception, the guards that were added within it are forgotten."""
    assumptions = _CURRENT.get() or Assumptions()
    known = len(assumptions.guards)
    try:
        yield
    except Exception:
        assumptions.take_back(known)
        raise


class asking_for:  # A generator would be slow around every op.
    """Gives this origin to the guards that are added within it without one."""

    def __init__(self, origin: Callable[[], str | None]) -> None:
        self._origin = origin

    def __enter__(self) -> None:
        self._guards = assumptions.guards if (assumptions := _CURRENT.get()) else []
        self._known = len(self._guards)

    def __exit__(self, *_: object) -> None:
        for position in range(self._known, len(self._guards)):
            if not (guard := self._guards[position]).origin:
                self._guards[position] = dataclasses.replace(guard, origin=self._origin() or "")


def ask(condition: SizeCondition) -> bool:
    """The answer that the algebra gives, or else that of the typical sizes, with a guard."""
    assumptions = _CURRENT.get()
    if (answer := (assumptions or Assumptions()).decide(condition)) is not None:
        return answer
    if assumptions is None:
        raise TegulaError(f"{_asker()} needs to know whether {condition}, which varies by call")
    answer = condition.holds(assumptions.typical_of)
    assumptions.assume(condition if answer else condition.negated())
    return answer


def demand(condition: SizeCondition, message: str) -> None:
    """Sizes for which it fails are an error: now if those are all, and else at the call."""
    assumptions = _CURRENT.get() or Assumptions()
    if (answer := assumptions.decide(condition)) is None:
        assumptions.assume(condition, message)
    elif not answer:
        raise TegulaError(message)


def first_frame_outside() -> FrameType:
    """That of the code which has called into this package."""
    frame = sys._getframe(1)  # pyright: ignore[reportPrivateUsage]
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return frame


def _asker() -> str:
    frame = first_frame_outside()
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith("numpy."):
        frame = frame.f_back
    module = str(frame.f_globals.get("__name__")).removeprefix("tegula.")
    return f"{module}.{frame.f_code.co_qualname.partition('.<')[0]}"
