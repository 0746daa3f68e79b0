"""Reading and writing users' files, with errors that name the file and the cause."""

import codecs
import os
import uuid
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from .errors import TegulaError


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise TegulaError(f"cannot read the file: {error.strerror}", str(path)) from None


def decode(data: bytes, name: str) -> str:
    """Text from UTF-8, or from UTF-16 with a byte-order mark, with `\\n` ending its lines."""
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        message = f"this is not UTF-8 or UTF-16 text (byte {error.start} is invalid)"
        raise TegulaError(message, name) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def replacing(path: Path, *, durably: bool = False) -> Generator[IO[bytes]]:
    """A stream that replaces `path` in one step, so that a failure leaves the old file whole.

    With `durably`, so does a power cut.
    """
    target = path.resolve()
    scratch = target.parent / f".{uuid.uuid4().hex}.part"
    try:
        if path.exists() and not path.is_file():
            with path.open("wb") as stream:  # A device or a pipe is written to, never replaced.
                yield stream
            return
        try:
            with scratch.open("wb") as stream:
                yield stream
                if durably:
                    stream.flush()
                    os.fsync(stream.fileno())
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise TegulaError(f"cannot write the file: {error.strerror}", str(path)) from None


def write_bytes(path: Path, data: bytes) -> None:
    with replacing(path) as stream:
        stream.write(data)


def make_directory(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise TegulaError(f"cannot make this directory: {error.strerror}", str(path)) from None


def cache_directory() -> Path:
    if chosen := os.environ.get("TEGULA_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tegula"
