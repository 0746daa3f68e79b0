"""A cache on disk for what is slow to compute, which any number of processes may use at once.

An entry appears whole or not at all. Whatever goes wrong with it, the cost is only that of
computing it again.
"""

# pyright: reportMissingTypeStubs=false, reportIncompatibleMethodOverride=false

import functools
import hashlib
import logging
import os
import stat
import sys
import threading
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import diskcache

from ..errors import TegulaError
from ..python.forking import hold_across_forks
from .files import cache_directory, make_cache_directory
from .versions import version

LIMIT = "TEGULA_KERNEL_CACHE_MB"
_DEFAULT_MEGABYTES = 128
_CHECKSUM_BYTES = 32
_FILES = "cache.db", "cache.db-journal", "cache.db-wal"  # The database, and what SQLite replays.
_COMPILER = "support", "dialects", "passes", "lowering", "backends"  # What decides a kernel's code.

_log = logging.getLogger("tegula")
_transaction = threading.RLock()
hold_across_forks(_transaction)


@functools.cache
def _release() -> str:
    """A digest of the compiler's source, so that even an edit to it leaves old entries unused."""
    import xdsl

    root = Path(__file__).parents[2]
    sources = [path for folder in _COMPILER for path in (root / folder).rglob("*.py")]
    digest = hashlib.sha256(f"{sys.version} {xdsl.__version__}".encode())
    for path in sorted(sources, key=str):
        digest.update(path.read_bytes())
    return digest.hexdigest() if sources else f"{digest.hexdigest()} {version()}"


def key_of(*facts: object) -> str:
    """The facts are all that decides an entry besides the compiler. Their `repr` must tell all."""
    return hashlib.sha256(repr((_release(), facts)).encode()).hexdigest()


def _checksum(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()


class _BytesOnly(diskcache.Disk):
    """Whatever a row says of itself, nothing is unpickled, and no file is opened or removed."""

    def store(self, value: bytes, read: bool, key: object = None) -> tuple[int, int, None, bytes]:
        return 0, diskcache.core.MODE_RAW, None, value

    def fetch(self, mode: int, filename: str, value: object, read: bool) -> object:
        return value

    def remove(self, file_path: str) -> None:
        pass


def _require_own(path: Path) -> None:
    """An entry is code to run, so what another user could have written does not count."""
    status = path.stat()
    is_shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    if os.name == "posix" and (is_shared or status.st_uid != os.geteuid()):
        raise PermissionError(f"another user could have written {path}")


_SETTINGS: dict[str, Any] = {
    "disk": _BytesOnly,
    "eviction_policy": "least-recently-used",
    "timeout": 10,  # Seconds to wait for another process.
    "sqlite_journal_mode": "truncate",  # Unlike WAL, it works over NFS and holds no lock when idle.
    "sqlite_synchronous": "off",  # The checksums find what a power cut damages.
    "sqlite_mmap_size": 0,  # A mapped file that is cut short would kill the process.
}


class DiskCache:
    """It keeps to about `limit` bytes by dropping the entries that were used longest ago."""

    def __init__(self, directory: Path, limit: int) -> None:
        self._directory, self._limit = directory, limit
        self._files = [directory / name for name in _FILES]
        self._database: Any = None

    def get(self, key: str) -> bytes | None:
        with self._or_afresh():
            entry: bytes = self._opened().get(key, b"")
            checksum, data = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
            if checksum == _checksum(key, data):
                return data
        return None

    def put(self, key: str, data: bytes) -> None:
        with self._or_afresh():
            self._opened().set(key, _checksum(key, data) + data)

    def _opened(self) -> Any:
        if self._database is None:
            make_cache_directory(self._directory)
            self._directory.chmod(0o700)
            self._files[0].touch(0o600)
            for path in (self._directory, *self._files):
                with suppress(FileNotFoundError):  # A journal comes and goes.
                    _require_own(path)
            self._database = diskcache.Cache(self._directory, size_limit=self._limit, **_SETTINGS)
        return self._database

    @contextmanager
    def _or_afresh(self) -> Generator[None]:
        """A database that fails, such as a damaged one, is deleted so that a new one is made."""
        with _transaction:
            try:
                yield
            except Exception as error:
                _log.info("the kernel cache in %s is not used: %r", self._directory, error)
                self._database = None
                for path in self._files:
                    with suppress(OSError):
                        path.unlink()


_cache_in = functools.cache(DiskCache)


def kernel_cache() -> DiskCache | None:
    """None if it is switched off, or has no place."""
    megabytes = os.environ.get(LIMIT) or str(_DEFAULT_MEGABYTES)
    if not megabytes.isdecimal():
        raise TegulaError(f"{LIMIT} must be a whole number, or 0 for no cache, not {megabytes!r}")
    try:
        directory = cache_directory() / "kernels"
    except RuntimeError:  # A user without a home.
        return None
    return _cache_in(directory, int(megabytes) << 20) if int(megabytes) else None
