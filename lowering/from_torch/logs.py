"""PyTorch logs a traceback for some errors that it then raises, and that we report ourselves."""

import contextlib
import logging
import threading
from collections.abc import Generator

_LOGGERS = "torch.export", "torch._subclasses.fake_tensor"


@contextlib.contextmanager
def quietly() -> Generator[None]:
    """Other threads still log."""
    thread, loggers = threading.get_ident(), list(map(logging.getLogger, _LOGGERS))

    def is_from_another_thread(record: logging.LogRecord) -> bool:
        return record.thread != thread

    for logger in loggers:
        logger.addFilter(is_from_another_thread)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(is_from_another_thread)
