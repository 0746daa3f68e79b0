"""The names that a target gives to its levels of parallelism and to its memories."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Spaces:
    """What loops may be bound to, and what buffers may be in."""

    bindings: Sequence[str] = ()
    memory_spaces: Sequence[str] = ()

    def __or__(self, other: "Spaces") -> "Spaces":
        return Spaces(
            tuple(dict.fromkeys([*self.bindings, *other.bindings])),
            tuple(dict.fromkeys([*self.memory_spaces, *other.memory_spaces])),
        )


HOST_SPACES = Spaces(("threads", "rows", "columns"), ("l1", "l2"))
"""The host also runs the NPU's kernels: their loops in order, and their buffers in its memory."""
