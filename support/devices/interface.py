"""What the runtime asks of a device that has memory of its own.

Memory, kernels and events are the device's own objects, which the runtime only hands back to it.
Offsets and sizes are in bytes.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from ..errors import TegulaError

if TYPE_CHECKING:
    from ..tensors.elements import Array

Launcher: TypeAlias = Callable[[Sequence[Any], Sequence[int], Mapping[str, int]], None]
"""Enqueues a kernel. It takes each buffer's memory, each buffer's offset, and the named sizes."""

Blame: TypeAlias = Callable[[str, str | None], TegulaError]
"""Makes a launch's error from a message, and the location in its kernel if that is known."""


class Queues(Protocol):
    """A device's streams, by name, for one call at a time. Each does its work in order.

    Only `synchronize` need wait. The arrays of copies are contiguous bytes, and are not empty.
    """

    def copy_in(self, stream: str, source: Array, memory: Any, offset: int) -> None:
        """Enqueue a copy from the host."""
        ...

    def copy_out(self, stream: str, memory: Any, offset: int, destination: Array) -> None:
        """Enqueue a copy to the host."""
        ...

    def copy(
        self,
        stream: str,
        memories: Sequence[Any],
        offsets: Sequence[int],
        size: int,
        rows: int,
        strides: Sequence[int],
    ) -> None:
        """Enqueue a copy of `rows` rows of `size` bytes within the device.

        Each sequence has the source's value and the destination's.
        """
        ...

    def launcher(self, stream: str, kernel: Any, blame: Blame) -> Launcher:
        """The function for one launch of a program. Later calls use it again."""
        ...

    def record(self, stream: str) -> Any:
        """An event that happens once the stream has done all that it has been given."""
        ...

    def wait(self, stream: str, event: Any) -> None:
        """Hold up the stream's later work until the event has happened."""
        ...

    def synchronize(self, events: Sequence[Any]) -> None:
        """Return once the events have happened. Raise the error of the first launch that failed."""
        ...

    def elapsed(self) -> float:
        """The seconds that the work since the last such call took. Asked only of timed queues."""
        ...


class Accelerator(Protocol):
    """A device's memory and queues. Several threads may use it at once."""

    @property
    def name(self) -> str:
        """What messages call it."""
        ...

    @property
    def memory_bytes(self) -> int:
        """How much memory it has."""
        ...

    @property
    def max_allocation_bytes(self) -> int:
        """The most that one allocation may have."""
        ...

    def allocate(self, size: int) -> Any:
        """Memory that is aligned to 64 bytes, or a `MemoryError`. `size` is not 0."""
        ...

    def free(self, memory: Any) -> None:
        """Give back memory that no enqueued work uses."""
        ...

    def queues(self, timed: bool) -> Queues:
        """New queues. Each concurrent call has its own."""
        ...


Loader: TypeAlias = Callable[[bytes, str | None], tuple[Accelerator, Sequence[Any]]]
"""Takes code, and the user's choice of a device, if any.

Gives that device, always as the same object, and the code's kernels in order.
"""
