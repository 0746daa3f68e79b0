"""The sizes of threads' stacks, which `ulimit -s` or `threading.stack_size` may have made small."""

import ctypes
import functools
import sys
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

from ...support.python.locks import new_lock

P = ParamSpec("P")
T = TypeVar("T")

STACK_BYTES = 8 << 20
"""Of the stacks that we make. A kernel's buffers take up to 512 KB, and its spills come on top."""

_ENOUGH_BYTES = STACK_BYTES // 2
_ATTRIBUTE_WORDS = 32  # More than any system's pthread_attr_t takes.
_SETTING_LOCK = new_lock()


def _stack_bytes() -> int:
    """Of this thread, or 0 if the system does not say."""
    libc = ctypes.CDLL(None)
    libc.pthread_self.restype = ctypes.c_void_p
    thread = ctypes.c_void_p(libc.pthread_self())
    if sys.platform == "darwin":
        libc.pthread_get_stacksize_np.restype = ctypes.c_size_t
        return libc.pthread_get_stacksize_np(thread)
    attributes, size = (ctypes.c_size_t * _ATTRIBUTE_WORDS)(), ctypes.c_size_t()
    if hasattr(libc, "pthread_getattr_np") and libc.pthread_getattr_np(thread, attributes) == 0:
        libc.pthread_attr_getstacksize(attributes, ctypes.byref(size))
        libc.pthread_attr_destroy(attributes)
    return size.value


class _Thread(threading.local):
    def __init__(self) -> None:
        # Windows reserves for each of Python's threads at least as much as for the main one.
        self.has_small_stack = sys.platform != "win32" and _stack_bytes() < _ENOUGH_BYTES


THIS_THREAD = _Thread()


@contextmanager
def large_stacks() -> Generator[None]:
    """Threads that start meanwhile get `STACK_BYTES`. One thread at a time is in here."""
    with _SETTING_LOCK:
        usual = threading.stack_size(STACK_BYTES)
        try:
            yield
        finally:
            threading.stack_size(usual)


def needs_large_stack(function: Callable[P, T]) -> Callable[P, T]:
    """For work in LLVM, which recurses. A thread with a small stack has another thread do it."""

    @functools.wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        if not THIS_THREAD.has_small_stack:
            return function(*arguments, **options)
        outcome = Future[T]()

        def work() -> None:
            try:
                outcome.set_result(function(*arguments, **options))
            except BaseException as error:
                outcome.set_exception(error)

        with large_stacks():
            threading.Thread(target=work, name=f"tegula {function.__name__}").start()
        return outcome.result()

    return call
