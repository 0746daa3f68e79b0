"""Ctrl-C for a command that is in native code, where Python's own handler cannot run."""

import os
import signal
import socket
import threading
from collections.abc import Generator
from contextlib import contextmanager

from ..support.storage.files import discard_unfinished

_GRACE_SECONDS = 0.5


@contextmanager
def interruptible(status: int) -> Generator[None]:
    """Ctrl-C raises KeyboardInterrupt, or if that cannot happen soon exits with `status`.

    One long kernel keeps it from happening, and so do LLVM and NumPy at work on something large.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    heard = threading.Event()
    reader, writer = socket.socketpair()

    def handle(*_: object) -> None:
        heard.set()
        raise KeyboardInterrupt

    def watch() -> None:
        with reader:
            while numbers := reader.recv(64):
                if signal.SIGINT in numbers and not heard.wait(_GRACE_SECONDS):
                    discard_unfinished()
                    os._exit(status)

    with writer:
        writer.setblocking(False)
        threading.Thread(target=watch, daemon=True).start()
        earlier = signal.set_wakeup_fd(writer.fileno())
        signal.signal(signal.SIGINT, handle)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            signal.set_wakeup_fd(earlier)
