"""Reading and writing users' files, with errors that name the file and the cause."""

import functools
import os
import re
import shutil
import stat
import uuid
from collections.abc import Generator
from contextlib import contextmanager, suppress
from io import BufferedReader, StringIO
from pathlib import Path
from typing import IO

from ..errors import TegulaError
from ..python.lazy import imported

MAX_TEXT_BYTES = 1 << 28
_MLIR_BYTECODE = b"ML\xefR"
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_ADDRESS = re.compile(r"([a-z][a-z0-9]+):/(.*)")  # `pathlib` drops the second slash.

_unfinished: set[Path] = set()


@contextmanager
def reading(path: Path) -> Generator[BufferedReader]:
    """The open file. What keeps it from being read becomes an error that names it."""
    if "\0" in str(path):
        raise TegulaError(f"{str(path)!r} is not a path: it has a null character")
    try:
        with path.open("rb") as file:
            if file.peek(len(_LFS_POINTER)).startswith(_LFS_POINTER):
                message = "this is a Git LFS pointer, and not the file itself; run 'git lfs pull'"
                raise TegulaError(message, str(path))
            yield file
    except OSError as error:
        if address := _ADDRESS.match(path.as_posix()):
            message = "this must be a local file, so download it first"
            raise TegulaError(message, "://".join(address.groups())) from None
        cause = "it is a folder" if os.path.isdir(path) else error.strerror
        raise TegulaError(f"cannot read the file: {cause}", str(path)) from None
    except MemoryError:
        raise TegulaError("there is not enough memory to read the file", str(path)) from None


def read_bytes(path: Path) -> bytes:
    with reading(path) as file:
        return file.read()


def require_text_size(data: bytes, name: str) -> None:
    if len(data) > MAX_TEXT_BYTES:
        raise TegulaError(f"text may have {MAX_TEXT_BYTES} bytes, but this has {len(data)}", name)


def decode(data: bytes, name: str) -> str:
    """Text from UTF-8, or from UTF-16 with a byte-order mark, with `\\n` ending its lines."""
    require_text_size(data, name)
    if data.startswith(_MLIR_BYTECODE):
        raise TegulaError("this is MLIR bytecode; print it as text, as mlir-opt does", name)
    try:
        text: str = imported("webencodings", "decode", None)(data, "utf-8", errors="strict")[0]
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        message = f"this is not UTF-8 or UTF-16 text: line {line} has an invalid byte"
        raise TegulaError(f"{message}; save it as UTF-8", name) from None
    if "\0" in text[:2]:
        raise TegulaError("this is not text, or it is UTF-16 without a byte-order mark", name)
    return StringIO(text, newline=None).read()


@contextmanager
def replacing(path: Path, *, durably: bool = False, private: bool = False) -> Generator[IO[bytes]]:
    """A stream that replaces `path` in one step, so that a failure leaves the old file whole.

    With `durably`, so does a power cut. Whoever could use the old file can use the new one, and
    nobody else; a `private` one is for its owner alone.
    """
    try:
        if path.exists() and not path.is_file():
            with path.open("wb") as stream:  # A device or a pipe is written to, never replaced.
                yield stream
            return
        target = Path(os.path.realpath(path))
        scratch, inherits = target.parent / f".tegula-{uuid.uuid4().hex}.part", target.exists()
        opener = functools.partial(os.open, mode=0o600 if private or inherits else 0o666)
        try:
            _unfinished.add(scratch)
            with open(scratch, "x+b", opener=opener) as stream:
                if inherits and not private:
                    _copy_access(target, scratch)
                yield stream
                if durably:
                    stream.flush()
                    os.fsync(stream.fileno())
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
            _unfinished.discard(scratch)
    except OSError as error:
        raise TegulaError(f"cannot write the file: {error.strerror}", str(path)) from None


def _copy_access(old: Path, new: Path) -> None:
    """The owner, the group, the mode and any access control list, as far as this user may."""
    status = old.stat()
    for owner in ({"group": status.st_gid}, {"user": status.st_uid}):
        with suppress(OSError, AttributeError):  # Windows has no owners.
            shutil.chown(new, **owner)
    with suppress(OSError):  # Some file systems have no modes.
        shutil.copystat(old, new)
        os.utime(new)
        if new.stat().st_gid != status.st_gid:  # Another group must not get the old one's rights.
            new.chmod(status.st_mode & ~stat.S_IRWXG)


def discard_unfinished() -> None:
    """Remove what `replacing` is writing, before an exit that unwinds nothing."""
    for scratch in list(_unfinished):
        with suppress(OSError):
            scratch.unlink()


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


def make_cache_directory(path: Path) -> None:
    """A directory under `cache_directory()`. Only this user may enter what is Tegula's own.

    A directory that the user has chosen, and that exists, may hold other things and is left as is.
    """
    try:
        for folder in reversed([each for each in (path, *path.parents) if not each.exists()]):
            folder.mkdir(0o700, exist_ok=True)
        if not os.environ.get("TEGULA_CACHE") and path.is_relative_to(root := cache_directory()):
            root.chmod(0o700)
    except OSError as error:
        raise TegulaError(f"cannot make this directory: {error.strerror}", str(path)) from None


def write_to_cache(path: Path, data: bytes) -> None:
    """The cache holds weights and native code, so its files are for their owner alone."""
    make_cache_directory(path.parent)
    with replacing(path, private=True) as stream:
        stream.write(data)
