"""A call's sizes against the guards of a program."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...support.sizes.guards import Guard
from ...support.sizes.refusals import refusal
from ...support.sizes.text import parse_condition


@dataclass(frozen=True)
class GuardText:
    """A guard as a report shows it, and as a file holds it."""

    that: str
    message: str = ""
    origin: str = ""
    asker: str = ""

    @staticmethod
    def of(guard: Guard) -> "GuardText":
        return GuardText(str(guard.condition), guard.message, guard.origin, guard.asker)

    def parsed(self) -> Guard:
        return Guard(parse_condition(self.that), self.message, self.origin, self.asker)

    def __str__(self) -> str:
        cause = self.message or f"assumed by {self.asker or 'the program'}"
        return f"{self.that}: {cause}" + (f", at {self.origin}" if self.origin else "")


def first_unmet(guards: Sequence[Guard], sizes: Mapping[str, int]) -> Guard | None:
    """In the order in which they arose, since a later one may rest on an earlier one's answer."""
    known = (guard for guard in guards if guard.condition.difference.names <= sizes.keys())
    return next((guard for guard in known if not guard.condition.holds(sizes.__getitem__)), None)


def check_guards(guards: Sequence[Guard], sizes: Mapping[str, int]) -> None:
    if guard := first_unmet(guards, sizes):
        raise refusal(guard, guards, sizes)
