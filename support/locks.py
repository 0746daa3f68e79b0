"""Sharing between threads that also survives a fork, after which only the forking thread exists."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar
from weakref import WeakSet, WeakValueDictionary

from .forking import at_fork

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Lock:
    """A lock that is free in a forked child. What it guards must be usable at any moment."""

    def __init__(self) -> None:
        self.renew()
        _LOCKS.add(self)

    def renew(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        if self._lock.locked():  # It is not if its holder has forked, and this is the child.
            self._lock.release()


_LOCKS = WeakSet[Lock]()
at_fork(after_in_child=lambda: [lock.renew() for lock in _LOCKS])


class OnDemand(Generic[K, V]):
    """The `limit` most recently used values. A thread waits only for the value that it asks for."""

    def __init__(self, limit: int) -> None:
        self._limit, self._lock = limit, Lock()
        self._values = OrderedDict[K, V]()
        self._making = WeakValueDictionary[K, Lock]()

    def get(self, key: K, make: Callable[[], V]) -> V:
        """However many threads ask for a new key, `make` is called once, unless it fails."""
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
                return self._values[key]
            making = self._making.setdefault(key, Lock())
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
