"""Keeps Python's garbage collector out of a compile's way, and gives memory back after one."""

import ctypes
import gc
import sys
import threading
from collections.abc import Generator
from contextlib import contextmanager

from .weights import Weight

_YOUNG_OBJECTS = 100_000  # Between collections. Python's default is 700, or of late 2,000.
_WORTH_RELEASING = 4 << 20  # Bytes of new weights. A full collection takes tens of milliseconds.

_outermost = threading.Lock()


@contextmanager
def compiling() -> Generator[None]:
    """Most of what a compile allocates lives on, so looking through it again and again is waste."""
    if not _outermost.acquire(blocking=False):
        yield
        return
    usual, before = gc.get_threshold(), Weight.bytes_held()
    try:
        gc.set_threshold(usual[0] and max(usual[0], _YOUNG_OBJECTS))  # 0 is for no collections.
        yield
    finally:
        gc.set_threshold(*usual)
        _outermost.release()
    if Weight.bytes_held() - before > _WORTH_RELEASING:
        _release()


def _release() -> None:
    """Erased ops are cycles, which hold on to their weights, and glibc keeps what is freed."""
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
