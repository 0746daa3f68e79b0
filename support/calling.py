"""What generated code and its caller agree on. Saved code relies on it: see `CODE_VERSION`."""

from dataclasses import dataclass

SERVE = "tegula.serve"  # The function in which a helper thread works for a team.

# A team's fields, as byte offsets. What helpers poll, what the caller polls and the job are on
# separate cache lines.
UNCLAIMED, DISMISSED = 0, 8
FINISHED, STATUS = 64, 72
FUNCTION, CONTEXT, ITEMS, CHUNKS, THREADS = 128, 136, 144, 152, 160
TEAM_BYTES = 192

CHECK_BITS = 20  # A failed check returns its number in these bits, and the index in the others.


@dataclass(frozen=True)
class Check:
    """A run-time test that an index is within `extent`."""

    place: str | None
    extent: int
