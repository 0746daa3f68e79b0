"""What a design does wrong without stopping the run."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Operation

from ....support.ir.locations import place_of

_MOST_OF_A_KIND = 10


@dataclass(frozen=True)
class Hazard:
    """`kind` is a short name for programs to go by, such as `race`."""

    kind: str
    message: str
    place: str | None
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        prefix = f"{self.place}: " if self.place else ""
        return "\n".join([f"{prefix}warning: {self.message}", *(f"  {x}" for x in self.notes)])


class Hazards:
    """Keeps the first of each kind at each place."""

    def __init__(self) -> None:
        self.found: list[Hazard] = []
        self.context = ""
        """Goes before each message, such as the number of the run."""
        self._places = defaultdict[str, set[str | None]](set)

    def report(self, kind: str, op: Operation, message: str, notes: Sequence[str] = ()) -> None:
        places, place = self._places[kind], place_of(op)
        if place not in places and len(places) < _MOST_OF_A_KIND:
            places.add(place)
            self.found.append(Hazard(kind, self.context + message, place, tuple(notes)))


def placed(op: Operation, text: str) -> str:
    """A note about another op than the one that a message is at."""
    return f"{place}: {text}" if (place := place_of(op)) else text
