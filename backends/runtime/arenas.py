"""Memory for a run's temporaries, which follows the sizes of the calls."""

from collections import deque

from ...support.errors import TegulaError
from ...support.tensors.arrays import address_of, aligned_bytes

_CALLS_REMEMBERED = 16
_ALWAYS_KEPT = 16 << 20  # Bytes. Below this, page faults would cost more than the memory is worth.
_SPIKE = 8  # A call that needs this many times what any recent one did keeps nothing.
_SLACK = 4  # Nor is this many times the need of all recent calls kept.
_HEADROOM = 4  # An arena that must grow takes a quarter more, since the next call may again.


class GrowingArena:
    """Calls reuse it, since fresh pages would fault."""

    def __init__(self) -> None:
        self._needs = deque[int](maxlen=_CALLS_REMEMBERED)
        self._need = 0
        self._allocate(0)

    def _allocate(self, size: int) -> None:
        self.memory = aligned_bytes(size)
        self.address, self._size = address_of(self.memory), size

    def reserve(self, size: int) -> int:
        """Gives its address. What it held is lost if it must grow."""
        self._need = size
        if size > self._size:
            headroom = size // _HEADROOM if self._size else 0
            self._allocate(0)
            try:
                self._allocate(size + headroom)
            except TegulaError:
                self._allocate(size)
        return self.address

    def trim(self) -> bool:
        """After each call. Whether it has given its memory back."""
        need, needs = self._need, self._needs
        is_spike = self._size > _ALWAYS_KEPT and need > _SPIKE * max(needs, default=need)
        needs.append(need)
        if is_spike or (self._size > _ALWAYS_KEPT and self._size > _SLACK * max(needs)):
            self._need = 0
            self._allocate(0)
            return True
        return False
