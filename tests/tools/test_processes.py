import os
import signal
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest

from tegula.tools.jobs.pools import open_pool
from tegula.tools.jobs.processes import answer_of
from tegula.tools.jobs.worker import Job

pytestmark = pytest.mark.full

HANGING = """import functools, sys, time
from tegula.tools.jobs.pools import open_pool
from tegula.tools.jobs.worker import Job
try:
    with open_pool(None, 1, "host", measures=False) as pool:
        if sys.argv[1] == "running":
            pool.submit(Job(int, {}, 60)).result()
        future = pool.submit(Job(functools.partial(time.sleep, 100), {}, 100))
        time.sleep(0.1)
        print(flush=True)
        future.result()
except KeyboardInterrupt:
    sys.exit(130)
"""


def test_a_job_loses_only_itself(capfd):
    environment = dict(os.environ)
    with open_pool(None, 1, "host", measures=False) as pool:

        def answer(*call, seconds=60):
            return answer_of(pool.submit(Job(partial(*call), {}, seconds)))

        assert answer(os.abort) == "it crashed, with signal 6"
        assert answer(os._exit, 7) == "it crashed, with status 7"
        assert answer(time.sleep, 100, seconds=0.2) == "it took over 0.2 s"
        assert answer(sys.exit, 3) == "it called sys.exit(3)"
        assert answer(int, "x").startswith("it raised ValueError")
        assert answer(os.write, 1, b"noise") == 5
        assert answer(os.getenv, "OPENBLAS_NUM_THREADS") == "1"
        os.kill(answer(os.getpid), signal.SIGKILL)  # While it is idle.
        time.sleep(1)
        assert answer(int, "4") == 4
    assert capfd.readouterr() == ("", "") and dict(os.environ) == environment


@pytest.mark.parametrize(
    ("when", "how"), [("starting", "Ctrl-C"), ("running", "Ctrl-C"), ("running", "kill")]
)
def test_no_worker_outlives_its_command_or_runs_the_folders_files(when, how, tmp_path):
    (tmp_path / "signal.py").write_text("raise SystemExit('shadowed')")
    command, pipes = [sys.executable, "-P", "-c", HANGING, when], subprocess.PIPE
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=pipes, stderr=pipes, process_group=0
    ) as own:
        own.stdout.readline()
        children = psutil.Process(own.pid).children()
        if how == "kill":
            own.kill()
        else:
            os.killpg(own.pid, signal.SIGINT)
        errors = own.communicate(timeout=20)[1]
    assert how == "kill" or (own.returncode, errors) == (130, b"")
    _, left = psutil.wait_procs(children, timeout=5)
    assert children and all(child.status() == psutil.STATUS_ZOMBIE for child in left)
