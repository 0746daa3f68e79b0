"""Keeps Python's garbage collector out of the way of work whose objects mostly live on."""

import gc
from collections.abc import Generator
from contextlib import contextmanager

from .forking import at_fork
from .locks import new_lock

_YOUNG_OBJECTS = 400_000  # Between collections. Python's default is 700, or of late 2,000.

_usual: list[int] = []  # The collector's thresholds, while they are raised.
_lock = new_lock()


@contextmanager
def rare_collections() -> Generator[bool]:
    """Gives False if other work has made them rare already."""
    is_first = _raise_threshold()
    try:
        yield is_first
    finally:
        if is_first:
            _restore_threshold()


def _raise_threshold() -> bool:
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
