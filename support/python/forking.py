"""Lets a process fork while another of its threads compiles.

A compile imports modules as it needs them. A child that inherited a module half imported would wait
for it for ever, so a fork lets those imports finish. It does not wait for the compile.
"""

import _imp
import importlib
import os
import threading
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import Any

_PATIENCE_SECONDS = 30  # The import may be waiting for the forking thread.
_POLL_SECONDS = 0.002

_importers: list[int] = []
_library_locks: list[Any] = []
_releases: dict[int, list[Callable[[], None]]] = {}  # Of what each forking thread holds.


def at_fork(**handlers: Callable[[], object]) -> None:
    """`os.register_at_fork`, on systems that can fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**handlers)


def hold_across_forks(lock: Any) -> None:
    """For a library's reentrant lock, whose work a child must not find half done."""
    _library_locks.append(lock)


@contextmanager
def importing() -> Generator[None]:
    """Meanwhile no fork interrupts an import by this thread."""
    _importers.append(threading.get_ident())
    try:
        yield
    finally:
        _importers.remove(threading.get_ident())


def _stop_imports() -> bool:
    """Whether it has taken the import lock."""
    if not (others := set(_importers) - {threading.get_ident()}):
        return False
    machinery: Any = importlib.import_module("importlib._bootstrap")
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        _imp.acquire_lock()  # No import starts while this is held.
        locks = [reference() for reference in list(machinery._module_locks.values())]
        if not any(lock and lock.owner in (None, *others) for lock in locks):
            return True
        del locks
        _imp.release_lock()
        time.sleep(_POLL_SECONDS)
    return False


def _before() -> None:
    releases = _releases[threading.get_ident()] = [_imp.release_lock] if _stop_imports() else []
    for lock in list(_library_locks):
        lock.acquire()
        releases.append(lock.release)


def _in_parent() -> None:
    for release in _releases.pop(threading.get_ident(), []):
        release()


def _in_child() -> None:
    _in_parent()
    _importers[:] = [each for each in _importers if each == threading.get_ident()]


# Handlers run last to first, and that of logging takes a lock which imports need.
importlib.import_module("logging")
at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
