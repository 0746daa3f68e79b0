"""Trials run in a process of their own, so that one that crashes or hangs loses only itself.

The process reads jobs and writes trials, as one line of JSON each.
"""

import contextlib
import dataclasses
import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from ...passes.loop.catalog import Choice
from ...support.errors import TegulaError, crash
from ..extensions import load_extension
from .bench import Bench, Setup
from .store import Trial
from .subjects import Subject


@dataclass(frozen=True)
class Job:
    subject: Subject
    setup: Setup
    parameters: dict[str, Choice]
    confirming: bool
    timeout_seconds: float


class Worker:
    """Starts its process when it is first needed, and again after a crash."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None
        self._setup: Setup | None = None
        self._turn = threading.Lock()

    def run(self, job: Job) -> Trial:
        with self._turn:
            if self._process is None or self._setup != job.setup:
                self.stop()
                self._process, self._setup = _started(), job.setup
            process = self._process
            assert process.stdin and process.stdout
            expired = threading.Event()
            timer = threading.Timer(job.timeout_seconds, lambda: (expired.set(), process.kill()))
            timer.daemon = True
            timer.start()
            try:
                with contextlib.suppress(OSError, ValueError):  # Then the process is gone.
                    print(json.dumps(dataclasses.asdict(job)), file=process.stdin, flush=True)
                    return Trial.of(json.loads(process.stdout.readline()))
            finally:
                timer.cancel()
            self.stop()
            with contextlib.suppress(OSError):
                process.communicate()
            if expired.is_set():
                return Trial(job.parameters, problem=f"it took over {job.timeout_seconds:g} s")
            how = "signal" if process.returncode < 0 else "status"
            return Trial(
                job.parameters, problem=f"it crashed, with {how} {abs(process.returncode)}"
            )

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            process.wait()


def _started() -> subprocess.Popen[str]:
    """In a session of its own, so that Ctrl-C does not look like a candidate's crash."""
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-P", "-m", __name__]
    return subprocess.Popen(
        command, **pipes, stderr=subprocess.DEVNULL, text=True, start_new_session=True
    )


_SHARED = Worker()


def run_on_this_machine(job: Job) -> Trial:
    """What a Dask worker is given to do."""
    return _SHARED.run(job)


def _load(files: dict[str, str | None]) -> None:
    """A cluster's machines do not have the user's files, so those come with the job."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            path = Path(name)
            if text is not None and not (path.is_file() and path.read_text("utf-8") == text):
                (path := Path(folder, path.name)).write_text(text, "utf-8")
            load_extension(name if text is None else str(path))


def _read_jobs(source: IO[str], jobs: queue.SimpleQueue[Any]) -> None:
    for line in source:
        jobs.put(json.loads(line))
    os._exit(0)  # The search is over or dead, so even a candidate that hangs must end.


def _serve() -> None:
    answers, jobs = os.fdopen(os.dup(1), "w"), queue.SimpleQueue[Any]()
    os.dup2(2, 1)  # What a schedule prints is not an answer.
    threading.Thread(target=_read_jobs, args=(sys.stdin, jobs), daemon=True).start()
    benches: dict[str, Bench] = {}
    is_loaded = False
    while job := jobs.get():
        subject, setup = Subject(**job["subject"]), Setup(**job["setup"])
        try:
            if not is_loaded:
                _load(setup.files)
                is_loaded = True
            benches = {subject.key: benches.get(subject.key) or Bench(subject, setup)}
            trial = benches[subject.key].trial(job["parameters"], confirming=job["confirming"])
        except Exception as error:
            failure = error if isinstance(error, TegulaError) else crash("it", error)
            trial = Trial(job["parameters"], problem=failure.message)
        print(json.dumps(dataclasses.asdict(trial)), file=answers, flush=True)


if __name__ == "__main__":
    _serve()
