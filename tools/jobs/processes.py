"""Jobs run in processes of their own, so that one that crashes or hangs loses only itself."""

import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Generator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from multiprocessing.context import SpawnContext, SpawnProcess
from typing import Any, TypeVar

import pebble

from .worker import Files, Job, answer, prepare

T = TypeVar("T")

# The current folder's files must not pass for Python's modules, and NumPy's idle threads would spin
# on the other workers' cores.
_ENVIRONMENT = {"PYTHONSAFEPATH": "1", "OPENBLAS_NUM_THREADS": "1"}
_starting = threading.RLock()


@contextmanager
def _as_parent() -> Generator[None]:
    """Meanwhile this process is as a new worker must inherit it."""
    with _starting, ExitStack() as undo:
        undo.callback(os.environ.update, {k: v for k, v in os.environ.items() if k in _ENVIRONMENT})
        for name, value in _ENVIRONMENT.items():
            os.environ[name] = value
            undo.callback(os.environ.pop, name)
        if os.name == "posix":  # Ctrl-C is for the command, even while a worker is still starting.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            undo.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        own = multiprocessing.current_process()
        if own.daemon:  # Dask's workers are daemons, which may have no children.
            own.daemon = False
            undo.callback(setattr, own, "daemon", True)
        yield


class _Process(SpawnProcess):
    def start(self) -> None:
        self.daemon = True
        with _as_parent():
            super().start()


class _WorkerContext(SpawnContext):
    Process = _Process


class Processes:
    """They start when they are first needed, and again for a job with other extensions."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._pool: Any = None
        self._files: Files | None = None

    def submit(self, job: Job[T]) -> Future[T | str]:
        if self._files != job.files or not self._pool.active:
            self.stop()
            context: Any = _WorkerContext()
            self._pool = pebble.ProcessPool(self._count, initializer=prepare, context=context)
            with _as_parent():  # Asking starts the pool, and a helper of `multiprocessing`.
                _ = self._pool.active
            self._files = job.files
        work = pickle.dumps(job.work)
        return self._pool.schedule(answer, [job.files, work], timeout=job.timeout_seconds)

    def stop(self) -> None:
        pool, self._pool, self._files = self._pool, None, None
        if pool:
            pool.stop()
            pool.join()


def answer_of(future: Future[T | str]) -> T | str:
    match future.exception():
        case None:
            return future.result()
        case TimeoutError(args=(_, seconds)):
            return f"it took over {seconds:g} s"
        case pebble.ProcessExpired(exitcode=code):
            return f"it crashed, with {'signal' if code < 0 else 'status'} {abs(code)}"
        case SystemExit(code=code):
            return f"it called sys.exit({code!r})"
        case error:  # Such as Dask giving up on a job whose workers kept dying.
            return f"it was lost: {error}"


_shared, _one_at_a_time = Processes(1), threading.Lock()


def run_on_this_machine(job: Job[T]) -> T | str:
    """What a Dask worker is given to do."""
    with _one_at_a_time:
        return answer_of(_shared.submit(job))
