"""The thread pool, whose workers live in native code from their first use to the process's end."""

import ctypes
import logging
import time
from collections.abc import Callable

from ...support.devices.abi import CLOCK, GROW, RESET, RUN, THREAD_API
from ...support.devices.cpu import checked_threads
from ...support.python.forking import at_fork
from .objects import linked
from .stacks import large_stacks

_CALIBRATION_NANOSECONDS = 20_000

_WORD, _POINTER = ctypes.c_int64, ctypes.c_void_p
_log = logging.getLogger("tegula")


class ThreadPool:
    """The native runtime, linked for good: its threads may be in it until the process is gone."""

    def __init__(self, image: bytes) -> None:
        api = {x: ctypes.cast(ctypes.pythonapi[x], _POINTER).value or 0 for x in THREAD_API}
        library = linked(image, [RUN, CLOCK, RESET, GROW], api)
        library.detach()
        self.run = ctypes.CFUNCTYPE(_WORD, _POINTER, _POINTER, _WORD, _POINTER)(library[RUN])
        self._reset = ctypes.PYFUNCTYPE(None, _WORD)(library[RESET])
        self._grow = ctypes.PYFUNCTYPE(_WORD)(library[GROW])
        clock = ctypes.PYFUNCTYPE(_WORD)(library[CLOCK])
        self._rate = max(1, *(_ticks_per_microsecond(clock) for _ in range(3)))
        self._empty()
        at_fork(after_in_child=self._empty)

    def _empty(self) -> None:
        self._reset(self._rate)
        self.threads = 1  # A caller, and the workers that have been asked for.

    def reserve(self, threads: int) -> None:
        """Start enough workers for one call on `threads`, or for several that fill the cores."""
        wanted = max(threads, checked_threads(None))
        with large_stacks():  # Which also keeps other threads out.
            while self.threads < wanted:
                self.threads += 1
                if not self._grow():
                    _log.warning("the system allows only %d threads", self.threads - 1)
                    self.threads = wanted


def _ticks_per_microsecond(clock: Callable[[], int]) -> int:
    """Too few, if the thread is interrupted at a bad moment, but never too many."""
    start, first = time.perf_counter_ns(), clock()
    while time.perf_counter_ns() < start + _CALIBRATION_NANOSECONDS:
        pass
    return (clock() - first) * 1000 // (time.perf_counter_ns() - start)


_POOLS: dict[bytes, ThreadPool] = {}


def pool_of(runtime: bytes) -> ThreadPool:
    """All models of one release have the same runtime, and so share their workers."""
    return _POOLS.get(runtime) or _POOLS.setdefault(runtime, ThreadPool(runtime))
