"""Memory for a run's temporaries, which follows the sizes of the calls."""

from abc import ABC, abstractmethod
from collections import deque

from ...support.errors import TegulaError
from ...support.tensors.arrays import address_of, aligned_bytes

_CALLS_REMEMBERED = 16
_ALWAYS_KEPT = 16 << 20  # Bytes. Below this, page faults would cost more than the memory is worth.
_SPIKE = 8  # A call that needs this many times what any recent one did keeps nothing.
_SLACK = 4  # Nor is this many times the need of all recent calls kept.
_HEADROOM = 4  # An arena that must grow takes a quarter more, since the next call may again.


class GrowingArena(ABC):
    """Calls reuse it, since fresh pages would fault."""

    def __init__(self) -> None:
        self._needs = deque[int](maxlen=_CALLS_REMEMBERED)
        self._need = 0
        self._resize(0)

    @abstractmethod
    def _allocate(self, size: int) -> None:
        """Replace its memory."""

    def _resize(self, size: int) -> None:
        self._allocate(size)
        self._size = size

    def reserve(self, size: int) -> None:
        """What it held is lost if it must grow."""
        self._need = size
        if size > self._size:
            headroom = size // _HEADROOM if self._size else 0
            self._resize(0)
            try:
                self._resize(size + headroom)
            except TegulaError:
                self._resize(size)

    def trim(self) -> bool:
        """After each call. Whether it has given its memory back."""
        need, needs = self._need, self._needs
        is_spike = self._size > _ALWAYS_KEPT and need > _SPIKE * max(needs, default=need)
        needs.append(need)
        if is_spike or (self._size > _ALWAYS_KEPT and self._size > _SLACK * max(needs)):
            self._need = 0
            self._resize(0)
            return True
        return False


class HostArena(GrowingArena):
    def _allocate(self, size: int) -> None:
        self.memory = aligned_bytes(size)
        self.address = address_of(self.memory)
