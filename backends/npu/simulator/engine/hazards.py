"""What a design does wrong without stopping the run."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Operation

from .....support.errors import DesignFault
from .....support.ir.locations import source_location

IGNORED, TOKENS_UNUSED, PROGRAM_SIZE = "ignored", "tokens-unused", "program-size"
_MOST_OF_A_KIND = 10


@dataclass(frozen=True)
class Hazard:
    """`kind` is a short name for programs to go by, such as `race`."""

    kind: str
    message: str
    place: str | None
    notes: tuple[str, ...] = ()

    @property
    def is_harmless(self) -> bool:
        """Whether it is only for information, so that a strict run passes."""
        return self.kind in (IGNORED, TOKENS_UNUSED, PROGRAM_SIZE)

    def __str__(self) -> str:
        prefix = f"{self.place}: " if self.place else ""
        return "\n".join([f"{prefix}warning: {self.message}", *(f"  {x}" for x in self.notes)])


class Hazards:
    """Keeps the first of each kind at each location."""

    def __init__(self) -> None:
        self.found: list[Hazard] = []
        self.context = ""
        """Goes before each message, such as the number of the run."""
        self._locations = defaultdict[str, set[str | None]](set)

    def report(self, kind: str, op: Operation, message: str, notes: Sequence[str] = ()) -> None:
        locations, location = self._locations[kind], source_location(op)
        if location not in locations and len(locations) < _MOST_OF_A_KIND:
            locations.add(location)
            self.found.append(Hazard(kind, self.context + message, location, tuple(notes)))

    def ignore_trace(self, op: Operation) -> None:
        """One warning stands for all that sets the hardware's trace up."""
        if not any(hazard.kind == IGNORED for hazard in self.found):
            message = "the hardware's trace is ignored, with its events, timers and counters"
            self.report(IGNORED, op, f"{message}; --trace writes the simulator's own")


def require_harmless(found: Sequence[Hazard]) -> None:
    """For a strict run: the first hazard is the fault, and the others are its notes."""
    if hazards := [hazard for hazard in found if not hazard.is_harmless]:
        first, *others = hazards
        rest = (line for hazard in others for line in str(hazard).splitlines())
        raise DesignFault(first.message, first.place, [*first.notes, *rest])


def located(op: Operation, text: str) -> str:
    """A note about another op than the one that a message is at."""
    return f"{location}: {text}" if (location := source_location(op)) else text
