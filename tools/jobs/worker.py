"""A job, and what the process that runs it does."""

import multiprocessing
import os
import pickle
import signal
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeAlias, TypeVar

from ...driver.extensions import is_file
from ...passes.targets.standing import UNCERTIFIED
from ...support.errors import TegulaError, crash
from ...support.storage.cache import LIMIT
from ...support.storage.files import read_bytes
from ..shell import load

T = TypeVar("T")
Files: TypeAlias = Mapping[str, bytes | None]
"""The user's extensions by name, with their source; None for an installed module."""

_loaded: set[str] = set()


@dataclass(frozen=True)
class Job(Generic[T]):
    """It is answered with the result of `work`, or with a text that says why there is none."""

    work: Callable[[], T]
    files: Files
    timeout_seconds: float


def files_of(extensions: Sequence[str]) -> Files:
    files: dict[str, bytes | None] = {}
    for name in extensions:
        path = Path(name).resolve()
        files |= {str(path): read_bytes(path)} if is_file(name) else {name: None}
    return files


def prepare() -> None:
    # Jobs check tier-3 kernels, so they need them without a certificate, and use each only once.
    os.environ.update({UNCERTIFIED: "1", LIMIT: "0"})
    os.environ.update(POCL_KERNEL_CACHE="0", CUDA_CACHE_DISABLE="1")  # Drivers have caches too.
    for stream in (1, 2):  # What a schedule prints is no part of the report.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # A handler would wait for a kernel that hangs.
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)


def answer(files: Files, work: bytes) -> object:
    """`work` is still pickled, since it may name what the files define."""
    try:
        _load(files)
        return pickle.loads(work)()
    except Exception as error:
        return (error if isinstance(error, TegulaError) else crash("it", error)).message


def _load(files: Files) -> None:
    """A cluster's machines do not have the user's files, so those come with the job."""
    if _loaded.issuperset(files):
        return
    with tempfile.TemporaryDirectory() as folder:
        for name, source in files.items():
            path = Path(name)
            if source is not None and not (path.is_file() and path.read_bytes() == source):
                (path := Path(folder, path.name)).write_bytes(source)
            load(name if source is None else str(path))
    _loaded.update(files)
