"""Lets a process fork while another of its threads compiles.

A compile imports modules as it needs them. A child that inherited a module half imported would wait
for it for ever, so a fork lets those imports finish. It does not wait for the compile.
"""

import _imp
import importlib
import logging  # noqa: F401  Its handlers hold a lock that imports need, so ours must run first.
import os
import threading
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import Any

_PATIENCE_SECONDS = 30  # The import may be waiting for the forking thread.
_POLL_SECONDS = 0.002

_importers: list[int] = []
_forkers: set[int] = set()  # Threads that hold the import lock for a fork.


def at_fork(**handlers: Callable[[], object]) -> None:
    """`os.register_at_fork`, on systems that can fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**handlers)


@contextmanager
def importing() -> Generator[None]:
    """Meanwhile no fork interrupts an import by this thread."""
    _importers.append(threading.get_ident())
    try:
        yield
    finally:
        _importers.remove(threading.get_ident())


def _finish_imports() -> None:
    if not (others := set(_importers) - {threading.get_ident()}):
        return
    machinery: Any = importlib.import_module("importlib._bootstrap")
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        _imp.acquire_lock()  # No import starts while this is held.
        locks = [reference() for reference in list(machinery._module_locks.values())]
        if not any(lock and lock.owner in (None, *others) for lock in locks):
            _forkers.add(threading.get_ident())
            return
        del locks
        _imp.release_lock()
        time.sleep(_POLL_SECONDS)


def _allow_imports() -> None:
    if threading.get_ident() in _forkers:
        _forkers.remove(threading.get_ident())
        _imp.release_lock()


def _forget_other_threads() -> None:
    _allow_imports()
    _importers[:] = [each for each in _importers if each == threading.get_ident()]


at_fork(
    before=_finish_imports, after_in_parent=_allow_imports, after_in_child=_forget_other_threads
)
