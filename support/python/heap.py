"""Keeps Python's garbage collector out of a compile's way, and gives memory back after one."""

import ctypes
import gc
import sys
from collections.abc import Generator
from contextlib import contextmanager

from ..ir.weights import Weight
from .forking import at_fork, importing
from .locks import new_lock

_YOUNG_OBJECTS = 100_000  # Between collections. Python's default is 700, or of late 2,000.
_WORTH_RELEASING = 4 << 20  # Bytes of new weights. A full collection takes tens of milliseconds.

_usual: list[int] = []  # The collector's thresholds, while a compile has raised them.
_lock = new_lock()


@contextmanager
def compiling() -> Generator[None]:
    """Most of what a compile allocates lives on, so looking through it again and again is waste."""
    with importing():
        if not _raise_threshold():
            yield
            return
        before = Weight.bytes_held()
        try:
            yield
        finally:
            _restore_threshold()
    if Weight.bytes_held() - before > _WORTH_RELEASING:
        _release()


def _raise_threshold() -> bool:
    """False if another compile has."""
    with _lock:
        if _usual:
            return False
        _usual.extend(gc.get_threshold())
        gc.set_threshold(_usual[0] and max(_usual[0], _YOUNG_OBJECTS))  # 0 is for no collections.
        return True


def _restore_threshold() -> None:
    with _lock:
        if _usual:
            gc.set_threshold(*_usual)
            _usual.clear()


at_fork(after_in_child=_restore_threshold)


def _release() -> None:
    """Erased ops are cycles, which hold on to their weights, and glibc keeps what is freed."""
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
