"""Sharing between threads that also survives a fork, after which only the forking thread exists."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from typing import Any, Generic, TypeVar
from weakref import WeakSet, WeakValueDictionary

from .forking import at_fork

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


_LOCKS = WeakSet[Any]()


def new_lock() -> AbstractContextManager[bool]:
    """A lock that no other thread holds in a forked child. What it guards must always be usable.

    It is the interpreter's own kind, since Ctrl-C could leave one written in Python locked.
    """
    _LOCKS.add(lock := threading.RLock())
    return lock


def _free_locks() -> None:
    for lock in _LOCKS:
        if not lock._is_owned():
            lock._at_fork_reinit()


at_fork(after_in_child=_free_locks)


class OnDemand(Generic[K, V]):
    """The `limit` most recently used values. A thread waits only for the value that it asks for."""

    def __init__(self, limit: int) -> None:
        self._limit, self._lock = limit, new_lock()
        self._values = OrderedDict[K, V]()
        self._making = WeakValueDictionary[K, AbstractContextManager[bool]]()

    def get(self, key: K, make: Callable[[], V]) -> V:
        """However many threads ask for a new key, `make` is called once, unless it fails."""
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
                return self._values[key]
            making = self._making.setdefault(key, new_lock())
        with making:
            with self._lock:
                if key in self._values:
                    return self._values[key]
            value = make()
            with self._lock:
                self._values[key] = value
                if len(self._values) > self._limit:
                    self._values.popitem(last=False)
            return value

    def values(self) -> list[V]:
        """The most recently used is the last."""
        with self._lock:
            return list(self._values.values())
