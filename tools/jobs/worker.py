"""Jobs run in a process of their own, so that one that crashes or hangs loses only itself.

The process reads pickled jobs from a pipe, and writes pickled answers to another.
"""

import contextlib
import os
import pickle
import queue
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Generic, TypeAlias, TypeVar

from ...driver.extensions import is_file, load_extension
from ...passes.targets.standing import UNCERTIFIED
from ...support.errors import TegulaError, crash
from ...support.storage.cache import LIMIT
from ...support.storage.files import decode, read_bytes

# Jobs check tier-3 kernels, so they need them without a certificate. What they compile is used
# once, and NumPy's idle threads would spin on the other workers' cores.
_ENVIRONMENT = {UNCERTIFIED: "1", LIMIT: "0", "OPENBLAS_NUM_THREADS": "1"}

T = TypeVar("T")
Files: TypeAlias = Mapping[str, str | None]
"""The user's extensions by name, with their text; None for an installed module."""


@dataclass(frozen=True)
class Job(Generic[T]):
    """It is answered with the result of `work`, or with a text that says why there is none."""

    work: Callable[[], T]
    files: Files
    timeout_seconds: float


def files_of(extensions: Sequence[str]) -> Files:
    files: dict[str, str | None] = {}
    for name in extensions:
        path = Path(name).resolve()
        files |= {str(path): decode(read_bytes(path), name)} if is_file(name) else {name: None}
    return files


class Worker:
    """Starts its process when it is first needed, and again after a crash."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._files: Files | None = None
        self._turn = threading.Lock()

    def run(self, job: Job[T]) -> T | str:
        with self._turn:
            if self._process is None or self._files != job.files:
                self.stop()
                self._process, self._files = _started(), job.files
            process = self._process
            assert process.stdin and process.stdout
            expired = threading.Event()
            timer = threading.Timer(job.timeout_seconds, lambda: (expired.set(), process.kill()))
            timer.daemon = True
            timer.start()
            try:
                with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):  # It is gone.
                    pickle.dump((job.files, pickle.dumps(job.work)), process.stdin)
                    process.stdin.flush()
                    return pickle.load(process.stdout)
            finally:
                timer.cancel()
            self.stop()
            with contextlib.suppress(OSError):
                process.communicate()
            if expired.is_set():
                return f"it took over {job.timeout_seconds:g} s"
            how = "signal" if process.returncode < 0 else "status"
            return f"it crashed, with {how} {abs(process.returncode)}"

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            process.wait()


def _started() -> subprocess.Popen[bytes]:
    """In a session of its own, so that Ctrl-C does not look like a job's crash."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | _ENVIRONMENT,
        start_new_session=True,
    )


_SHARED = Worker()


def run_on_this_machine(job: Job[T]) -> T | str:
    """What a Dask worker is given to do."""
    return _SHARED.run(job)


def _load(files: Files) -> None:
    """A cluster's machines do not have the user's files, so those come with the job."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            path = Path(name)
            if text is not None and not (path.is_file() and path.read_text("utf-8") == text):
                (path := Path(folder, path.name)).write_text(text, "utf-8")
            load_extension(name if text is None else str(path))


def _read_jobs(source: IO[bytes], jobs: queue.SimpleQueue[Any]) -> None:
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            jobs.put(pickle.load(source))
    os._exit(0)  # Whoever asked is done or dead, so even a job that hangs must end.


def _serve() -> None:
    answers, jobs = os.fdopen(os.dup(1), "wb"), queue.SimpleQueue[Any]()
    os.dup2(2, 1)  # What a schedule prints is not an answer.
    threading.Thread(target=_read_jobs, args=(sys.stdin.buffer, jobs), daemon=True).start()
    is_loaded = False
    while True:
        files, work = jobs.get()
        try:
            if not is_loaded:
                _load(files)
                is_loaded = True
            answer = pickle.loads(work)()
        except Exception as error:
            answer = (error if isinstance(error, TegulaError) else crash("it", error)).message
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    _serve()
