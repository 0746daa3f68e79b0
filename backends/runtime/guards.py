"""A call's sizes against the guards of a program."""

from collections.abc import Mapping, Sequence

from ...support.errors import TegulaError
from ...support.sizes.guards import Guard


class NeedsAnotherProgram(TegulaError):
    """The sizes may well be valid, but this program assumed others."""

    def __init__(self, guard: Guard, sizes: Mapping[str, int]) -> None:
        failure = guard.failure(sizes)
        super().__init__(failure.message, failure.place, failure.notes)
        self.guard, self.sizes = guard, dict(sizes)


def check_guards(guards: Sequence[Guard], sizes: Mapping[str, int]) -> None:
    """In the order in which they arose, since a later one may rest on an earlier one's answer."""
    for guard in guards:
        is_known = guard.condition.difference.names <= sizes.keys()
        if is_known and not guard.condition.holds(sizes.__getitem__):
            raise guard.failure(sizes) if guard.message else NeedsAnotherProgram(guard, sizes)
