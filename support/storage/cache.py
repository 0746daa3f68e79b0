"""A cache on disk for what is slow to compute, which any number of processes may use at once.

An entry is one file, which appears whole or not at all. Whatever goes wrong with it, the cost is
only that of computing it again.
"""

import functools
import hashlib
import logging
import os
import re
import stat
import sys
from contextlib import suppress
from pathlib import Path

from ..errors import TegulaError
from .files import cache_directory, is_unfinished, write_to_cache
from .versions import version

LIMIT = "TEGULA_KERNEL_CACHE_MB"
_DEFAULT_MEGABYTES = 128
_SLACK = 8  # A process looks at the cache's size whenever it has written this part of the limit.
_CHECKSUM_BYTES = 32
_KEY = re.compile("[0-9a-f]{64}")
_COMPILER = "support", "dialects", "passes", "lowering", "backends"  # What decides a kernel's code.

_log = logging.getLogger("tegula")


@functools.cache
def _release() -> str:
    """A digest of the compiler's source, so that even an edit to it leaves old entries unused."""
    import xdsl

    root = Path(__file__).parents[2]
    sources = sorted(path for folder in _COMPILER for path in (root / folder).rglob("*.py"))
    digest = hashlib.sha256(f"{sys.version} {xdsl.__version__}".encode())
    for path in sources:
        digest.update(path.read_bytes())
    return digest.hexdigest() if sources else f"{digest.hexdigest()} {version()}"


def key_of(*facts: object) -> str:
    """The facts are all that decides an entry besides the compiler. Their `repr` must tell all."""
    return hashlib.sha256(repr((_release(), facts)).encode()).hexdigest()


def _checksum(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()


def _read_entry(path: Path) -> bytes | None:
    """An entry is code to run, so one that another user could have written does not count."""
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        is_shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
        if os.name == "posix" and (is_shared or status.st_uid != os.geteuid()):
            return None
        checksum, data = file.read(_CHECKSUM_BYTES), file.read()
    return data if checksum == _checksum(path.name, data) else None


class DiskCache:
    """It keeps to about `limit` bytes by dropping the entries that were used longest ago."""

    def __init__(self, directory: Path, limit: int) -> None:
        self._directory, self._limit = directory, limit
        self._allowance = 0  # Bytes to write before the next look at its size.

    def get(self, key: str) -> bytes | None:
        try:
            data = _read_entry(path := self._directory / key)
        except OSError:
            return None
        if data is None:
            _log.info("%s is damaged or not this user's, and is made again", path)
            return None
        with suppress(OSError):
            os.utime(path)
        return data

    def put(self, key: str, data: bytes) -> None:
        try:
            write_to_cache(self._directory / key, _checksum(key, data) + data)
            self._allowance -= len(data)
            if self._allowance < 0:
                self._allowance = self._limit // _SLACK
                self._trim(self._limit - self._allowance)
        except (OSError, TegulaError) as error:
            _log.info("a kernel is not cached: %s", error)

    def _trim(self, room: int) -> None:
        """Only entries are deleted, which their checksums identify, and killed writers' files."""
        entries: list[tuple[int, int, Path]] = []
        for path in self._directory.iterdir():
            with suppress(OSError):  # Another process is trimming.
                is_regular = stat.S_ISREG((status := path.lstat()).st_mode)
                if is_regular and (_KEY.fullmatch(path.name) or is_unfinished(path)):
                    entries.append((status.st_mtime_ns, status.st_size, path))
        for _, size, path in sorted(entries, reverse=True):
            if size <= room:
                room -= size
                continue
            with suppress(OSError):
                if is_unfinished(path) or _read_entry(path) is not None:
                    path.unlink()


_opened = functools.cache(DiskCache)


def kernel_cache() -> DiskCache | None:
    """None if it is switched off, or has no place."""
    megabytes = os.environ.get(LIMIT) or str(_DEFAULT_MEGABYTES)
    if not megabytes.isdecimal():
        raise TegulaError(f"{LIMIT} must be a whole number, or 0 for no cache, not {megabytes!r}")
    try:
        directory = cache_directory() / "kernels"
    except RuntimeError:  # A user without a home.
        return None
    return _opened(directory, int(megabytes) << 20) if int(megabytes) else None
